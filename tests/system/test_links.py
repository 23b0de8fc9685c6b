"""The links into MLflow, followed in a browser."""

import contextlib
import re

import pytest
from browser import browser_page, free_port, served_ui
from faults import mlflow_server
from helpers import TINY_BIOT
from playwright.sync_api import expect

import pinnsweep


@pytest.mark.parametrize("has_server", [False, True])
def test_after_a_rerun_the_link_shows_the_tables_runs_and_the_report_works_inside(tmp_path, has_server):
    with contextlib.ExitStack() as stack:
        uri = f"http://127.0.0.1:{(port := free_port())}" if has_server else None
        stack.enter_context(mlflow_server(tmp_path / "server", port) if has_server else contextlib.nullcontext())
        for epochs in (400, 20):  # the earlier runs are the better ones
            stage = {"method": "grid", "space": {"w_u": [1, 1e-2, 1e-5], "width": [4, 6]}}
            sweep = {
                "name": "s",
                "problem": "biot",
                "settings": TINY_BIOT | {"epochs": epochs, "log_every": 200},
                "stages": [stage],
            }
            summary = pinnsweep.run(sweep, store=tmp_path / "mlruns", tracking_uri=uri, progress=False)
        link = summary.link or stack.enter_context(served_ui(tmp_path / "mlruns"))
        page, outside = stack.enter_context(browser_page())
        page.goto(link)
        page.get_by_text("6 matching runs").wait_for()
        best = pinnsweep.table("s", "runs", store=tmp_path / "mlruns").iloc[0]
        cell = page.locator(".ag-row[row-index='0'] [col-id*='l2']")
        assert float(cell.inner_text()) == pytest.approx(best.l2, rel=1e-3)
        assert cell.bounding_box()["width"] > 150
        assert {"l2", "w_u", "width", "seed"} <= {
            each.strip() for each in page.locator(".ag-header-cell").all_inner_texts()
        }
        search = page.get_by_placeholder("metrics.rmse")
        for typed in ("1", "1e-5"):
            search.fill(f"params.w_u = '{typed}'")
            with page.expect_response(
                lambda each, typed=typed: f"= '{typed}'" in (each.request.post_data or "")
            ) as answer:
                search.press("Enter")
            assert len(answer.value.json()["runs"]) == 4
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Summary: the report").click()
        page = opened.value
        assert "workflowType=machine_learning" in page.url
        page.get_by_text("report.html").click()
        report = page.frame_locator("iframe.mlflow-html-iframe")
        report.get_by_role("link", name="Settings").click()
        expect(report.locator("#settings")).to_be_in_viewport()
        assert re.search("Find .* for", report.locator("#problem + p").inner_text(), re.DOTALL)
    assert outside == []

"""The MLflow UI on the store that `scripts/bench overhead --keep DIR` leaves in DIR/overhead."""

import os
import statistics
import time

import pytest
from browser import browser_page, served_ui
from faults import running, write_project

import pinnsweep

STORE = os.environ.get("LARGE_STORE")
pytestmark = [pytest.mark.long, pytest.mark.skipif(not STORE, reason="LARGE_STORE is not set")]


CLICK_AND_WAIT = """async (button, first) => {
    const started = performance.now();
    button.click();
    while (!document.querySelector(".ag-row[row-index='0'] a")?.textContent.includes(first))
        await new Promise(requestAnimationFrame);
    return (performance.now() - started) / 1000;
}"""


def seconds_to_sort(page, direction, first):
    """From the click until the table's first row is the right run."""
    page.get_by_test_id("sort-select-dropdown").click()
    page.wait_for_timeout(1000)
    seconds = page.get_by_test_id(f"sort-select-{direction}").evaluate(CLICK_AND_WAIT, first)
    page.keyboard.press("Escape")
    return seconds


def test_sorting_by_l2(tmp_path):
    runs = pinnsweep.table("bench", "runs", store=STORE).sort_values("l2")
    ends = {"desc": runs.iloc[-1], "asc": runs.iloc[0]}
    names = {key: f"w_u={run.w_u:g} w_p={run.w_p:g} b_u={run.b_u:g} b_p={run.b_p:g}" for key, run in ends.items()}
    write_project(tmp_path, 2000, seeds=1000)
    with served_ui(STORE) as link, browser_page() as (page, _):
        page.goto(link.replace("CHART", "TABLE").replace("l2_stacked", "l2"))
        page.locator(".ag-row[row-index='0'] a", has_text=names["asc"]).first.wait_for()

        answers = []
        page.on("requestfinished", lambda request: answers.append(request))

        def measure(state):
            answers.clear()
            seconds = [seconds_to_sort(page, *item) for _ in range(3) for item in names.items()]
            print(f"\n{len(runs)} runs, {state}: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s")
            waits = [each.timing["responseEnd"] / 1000 for each in answers if each.url.endswith("runs/search")]
            print(f"the server's part: median {statistics.median(waits):.2f} s, most {max(waits):.2f} s")

        measure("idle")
        with running("ode.yaml", "--store", STORE, "--set", f"name=writer-{os.getpid()}", cwd=tmp_path) as sweep:
            sweep.wait_for(lambda: "Executor" in sweep.output)
            time.sleep(5)
            measure("while a sweep writes")
            assert sweep.process.poll() is None

import math
import re

import pytest
from manual import ROOT, blocks, write_tables

from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.loading import load_problem
from pinnsweep.search.stages import METHODS
from pinnsweep.search.sweep import load_sweep
from pinnsweep.settings import SETTINGS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def settings_table():
    def values(setting):
        low, high = setting.bounds
        ends = f"{low:,} to {high:,}".removesuffix(".0")
        numbers = "any" if low == -math.inf else f"≥ {low}" if high == math.inf else ends
        return ", ".join([*[numbers] * (setting.kind is not str), *(f"`{each}`" for each in setting.choices)])

    def default(setting):
        return "" if setting.default is None else f"`{setting.default}`"

    rows = [f"| `{each.name}` | {default(each)} | {values(each)} | {each.help} |" for each in SETTINGS]
    return "\n".join(["| Setting | Default | Values | Meaning |", "|---|---|---|---|", *rows])


def test_the_manual_lists_every_setting_and_every_key():
    manual = (ROOT / "docs/sweeps.md").read_text()
    assert settings_table() in manual
    for name, method in METHODS.items():
        assert f"| `{name}` | {', '.join(f'`{key}`' for key in method.keys)} |" in manual


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_load_and_links_lead_somewhere(page, tmp_path):
    for code in (code for code in blocks(page, "python") if "nn.Module" in code):
        (tmp_path / re.match(r"# (\S+\.py)", code)[1]).write_text(code)
    for code in (code for code in blocks(page, "python") if "Problem(" in code):
        name = re.match(r"# (\S+\.py)", code)
        path = tmp_path / (name[1] if name else "example.py")
        path.write_text(code)
        assert Formulation(load_problem(str(path), tmp_path).problem).terms
    write_tables(page, tmp_path)
    for text in blocks(page, "yaml"):
        (tmp_path / "example.yaml").write_text(text)
        assert load_sweep(tmp_path / "example.yaml").stages
    for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

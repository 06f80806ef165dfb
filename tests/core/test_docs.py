"""The documentation's examples and links."""

import os
import re

import pytest

from optibiopsy.workflows import scan
from support import ROOT, read_csv, read_json, small_plan

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_blocks():
    text = (ROOT / "docs/scripting.md").read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def test_the_scripting_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(python_blocks()), {"__name__": "example"})
    assert [row["tile"] for row in read_csv(tmp_path / "first-run/looks.csv")] == ["0"]


def test_an_analysis_from_another_package_runs_live_and_gets_its_second_look(
    simulated_rig, tmp_path, monkeypatch
):
    (tmp_path / "my_package.py").write_text(python_blocks()[-1], encoding="utf-8")
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[optibiopsy.analyses]\nbright = my_package:Bright\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    plan = small_plan(1, 2, analyses=[{"module": "bright"}], second_look={"max_count": 1})
    scan(plan, simulated_rig().rig, tmp_path / "run")

    means = [float(row["mean"]) for row in read_csv(tmp_path / "run/analysis/bright/tiles.csv")]
    brightest = read_json(tmp_path / "run/analysis/bright/summary.json")["brightest"]
    assert brightest == pytest.approx(max(means))
    (look,) = read_csv(tmp_path / "run/looks.csv")
    assert (int(look["tile"]), look["reason"]) == (means.index(max(means)), "asked for by bright")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

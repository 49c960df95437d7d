"""Every Python block in the README and the manual runs, page by page, in an empty folder."""

import os
import re
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", flags=re.DOTALL | re.MULTILINE)


def blocks(page):
    return [code for language, code in FENCED.findall(page.read_text()) if language == "python"]


def run_with_pyroot(block):
    """CERN's ROOT has an environment of its own."""
    if not (python := os.environ.get("BAYESLOGIC_PYROOT")):
        pytest.skip("all blocks ran but RooFit's; BAYESLOGIC_PYROOT names a Python that has ROOT")
    subprocess.run([python, "-c", block], check=True, timeout=300)


@pytest.mark.parametrize("page", [each for each in PAGES if blocks(each)], ids=lambda p: p.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for_pyroot = [block for block in blocks(page) if "import ROOT" in block]
    for block in blocks(page):
        if block not in for_pyroot:
            exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")
    for block in for_pyroot:
        run_with_pyroot(block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in readme.read_text()] == []

"""The explorers in a real JupyterLab, worked with the mouse and the keyboard.

With BAYESLOGIC_SCREENSHOTS naming a folder, pictures of each stage are left there.
"""

import os
import shutil
from pathlib import Path

import lab
import pytest
from playwright.sync_api import expect

CHROMIUM = shutil.which("chromium")
SPECTRUM = Path(__file__).parents[1] / "examples" / "spectrum.csv"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")]

CELLS = [
    f"""import bayeslogic as bl
events = bl.read_events({str(SPECTRUM)!r}, range=(100, 160))
explorer = bl.explore(events, seed=1)
explorer""",
    """exec(explorer.code)
assert fit.summary().table.equals(explorer.result.summary().table)
mean = fit.summary().blocks[1].rows[0][1]
print(mean, repr(odds.log_odds("all peaks", "without peak1")), sep=";")""",
    "import bayeslogic as bl\nbl.explore(bl.models.diagnostic_test, prevalence=(1e-4, 0.5))",
]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with lab.notebook(tmp_path_factory.mktemp("lab"), CELLS, CHROMIUM) as page:
        yield page


def photograph(widget, name):
    if folder := os.environ.get("BAYESLOGIC_SCREENSHOTS"):
        widget.screenshot(path=Path(folder, f"{name}.png"))


def place(widget, share):
    """The point of the plot that lies this share of the way across."""
    area = widget.locator(".nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def enter(widget, label, text):
    widget.get_by_label(label, exact=True).fill(text)
    widget.get_by_label(label, exact=True).press("Enter")


def test_from_a_click_to_the_odds_and_to_code_that_gives_the_same_numbers(page):
    widget = lab.run_cell(page, 0).locator(".bl-explorer")
    expect(widget).to_contain_text("Up to date")
    photograph(widget, "start")
    widget.get_by_role("button", name="Pin this fit").click()

    page.mouse.click(*place(widget, 25 / 60))
    expect(widget).to_contain_text("very strongly favoured")
    assert float(widget.get_by_label("Peaks").input_value()) == pytest.approx(125, abs=0.2)
    expect(widget.locator(".legend")).to_contain_text("peak1")
    widget.get_by_role("button", name="Pin this fit").click()
    expect(widget).to_contain_text("'fit 2' is very strongly favoured over 'fit 1'")
    photograph(widget, "pinned")

    page.mouse.move(*place(widget, 10 / 60))
    page.mouse.down()
    page.mouse.move(*place(widget, 45 / 60), steps=5)
    page.mouse.up()
    expect(widget).to_contain_text("100 to 160, is other data")
    expect(widget).to_contain_text("Up to date")
    ends = widget.get_by_label("Range").input_value().split(",")
    assert [float(end) for end in ends] == pytest.approx([110, 145], abs=0.2)
    assert "," not in widget.get_by_label("Peaks").input_value(), "a drag is not a click"

    widget.get_by_role("tab", name="Priors").click()
    enter(widget, "peak1_width", "<b>wide</b>")
    expect(widget.get_by_role("alert")).to_contain_text("but it is '<b>wide</b>'")
    photograph(widget, "priors")
    enter(widget, "Peaks", "120:130")
    expect(widget.get_by_role("alert")).to_have_count(0)
    expect(widget).to_contain_text("Up to date")
    widget.get_by_role("tab", name="Code").click()
    photograph(widget, "code")
    widget.get_by_role("tab", name="Parameters").click()

    printed = lab.run_cell(page, 1)
    expect(printed).to_contain_text(";")
    mean, log_odds = printed.inner_text().strip().split(";")
    expect(widget.get_by_role("row", name="peak1_yield").locator("td").nth(1)).to_have_text(mean)
    expect(widget).to_contain_text(log_odds)
    photograph(widget, "light")

    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    page.reload()
    expect(widget.locator(".legend")).to_contain_text("peak1")

    widget.get_by_label("Log axis").check()
    lab.set_theme(page, "Dark")
    photograph(widget, "dark")
    page.mouse.click(*place(widget, 15 / 35))
    expect(widget.get_by_label("Peaks")).to_have_value("")
    expect(widget).not_to_contain_text("odds that it is there")


def test_a_slider_redraws_the_posterior(page):
    widget = lab.run_cell(page, 2).locator(".bl-explorer")
    expect(widget.locator(".bl-chart")).to_contain_text("0.0454")
    readout = widget.locator(".widget-readout")
    readout.fill("0.1")
    readout.press("Enter")
    by_hand = 0.1 * 0.95 / (0.1 * 0.95 + 0.9 * 0.02)
    expect(widget.locator(".bl-chart")).to_contain_text(f"{by_hand:.3f}")
    expect(widget.locator(".bl-stale")).to_have_count(0)
    photograph(widget, "slider")

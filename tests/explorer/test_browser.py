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
SPECTRUM = Path(__file__).parents[2] / "examples" / "spectrum.csv"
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
    """import bayeslogic as bl
def shifted(prevalence=0.001, shift=0.0, sensitivity=0.95):
    return bl.models.diagnostic_test(prevalence + shift, sensitivity)
test = bl.explore(shifted, prevalence=(0, 1), shift=(-1, 2), sensitivity=(1e-3, 1))
test""",
    "test.state.set(sensitivity=0.91234567)",
    "print(dict(test.state.settings))",
    f"""import os, time, bayeslogic as bl
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.05)
    os.remove(name)
typed = bl.explore({str(SPECTRUM)!r}, range=(100, 160), peaks=[125], seed=1)
typed""",
    """print("busy", flush=True)
wait_for("go")
typed.state.set_range((105, 150))
typed.state.toggle_peak(140)
typed.state.toggle_peak(140)
typed.state.wait()
print("fitted")""",
    "print(typed.state.settings.choice)",
    """import os, time
print("busy", flush=True)
while not os.path.exists("free"):
    time.sleep(0.05)""",
]
SLIDERS, SET, SETTINGS, TYPED, REFIT, CHOICE, BUSY = range(2, 9)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(folder):
    with lab.notebook(folder, CELLS, CHROMIUM) as page:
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
    box(widget, label).fill(text)
    box(widget, label).press("Enter")


def box(widget, label):
    return widget.get_by_role("textbox", name=label, exact=True)


def chance(prevalence, sensitivity=0.95):
    return f"{prevalence * sensitivity / (prevalence * sensitivity + (1 - prevalence) * 0.02):.3g}"


def expect_current(widget):
    expect(widget.locator(".bl-badge")).to_have_text("Up to date")


def expect_waiting(widget):
    expect(widget.locator(".bl-badge")).to_have_text("Waiting for the kernel")
    expect(widget.locator(".bl-stale .bl-chart")).to_have_count(1)
    expect(widget.locator(".bl-result:not(.bl-stale)")).to_have_count(0)


def test_from_a_click_to_the_odds_and_to_code_that_gives_the_same_numbers(page):
    widget = lab.run_cell(page, 0).locator(".bl-explorer")
    expect_current(widget)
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
    expect_current(widget)
    ends = widget.get_by_label("Range").input_value().split(",")
    assert [float(end) for end in ends] == pytest.approx([110, 145], abs=0.2)
    assert "," not in widget.get_by_label("Peaks").input_value(), "a drag is not a click"

    widget.get_by_role("tab", name="Priors").click()
    enter(widget, "peak1_width", "<b>wide</b>")
    expect(widget.get_by_role("alert")).to_contain_text("but it is '<b>wide</b>'")
    photograph(widget, "priors")
    enter(widget, "Peaks", "120:130")
    expect(widget.get_by_role("alert")).to_have_count(0)
    expect_current(widget)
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


def test_no_fit_that_arrives_disturbs_typing(page, folder):
    widget = lab.run_cell(page, TYPED).locator(".bl-explorer")
    expect_current(widget)
    widget.get_by_role("tab", name="Priors").click()
    printed = lab.start_cell(page, REFIT)
    expect(printed).to_contain_text("busy")
    box(widget, "peak1_width").press_sequentially("1.")
    (folder / "go").touch()
    expect(printed).to_contain_text("fitted")
    expect(box(widget, "Range")).to_have_value("105, 150")
    expect_current(widget)
    page.keyboard.type("104\n")
    expect(widget.locator("pre")).to_contain_text("'peak1_width': 1.104")

    enter(widget, "peak1_width", "Uniform(1, 1)")
    expect(widget.get_by_role("alert")).to_contain_text("peak1_width")
    expect(box(widget, "peak1_width")).to_have_value("Uniform(1, 1)")
    expect_current(widget)
    photograph(widget, "refused")
    page.keyboard.press("Tab")
    expect(box(widget, "peak1_width")).to_have_value("1.104")

    enter(widget, "peak1_width", "1")
    expect(widget.locator("pre")).to_contain_text("'peak1_width': 1.0")
    page.keyboard.type(".5")
    page.keyboard.press("Tab")
    expect(lab.run_cell(page, CHOICE)).to_contain_text("peak1_width = 1.5")


def test_a_slider_changes_only_when_it_is_touched(page):
    widget = lab.run_cell(page, SLIDERS).locator(".bl-explorer")
    expect(widget.locator(".bl-chart")).to_contain_text(chance(0.001))
    lab.run_cell(page, SET)
    expect(box(widget, "sensitivity")).to_have_value("0.91234567")
    for control in widget.locator("input").all():
        control.focus()
    settings = "{'prevalence': 0.001, 'shift': 0.0, 'sensitivity': 0.91234567}"
    expect(lab.run_cell(page, SETTINGS)).to_contain_text(settings)

    enter(widget, "prevalence", "0.1")
    expect(widget.locator(".bl-chart")).to_contain_text(chance(0.1, 0.91234567))
    widget.get_by_role("slider", name="shift").press("ArrowRight")
    expect(widget.locator(".bl-chart")).to_contain_text(chance(0.11, 0.91234567))
    expect(widget.locator(".bl-stale")).to_have_count(0)
    photograph(widget, "slider")
    widget.get_by_role("slider", name="shift").press("ArrowLeft")
    expect(lab.run_cell(page, SETTINGS)).to_contain_text(settings.replace("0.001", "0.1"))


def test_results_fade_without_the_kernel(page, folder):
    widget = lab.run_cell(page, SLIDERS).locator(".bl-explorer")
    expect_current(widget)
    expect(lab.start_cell(page, BUSY)).to_contain_text("busy")
    widget.get_by_role("slider", name="prevalence").click()
    expect_waiting(widget)
    photograph(widget, "waiting")
    moved = float(box(widget, "prevalence").input_value())
    assert moved == pytest.approx(0.5, abs=0.05)
    (folder / "free").touch()
    expect_current(widget)
    expect(widget.locator(".bl-chart")).to_contain_text(chance(moved))

    lab.restart_kernel(page)
    expect_waiting(widget)
    widget.get_by_role("slider", name="prevalence").press("End")
    expect(box(widget, "prevalence")).to_have_value("1")
    expect_waiting(widget)

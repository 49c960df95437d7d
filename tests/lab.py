"""A real JupyterLab on loopback, and a page of headless Chromium that shows it."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 180
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def server(folder):
    """The address of a JupyterLab that serves ``folder`` and uses none of the user's settings."""
    homes = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    token = secrets.token_hex(16)
    own = {name: str(folder / f".{name}") for name in homes} | {"JUPYTER_TOKEN": token}
    settings = folder / ".JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    # Tests look at cells that are not in view.
    settings = settings.with_name("notebook-extension")
    settings.mkdir()
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (folder / ".log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | own, stderr=log)
    try:
        while "is running at" not in (folder / ".log").read_text():
            assert process.poll() is None, (folder / ".log").read_text()
            time.sleep(0.2)
        [info] = (folder / ".JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        yield json.loads(info.read_text())["url"] + "lab/tree/{}?token=" + token
    finally:
        # It shuts its kernels down on the way out.
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


@contextmanager
def notebook(folder, cells, chromium, height=1250):
    """A page with these cells open. Anything that it asks of another host is an error."""
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(
        nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), folder / "a.ipynb"
    )
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with server(folder) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        page = browser.new_page(viewport={"width": 1150, "height": height})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address.format("a.ipynb"))
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        yield page
        browser.close()
    local = ("http://127.0.0.1:", "blob:", "data:")
    assert not [url for url in asked if not url.startswith(local)]


def start_cell(page, index):
    """Set a cell running, and do not wait for it."""
    page.evaluate(
        """index => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = index;
            window.running = jupyterapp.commands.execute("notebook:run-cell");
        }""",
        index,
    )
    return page.locator(".jp-CodeCell").nth(index).locator(".jp-OutputArea")


def run_cell(page, index):
    """Run a cell to its end, and give its outputs."""
    outputs = start_cell(page, index)
    assert page.evaluate("running"), outputs.inner_text()
    return outputs


def restart_kernel(page):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => null)")


def set_theme(page, name):
    """Switch to "Light" or "Dark"."""
    theme = f"JupyterLab {name}"
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme)
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)

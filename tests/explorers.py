"""Working an explorer as its page does, and reading what that would show."""

import threading
from html.parser import HTMLParser
from pathlib import Path

import bayeslogic as bl

SPECTRUM = Path(__file__).parents[1] / "examples" / "spectrum.csv"
EVENTS = bl.read_events(SPECTRUM, range=(100, 160))


def ask(explorer, action, value="", name=""):
    request = {"ticket": "a ticket", "action": action, "name": name, "value": value}
    explorer._handle_custom_msg(request, [])
    assert explorer._page.answered == "a ticket"


def html(explorer):
    return explorer._page.html


def boxes(explorer):
    """What each text box holds, by its name, or if it has none, by its action."""
    found = {}

    class Parser(HTMLParser):
        def handle_starttag(self, tag, pairs):
            if (box := dict(pairs)).get("type") == "text":
                found[box["name"] or box["data-action"]] = box["data-value"]

    Parser().feed(html(explorer))
    return found


def executed(code, **variables):
    exec(code, variables)
    return variables


def model_of(code, **variables):
    """The model that a script would fit."""
    return executed(code.split("fit = ")[0], **variables)["model"]


def finish_all():
    for thread in threading.enumerate():
        if thread.name == "bayeslogic explorer":
            thread.join()

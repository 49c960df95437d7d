"""What both explorers have: a page that follows the state, and requests from its controls.

The controls of ipywidgets sync their values both ways. So the browser rounds a slider's value and
sends it back, and any update of a box wipes what is being typed. Here state flows one way only.
"""

from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import traitlets
from plotly.offline import get_plotlyjs

from bayeslogic.explorer.state import Shown, Snapshot, State, outcome
from bayeslogic.explorer.views import controls, words
from bayeslogic.explorer.views.chart import Spec
from bayeslogic.results.posterior import Posterior


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class Page(w.Widget):
    """What the browser shows, and the ticket of the last request that this takes into account.

    It is a widget of its own because an anywidget that takes two seconds to load, as it can on a
    busy machine, drops every later update.
    """

    html = traitlets.Unicode().tag(sync=True)
    figure = traitlets.Dict().tag(sync=True)
    answered = traitlets.Unicode().tag(sync=True)


class Explorer(anywidget.AnyWidget):
    """The widget that ``explore`` returns.

    Attributes
    ----------
    state
        Its settings and results. Whatever changes it, the widget follows.
    """

    _esm = _read("chart.js") + _read("page.js")
    _css = _read("style.css")
    _plotly = traitlets.Unicode(get_plotlyjs()).tag(sync=True)
    _page = traitlets.Instance(Page).tag(sync=True, **w.widget_serialization)

    def __init__(self, state: Any) -> None:
        super().__init__(_page=Page())
        self.state = state
        self._refusals: dict[str, str] = {}
        self._settings: object = None
        self._last_table = ""
        self.on_msg(lambda _, request, __: self._answer(**request))
        followed: State = state
        with followed.lock:
            followed.listeners.append(self._refresh)
            self._refresh(followed.snapshot)

    @property
    def result(self) -> Posterior:
        """The full posterior for the current settings, never a preview. It waits for it."""
        return self.state.result

    @property
    def code(self) -> str:
        """A script that reproduces ``result``, and any odds, to the last digit."""
        return self.state.code

    def _answer(self, ticket: str, action: str, name: str, value: Any) -> None:
        """Do what a control asks, or say why not. The page and the ticket go in one message."""
        with self.state.lock, self._page.hold_sync():
            found = outcome(lambda: self._act(action, name, value))
            self._refusals = {name: words.alarm("Not changed.", found)} if found else {}
            self._refresh(self.state.snapshot)
            self._page.answered = ticket

    def _refresh(self, snapshot: Snapshot) -> None:
        if snapshot.settings is not self._settings:
            self._settings, self._refusals = snapshot.settings, {}
        found = snapshot.fit or snapshot.preview
        shown = found if isinstance(found, Shown) else None
        if isinstance(snapshot.fit, Exception):
            self._last_table = ""
        elif shown:
            self._last_table = words.parameters(shown)
        figure, html = self._figure(snapshot, shown), self._html(snapshot, shown)
        with self._page.hold_sync():
            self._page.figure, self._page.html = figure, html

    def _refusal(self, name: str = "") -> str:
        """Why the last request was refused, if it came from the control of that name."""
        return controls.group(self._refusals.get(name, ""))

    def _status(self, snapshot: Snapshot) -> str:
        return controls.group(words.status(snapshot), style="bl-status")

    def _tabs(self, snapshot: Snapshot, shown: Shown | None, pages: dict[str, str]) -> str:
        table = controls.result(self._last_table if shown else words.stale(self._last_table))
        code = controls.result(words.code(self.state.code_of(snapshot)))
        return controls.tabs({"Parameters": table, **pages, "Code": code})

    def _act(self, action: str, name: str, value: Any) -> None:
        raise NotImplementedError

    def _figure(self, snapshot: Snapshot, shown: Shown | None) -> Spec:
        raise NotImplementedError

    def _html(self, snapshot: Snapshot, shown: Shown | None) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "<Explorer: shown by a notebook. See its .result and .code>"

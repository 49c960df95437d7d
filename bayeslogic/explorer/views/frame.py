"""What both explorers have: a chart, a status line, a table and the code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets as w

from bayeslogic.errors import BayesLogicError
from bayeslogic.explorer.state import Shown, Snapshot, State
from bayeslogic.explorer.views import words
from bayeslogic.explorer.views.chart import Chart
from bayeslogic.results.posterior import Posterior

FULL_LABEL = {"description_width": "initial"}


def row(*children: w.Widget) -> w.HBox:
    """Side by side, wrapping on a narrow page."""
    return w.HBox(children).add_class("bl-row")


class Explorer(w.VBox):
    """The widget that ``explore`` returns.

    Attributes
    ----------
    state
        Its settings and results. Whatever changes it, the widget follows.
    """

    def __init__(self, state: Any) -> None:
        super().__init__()
        self.state = state
        self._chart = Chart()
        self._refusal, self._status, self._table, self._code = (w.HTML() for _ in range(4))
        self._is_showing = False
        self._settings: object = None
        self._last_table = ""
        # The last two keep MathJax from typesetting whatever lies between two dollar signs.
        self._dom_classes = ("bl-explorer", "tex2jax_ignore", "mathjax_ignore")

    @property
    def result(self) -> Posterior:
        """The full posterior for the current settings, never a preview. It waits for it."""
        return self.state.result

    @property
    def code(self) -> str:
        """A script that reproduces ``result``, and any odds, to the last digit."""
        return self.state.code

    def _start(self, children: Sequence[w.Widget]) -> None:
        self.children = children
        state: State = self.state
        with state.lock:
            state.listeners.append(self._refresh)
            self._refresh(state.snapshot)

    def _on_change(self, widget: w.Widget, apply: Callable[[Any], object]) -> None:
        widget.observe(lambda change: self._attempt(lambda: apply(change.new)), "value")

    def _button(self, text: str, action: Callable[[], object], tooltip: str) -> w.Button:
        button = w.Button(description=text, tooltip=tooltip, layout={"width": "auto"})
        button.on_click(lambda _: self._attempt(action))
        return button

    def _attempt(self, action: Callable[[], object]) -> None:
        """Do what a control asks. If that is refused, say why, and put the control back."""
        with self.state.lock:
            if self._is_showing:
                return
            self._refusal.value = ""
            try:
                action()
            except BayesLogicError as error:
                self._refusal.value = words.alarm("Not changed.", error)
                with self._showing():
                    self._show_controls(self.state.settings)

    @contextmanager
    def _showing(self) -> Iterator[None]:
        """Controls that are set inside this block ask for nothing."""
        self._is_showing = True
        try:
            yield
        finally:
            self._is_showing = False

    def _refresh(self, snapshot: Snapshot) -> None:
        found = snapshot.fit or snapshot.preview
        shown = found if isinstance(found, Shown) else None
        if isinstance(snapshot.fit, Exception):
            self._last_table = ""
        elif shown:
            self._last_table = words.parameters(shown)
        self._table.value = self._last_table if shown else words.stale(self._last_table)
        with self._showing():
            # Only on a change, so that no control is reset under the user's hand.
            if snapshot.settings is not self._settings:
                self._settings = snapshot.settings
                self._refusal.value, self._code.value = "", words.code(self.state.code)
                self._show_controls(snapshot.settings)
            self._show_results(snapshot, shown)
        self._status.value = words.status(snapshot)

    def _show_controls(self, settings: Any) -> None:
        raise NotImplementedError

    def _show_results(self, snapshot: Snapshot, shown: Shown | None) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "<Explorer: shown by a notebook. See its .result and .code>"

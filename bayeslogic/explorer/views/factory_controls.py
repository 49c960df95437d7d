"""Sliders on a factory's arguments."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bayeslogic.explorer.factory_state import FactoryState
from bayeslogic.explorer.state import Shown, Snapshot
from bayeslogic.explorer.views import controls, marginals_chart
from bayeslogic.explorer.views.chart import Spec, styled
from bayeslogic.explorer.views.frame import Explorer


class FactoryExplorer(Explorer):
    """The widget of ``explore(factory, name=(low, high))``."""

    def __init__(self, state: FactoryState) -> None:
        self._drawn: Shown | None = None
        self._stops = {name: slider.stops for name, slider in state.sliders.items()}
        super().__init__(state)

    def _act(self, action: str, name: str, value: Any) -> None:
        if action == "slider":
            self.state.set(**{name: _number(value)})

    def _figure(self, snapshot: Snapshot[Mapping[str, float]], shown: Shown | None) -> Spec:
        if isinstance(snapshot.fit, Exception):
            return {}
        if not shown or shown is self._drawn:
            return self._page.figure
        self._drawn = shown
        return styled(*marginals_chart.figure(shown.posterior))

    def _html(self, snapshot: Snapshot[Mapping[str, float]], shown: Shown | None) -> str:
        sliders = [
            controls.slider("slider", name, value, self._stops[name]) + self._refusal(name)
            for name, value in snapshot.settings.items()
        ]
        results = self._status(snapshot), controls.chart(not shown), self._tabs(snapshot, shown, {})
        return "".join([*sliders, *results])


def _number(text: str) -> float | str:
    """Text that is no number is left for the state to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text

"""Sliders on a factory's arguments."""

import math
from collections.abc import Mapping
from functools import partial

import ipywidgets as w

from bayeslogic.explorer.factory import FactoryState, Slider
from bayeslogic.explorer.state import Shown, Snapshot
from bayeslogic.explorer.views import marginals_chart
from bayeslogic.explorer.views.frame import Explorer

_STEPS = 200


class FactoryExplorer(Explorer):
    """The widget of ``explore(factory, name=(low, high))``."""

    def __init__(self, state: FactoryState) -> None:
        super().__init__(state)
        self._drawn: Shown | None = None
        self._sliders = {name: _widget(name, slider) for name, slider in state.sliders.items()}
        for name, widget in self._sliders.items():
            self._on_change(widget, partial(self._move, name))
        code = w.Accordion([self._code], titles=["Code"])
        results = self._refusal, self._status, self._chart, self._table, code
        self._start([*self._sliders.values(), *results])

    def _move(self, name: str, _: float) -> None:
        self.state.set(**{name: self._position(name)})

    def _position(self, name: str) -> float:
        slider = self.state.sliders[name]
        # The steps of a slider land on numbers such as 0.30000000000000004.
        tidy = float(f"{self._sliders[name].value:.{3 if slider.is_logarithmic else 14}g}")
        return min(max(tidy, slider.low), slider.high)

    def _show_controls(self, settings: Mapping[str, float]) -> None:
        # Only changes made from Python are sent: a slider that is being dragged is ahead of us.
        for name, value in settings.items():
            if value != self._position(name):
                self._sliders[name].value = value

    def _show_results(self, snapshot: Snapshot[Mapping[str, float]], shown: Shown | None) -> None:
        if isinstance(snapshot.fit, Exception):
            self._chart.draw(
                [], {"height": 60, "xaxis": {"visible": False}, "yaxis": {"visible": False}}
            )
        elif shown and shown is not self._drawn:
            self._chart.draw(*marginals_chart.figure(shown.posterior))
        self._drawn = shown
        self._chart.is_stale = not shown


def _widget(name: str, slider: Slider) -> w.Widget:
    looks = {
        "description": name,
        "style": {"description_width": "12em"},
        "layout": {"width": "40em", "max_width": "98%"},
    }
    if slider.is_whole:
        return w.IntSlider(slider.start, slider.low, slider.high, **looks)
    if slider.is_logarithmic:
        low, high = math.log10(slider.low), math.log10(slider.high)
        return w.FloatLogSlider(slider.start, min=low, max=high, step=1e-3, **looks)
    power = math.floor(math.log10((slider.high - slider.low) / _STEPS * 2))
    digits = math.ceil(math.log10(max(abs(slider.low), abs(slider.high)))) - power
    span = {"min": slider.low, "max": slider.high, "step": 10.0**power}
    return w.FloatSlider(slider.start, readout_format=f".{digits}g", **span, **looks)

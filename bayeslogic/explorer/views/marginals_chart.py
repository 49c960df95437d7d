"""The explorer's picture of any posterior: one panel for each of its first few unknowns."""

import math

import numpy as np

from bayeslogic.beliefs.elements import element_names, state_chances
from bayeslogic.explorer.views.chart import AXIS, BAND, BLUE, Spec, curve, plain
from bayeslogic.plots.curves import POINTS, smoothed, window_of
from bayeslogic.results.posterior import Posterior

_MOST_PANELS = 6
_MOST_BARS = 40


def figure(posterior: Posterior) -> tuple[list[Spec], Spec]:
    """Traces and layout."""
    elements = [
        (name, index, label)
        for name, variable in posterior.variables.items()
        for index, label in element_names(name, variable).items()
    ][:_MOST_PANELS]
    rows = max(1, math.ceil(len(elements) / 3))
    grid = {"rows": rows, "columns": min(max(len(elements), 2), 3), "pattern": "independent"}
    traces, layout = [], {"height": 40 + 200 * rows, "showlegend": False, "grid": grid}
    for number, (name, index, label) in enumerate(elements, 1):
        suffix, variable = str(number) * (number > 1), posterior.variables[name]
        across: Spec = AXIS | {"title": {"text": plain(label), "standoff": 6}}
        if chances := state_chances(posterior.belief, (name, index), variable, _MOST_BARS):
            trace = _bars({state: float(chance.true) for state, chance in chances.items()})
            across["type"] = "category"
            up: Spec = {"title": {"text": "probability"}, "range": [0, 1.15]}
        else:
            trace = _density(posterior.draws(label))
            up = {"showticklabels": False, "showgrid": False, "rangemode": "tozero"}
        traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
        layout |= {f"xaxis{suffix}": across, f"yaxis{suffix}": AXIS | up}
    return traces, layout


def _bars(chances: dict[str | int, float]) -> Spec:
    names = ["false", "true"] if list(chances) == [0, 1] else [plain(state) for state in chances]
    heights = list(chances.values())
    words = {"text": [f"{p:.3g}" for p in heights], "textposition": "outside"}
    return {"type": "bar", "x": names, "y": heights, "marker": {"color": BLUE}, **words}


def _density(draws: np.ndarray) -> Spec:
    draws = draws[np.isfinite(draws)].astype(float)
    low, high = window_of(draws)
    if np.ptp(draws):
        low, high = max(low, draws.min()), min(high, draws.max())
    grid = np.linspace(low, high, POINTS)
    return curve(grid, smoothed(draws, grid), line={"color": BLUE}, fill="tozeroy", fillcolor=BAND)

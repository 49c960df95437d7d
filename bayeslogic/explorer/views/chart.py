"""Pieces of the figures that chart.js draws with plotly.js.

Plotly's FigureWidget sends edits, not state: after a reload of the page it shows its first figure
again, which here would be a stale result. It also reports clicks only on points.
"""

import base64
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type Spec = dict[str, Any]

# Legible on a light page and on a dark one.
INK, GRID, BLUE, BAND = "#8a8a8a", "rgba(138,138,138,0.2)", "#1f8fdd", "rgba(31,143,221,0.3)"
AXIS = {
    "showline": True,
    "mirror": True,
    "linecolor": INK,
    "gridcolor": GRID,
    "zeroline": False,
    "fixedrange": True,
    "automargin": True,
    "exponentformat": "power",
    "minexponent": 5,
    "minorloglabels": "complete",
}
_LAYOUT = {
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "font": {"color": INK, "size": 12},
    "margin": {"l": 65, "r": 15, "t": 15, "b": 40},
    "hovermode": False,
}


def styled(traces: list[Spec], layout: Spec) -> Spec:
    """A whole figure, in the explorer's style."""
    return {"data": traces, "layout": _LAYOUT | layout}


def packed(values: ArrayLike) -> dict[str, str]:
    """An array in plotly's binary form, which also carries what JSON cannot: NaN."""
    return {"dtype": "f8", "bdata": base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()}


def curve(x: ArrayLike, y: ArrayLike, **style: Any) -> Spec:
    """A trace that is a line, unless ``style`` says otherwise."""
    return {"type": "scatter", "mode": "lines", "x": packed(x), "y": packed(y), **style}


def plain(text: object) -> str:
    """Text that plotly will not read as markup."""
    return escape(str(text), quote=False)

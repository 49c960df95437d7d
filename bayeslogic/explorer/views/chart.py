"""A plotly.js chart whose whole figure is one synced value.

Plotly's FigureWidget sends edits, not state: after a reload of the page it shows its first figure
again, which here would be a stale result. It also reports clicks only on points.
"""

import base64
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from numpy.typing import ArrayLike
from plotly.offline import get_plotlyjs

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


class Chart(anywidget.AnyWidget):
    """Its messages are ``{"click": x}`` and ``{"range": [low, high]}``."""

    _esm = Path(__file__).with_name("chart.js").read_text()
    _plotly = traitlets.Unicode(get_plotlyjs()).tag(sync=True)
    _css = Path(__file__).with_name("style.css").read_text()
    figure = traitlets.Dict().tag(sync=True)
    is_stale = traitlets.Bool().tag(sync=True)

    def draw(self, traces: list[Spec], layout: Spec) -> None:
        self.figure = {"data": traces, "layout": _LAYOUT | layout}

    def undo_zoom(self) -> None:
        """Draw the figure again as it is."""
        self.send({})


def packed(values: ArrayLike) -> dict[str, str]:
    """An array in plotly's binary form, which also carries what JSON cannot: NaN."""
    return {"dtype": "f8", "bdata": base64.b64encode(np.asarray(values, "<f8").tobytes()).decode()}


def curve(x: ArrayLike, y: ArrayLike, **style: Any) -> Spec:
    """A trace that is a line, unless ``style`` says otherwise."""
    return {"type": "scatter", "mode": "lines", "x": packed(x), "y": packed(y), **style}


def plain(text: object) -> str:
    """Text that plotly will not read as markup."""
    return escape(str(text), quote=False)

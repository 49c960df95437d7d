"""What all figures share: panels, colours, and users' text kept as text."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that size, in inches."""
    return shown_once(plt.figure(figsize=(width, height), layout="constrained"))


def shown_once(figure: Figure) -> Figure:
    """A notebook shows a cell's value, then every open figure: close this one when it is shown."""
    if "inline" in plt.get_backend():
        figure._repr_mimebundle_ = partial(_close, figure)  # type: ignore[attr-defined]
    return figure


def _close(figure: Figure, **_: object) -> None:
    plt.close(figure)


def panels(count: int, width: float = 3.6, height: float = 2.7) -> tuple[Figure, list[Axes]]:
    """A figure of so many panels, in rows."""
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    zoom = 1.4 if count == 1 else 1
    figure = new_figure(zoom * width * columns, zoom * height * rows)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def colour(index: int) -> str:
    """The colour of the curve with that number."""
    return COLOURS[index % len(COLOURS)]


def grouped_bars(
    axes: Axes, labels: Sequence[object], series: dict[str, tuple[Any, str]], fmt: str = "{:.3g}"
) -> None:
    """Horizontal bars with their values, the first label on top. A series is (values, colour)."""
    rows, height = np.arange(len(labels)), 0.8 / len(series)
    for i, (name, (values, shade)) in enumerate(series.items()):
        offset = (i + 0.5) * height - 0.4
        bars = axes.barh(rows + offset, values, height, color=shade, label=name)
        axes.bar_label(bars, fmt=fmt, padding=3, fontsize="small")
    axes.set_yticks(rows, [literal(label) for label in labels])
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        legend_above(axes)


def whole_ticks(axes: Axes, count: int = 4) -> None:
    """A few x ticks that read as the values themselves, with no offset to add in one's head."""
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(axis="x", nbins=count)


def legend_above(axes: Axes) -> None:
    """A legend where it can hide nothing."""
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        columnspacing=1,
        handlelength=1.5,
        borderaxespad=0.2,
    )

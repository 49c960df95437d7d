"""Figures of simulated experiments."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayeslogic.plots.canvas import BLUE, GREY, colour, legend_above, literal, new_figure, panels

# The field's usual yellow and green, outermost first.
_BANDS = {"95": "#F0E442", "68": "#5BBF8A"}
_MOST_PANELS = 16


def _single(width: float = 6.0, height: float = 4.0) -> tuple[Figure, Axes]:
    figure = new_figure(width, height)
    return figure, figure.subplots()


def plot_limits(table: pd.DataFrame, fits: pd.DataFrame, title: str) -> Figure:
    figure, axes = _single()
    for level, shade in _BANDS.items():
        low, high = table[f"lower_{level}"], table[f"upper_{level}"]
        style = {"color": shade, "linewidth": 0, "label": f"{level}% of experiments"}
        if len(table) > 1:
            axes.fill_between(table.index, low, high, **style)  # type: ignore[arg-type]
        else:
            axes.axvspan(low.item(), high.item(), **style)  # type: ignore[arg-type]
    if len(table) > 1:
        axes.plot(table.index, table["median"], "k--", label="median")
        axes.set(xlabel="value scanned", ylabel=literal(title), ylim=(min(0, low.min()), None))
        axes.margins(x=0)
    else:
        axes.hist(fits["limit"].dropna(), "auto", histtype="step", color="k")
        axes.axvline(table["median"].item(), color="k", linestyle="--", label="median")
        axes.set(xlabel=literal(title), ylabel="experiments")
    legend_above(axes)
    return figure


def plot_discovery(table: pd.DataFrame, title: str) -> Figure:
    figure, axes = _single()
    errors = abs(table[["lower", "upper"]].to_numpy().T - table["chance"].to_numpy())
    axes.errorbar(table.index, table["chance"], errors, fmt="o-", color=BLUE)
    axes.set(xlabel=literal(f"true {table.index.name}"), ylabel=title, ylim=(-0.02, 1.02))
    axes.grid(axis="y", alpha=0.3)
    return figure


def plot_ranks(table: pd.DataFrame, fits: pd.DataFrame) -> Figure:
    """Of very many unknowns, those with the smallest p-values."""
    shown = table["p_value"][table["p_value"].rank(method="first") <= _MOST_PANELS]
    figure, all_axes = panels(len(shown))
    for axes, (name, p) in zip(all_axes, shown.items(), strict=True):
        ranks = fits[f"{name}_rank"].dropna()
        bins = int(np.clip(len(ranks) // 20, 4, 20))
        band = stats.binom.interval(0.95, len(ranks), 1 / bins)
        axes.axhspan(*band, color=GREY, alpha=0.25, linewidth=0)
        axes.hist(ranks, bins, range=(0, 1), histtype="step", color=BLUE, linewidth=1.5)
        axes.set(xlabel=literal(f"rank of the true {name}"), ylabel="simulations", xlim=(0, 1))
        axes.set_title(f"p = {p:.2g}", fontsize="medium")
    figure.suptitle("Uniform ranks put 95% of the bins in the band", fontsize="medium")
    return figure


def plot_reliability(table: pd.DataFrame) -> Figure:
    figure, axes = _single(4.6, 4.6)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    for index, (model, rows) in enumerate(table.groupby("model", sort=False)):
        points = rows["probability"], rows["fraction"], rows["sd"]
        axes.errorbar(*points, fmt="o", color=colour(index), label=literal(f" {model}"))
    axes.set(xlabel="probability given to the model", ylabel="fraction of data sets drawn from it")
    axes.set_ylim(-0.05, 1.05)
    legend_above(axes)
    return figure

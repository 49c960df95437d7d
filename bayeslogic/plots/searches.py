"""Figures of searches for lines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeslogic.beliefs.fitted import FittedSpectrum
from bayeslogic.beliefs.odds import in_words
from bayeslogic.plots.canvas import BLUE, GREY, ORANGE, legend_above, literal, new_figure
from bayeslogic.plots.fitted_spectrum import draw_spectrum


def plot_scan(table: pd.DataFrame, log_odds: float, label: str, unit: str) -> Figure:
    """The local log odds as steps, and the global ones as a level."""
    figure = new_figure(7, 3.8)
    axes = figure.subplots()
    x, y = table[["lower", "upper"]].to_numpy().ravel(), np.repeat(table.log_odds.to_numpy(), 2)
    gaps = 2 + 2 * np.flatnonzero(x[2::2] > x[1:-1:2])
    x, y = np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan)
    axes.fill_between(x, y, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(x, y, color=BLUE, label="local: a line predicted at this place")
    anywhere = f"global: a line anywhere, odds {in_words(log_odds)}"
    axes.axhline(log_odds, color=ORANGE, linestyle="--", label=anywhere)
    axes.axhline(0, color=GREY, lw=0.8)
    if np.nanmax(np.abs(y)) > 50:
        axes.set_yscale("symlog", linthresh=10)
    elif np.nanmax(np.abs(y)) < 12:
        ticks = np.log(10) * np.arange(-5, 6)
        right = axes.secondary_yaxis("right", ylabel="odds")
        right.set_yticks(ticks, [in_words(each) for each in ticks])
    title = (label or "x") + (f" ({unit})" if unit else "")
    axes.set(xlabel=literal(title), ylabel="ln odds, line to no line")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.margins(x=0)
    legend_above(axes)
    return figure


def plot_peaks(
    spectrum: FittedSpectrum,
    positions: pd.Series,
    shares: pd.Series,
    errors: Sequence[float],
    log: bool,
) -> Figure:
    """The spectrum with its peaks marked, and the probability of each number of them."""
    figure = new_figure(10, 5)
    sides = figure.add_gridspec(1, 2, width_ratios=(3.2, 1))
    pair = sides[0].subgridspec(2, 1, height_ratios=(3.5, 1), hspace=0)
    top = figure.add_subplot(pair[0])
    bottom = figure.add_subplot(pair[1], sharex=top)
    draw_spectrum(top, bottom, spectrum.data, spectrum.predict(), log)
    for position in positions:
        top.axvline(position, color=GREY, lw=0.7, linestyle=":", zorder=1)
    shares = shares.iloc[max(int(np.flatnonzero(shares)[0]) - 3, 0) :]
    bars = figure.add_subplot(sides[1])
    bars.bar(shares.index, shares, yerr=np.array(errors)[shares.index], color=BLUE)
    bars.set(xlabel="number of peaks", ylabel="probability", ylim=(0, 1.02))
    bars.locator_params(axis="x", integer=True)
    bars.spines[["top", "right"]].set_visible(False)
    return figure

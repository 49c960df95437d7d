"""Figures of odds: between models, and against the width of a prior."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayeslogic.plots.canvas import BLUE, GREY, ORANGE, grouped_bars, literal, new_figure


def plot_comparison(table: pd.DataFrame) -> Figure:
    """The probabilities before and after the data, and ln Z split into fit and Ockham factor."""
    table = table.sort_values("log_probability", ascending=False)
    figure = new_figure(9.5, 1.4 + 0.75 * len(table))
    left, right = figure.subplots(1, 2)
    series = {"before": (table["prior"], GREY), "after": (table["probability"], BLUE)}
    grouped_bars(left, list(table.index), series)
    left.set(xlabel="probability", xlim=(0, 1.15))
    parts = table[["max_log_likelihood", "log_ockham", "log_z"]].replace(-np.inf, np.nan)
    gaps = parts - parts.iloc[0]
    styles = [("best fit", GREY), ("Ockham factor", ORANGE), ("evidence", BLUE)]
    series = {
        label: (gaps[column], shade)
        for column, (label, shade) in zip(gaps, styles, strict=True)
        if gaps[column].notna().any()
    }
    grouped_bars(right, list(table.index), series, fmt="{:z.1f}")
    right.use_sticky_edges = False
    right.axvline(0, color="black", lw=0.8)
    right.set_xlabel(literal(f"natural log of the ratio to {table.index[0]}"))
    return figure


def plot_sensitivity(table: pd.DataFrame, variable: str, model: str, against: str) -> Figure:
    """The log odds against the factor on the prior's width."""
    figure = new_figure(6, 3.8)
    axes = figure.subplots()
    axes.errorbar(table.index, table["log_odds"], table["error"], fmt="o-", color=BLUE)
    limits = axes.get_ylim()
    if min(map(abs, limits)) > 3 * (limits[1] - limits[0]):
        # Far from even odds, showing them would flatten the curve.
        axes.set_ylim(limits)
    axes.axhline(0, color=GREY, lw=0.8)
    axes.axvline(1, color=GREY, lw=0.8, linestyle=":")
    axes.set(
        xscale="log",
        xlabel=literal(f"factor on the width of the prior of {variable}"),
        ylabel=literal(f"ln odds, {model} against {against}"),
    )
    axes.set_xticks(table.index, [f"{factor:g}" for factor in table.index])
    axes.minorticks_off()
    return figure

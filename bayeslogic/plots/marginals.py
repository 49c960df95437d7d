"""Marginal, joint and trace plots, drawn by ArviZ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslogic.beliefs.belief import Chance, Element
from bayeslogic.beliefs.elements import (
    column,
    element_names,
    find_element,
    labels,
    listed,
    state_chances,
)
from bayeslogic.beliefs.idata import group
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.digits import measured
from bayeslogic.errors import InputError, TooLargeError
from bayeslogic.plots.canvas import (
    BLUE,
    ORANGE,
    grouped_bars,
    literal,
    panels,
    shown_once,
    whole_ticks,
)
from bayeslogic.plots.curves import POINTS, kde_options, smoothed, window_of

_MOST_BARS = 12


def choose(posterior: PosteriorBase, names: Sequence[str] | None, most: int) -> dict[str, Element]:
    """The elements to draw, by label: those named, or else the first few unknowns."""
    variables = posterior.variables
    # Scalars first, so that one long vector does not crowd them out.
    unknowns = [name for name, v in variables.items() if (v.prior or v.states) and not v.is_fixed]
    default = sorted(unknowns or variables, key=lambda name: bool(variables[name].shape))
    shown = listed(variables, posterior.belief)
    default = [each for n in default for each in ([n] if n in shown else labels(variables[n], 0))]
    chosen = {}
    for text in default if names is None else names:
        name, start = find_element(text, variables, posterior.withheld)
        for index, label in element_names(name, variables[name]).items():
            if index[: len(start)] == start:
                chosen[label] = (name, index)
    if not chosen:
        raise InputError("There is no variable to plot.")
    if names is not None and len(chosen) > 3 * most:
        raise TooLargeError(
            f"This plot holds at most {3 * most} numbers, but those names have {len(chosen)}. "
            "Name single elements, such as 'x[0]'."
        )
    return chosen if names is not None else dict(list(chosen.items())[:most])


def few_states(posterior: PosteriorBase, element: Element) -> dict[str | int, Chance]:
    """The chances of an element's states, if they are few enough for bars."""
    return state_chances(posterior.belief, element, posterior.variables[element[0]], _MOST_BARS)


def plot_marginals(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """A density with its mean and 90% interval for each number, and bars for each set of states."""
    chosen = choose(posterior, names, most=16)
    figure, grid = panels(len(chosen))
    for axes, (label, element) in zip(grid, chosen.items(), strict=True):
        if chances := few_states(posterior, element):
            heights = [chance.true for chance in chances.values()]
            grouped_bars(axes, list(chances), {"posterior": (heights, BLUE)})
            axes.set(title=literal(label), xlabel="probability")
        else:
            _density(axes, _dataset(posterior, {"x": element}))
            estimate = measured(posterior.mean(label), posterior.sd(label))
            axes.set_title(f"{literal(label)}\n{estimate}", fontsize="medium")
    return _with_omissions(figure, posterior, names, chosen)


def plot_joint(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """The draws of every pair of numbers, with the marginals on the diagonal."""
    import arviz_plots

    chosen = choose(posterior, names, most=6)
    dataset = _dataset(posterior, chosen)
    dataset = dataset[[name for name, draws in dataset.items() if np.ptp(draws.values) > 0]]
    if len(dataset) < 2:
        raise InputError(
            "A joint plot needs two numbers that vary, but there are fewer. "
            "Name more, or use plot('marginals')."
        )
    arrays = [each.values for each in dataset.values()]
    is_real = all(each.dtype.kind == "f" for each in arrays)
    side = max(5.5, 1.9 * len(dataset))
    collection = arviz_plots.plot_pair(
        xr.DataTree.from_dict({"posterior": dataset}),
        backend="matplotlib",
        visuals={"scatter": {"color": BLUE, "alpha": 0.25, "size": 4}, "dist": {"color": BLUE}},
        marginal_kind="kde" if is_real else None,
        stats={"dist": kde_options(*arrays) if is_real else {}},
        figure_kwargs={"figsize": (side, side), "layout": "constrained"},
    )
    figure = _figure_of(collection)
    for (row, place), axes in np.ndenumerate(collection.viz["plot"].values):
        whole_ticks(axes)
        axes.tick_params(axis="x", labelrotation=45)
        axes.tick_params(axis="y", labelleft=place == 0)
        if row == place:
            axes.set(yticks=[], ylabel="")
    figure.align_labels()
    return _with_omissions(figure, posterior, names, chosen)


def plot_trace(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """Each chain's path, with any divergences marked."""
    import arviz_plots

    chosen = choose(posterior, names, most=12)
    groups = {"posterior": _dataset(posterior, chosen)}
    if posterior.sample_stats:
        groups["sample_stats"] = group(posterior.sample_stats, {})
    columns = min(len(chosen), 2)
    size = (5.5 * columns, 0.6 + 1.8 * -(-len(chosen) // columns))
    collection = arviz_plots.plot_trace(
        xr.DataTree.from_dict(groups),
        backend="matplotlib",
        col_wrap=columns,
        visuals={"trace": {"width": 0.5, "alpha": 0.7}},
        figure_kwargs={"figsize": size, "layout": "constrained"},
    )
    return _with_omissions(_figure_of(collection), posterior, names, chosen)


def _density(axes: Axes, dataset: xr.Dataset) -> None:
    import arviz_plots

    values = dataset["x"].values
    if not 0 < np.ptp(values) < np.inf:
        axes.axvline(np.median(values), color=BLUE)
        axes.set_yticks([])
        return
    figure = xr.Dataset({"figure": np.array(axes.figure, dtype=object)})
    viz = {"/": figure, "plot": xr.Dataset({"x": np.array(axes, dtype=object)})}
    arviz_plots.plot_dist(
        xr.DataTree.from_dict({"posterior": dataset}),
        plot_collection=arviz_plots.PlotCollection(
            dataset, xr.DataTree.from_dict(viz), backend="matplotlib"
        ),
        kind="kde" if values.dtype.kind == "f" else "hist",
        ci_kind="eti",
        ci_prob=0.9,
        stats={"dist": _density_recipe(values)},
        visuals={
            "dist": {"color": BLUE},
            "credible_interval": {"color": ORANGE},
            "point_estimate": {"color": ORANGE},
            # ArviZ would round it to three digits, whatever its uncertainty.
            "point_estimate_text": False,
            "title": False,
        },
    )
    whole_ticks(axes, 3)


def _density_recipe(values: np.ndarray) -> xr.Dataset | dict[str, Any]:
    """Options for ArviZ; or the density of the bulk, if heavy tails would make a spike of it."""
    window = window_of(values, tail=0.02)
    if values.dtype.kind != "f" or np.ptp(values) < 5 * np.ptp(window):
        return kde_options(values)
    grid = np.linspace(*window, POINTS)
    curve = (("plot_axis", "kde_dim"), [grid, smoothed(values.ravel(), grid)], {"kind": "kde"})
    return xr.Dataset({"x": curve}, {"plot_axis": ["x", "y"]})


def _dataset(posterior: PosteriorBase, chosen: Mapping[str, Element]) -> xr.Dataset:
    draws, arrays = posterior.marginals.draws(), {}
    for label, (name, index) in chosen.items():
        values = np.array([column(chain, index) for chain in draws[name]])
        # A DataTree takes neither a slash in a name nor the name of a dimension.
        key = literal(label).replace("/", "\N{DIVISION SLASH}") + " " * (label in ("chain", "draw"))
        arrays[key] = (("chain", "draw"), values.astype(int) if values.dtype == bool else values)
    dataset = xr.Dataset(arrays)
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _figure_of(collection: Any) -> Figure:
    return shown_once(collection.viz["figure"].item())


def _with_omissions(
    figure: Figure,
    posterior: PosteriorBase,
    names: Sequence[str] | None,
    chosen: Mapping[str, Element],
) -> Figure:
    unknowns = [each for each in posterior.variables.values() if each.prior and not each.is_fixed]
    total = sum(int(np.prod(each.shape)) for each in unknowns)
    if names is None and total > len(chosen):
        figure.suptitle(f"{len(chosen)} of {total} unknowns; choose others with names=")
    return figure

"""What each hypothesis predicts, with the value measured: the odds as a ratio of heights."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logsumexp

from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.plots.canvas import colour, literal, new_figure
from bayeslogic.plots.curves import POINTS, source_of, widened
from bayeslogic.plots.marginals import few_states

_PRIOR_DRAWS = 20_000
_AVERAGED = 300


def plot_predictive(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """Each state's density for the one measurement, averaged over any other unknowns."""
    source = source_of(posterior, "predictive")
    hypothesis, states = _hypothesis(posterior, names)
    name, measured = _measurement(posterior)
    points = _points(posterior, hypothesis, states)
    is_count = measured.dtype.kind in "biu"

    def log_curves(grid: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(np.round(grid) if is_count else grid, return_inverse=True)
        # A variable of shape (1,) has a density only for values of that shape.
        pieces = distinct[:, None] if np.ndim(posterior.observed[name]) else [distinct]
        logs = (
            [np.hstack([source.log_density(name, at, x) for x in pieces]) for at in each]
            for each in points.values()
        )
        return np.array([logsumexp(each, axis=0, b=1 / len(each))[places] for each in logs])

    value = float(measured)
    step = 1.0 if is_count else 1e-3 * abs(value) or 1e-12
    grid = np.linspace(*widened(log_curves, (value - step, value + step), steps=60), POINTS)
    grid = np.unique(grid.round()) if is_count else grid
    curves, heights = np.exp(log_curves(grid)), np.exp(log_curves(np.array([value])))[:, 0]
    if is_count:
        grid, curves = grid[curves.any(axis=0)], curves[:, curves.any(axis=0)]
    is_exact = all(len(each) == 1 for each in points.values())
    figure = new_figure(6.5, 4)
    axes = figure.subplots()
    for i, (state, curve, height) in enumerate(zip(points, curves, heights, strict=True)):
        label = literal(f" {hypothesis} = {state}" + f": {height:#.3g}" * is_exact)
        axes.plot(grid, curve, ".:" if is_count else "-", color=colour(i), label=label)
        axes.plot(value, height, "o", color=colour(i), zorder=3)
    axes.axvline(value, color="black", lw=0.8, linestyle="--", label=f" measured: {value:.10g}")
    axes.set(xlabel=literal(name), ylabel="probability" if is_count else "probability density")
    axes.set_ylim(0, 1.3 * curves.max())
    axes.locator_params(axis="x", integer=is_count)
    axes.legend(frameon=False, fontsize="small")
    if not is_exact:
        axes.set_title(f"A sketch, from up to {_AVERAGED} prior draws of the other unknowns")
    elif len(heights) == 2 and heights.min() > 0:
        ratio = f"{heights.max() / heights.min():.3g}"
        best = list(points)[int(heights.argmax())]
        axes.set_title(literal(f"The ratio of heights is {ratio}, for {hypothesis} = {best}"))
    return figure


def _hypothesis(
    posterior: PosteriorBase, names: Sequence[str] | None
) -> tuple[str, list[str | int]]:
    found = {
        name: states
        for name, variable in posterior.variables.items()
        if variable.prior and (states := list(few_states(posterior, (name, ()))))
    }
    for name in names or ():
        if name not in found:
            raise unknown_name("discrete unknown", name, found)
    candidates = list(names or found)
    if len(candidates) != 1:
        raise InputError(
            "The plot 'predictive' needs one discrete unknown, whose states are the hypotheses, "
            f"but there are {len(candidates)}. If there are several, choose one with names=."
        )
    return candidates[0], found[candidates[0]]


def _measurement(posterior: PosteriorBase) -> tuple[str, np.ndarray]:
    count = sum(np.size(values) for values in posterior.observed.values())
    if count != 1:
        raise InputError(
            f"The plot 'predictive' needs exactly one observed value, but the model has {count}. "
            "Use plot('update'), which shows the likelihood of all the data."
        )
    name, values = max(posterior.observed.items(), key=lambda item: np.size(item[1]))
    return name, np.reshape(values, ())


def _points(
    posterior: PosteriorBase, hypothesis: str, states: list[str | int]
) -> dict[str | int, list[Mapping[str, np.ndarray]]]:
    """For each state, the values of the unknowns over which its prediction is averaged."""
    codes = {state: i if isinstance(state, str) else state for i, state in enumerate(states)}
    if sum(bool(variable.prior) for variable in posterior.variables.values()) == 1:
        return {state: [{hypothesis: np.array(code)}] for state, code in codes.items()}
    draws = source_of(posterior, "predictive").prior_draws(_PRIOR_DRAWS)
    rows = {s: np.flatnonzero(draws[hypothesis] == code)[:_AVERAGED] for s, code in codes.items()}
    return {
        state: [{name: values[row] for name, values in draws.items()} for row in own]
        for state, own in rows.items()
        if own.size
    }

"""Learning, drawn: prior, likelihood and posterior, and the posterior after each batch of data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslogic.beliefs.angles import principal, turned
from bayeslogic.beliefs.belief import Element
from bayeslogic.beliefs.elements import column
from bayeslogic.beliefs.posterior_base import PosteriorBase, Source
from bayeslogic.errors import InputError
from bayeslogic.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    colour,
    grouped_bars,
    legend_above,
    literal,
    panels,
    whole_ticks,
)
from bayeslogic.plots.curves import (
    POINTS,
    Window,
    peak_one,
    smoothed,
    source_of,
    widened,
    window_of,
)
from bayeslogic.plots.marginals import choose, few_states

_PRIOR_DRAWS = 20_000
_MOST_POINTS = 3000
"""The likelihood of a longer spectrum is drawn as the posterior over the prior."""
_ZOOM = 5
"""A posterior this many times narrower than the whole picture gets a second, closer panel."""


@dataclass(frozen=True)
class _Prior:
    """The marginal prior of one number: by its formula where that is right, or else by draws."""

    source: Source
    label: str
    element: Element
    has_formula: bool
    centre: float | None
    """For an angle, the middle of the turn that is drawn."""

    @classmethod
    def of(cls, posterior: PosteriorBase, label: str, element: Element, kind: str) -> "_Prior":
        variable = posterior.variables[element[0]]
        has_formula = bool(variable.prior and not element[1])
        centre = posterior.mean(label) if variable.is_angle else None
        return cls(source_of(posterior, kind), label, element, has_formula, centre)

    @cached_property
    def earlier(self) -> PosteriorBase | None:
        earlier = self.source.earlier
        return earlier if earlier is not None and self.element[0] in earlier.variables else None

    @cached_property
    def joint(self) -> dict[str, np.ndarray]:
        return dict(self.source.prior_draws(_PRIOR_DRAWS))

    @cached_property
    def draws(self) -> np.ndarray:
        return self._drawn() if self.centre is None else turned(self._drawn(), self.centre)

    def _drawn(self) -> np.ndarray:
        if self.earlier is not None:
            return self.earlier.draws(self.label)
        name, index = self.element
        if name not in self.joint:
            raise InputError(f"{name!r} is derived, and has no prior to draw. Name an unknown.")
        return column(self.joint[name], index)

    @cached_property
    def is_declared(self) -> bool:
        """Whether its formula holds. A Constraint or a cutting transform makes it differ."""
        edges = np.quantile(self.draws, np.linspace(0.002, 0.998, 500))
        middles = (edges[1:] + edges[:-1]) / 2
        if not self._is_root(middles):
            return False
        return bool(abs(self._formula(middles) @ np.diff(edges) - 0.996) < 0.02)

    def density(self, grid: np.ndarray) -> np.ndarray:
        return self._formula(grid) if self.is_declared else smoothed(self.draws, grid)

    def masses(self, states: Sequence[str | int]) -> np.ndarray:
        if self.earlier is not None:
            return self.earlier.probabilities(self.label).reindex(states, fill_value=0).to_numpy()
        codes = np.array([i if isinstance(s, str) else s for i, s in enumerate(states)])
        shares = (self.draws[:, None] == codes).mean(axis=0)
        if not self._is_root(codes):
            return shares
        formula = self._formula(codes)
        agrees = np.all(abs(formula - shares) <= 5 * np.sqrt(formula / _PRIOR_DRAWS))
        return formula if agrees else shares

    def _formula(self, grid: np.ndarray, row: int = 0) -> np.ndarray:
        parents = {name: values[row] for name, values in self.joint.items()}
        own = grid if self.centre is None else turned(grid)
        logs = self.source.log_density(self.element[0], parents, own)
        return np.nan_to_num(np.exp(logs), posinf=0)

    def _is_root(self, grid: np.ndarray) -> bool:
        """Whether it has a formula that stays the same at the extremes of the other unknowns."""
        if not self.has_formula or self.earlier is not None:
            return False
        columns = [values.reshape(len(values), -1)[:, 0] for values in self.joint.values()]
        rows = {int(extreme(each)) for each in columns for extreme in (np.argmin, np.argmax)}
        first = self._formula(grid)
        return all(np.array_equal(first, self._formula(grid, row)) for row in rows)


def plot_update(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """Prior, likelihood and posterior of each number, each curve scaled to a height of one."""
    jobs = []
    for label, element in choose(posterior, names, most=6).items():
        prior = _Prior.of(posterior, label, element, "update")
        curves = None if few_states(posterior, element) else _curves(posterior, prior)
        windows = [None] if curves is None else _windows(curves[0], posterior.draws(label))
        jobs += [(prior, curves, window) for window in windows]
    figure, grid = panels(len(jobs), width=4.4, height=3)
    for axes, (prior, curves, window) in zip(grid, jobs, strict=True):
        if curves is None or window is None:
            _draw_states(axes, posterior, prior)
        else:
            _draw_curves(axes, prior.label, curves, window)
    return figure


def _curves(posterior: PosteriorBase, prior: _Prior) -> np.ndarray:
    """Four rows: the grid, and the prior, the likelihood and the posterior on it."""
    name, draws = prior.element[0], posterior.draws(prior.label)
    if posterior.variables[name].discrete:
        raise InputError(f"{name!r} has too many values for this plot. Use plot('marginals').")
    unknowns = {n: posterior.draws(n) for n, each in posterior.variables.items() if each.prior}

    def log_likelihood(grid: np.ndarray) -> np.ndarray:
        others = {n: values[np.arange(grid.size) % len(values)] for n, values in unknowns.items()}
        return prior.source.log_likelihood(principal(others | {name: grid}, posterior.variables))

    # The likelihood can be drawn from its formula if no other unknown moves it.
    is_cheap = sum(len(each.data) for each in posterior.spectra.values()) <= _MOST_POINTS
    has_formula = prior.has_formula and is_cheap
    is_alone = has_formula and len(set(log_likelihood(np.full(POINTS, draws[0])))) == 1
    windows = [window_of(draws), window_of(prior.draws, tail=0.005)]
    if is_alone:
        windows.append(widened(log_likelihood, windows[0], steps=20))
    windows.append((np.min(windows), np.max(windows)))
    grid = np.unique([np.linspace(*window, POINTS) for window in windows])
    if prior.centre is not None:
        grid = grid[abs(grid - prior.centre) <= np.pi]
    before, after = prior.density(grid), smoothed(draws, grid)
    if is_alone:
        likelihood = peak_one(log_likelihood(grid))
        if prior.is_declared:
            after = before * likelihood
    else:
        # With the other unknowns integrated out, it is known only where the posterior has draws.
        low, high = np.quantile(draws, [0.005, 0.995])
        known = (grid >= low) & (grid <= high) & (before > 0)
        likelihood = np.divide(after, before, out=np.full(grid.size, np.nan), where=known)
    rows = np.array([before, likelihood, after])
    return np.vstack([grid, rows / np.nan_to_num(rows).max(axis=1, keepdims=True).clip(1e-300)])


def _windows(grid: np.ndarray, draws: np.ndarray) -> list[Window | None]:
    whole, close = (grid[0], grid[-1]), window_of(draws)
    return [whole, close] if np.ptp(whole) > _ZOOM * np.ptp(close) else [whole]


def _draw_curves(axes: Axes, label: str, curves: np.ndarray, window: Window) -> None:
    grid, before, likelihood, after = curves
    axes.plot(grid, before, color=GREY, label="prior", lw=2, linestyle=":", zorder=4)
    axes.plot(grid, likelihood, color=ORANGE, label="likelihood", linestyle="--", zorder=3)
    axes.plot(grid, after, color=BLUE, label="posterior")
    axes.fill_between(grid, after, color=BLUE, alpha=0.2, linewidth=0)
    is_close = window != (grid[0], grid[-1])
    xlabel = literal(label) + " (closer)" * is_close
    axes.set(xlim=window, ylim=(0, 1.05), xlabel=xlabel, ylabel="relative to its peak")
    whole_ticks(axes)
    legend_above(axes)


def _draw_states(axes: Axes, posterior: PosteriorBase, prior: _Prior) -> None:
    chances = few_states(posterior, prior.element)
    before, after = prior.masses(list(chances)), np.array([c.true for c in chances.values()])
    ratio = np.divide(after, before, out=np.full(after.size, np.nan), where=before > 0)
    series = {
        "prior": (before, GREY),
        "likelihood": (ratio / np.nansum(ratio), ORANGE),
        "posterior": (after, BLUE),
    }
    grouped_bars(axes, list(chances), series)
    axes.set(ylabel=literal(prior.label), xlabel="probability (likelihoods scaled to sum to 1)")


def plot_updates(posterior: PosteriorBase, names: Sequence[str] | None) -> Figure:
    """The belief in each number after each result in a chain of ``infer(..., prior=...)``."""
    source_of(posterior, "updates")
    chain = [posterior]
    while chain[0].source is not None and (earlier := chain[0].source.earlier) is not None:
        chain.insert(0, earlier)
    chosen = choose(posterior, names, most=6)
    figure, grid = panels(len(chosen), width=4.4, height=3)
    for axes, (label, element) in zip(grid, chosen.items(), strict=True):
        steps = {i: fit for i, fit in enumerate(chain, 1) if element[0] in fit.variables}
        if states := list(few_states(posterior, element)):
            _draw_state_history(axes, steps, label, element, states)
        else:
            _draw_density_history(axes, steps, label)
    return figure


def _draw_density_history(axes: Axes, steps: dict[int, PosteriorBase], label: str) -> None:
    shades = matplotlib.colormaps["viridis"](np.linspace(0.85, 0, len(steps)))
    named = set(np.linspace(0, len(steps) - 1, 6).round())
    for i, (step, fit) in enumerate(steps.items()):
        draws = fit.draws(label).astype(float)
        grid = np.linspace(*window_of(draws), POINTS)
        text = f"after update {step}" if i in named else None
        axes.plot(grid, smoothed(draws, grid), color=shades[i], label=text)
    axes.set(xlabel=literal(label), ylabel="density", ylim=(0, None))
    whole_ticks(axes)
    legend_above(axes)


def _draw_state_history(
    axes: Axes,
    steps: dict[int, PosteriorBase],
    label: str,
    element: Element,
    states: list[str | int],
) -> None:
    rows = {i: fit.probabilities(label).reindex(states, fill_value=0) for i, fit in steps.items()}
    if 1 in steps and steps[1].source is not None:
        rows = {0: _Prior.of(steps[1], label, element, "updates").masses(states), **rows}
    for i, history in enumerate(np.array(list(rows.values())).T):
        axes.plot(list(rows), history, "o-", color=colour(i), label=literal(f" {states[i]}"))
    axes.set(xlabel="updates", ylabel=literal(f"probability of {label}"), ylim=(-0.03, 1.03))
    axes.locator_params(axis="x", integer=True)
    legend_above(axes)

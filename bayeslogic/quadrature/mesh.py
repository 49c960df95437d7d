"""A density and some quantities as piecewise polynomials: probabilities, quantiles and draws."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslogic.errors import ConvergenceError
from bayeslogic.quadrature.boxes import crosses_first_axis, inner_last
from bayeslogic.quadrature.lobatto import (
    NODES,
    ORDER,
    WEIGHTS,
    allowed_error,
    integral_to,
    interpolate,
    mean,
    roughness,
)

type Test = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From quantities (m, k, p), and the cell of each of the m rows, to truth values (m, f, p)."""

_SECTIONS = np.linspace(0, 1, 9)
_BATCH = 500
_MOST_LEVELS = 48


@dataclass(frozen=True)
class Mesh:
    """Unit cells. The density integrates to 1 over the cells of each state."""

    density: np.ndarray
    """(cell, *nodes)."""
    values: np.ndarray
    """(cell, quantity, *nodes)."""
    state: np.ndarray
    log_weights: np.ndarray
    """The log probability of each state."""

    @property
    def ndim(self) -> int:
        """The number of continuous unknowns."""
        return self.density.ndim - 1

    @cached_property
    def node_weights(self) -> np.ndarray:
        """The probability that each node stands for."""
        rule = WEIGHTS if self.ndim == 1 else np.outer(WEIGHTS, WEIGHTS)
        return ((self.density * rule).T * np.exp(self.log_weights)[self.state]).T

    def shares(self, columns: Sequence[int], test: Test) -> np.ndarray:
        """The share of each state in which each of the test's f truth values holds: (state, f)."""
        masses = _masses(self.density, self.values[:, columns], test)
        return np.stack([np.bincount(self.state, m, len(self.log_weights)) for m in masses.T], 1)

    def quantiles(self, column: int, probs: np.ndarray, start: Callable) -> np.ndarray:
        """The quantiles of one quantity, refined from those of its nodes, ``start(probs)``."""
        from scipy.interpolate import PchipInterpolator

        wanted, levels = ndtri(probs.clip(1e-14, 1 - 1e-14)), start(np.array([0.0, 1.0]))
        scores = np.array([-9.0, 9.0])
        trial = np.concatenate([start(ndtr(_some(wanted) + shift)) for shift in (-0.1, 0.1)])
        for turn in range(40):
            trial = np.unique(trial)
            levels = np.concatenate([levels, trial, trial])
            scores = np.concatenate([scores, *self._scores(column, trial)])
            order = np.lexsort((scores, levels))
            known, first = np.unique(np.maximum.accumulate(scores[order]), return_index=True)
            guess = PchipInterpolator(known, levels[order][first])(wanted)
            # The interpolation error is about the product of the distances to the nearest scores.
            error = np.sort(abs(wanted[:, None] - known), axis=1)[:, :2].prod(axis=1)
            is_open = (error > (1e-7 if len(probs) < _MOST_LEVELS else 1e-4)) & ~np.isin(
                guess, levels
            )
            if not (is_open := is_open & (abs(wanted) < 7)).any():
                break
            # Halving the bracket too makes sure of progress across a gap between two modes.
            upper = np.searchsorted(known, wanted[is_open])
            middle = (levels[order][first][upper] + levels[order][first][upper - 1]) / 2
            trial = np.concatenate(
                [_some(guess[is_open]), _some(middle)[: 0 if turn < 3 else None]]
            )
        return guess

    def _scores(self, column: int, levels: np.ndarray) -> np.ndarray:
        """P(quantity < level) and P(quantity <= level), in sigmas, so that both tails are exact."""
        values, weights = self.values[:, [column]], np.exp(self.log_weights)[self.state]
        flat, mass = values.reshape(len(values), -1), weights * mean(self.density, self.ndim)
        below, above = flat.max(axis=1) < levels[:, None], flat.min(axis=1) > levels[:, None]
        level, cell = np.nonzero(~below & ~above)

        def test(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
            at = levels[level[rows], None, None]
            return np.concatenate([x < at, x <= at, x >= at, x > at], axis=1)

        sums = np.stack([below @ mass, below @ mass, above @ mass, above @ mass], axis=1)
        np.add.at(
            sums, level, _masses(self.density[cell], values[cell], test) * weights[cell, None]
        )
        lower, upper = sums.clip(1e-18, 1).T.reshape(2, 2, -1)
        scores = np.where(lower < upper, ndtri(lower), -ndtri(upper))
        # P(x < level) and P(x <= level) differ at a point mass, and elsewhere only by rounding.
        return np.where(abs(scores[1] - scores[0]) < 1e-5, scores.mean(axis=0), scores)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws of the quantities, (n, k), by rejection under each cell's peak."""
        roofs = 1.25 * self.density.reshape(len(self.density), -1).max(axis=1)
        p = roofs * np.exp(self.log_weights)[self.state]
        draws: list[np.ndarray] = []
        while sum(map(len, draws)) < n:
            cell, where = rng.choice(len(p), n, p=p / p.sum()), rng.random((n, self.ndim))
            kept = rng.random(n) * roofs[cell] < _at_points(self.density[cell, None], where)[:, 0]
            draws.append(_at_points(self.values[cell[kept]], where[kept]))
        return np.concatenate(draws)[:n]


def _some(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[np.unique(np.linspace(0, len(values) - 1, _MOST_LEVELS).astype(int))]


def _at_points(nodes: np.ndarray, where: np.ndarray) -> np.ndarray:
    for at in where.T[::-1]:
        lines = nodes.reshape(len(nodes), math.prod(nodes.shape[1:-1]), ORDER)
        nodes = interpolate(lines, at[:, None]).reshape(nodes.shape[:-1])
    return nodes


def _masses(density: np.ndarray, values: np.ndarray, test: Test) -> np.ndarray:
    """The mass of each cell in which each truth value holds: (cell, f)."""
    ndim = density.ndim - 1
    truth = test(values.reshape(*values.shape[:2], ORDER**ndim), np.arange(len(values)))
    mass = mean(density, ndim)
    masses = mass[:, None] * truth[:, :, 0]
    mixed = np.flatnonzero((truth != truth[:, :, :1]).any(axis=(1, 2)))
    for cells in np.split(mixed, range(_BATCH, len(mixed), _BATCH)) if len(mixed) else ():
        nodes = np.concatenate([density[cells, None], values[cells]], axis=1)
        if ndim == 1:
            masses[cells] = _along_lines(nodes, cells, test)
        else:
            flips = crosses_first_axis(truth[cells].reshape(len(cells), -1, ORDER, ORDER))
            masses[cells] = _across_lines(inner_last(nodes, flips), cells, test, truth.shape[1])
    return masses.clip(0)


def _along_lines(nodes: np.ndarray, cells: np.ndarray, test: Test) -> np.ndarray:
    """Integrate lines (line, density and quantities, node) between the points where truth flips."""
    truth = test(nodes[:, 1:], cells)
    masses = (nodes[:, 0] @ WEIGHTS)[:, None] * truth[:, :, -1]
    line, at = np.arange(len(nodes)), np.broadcast_to(NODES, (len(nodes), ORDER))
    for depth in range(11):
        row, gap = np.nonzero(np.diff(truth).any(axis=1))
        line, low, high = line[row], at[row, gap], at[row, gap + 1]
        before, after = truth[row, :, gap], truth[row, :, gap + 1]
        if depth == 10 or not len(line):
            break
        if len(line) > 100 * len(nodes) + 10_000:
            raise _too_intricate()
        at = low[:, None] + (high - low)[:, None] * _SECTIONS
        inner = test(interpolate(nodes[line, 1:], at[:, 1:-1]), cells[line])
        truth = np.concatenate([before[..., None], inner, after[..., None]], axis=2)
    np.add.at(
        masses,
        line,
        integral_to(nodes[line, 0], (low + high) / 2)[:, None] * (1.0 * before - after),
    )
    return masses


def _across_lines(nodes: np.ndarray, cells: np.ndarray, test: Test, features: int) -> np.ndarray:
    """Integrate the lines' integrals over strips, which shrink round any kink or jump."""
    count, quantities = nodes.shape[:2]
    across = nodes.swapaxes(2, 3).reshape(count, -1, ORDER)
    owner, low, width, masses = np.arange(count), np.zeros(count), 1.0, np.zeros((count, features))
    while len(owner):
        if len(owner) > 100 * count + 1000:
            raise _too_intricate()
        lines = interpolate(across[owner], low[:, None] + width * NODES)
        lines = np.moveaxis(lines, 2, 1).reshape(-1, quantities, ORDER)
        strips = width * _along_lines(lines, cells[owner].repeat(ORDER), test)
        strips = strips.reshape(len(owner), ORDER, -1).swapaxes(1, 2)
        # The tolerance is relative to the set's own mass, so that rare events stay precise.
        held = abs(masses[owner]) + abs(strips).max(axis=2)
        is_open = (roughness(strips) > 2 * allowed_error(held)).any(axis=1) & (width > 1e-9)
        np.add.at(masses, owner[~is_open], strips[~is_open] @ WEIGHTS)
        width /= 4
        owner, low = owner[is_open].repeat(4), (low[is_open, None] + width * np.arange(4)).ravel()
    return masses


def _too_intricate() -> ConvergenceError:
    return ConvergenceError(
        "The proposition changes between true and false too often to integrate. Avoid testing "
        "real numbers for equality, or infer with method='nuts' and count the draws."
    )

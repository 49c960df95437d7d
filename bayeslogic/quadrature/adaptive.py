"""Adaptive quadrature of a log density in one or two dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayeslogic.errors import ConvergenceError
from bayeslogic.quadrature.boxes import Boxes, Integrand, MeshCells, evaluate
from bayeslogic.quadrature.lobatto import ORDER, allowed_error, mean
from bayeslogic.quadrature.mesh import Mesh

_ROUNDS = 200
_NEGLIGIBLE, _ROUNDING = 1e-20, 1e-15
_SIGNIFICANT_LOG = -28.0


@dataclass(frozen=True)
class MeshIntegral:
    """The log of the integral, the normalised density, and the moments of each quantity."""

    log_total: float
    error: float
    """Of ``log_total``: from the highest terms of each cell's polynomial, and the cut tails."""
    mesh: Mesh
    means: np.ndarray
    sds: np.ndarray
    evaluations: int
    tops: np.ndarray
    """The densest point of each cell of the mesh."""
    shares: np.ndarray
    """Each of those cells' probability."""


def quadrature(
    integrand: Integrand,
    edges: Sequence[np.ndarray],
    n_states: int = 1,
    budget: int = 2_000_000,
    precision: float = np.inf,
) -> MeshIntegral:
    """Integrate over the box that ``edges`` divide along each axis, and sum over discrete states.

    Cells are halved until the density and its quantities are polynomials in each, and no peak
    can hide between the nodes; and then until the error meets ``precision``. Each state is
    resolved in full, however improbable it is. The density must vanish towards the sides of the
    box, which stand for infinity.
    """
    boxes = _first_boxes(edges, n_states)
    spent = len(boxes.state) * ORDER ** len(edges)
    cells, empty = evaluate(integrand, boxes)
    if not len(cells.state):
        raise ConvergenceError(
            "The density is zero at every point that quadrature tried: the data contradict the "
            "model, or allow only a tiny region. Check the bounds, or narrow the priors."
        )
    for _ in range(_ROUNDS):
        count, known = len(cells.state), _joined(Boxes(*cells[:3]), empty)
        with np.errstate(all="ignore"):
            totals = _Totals(cells, n_states)
            split = np.pad(totals.unresolved(), ((0, len(empty.state)), (0, 0)))
            if not split.any():
                split = _missing_a_ridge(cells, known, totals.unit * cells.mass > 1e-11)
            if not split.any() and totals.errors.sum() > precision / 2:
                split[:count] = totals.errors > precision / 2 / totals.errors.size
            if not split.any():
                return totals.finished(edges, spent)
        boxes, stays = _halved(known, split), ~split.any(axis=1)
        spent += len(boxes.state) * ORDER ** len(edges)
        if spent > budget:
            break
        fresh, void = evaluate(integrand, boxes)
        cells = MeshCells.joined([cells.take(stays[:count]), fresh])
        empty = _joined(Boxes._make(field[stays[count:]] for field in empty), void)
    raise Unresolved(budget, cells.tops[:, 0])


class Improper(ConvergenceError):
    """The density has mass beyond any reach, and may have no integral."""


class Unresolved(ConvergenceError):
    """The budget ran out. ``tops`` has rows of a high log density and its point."""

    def __init__(self, budget: int, tops: np.ndarray) -> None:
        super().__init__(
            f"Quadrature did not resolve the posterior within {budget:,} evaluations: it is too "
            "thin, rough or costly. Use method='auto', which then samples."
        )
        self.tops = tops


def _joined(first: Boxes, second: Boxes) -> Boxes:
    return Boxes._make(map(np.concatenate, zip(first, second, strict=True)))


def _missing_a_ridge(cells: MeshCells, known: Boxes, matters: np.ndarray) -> np.ndarray:
    """Split the boxes whose nodes saw nothing of a density that a neighbour has on their side."""
    split = np.zeros(known.low.shape, bool)
    if split.shape[1] == 1:
        return split
    seen = np.pad(cells.tops[:, 0, 0], (0, len(split) - len(cells.state)), constant_values=-np.inf)
    for place, (axis, side) in enumerate(np.ndindex(2, 2), start=1):
        own, across = (cells.low, cells.high)[side], (known.high, known.low)[side]
        top, along = cells.tops[matters, place, 0], cells.tops[matters, place, 2 - axis]
        theirs = np.rec.fromarrays([known.state, across[:, axis], known.low[:, 1 - axis]])
        ours = np.rec.fromarrays([cells.state[matters], own[matters, axis], along])
        order = np.argsort(theirs)
        box = order[np.searchsorted(theirs[order], ours, side="right") - 1]
        touches = (theirs.f0[box] == ours.f0) & (theirs.f1[box] == ours.f1)
        split[box[touches & (seen[box] < top - 3)]] = True
    return split & (known.high - known.low > 1e-10)


def _first_boxes(edges: Sequence[np.ndarray], n_states: int) -> Boxes:
    state, *index = np.indices([n_states, *(len(each) - 1 for each in edges)]).reshape(
        len(edges) + 1, -1
    )
    low, high = (
        np.stack([e[i + step] for e, i in zip(edges, index, strict=True)], 1) for step in (0, 1)
    )
    return Boxes(low, high, state)


def _halved(boxes: Boxes, split: np.ndarray) -> Boxes:
    chosen = split.any(axis=1)
    low, high, state, split = (each[chosen] for each in (*boxes, split))
    for axis in range(split.shape[1]):
        cut = split[:, axis]
        upper_low = low[cut]
        upper_low[:, axis] = (low[cut, axis] + high[cut, axis]) / 2
        upper = (upper_low, high[cut], state[cut], split[cut])
        high[cut, axis] = upper_low[:, axis]
        pairs = zip((low, high, state, split), upper, strict=True)
        low, high, state, split = map(np.concatenate, pairs)
    if (high <= low).any():
        raise ConvergenceError(
            "The posterior has a feature narrower than floating-point numbers resolve. Subtract a "
            "rough value from the unknown, and infer the difference."
        )
    return Boxes(low, high, state)


class _Totals:
    """Cells, with what they add up to so far."""

    def __init__(self, cells: MeshCells, n_states: int) -> None:
        self.cells = cells
        self.peaks = np.full(n_states, -np.inf)
        np.maximum.at(self.peaks, cells.state, cells.scale)
        self.log_unit = cells.scale - self.peaks[cells.state]
        totals = np.log(np.bincount(cells.state, np.exp(self.log_unit) * cells.mass, n_states))
        self.log_unit -= totals[cells.state]
        self.log_states = self.peaks + totals
        self.log_total = float(logsumexp(self.log_states))
        self.unit = np.exp(self.log_unit)
        """What turns a cell's numbers into shares of its state."""
        self.global_unit = self.unit * np.exp(self.log_states - self.log_total)[cells.state]
        self.errors = self.global_unit[:, None] * cells.roughness
        p = (self.global_unit * cells.mass)[:, None]
        typical = cells.mean[p.argmax()]
        self.means = typical + np.where(p > 0, p * (cells.mean - typical), 0).sum(axis=0)
        self.squares = np.where(p > 0, p * (cells.variance + (cells.mean - self.means) ** 2), 0)
        self.variances = self.squares.sum(axis=0)

    def unresolved(self) -> np.ndarray:
        """The axes along which to halve each cell."""
        cells = self.cells
        excess = cells.error * (self.unit / allowed_error(self.unit * cells.mass))[:, None]
        # A far tail may hold little of the probability, but much of a variance.
        share = np.fmax.reduce(self.squares / self.variances, axis=1, initial=0)
        excess = np.fmax(
            excess, cells.error * (share / cells.mass / (1e-7 + 1e-5 * share))[:, None]
        )
        is_rough = excess > np.maximum(1, excess.max(axis=1, keepdims=True) / 30)
        may_hide = cells.hidden - self.log_states[cells.state, None] > _SIGNIFICANT_LOG
        # The neck of a funnel narrows without end. It is left once it would hold nothing even
        # at the greatest density that has been seen.
        densest = np.full(len(self.log_states), -np.inf)
        np.maximum.at(densest, cells.state, cells.tops[:, 0, 0])
        room = np.log(cells.high - cells.low).sum(axis=1) + (densest - self.log_states)[cells.state]
        is_divisible = cells.high - cells.low > 1e-13 * abs(cells.low)
        return is_rough | (may_hide & is_divisible & (room > np.log(1e-9))[:, None])

    def finished(self, edges: Sequence[np.ndarray], evaluations: int) -> MeshIntegral:
        """The integral. A moment that still grows at the sides of the box does not exist."""
        cells, sds = self.cells, np.sqrt(self.variances)
        mass, first, second = self._on_sides(edges)
        if mass > 1e-6:
            raise Improper(
                "The posterior does not fall off at the end of an unknown's range: it is improper "
                "or its tail is extremely long. Give every unknown a proper prior."
            )
        p = self.global_unit * cells.mass
        sizes = np.where(p[:, None] > 0, p[:, None] * abs(cells.mean), 0).sum(axis=0)
        means = np.where((first > 1e-4 * sizes) | np.isinf(sizes), np.nan, self.means)
        sds = np.where(second > 1e-3 * self.variances, np.inf, sds)
        kept = self.unit * cells.mass > _NEGLIGIBLE
        density = (cells.density[kept].T * self.unit[kept]).T
        log_weights = self.log_states - self.log_total
        mesh = Mesh(density, cells.values[kept], cells.state[kept], log_weights)
        error = float(self.errors.sum() + mass.sum() + _ROUNDING * (1 + abs(self.log_total)))
        tops = cells.tops[kept, 0, 1:]
        return MeshIntegral(self.log_total, error, mesh, means, sds, evaluations, tops, p[kept])

    def _on_sides(self, edges: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The density, and its first and second absolute moments, per unit of distance outwards."""
        cells, sums = self.cells, [np.zeros(())] * 3
        for axis, along in enumerate(edges):
            for end, corner in ((0, cells.low), (-1, cells.high)):
                outer = corner[:, axis] == along[end]
                unit = (self.global_unit / (cells.high - cells.low)[:, axis])[outer]
                density = (cells.density[outer].take(end, axis + 1).T * unit).T[:, None]
                values = cells.values[outer].take(end, axis + 2)
                centred = (values.swapaxes(1, -1) - self.means).swapaxes(1, -1)
                terms = [
                    np.where(density > 0, density * w, 0) for w in (1, abs(values), centred**2)
                ]
                parts = [mean(term, len(edges) - 1).sum(axis=0) for term in terms]
                sums = [total + part for total, part in zip(sums, parts, strict=True)]
        return sums

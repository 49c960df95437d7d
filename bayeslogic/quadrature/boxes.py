"""Boxes in one or two dimensions, the density at their nodes, and how well the nodes resolve it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from bayeslogic.quadrature.lobatto import NODES, ORDER, mean, roughness

type Integrand = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From points (n, d) and their states (n,) to the log density (n,) and some quantities (n, k)."""

_GAPS = np.diff(NODES)
_REACH = np.maximum(np.append(_GAPS, 0), np.append(0, _GAPS))
_TRIPLES = (np.arange(ORDER) - 1).clip(0, ORDER - 3)
"""The first of the three nodes whose parabola speaks for each node."""
_ASTRONOMICAL = -1e12
"""Beside a log density this low, a zero comes from overflow or rounding, and is no cut."""
_SECTIONS = np.linspace(0, 1, 9)


class Boxes(NamedTuple):
    """Corners, and a joint state of the discrete unknowns. Each state has boxes of its own."""

    low: np.ndarray
    high: np.ndarray
    state: np.ndarray


class MeshCells(NamedTuple):
    """Evaluated boxes. Whatever is a probability is in units of ``exp(scale)``."""

    low: np.ndarray
    high: np.ndarray
    state: np.ndarray
    scale: np.ndarray
    density: np.ndarray
    """(cell, *nodes), for a cell of unit size."""
    values: np.ndarray
    """(cell, quantity, *nodes)."""
    mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    """(cell, axis): the error of interpolation, as a probability."""
    roughness: np.ndarray
    """The part of that which is the density's, and bounds the error of its integral."""
    hidden: np.ndarray
    """(cell, axis): the log of the height that a peak between the nodes may have."""
    tops: np.ndarray
    """(cell, place, 1 + d): the top log density and its point, in the cell and on each side."""

    def take(self, chosen: np.ndarray) -> "MeshCells":
        """Some of the cells."""
        return MeshCells._make(field[chosen] for field in self)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All the cells of ``parts``."""
        return cls._make(np.concatenate(fields) for fields in zip(*parts, strict=True))


def evaluate(integrand: Integrand, boxes: Boxes) -> tuple[MeshCells, Boxes]:
    """The cells of those boxes in which the density is anywhere above zero, and the other boxes."""
    d = boxes.low.shape[1]
    unit = np.stack(np.meshgrid(*[NODES] * d, indexing="ij"), axis=-1)
    low, high = (end.reshape(-1, *(1,) * d, d) for end in boxes[:2])
    points = np.where(unit == 1, high, low + (high - low) * unit)
    logs, values = _at(integrand, points, boxes.state)
    ends = [
        np.diff(logs > -np.inf, axis=a) & np.diff(logs > _ASTRONOMICAL, axis=a)
        for a in range(1, d + 1)
    ]
    cut = np.any([each.reshape(len(logs), -1).any(axis=1) for each in ends], axis=0)
    shares = np.ones(logs.shape)
    if cut.any():
        points[cut], shares[cut] = _trimmed(integrand, points[cut], boxes.state[cut], logs[cut])
        logs[cut], values[cut] = _at(integrand, points[cut], boxes.state[cut])
    tops = _tops(logs.reshape(len(logs), -1), points.reshape(len(logs), -1, d), boxes)
    with np.errstate(divide="ignore"):
        logs += np.log(shares) + np.log(high - low).sum(axis=-1)
    kept = (logs > -np.inf).reshape(len(logs), -1).any(axis=1)
    with np.errstate(all="ignore"):
        measures = _measures(logs[kept], np.moveaxis(values[kept], -1, 1))
    cells = MeshCells._make([*(field[kept] for field in boxes), *measures, tops[kept]])
    return cells, Boxes._make(field[~kept] for field in boxes)


def _tops(logs: np.ndarray, points: np.ndarray, boxes: Boxes) -> np.ndarray:
    sides = [points[..., a] == end[:, a, None] for a in range(points.shape[2]) for end in boxes[:2]]
    candidates = np.where(np.stack([np.ones_like(sides[0]), *sides], 1), logs[:, None], -np.inf)
    best = np.take_along_axis(points, candidates.argmax(axis=2)[..., None], axis=1)
    return np.concatenate([candidates.max(axis=2, keepdims=True), best], axis=2)


def _at(integrand: Integrand, points: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, ...]:
    shape = points.shape[:-1]
    logs, values = integrand(
        points.reshape(-1, points.shape[-1]), state.repeat(math.prod(shape[1:]))
    )
    return logs.reshape(shape), values.reshape(*shape, -1)


def inner_last(nodes: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """Cells (cell, quantity, *nodes), transposed where ``flips`` is true."""
    return np.where(flips[:, None, None, None], nodes.swapaxes(2, 3), nodes)


def crosses_first_axis(truth: np.ndarray) -> np.ndarray:
    """Whether the edges of truth values (cell, feature, node, node) mostly cross the first axis."""
    first, second = (np.diff(truth, axis=axis).sum(axis=(1, 2, 3)) for axis in (2, 3))
    return first > second


def _trimmed(
    integrand: Integrand, points: np.ndarray, state: np.ndarray, logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each line of nodes squeezed inside a hard cut, and the share of its length that is left."""
    inside, d = logs > -np.inf, points.shape[-1]
    if d == 2:
        flips = crosses_first_axis(inside[:, None])
        inside = inner_last(inside[:, None], flips)
        points = np.moveaxis(inner_last(np.moveaxis(points, -1, 1), flips), 1, -1)
    lines, inside = points.reshape(-1, ORDER, d), inside.reshape(-1, ORDER)
    states = state.repeat(ORDER ** (d - 1))
    start, end = _edges(
        integrand,
        np.concatenate([lines, lines[:, ::-1]]),
        np.concatenate([inside, inside[:, ::-1]]),
        np.tile(states, 2),
    ).reshape(2, -1, 1, d)
    share = abs(end - start).sum(axis=-1) / abs(lines[:, -1:] - lines[:, :1]).sum(axis=-1)
    share = (share * inside.any(axis=1, keepdims=True)).repeat(ORDER, axis=1)
    moved = np.concatenate([start + (end - start) * NODES[:-1, None], end], axis=1)
    both = np.concatenate([moved, share[..., None]], axis=-1).reshape(*points.shape[:-1], -1)
    if d == 2:
        both = np.moveaxis(inner_last(np.moveaxis(both, -1, 1), flips), 1, -1)
    return both[..., :-1], both[..., -1]


def _edges(
    integrand: Integrand, lines: np.ndarray, inside: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """The first point of each line that is inside the cut."""
    first = inside.argmax(axis=1)
    edges = lines[np.arange(len(lines)), first]
    sought = np.flatnonzero(first)
    bad, good, rows = lines[sought, first[sought] - 1], edges[sought], np.arange(len(sought))
    for _ in range(11 if len(sought) else 0):
        probes = bad[:, None] + (good - bad)[:, None] * _SECTIONS[:, None]
        probes[:, -1] = good
        is_in = _at(integrand, probes[:, 1:-1], states[sought])[0] > -np.inf
        step = np.column_stack([is_in, np.ones(len(rows), bool)]).argmax(axis=1)
        bad, good = probes[rows, step], probes[rows, step + 1]
    edges[sought] = good
    return edges


def _measures(logs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    d = logs.ndim - 1
    nodes = tuple(range(-d, 0))
    scale = logs.max(axis=nodes, keepdims=True)
    density = np.exp(logs - scale)
    mass = mean(density, d)
    weights = (density / mass.reshape(scale.shape))[:, None]
    densest = logs.reshape(len(logs), ORDER**d).argmax(axis=1)
    flat = values.reshape(*values.shape[:2], ORDER**d)
    typical = np.expand_dims(flat[np.arange(len(flat)), :, densest], nodes)
    offset = mean(np.where(weights > 0, weights * (values - typical), 0), d)
    centre = typical + np.expand_dims(offset, nodes)
    variance = mean(np.where(weights > 0, weights * (values - centre) ** 2, 0), d)
    # A quantity's error moves probability in proportion to the range that it covers in the cell.
    spread, rounding = np.ptp(values, axis=nodes), 1e-14 * abs(values).max(axis=nodes)
    errors, rough = [], [mean(roughness(density, axis), d - 1) for axis in nodes]
    for axis in nodes:
        own = mean(roughness(values - typical, axis), d - 1) - rounding
        relative = np.fmax.reduce(own / spread, axis=1, initial=0)
        errors.append(rough[axis] + mass * relative)
    moments = (centre.reshape(offset.shape), variance)
    estimates = (np.stack(errors, 1), np.stack(rough, 1), _hidden(logs))
    return scale.ravel(), density, values, mass, *moments, *estimates


def _hidden(logs: np.ndarray) -> np.ndarray:
    """Judged on the log density, which is smooth even across a very narrow peak."""
    nodes = tuple(range(1, logs.ndim))
    lines = [np.moveaxis(logs, axis, -1) for axis in nodes]
    rises = [_rise(line) for line in lines]
    # The peak of each line, and then the peak of those: this follows a slanting ridge.
    crests = [(line + rise).max(axis=-1) for line, rise in zip(lines, rises, strict=True)]
    height = np.max([(c + _rise(c)).max(axis=-1) if c.ndim > 1 else c for c in crests], axis=0)
    top = logs.max(axis=nodes)
    near = [(top - 30 <= (line + 2 * rise).T).T for line, rise in zip(lines, rises, strict=True)]
    unseen = np.stack([(r * n).max(axis=nodes) for r, n in zip(rises, near, strict=True)], axis=1)
    is_at_fault = unseen > 1
    if len(nodes) == 2:
        # The peaks of the lines are reliable only once the lines themselves are resolved.
        along = np.stack([_rise(crest).max(axis=-1) for crest in crests[::-1]], axis=1)
        is_at_fault |= (along > 1) & ~is_at_fault[:, ::-1]
    hidden = np.where(is_at_fault, height[:, None], -np.inf)
    hidden[np.stack([_is_ragged(line) for line in lines], axis=1)] = np.inf
    hidden[(top < _ASTRONOMICAL) & np.isinf(logs).any(axis=nodes)] = -np.inf
    return hidden


def _rise(logs: np.ndarray) -> np.ndarray:
    """How far above each local maximum of a line the function may peak.

    That is the peak of the parabola through its neighbours, with a margin for how little the
    line is like a parabola there.
    """
    slopes = np.diff(logs) / _GAPS
    curvature = np.diff(slopes) / (_GAPS[1:] + _GAPS[:-1])
    change = abs(np.diff(curvature))
    bend = curvature[..., _TRIPLES]
    variation = np.maximum(*(change[..., (_TRIPLES + i).clip(0, ORDER - 4)] for i in (-1, 0)))
    tangent = slopes[..., _TRIPLES] + bend * (2 * NODES - NODES[_TRIPLES] - NODES[_TRIPLES + 1])
    rise = tangent * (tangent / (-4 * bend)) + 2 * np.fmin(variation, -2 * bend) * _REACH**2
    is_peak = np.zeros(logs.shape, bool)
    is_peak[..., 1:-1] = (slopes[..., :-1] >= 0) & (slopes[..., 1:] < 0)
    for end, inward in ((0, 1), (-1, -1)):
        turns = (inward * slopes[..., end] <= 0) & (inward * tangent[..., end] > 0)
        # A slope that steepens towards the end is a support boundary, and hides no peak.
        is_peak[..., end] = turns & (curvature[..., end + inward] > 8 * curvature[..., end])
    return np.where(is_peak & np.isfinite(rise) & (rise > 1e-12 * abs(logs)), rise, 0)


def _is_ragged(logs: np.ndarray) -> np.ndarray:
    """Whether a line goes up and down repeatedly, so that the nodes may have skipped anything."""
    steps = np.diff(logs)
    signs = np.sign(steps) * (abs(steps) > 0.3 + 1e-7 * abs(logs[..., 1:])) * np.isfinite(steps)
    turns = (signs[..., 1:] * signs[..., :-1] < 0).sum(axis=-1)
    return (turns > 2).any(axis=tuple(range(1, turns.ndim)))

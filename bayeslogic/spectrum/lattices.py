"""The interval that each value stands for, told from the spacing of values that repeat."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.ndimage import minimum_filter1d
from scipy.special import bdtrc

CHANCE_REPEATS = 9
"""Values that repeat no more often than this may stay points: resampled events do as much."""
_MOST_LATTICES = 8
# In steps: how far printing or single precision may move a value, and how near counts as equal.
_JITTER, _SAME = 0.15, 0.01
_NEIGHBOURS = 16


class Reading(NamedTuple):
    """Cells in ascending order, each with the indices of its value and of its lattice.

    A value on two lattices has two cells, which share its events. One on none has no width.
    """

    owners: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    counts: np.ndarray
    lattices: np.ndarray


def readings(values: np.ndarray, repeats: np.ndarray) -> list[Reading]:
    """How these distinct, ascending values can have come from rounding, the simplest way first."""
    if len(values) < 2:
        return []
    channels = _lattices(values, repeats)
    found = [_on_lattices(values, repeats, channels), _between_neighbours(values, repeats)]
    return [each for each in (found if len(channels) == 1 else found[::-1]) if each is not None]


def _is_filled(adjacent: int, repeats: np.ndarray) -> bool:
    """Where events are dense enough to share a cell, they are found in the next cell too."""
    chances = 1 - np.exp(1.0 - repeats)
    return adjacent >= 0.8 * chances.sum() - 3 * np.sqrt(chances @ (1 - chances)) - 2


def _lattices(values: np.ndarray, repeats: np.ndarray) -> list[Polynomial]:
    """Interleaved lattices, as from several gains, taken one by one from the fullest value left."""
    channels: list[Polynomial] = []
    left = repeats
    while left.max() > 1 and len(channels) < _MOST_LATTICES:
        start = int(left.argmax())
        near = abs(values[max(start - _MOST_LATTICES, 0) :][: 2 * _MOST_LATTICES] - values[start])
        steps = np.unique([np.diff(values).min(), *near[near > 0]])
        grown = (_grown(values, repeats, start, step) for step in steps)
        if (channel := next(filter(None, grown), None)) is None:
            break
        channels.append(channel)
        left = left * np.isinf(_misses(channel(values)))
    return channels


def _on_lattices(
    values: np.ndarray, repeats: np.ndarray, channels: list[Polynomial]
) -> Reading | None:
    """Each value on the nearest of the lattices, or on all that are as near."""
    if not channels:
        return None
    offsets = np.array([np.round(at := channel(values)) - at for channel in channels])
    is_on = abs(offsets) <= np.minimum(abs(offsets).min(axis=0) + _SAME, _JITTER)
    widths = np.array([1 / channel.deriv()(values) for channel in channels]) * is_on
    is_off = ~is_on.any(axis=0)
    if widths.min() < 0 or np.any(repeats[is_off] > CHANCE_REPEATS):
        return None
    is_on[0] |= is_off
    counts = _shared_out(repeats, is_on * np.where(is_off, 1, widths))
    (lattices, owners), centres = np.nonzero(is_on), (values + offsets * widths)[is_on]
    columns = owners, centres, widths[is_on], counts[is_on], lattices - is_off[owners]
    return Reading(*(each[np.argsort(centres, kind="stable")] for each in columns))


def _grown(values: np.ndarray, repeats: np.ndarray, start: int, step: float) -> Polynomial | None:
    """The channel number as a function of the value, fitted to ever more of the values.

    None unless the lattice of this step through ``start`` is filled, and too exact for chance.
    """
    origin, reach = values[start], 1.5 * step
    if step < 1e-9 * (values[-1] - values[0]):
        return None
    channel = Polynomial([0.0, 1.0], [origin, origin + step], [0, 1])
    while True:
        near = slice(*np.searchsorted(values, [origin - reach, origin + reach]))
        at = channel(values[near])
        is_on = np.isfinite(misses := _misses(at))
        x, numbers = values[near][is_on], np.round(at[is_on])
        if not len(x) or not _is_filled(np.sum(np.diff(numbers) == 1), repeats[near][is_on]):
            return None
        if numbers[-1] > numbers[0]:
            some = np.linspace(0, len(x) - 1, min(len(x), 1000)).astype(int)
            channel = Polynomial.fit(x[some], numbers[some], min(1 + len(x) // 64, 3))
        if len(at) == len(values):
            exact = len(x) // 2 - channel.degree() - 1
            chance = bdtrc(max(exact, 0), len(values), 2 * np.median(misses[is_on]))
            return channel if exact > 0 and is_on[start] and chance < 1e-6 else None
        reach *= 1.7


def _misses(at: np.ndarray) -> np.ndarray:
    """How far each is from a whole number; infinite if too far, or if another is nearer to it."""
    numbers = np.round(at)
    misses, is_first = abs(at - numbers), np.append(True, np.diff(numbers) != 0)
    least = np.minimum.reduceat(misses, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    return np.where(misses <= np.minimum(least + _SAME, _JITTER), misses, np.inf)


def _shared_out(repeats: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each value's events among the lattices that it lies on, by expectation-maximisation."""
    counts = np.ones(widths.shape)
    for _ in range(20 if len(widths) > 1 else 1):
        chances = widths * (counts.sum(axis=1, keepdims=True) + 1e-9)
        counts = repeats * chances / chances.sum(axis=0)
    return counts


def _between_neighbours(values: np.ndarray, repeats: np.ndarray) -> Reading | None:
    """One lattice whose step varies in any way: cells end halfway to the next, filled or not."""
    gaps = np.diff(values)
    sides = [
        minimum_filter1d(gaps, _NEIGHBOURS + 1, origin=side * _NEIGHBOURS // 2, mode="nearest")
        for side in (-1, 1)
    ]
    # Too small a step biases the likelihood only where many events share a value.
    is_crowded = np.maximum(repeats[1:], repeats[:-1]) > 2
    ratios = gaps / np.where(is_crowded, np.maximum(*sides), np.minimum(*sides))
    cells = np.round(ratios)
    is_whole = abs(ratios - cells)[cells < 4] < 0.25
    if is_whole.mean() < 0.9 or not _is_filled(np.sum(cells == 1), repeats):
        return None
    halves = np.pad(gaps / cells / 2, 1, mode="edge")
    centres = values + (halves[1:] - halves[:-1]) / 2
    owners = np.arange(len(values))
    return Reading(owners, centres, halves[1:] + halves[:-1], repeats * 1.0, 0 * owners)

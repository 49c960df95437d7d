"""Ranges with gaps, held as sorted, disjoint, closed intervals in a k x 2 array."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayeslogic.data.arrays import Array
from bayeslogic.errors import DataError

type Ranges = Sequence[float] | Sequence[Sequence[float]] | Array


def as_intervals(what: str, ranges: Ranges) -> Array:
    """One (low, high) pair or several, checked and sorted, with overlaps joined."""
    try:
        pairs = np.array(ranges, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise DataError(f"{what} is a (low, high) pair or a list of pairs, but it is {ranges!r}.")
    joined: list[list[float]] = []
    for low, high in sorted(pairs.tolist()):
        _check_pair(what, low, high)
        if joined and low <= joined[-1][1]:
            joined[-1][1] = max(high, joined[-1][1])
        else:
            joined.append([low, high])
    return np.array(joined)


def _check_pair(what: str, low: float, high: float) -> None:
    if not np.isfinite(high - low):
        raise DataError(f"{what} needs two finite ends, but it is ({low}, {high}).")
    if low >= high:
        raise DataError(
            f"{what} must run from low to high, but it is ({low}, {high}). "
            + ("Swap the ends." if low > high else "Widen it.")
        )


def resolve(range: Ranges | None, exclude: Ranges | None, span: tuple[float, float]) -> Array:
    """The intervals of ``range``, or else of the data's ``span``, less those of ``exclude``."""
    if range is None and not span[0] < span[1]:
        raise DataError(
            "Without two different values the data do not show their range. "
            "Give it as range=(low, high)."
        )
    intervals = as_intervals("A range", span if range is None else range)
    if exclude is None or (isinstance(exclude, Sequence) and not exclude):
        return intervals
    gaps = as_intervals("An excluded range", exclude)
    allowed = np.concatenate([[-np.inf], gaps.ravel(), [np.inf]]).reshape(-1, 2)
    left = _overlap(intervals, allowed)
    if not len(left):
        raise DataError(
            f"Excluding {describe(gaps)} leaves nothing of the range {describe(intervals)}."
        )
    return left


def narrow(intervals: Array, range: Ranges | None) -> Array:
    """The part of ``range`` that lies in ``intervals``."""
    if range is None:
        return intervals
    wanted = as_intervals("A range", range)
    common = _overlap(intervals, wanted)
    if not len(common):
        raise DataError(
            f"The range {describe(wanted)} lies outside the data, which cover "
            f"{describe(intervals)}. Check its units."
        )
    return common


def _overlap(first: Array, second: Array) -> Array:
    low = np.maximum.outer(first[:, 0], second[:, 0])
    high = np.minimum.outer(first[:, 1], second[:, 1])
    return np.column_stack([low[low < high], high[low < high]])


def within(intervals: Array, lower: Array, upper: Array) -> NDArray[np.bool_]:
    """Which of the spans from ``lower`` to ``upper`` lie wholly in one interval."""
    inside = np.zeros(len(lower), dtype=bool)
    for low, high in intervals:
        inside |= (lower >= low) & (upper <= high)
    return inside


def describe(intervals: Array, digits: str = ".10g") -> str:
    """Intervals in words, such as '1 to 2 and 3 to 4'."""
    return " and ".join(f"{low:{digits}} to {high:{digits}}" for low, high in intervals.tolist())

"""The interval in which each peak may lie, from rough positions."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from bayeslogic.errors import InputError

type Peak = float | tuple[float, float]

MOST_PEAKS = 200
WINDOW = 0.15
"""How far a peak may lie from its rough position, as a share of the range."""


def peak_windows(peaks: Sequence[Peak], range: tuple[float, float]) -> list[tuple[float, float]]:
    """The interval in which each peak lies."""
    low, high = range
    if isinstance(peaks, Real | str) or len(peaks) > MOST_PEAKS:
        raise InputError(
            f"peaks is a list of at most {MOST_PEAKS} positions or intervals, such as [3.1] or "
            f"[(3.0, 3.2)], but it is {peaks!r:.80}."
        )
    given = [_checked(peak, low, high) for peak in peaks]
    centres = np.array([np.mean(ends) for ends in given])
    windows = []
    for index, ends in enumerate(given):
        if len(ends) == 2:
            windows.append((max(ends[0], low), min(ends[1], high)))
            continue
        [x], others, reach = ends, np.delete(centres, index), WINDOW * (high - low)
        if x in others:
            raise InputError(
                f"Each peak needs a position of its own, but two are at {x:g}. For peaks that "
                "overlap, give each a (low, high) interval."
            )
        lower = max(low, x - reach, *((others[others < x] + x) / 2))
        windows.append((lower, min(high, x + reach, *((others[others > x] + x) / 2))))
    return windows


def _checked(peak: Peak, low: float, high: float) -> list[float]:
    ends = np.atleast_1d(peak)
    if ends.shape not in ((1,), (2,)) or ends.dtype.kind not in "iuf" or np.any(np.diff(ends) <= 0):
        raise InputError(f"A peak is a position or a (low, high) interval, but one is {peak!r}.")
    inside = low <= ends[0] <= high if len(ends) == 1 else ends[0] < high and ends[1] > low
    if not inside:
        raise InputError(
            f"A peak must lie in the data's range, {low:g} to {high:g}, but one is at {peak}. Move "
            "it or widen the range, and check that both are in the same units."
        )
    return ends.astype(float).tolist()

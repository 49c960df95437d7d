"""Unbinned events."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayeslogic.errors import DataError
from bayeslogic.spectrum.data.arrays import Array, finite_vector, first_mismatch, frozen, vector
from bayeslogic.spectrum.data.base import Data
from bayeslogic.spectrum.data.ranges import Ranges, narrow, resolve, within

NO_WEIGHTS = (
    "Weighted events have no Poisson likelihood. Pass the events without their weights, and "
    "describe the acceptance with efficiency= of bl.Spectrum."
)
_CACHED_VALUES = 1 << 15


class Events(Data):
    """One measured value for each event, such as its energy or mass.

    Parameters
    ----------
    values
        The events, in any order.
    range
        (low, high), ends included, or a list of such pairs for sidebands. By default the
        smallest and largest value; state it when there are few events.
    exclude
        A pair, or a list of pairs, to leave out of the range.
    label, unit
        Of the x axis, for plots.
    weights
        Refused: use ``efficiency=`` of ``Spectrum``.

    Attributes
    ----------
    values
        The events in the range, in the order given.

    Examples
    --------
    >>> Events([1, 2, 3, 4, 5, 6, 7, 8, 9], range=(1.5, 5.5), unit="keV")
    <Events: 4 events, from 1.5 to 5.5 keV, 5 dropped>
    """

    _item = "event"
    _row_fields = ("values",)
    _range_is_stated = True

    def __init__(
        self,
        values: ArrayLike,
        range: Ranges | None = None,
        *,
        exclude: Ranges | None = None,
        label: str = "",
        unit: str = "",
        weights: None = None,
    ) -> None:
        if weights is not None:
            raise DataError(NO_WEIGHTS)
        given = vector("Events", values)
        stated = None if range is None else resolve(range, exclude, (0, 0))
        kept, low, high = _copy_with_span(given, stated)
        if not np.isfinite(high - low):
            finite_vector("Events", given)
        intervals = resolve(range, exclude, (low, high))
        if stated is None and exclude is not None:
            kept = kept[within(intervals, kept, kept)]
        super().__init__(intervals, label, unit, dropped=len(given) - len(kept))
        self.values = frozen(kept)
        self._range_is_stated = range is not None or exclude is not None

    def restrict(self, range: Ranges | None = None, exclude: Ranges | None = None) -> Self:
        # The outermost events are not the limits of the measurement, so a range may pass them.
        if self._range_is_stated or range is None:
            range = narrow(self.intervals, range)
        part = type(self)(self.values, range, exclude=exclude, label=self.label, unit=self.unit)
        part.dropped += self.dropped
        return part

    def _content_difference(self, other: Self) -> str | None:
        if np.array_equal(self.values, other.values):
            return None
        return first_mismatch("sorted values", np.sort(self.values), np.sort(other.values))


def _copy_with_span(values: Array, intervals: Array | None) -> tuple[Array, float, float]:
    """A copy of the values in the intervals, and the minimum and maximum of all of them.

    It works in blocks, so that main memory is read only once.
    """
    copy, size = np.empty(len(values)), 0
    lows, highs = [np.inf], [-np.inf]
    for start in range(0, len(values), _CACHED_VALUES):
        given = values[start : start + _CACHED_VALUES]
        block = copy[size : size + len(given)]
        block[:] = given
        lows.append(block.min())
        highs.append(block.max())
        if intervals is None or within(intervals, np.array(lows[-1:]), np.array(highs[-1:]))[0]:
            size += len(block)
        else:
            kept = np.compress(within(intervals, block, block), block)
            block[: len(kept)] = kept
            size += len(kept)
    # A small part must not hold on to the room for the whole.
    kept = copy[:size] if 2 * size > len(values) else copy[:size].copy()
    return kept, float(np.min(lows)), float(np.max(highs))

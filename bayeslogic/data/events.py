"""Unbinned events."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayeslogic.data.arrays import Array, finite_vector, first_mismatch, frozen, require, vector
from bayeslogic.data.base import Data
from bayeslogic.data.ranges import Ranges, describe, narrow, resolve, within
from bayeslogic.data.stream import ChunkSource, DaskSource, Overview, Stream, checksum
from bayeslogic.errors import DataError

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
        The events, in any order. A Dask array is streamed: it is never all in memory.
    range
        (low, high), ends included, or a list of such pairs for sidebands. By default the
        smallest and largest value; state it when there are few events.
    exclude
        A pair, or a list of pairs, to leave out of the range.
    step
        The step to which the values were rounded: one number, one for each event, or 0 if they
        are exact. By default it is told from the values that repeat.
    label, unit
        Of the x axis, for plots.
    weights
        Refused: use ``efficiency=`` of ``Spectrum``.

    Attributes
    ----------
    values
        The events in the range, in the order given. Streamed events have none.

    Examples
    --------
    >>> Events([1, 2, 3, 4, 5, 6, 7, 8, 9], range=(1.5, 5.5), unit="keV")
    <Events: 4 events, from 1.5 to 5.5 keV, 5 dropped>
    """

    item = "event"
    _row_fields = ("values", "steps")
    step: float | None = None
    steps: Array | None = None
    _range_is_stated = True
    _stream: Stream | None = None
    lowest, highest = np.inf, -np.inf

    def __init__(
        self,
        values: ArrayLike,
        range: Ranges | None = None,
        *,
        exclude: Ranges | None = None,
        step: ArrayLike | None = None,
        label: str = "",
        unit: str = "",
        weights: None = None,
    ) -> None:
        if weights is not None:
            raise DataError(NO_WEIGHTS)
        self._range_is_stated = range is not None or exclude is not None
        if hasattr(values, "to_delayed"):
            source = DaskSource(values)
            vars(self).update(vars(self.streamed(source, range, exclude, label, unit, step)))
            return
        given = vector("Events", values)
        stated = None if range is None else resolve(range, exclude, (0, 0))
        kept, low, high = _copy_with_span(given, stated)
        if not np.isfinite(high - low):
            finite_vector("Events", given)
        intervals = resolve(range, exclude, (low, high))
        if stated is None and exclude is not None:
            kept = kept[within(intervals, kept, kept)]
        super().__init__(intervals, label, unit, dropped=len(given) - len(kept))
        self.values, self.lowest, self.highest = frozen(kept), low, high
        if step is not None and np.ndim(step):
            self.steps = frozen(_checked_steps(step, len(given))[within(intervals, given, given)])
        else:
            self.step = _checked_step(step)

    @classmethod
    def streamed(
        cls,
        source: ChunkSource,
        range: Ranges | None,
        exclude: Ranges | None,
        label: str,
        unit: str,
        step: object = None,
    ) -> Self:
        """Events that stay in ``source``."""
        stream = Stream.over(source, None) if range is None else None
        span = (stream.overview.low, stream.overview.high) if stream else (0, 0)
        intervals = resolve(range, exclude, span)
        if stream is None or exclude is not None:
            stream = Stream.over(source, intervals)
        events = cls.__new__(cls)
        events.step = _checked_step(step)
        events.lowest, events.highest = float(stream.overview.low), float(stream.overview.high)
        Data.__init__(events, intervals, label, unit, stream.dropped)
        events._stream, events._range_is_stated = stream, range is not None or exclude is not None
        return events

    @property
    def is_streamed(self) -> bool:
        """Whether the events stay in their files or their Dask array."""
        return self._stream is not None

    @property
    def span(self) -> tuple[float, float]:
        """The lowest and highest of all the values given, or if streamed, of those in the range."""
        return self.lowest, self.highest

    @cached_property
    def values(self) -> Array:
        # Events in memory have an attribute of this name, which hides this refusal.
        raise DataError(
            f"This needs every event in memory, but these {len(self):,} are streamed. Read the "
            "part that you need from one file, or pass a NumPy array to Events."
        )

    @property
    def sample(self) -> Array:
        """Values from all through the events: all of them, unless they are streamed."""
        return self._stream.overview.sample if self._stream else self.values

    def total[T](self, work: Callable[[Array], T]) -> T:
        """``work`` of all the values. If they are streamed, its results for parts are added."""
        return self._stream.total(work) if self._stream else work(self.values)

    def __len__(self) -> int:
        return self._stream.count if self._stream else len(self.values)

    def _contents(self) -> str:
        return super()._contents() + ", streamed" * self.is_streamed

    def restrict(self, range: Ranges | None = None, exclude: Ranges | None = None) -> Self:
        # The outermost events are not the limits of the measurement, so a range may pass them.
        if self._range_is_stated or range is None:
            range = narrow(self.intervals, range)
        if self._stream:
            source = self._stream.reachable()
            return self.streamed(source, range, exclude, self.label, self.unit, self.step)
        part = self._like(self.values, range, exclude)
        part.dropped += self.dropped
        part.lowest, part.highest = self.span
        return part

    def _like(self, values: np.ndarray, range: Ranges, exclude: Ranges | None = None) -> Self:
        step = self.step if self.steps is None else self.steps
        return type(self)(
            values, range, exclude=exclude, step=step, label=self.label, unit=self.unit
        )

    @property
    def observations(self) -> Array:
        return np.empty(0) if self.is_streamed else self.values

    def with_observations(self, values: np.ndarray) -> Self:
        events = self._like(values, self.intervals)
        if events.dropped:
            rule = f"Events must lie in the range, {describe(self.intervals)}"
            require(within(self.intervals, values, values), values, rule, "Leave it out.")
        return events

    def _content_difference(self, other: Self) -> str | None:
        stated = [(e.step, e.steps is None or checksum(e.steps)) for e in (self, other)]
        if stated[0] != stated[1]:
            return "the steps that were stated for their rounding differ"
        if self.is_streamed or other.is_streamed:
            return None if self._checksum() == other._checksum() else "the values differ"
        if np.array_equal(self.values, other.values):
            return None
        return first_mismatch("sorted values", np.sort(self.values), np.sort(other.values))

    def _checksum(self) -> int:
        return self._stream.checksum if self._stream else checksum(self.values)

    def to_dataset(self) -> xr.Dataset:
        """These data in a form that netCDF can store. Streamed events are only counted."""
        dataset = super().to_dataset()
        if self._stream:
            dataset.attrs |= {"streamed": len(self), "checksum": f"{self._checksum():x}"}
        return dataset

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        events = super().from_dataset(dataset)
        if "streamed" in dataset.attrs:
            count, check = vars(events).pop("streamed"), int(vars(events).pop("checksum"), 16)
            events._stream = Stream(
                None, events.intervals, Overview(), count, events.dropped, check
            )
        return events


def _checked_step(step: object) -> float | None:
    if step is None:
        return None
    if not (isinstance(step, Real) and 0 <= float(step) < np.inf):
        raise DataError(
            f"step is a finite number, zero or more, but it is {step!r:.80}. Events in memory may "
            "have one for each instead."
        )
    return float(step)


def _checked_steps(steps: Any, count: int) -> Array:
    array = finite_vector("step", steps)
    if len(array) != count:
        raise DataError(f"step needs a value for each of the {count} events, but has {len(array)}.")
    require(array > 0, array, "Each event's step must be positive", "For exact events pass step=0.")
    return array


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

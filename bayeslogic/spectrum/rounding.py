"""Whether events were rounded before they were stored, and histograms that allow for it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayeslogic.data import Counts, Events
from bayeslogic.errors import DataError
from bayeslogic.spectrum.cells import Cells
from bayeslogic.spectrum.lattices import CHANCE_REPEATS, Reading, readings
from bayeslogic.threads import in_slices

_SAMPLE = 8192
_TELLING_TIES = 5
_FINEST = 2.0**-16
"""Events are points if two of them have the same value less often than this."""
_MOST_VALUES = 1 << 20
_WAY_OUT = (
    "State the step to which they were rounded with step=, for each event if they differ. If they "
    "are exact, pass step=0; if a pile of them stands for missing values, leave it out."
)


@dataclass(frozen=True)
class _Tally:
    """Distinct values and how often each occurs; the commonest, if there are too many."""

    values: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, events: np.ndarray) -> "_Tally":
        return cls(*np.unique(events, return_counts=True))._capped()

    def __add__(self, other: "_Tally") -> "_Tally":
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        return _Tally(values, np.bincount(places, np.append(self.repeats, other.repeats)))._capped()

    def _capped(self) -> "_Tally":
        if len(self.values) <= _MOST_VALUES:
            return self
        kept = np.sort(np.argpartition(-self.repeats, _MOST_VALUES)[:_MOST_VALUES])
        return _Tally(self.values[kept], self.repeats[kept])

    def has_ties(self, events: int, chance: float) -> bool:
        """Whether two of the events have the same value with at least this chance."""
        pairs = np.sum(self.repeats * (self.repeats - 1.0)) / 2
        return bool(pairs >= max(_TELLING_TIES, chance * events * (events - 1) / 2))


class _Rounding(NamedTuple):
    """Events have ``cells``, or are points: perhaps on a fine lattice through ``origin``."""

    cells: Cells | None = None
    step: float = 0.0
    origin: float = 0.0
    refusal: str = ""


_known: WeakKeyDictionary[Events, _Rounding] = WeakKeyDictionary()


def cells_of(events: Events) -> Cells | None:
    """The cells of digitised events, or None for points. It refuses what is neither."""
    if refusal := _rounding(events).refusal:
        raise DataError(refusal)
    return _rounding(events).cells


def least_width(events: Events) -> float:
    """The narrowest peak that a default prior should allow these events; zero if they are exact."""
    cells, step, *_ = _rounding(events)
    # If rounded events are taken as points, a narrower peak would fit the ties at one value.
    return cells.narrowest / 10 if cells else step / 2


def _rounding(events: Events) -> _Rounding:
    if events not in _known:
        is_stated = len(events) and (events.step or events.steps is not None)
        _known[events] = _stated(events) if is_stated else _found(events)
    return _known[events]


def _stated(events: Events) -> _Rounding:
    tally = events.total(_Tally.of)
    values, repeats = tally.values, tally.repeats
    if repeats.sum() < len(events):
        rule = f"Rounded events may have at most {_MOST_VALUES:,} different values"
        return _Rounding(refusal=f"{rule}, but these have more. So fine a step needs step=0.")
    if events.steps is None:
        pairs, counts = values + 1j * float(events.step or 0), repeats
    else:
        pairs, counts = np.unique(events.values + 1j * events.steps, return_counts=True)
    owners, lattices = np.searchsorted(values, pairs.real), np.unique_inverse(pairs.imag)[1]
    reading = Reading(owners, pairs.real, pairs.imag, counts * 1.0, lattices)
    return _in(Cells(values, repeats, reading, events.intervals))


def _found(events: Events) -> _Rounding:
    sample = events.sample
    if len(sample) > _SAMPLE:
        sample = np.random.default_rng(0).choice(sample, _SAMPLE, replace=False, shuffle=False)
    tally = _Tally.of(sample)
    points = _as_points(tally.values) if tally.has_ties(len(sample), 0) else _Rounding()
    if events.step == 0 or not tally.has_ties(len(sample), _FINEST / 4):
        return points
    tally = events.total(_Tally.of)
    values, repeats = tally.values, tally.repeats
    gaps = np.diff(values[repeats > 1])
    # Millions of events in one peak tie by chance in single precision, which is harmless.
    is_minute = len(gaps) > 1000 and np.median(gaps) < 1e-6 * np.ptp(events.range)
    if is_minute or not tally.has_ties(len(events), _FINEST):
        return points
    best = None
    for reading in readings(values, repeats) if repeats.sum() == len(events) else ():
        cells = Cells(values, repeats, reading, events.intervals)
        if not len(cells.counts):
            return _in(cells)
        # A wrong lattice gives spikes in the counts. Chance and narrow lines give a few too.
        if not cells.is_comb and (best is None or 1.5 * len(cells.spikes) + 1 < len(best.spikes)):
            best = cells
    if best is not None:
        return _in(best)
    if repeats.max() <= CHANCE_REPEATS:
        return points
    return points._replace(
        refusal="Events that share values must show which interval each value stands for, but "
        f"these do not: {repeats.max():,.0f} of them are {values[repeats.argmax()]:.10g}, and "
        f"would be taken for a line. {_WAY_OUT}"
    )


def _as_points(values: np.ndarray) -> _Rounding:
    if not len(gaps := np.diff(values)):
        return _Rounding()
    # Single-precision storage makes the gaps uneven; their mean is still the step.
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    return _Rounding(step=float(step), origin=float(values[len(values) // 2]))


def _in(cells: Cells) -> _Rounding:
    if len(cells.counts):
        return _Rounding(cells)
    return _Rounding(
        refusal="A rounded event counts only if its whole interval lies in the range, but none "
        f"does: the step is {cells.narrowest:.3g}. Widen the range by half a step at each end."
    )


def even_edges(intervals: np.ndarray, bins: int) -> list[np.ndarray]:
    """The edges in each interval, of about so many bins in all."""
    lengths = np.diff(intervals).ravel()
    shares = np.maximum(1, np.round(bins * lengths / lengths.sum())).astype(int)
    return [
        np.unique(np.linspace(a, b, n + 1)) for (a, b), n in zip(intervals, shares, strict=True)
    ]


def histogram(events: Events, bins: int) -> Counts:
    """The events in about so many even bins, none of which lies in a gap or divides a cell."""
    intervals, pieces = events.intervals, even_edges(events.intervals, bins)
    cells, step, origin, _ = _rounding(events)
    if cells:
        intervals, edges = cells.intervals, np.concatenate(cells.aligned(np.concatenate(pieces)))
        every = np.diff(np.maximum.accumulate(np.round(cells.smoothly_below(edges))))
    else:
        pieces = [_between_values(each, step, origin) if step else each for each in pieces]
        every, edges = events.total(partial(_counted, pieces)), np.concatenate(pieces)
    return Counts(every, edges, intervals, label=events.label, unit=events.unit)


def _between_values(edges: np.ndarray, step: float, origin: float) -> np.ndarray:
    """Inner edges moved to halfway between a lattice's points, lest the bins beat against them."""
    moved = origin + step * (np.floor((edges[1:-1] - origin) / step) + 0.5)
    inner = moved[(moved > edges[0] + step / 2) & (moved < edges[-1] - step / 2)]
    return np.unique([edges[0], *inner, edges[-1]])


def _counted(pieces: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """The counts in each piece's bins, with an empty bin for each gap."""

    def count(rows: slice) -> np.ndarray:
        return np.concatenate([np.append(_in_bins(values[rows], each), 0) for each in pieces])[:-1]

    return np.sum(in_slices(count, len(values), least=100_000), axis=0)


def _in_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    # Given edges, NumPy searches for every one of them in each block of values.
    if len(edges) > 8192 and np.array_equal(edges, np.linspace(edges[0], edges[-1], len(edges))):
        return np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]
    return np.histogram(values, edges)[0]

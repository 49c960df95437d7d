"""The data under exploration, and the part of them that is being fitted."""

import copy
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslogic.data import Counts, Events
from bayeslogic.data.ranges import as_intervals
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.explorer import script
from bayeslogic.explorer.checksum import checksum
from bayeslogic.explorer.choice import Defaults
from bayeslogic.explorer.peak import Interval
from bayeslogic.io.any_kind import reader_for
from bayeslogic.models.spectral_fit import spectral_fit
from bayeslogic.results.evidence import Evidence
from bayeslogic.spectrum.candidates import profile_of
from bayeslogic.spectrum.prediction import USUAL_BINS, keep_histogram
from bayeslogic.spectrum.rounding import cells_of, histogram
from bayeslogic.spectrum.spectrum import SpectrumData, check_data

MANY_EVENTS = 300_000
"""With more, even one pass over them would hold up the preview."""
MANY_BINS = 1000
_REACH, _BINS_A_PEAK = 5, 40
_MOST_EVIDENCES = 12
_TELLING_SAMPLE = 10_000


@dataclass(frozen=True, eq=False)
class Selection:
    """The part of ``whole`` in ``range``, or all of it.

    ``sketch`` has the same intervals and is at hand at once: it is the data themselves, or for
    very many events, their histogram. It serves previews only.
    """

    whole: SpectrumData
    range: Interval | None
    sketch: SpectrumData
    defaults: Defaults
    evidences: dict[Hashable, Evidence] = field(default_factory=dict)
    """Those of the latest models of these data."""

    def remember(self, evidences: Mapping[Hashable, Evidence]) -> None:
        for key, evidence in evidences.items():
            self.evidences.pop(key, None)
            self.evidences[key] = evidence
        for key in list(self.evidences)[:-_MOST_EVIDENCES]:
            del self.evidences[key]

    @cached_property
    def data(self) -> SpectrumData:
        if type(self.sketch) is type(self.whole):
            return self.sketch
        events = _restricted(self.whole, self.range)
        assert isinstance(events, Events) and isinstance(self.sketch, Counts)
        if cells_of(events) is None:
            keep_histogram(events, USUAL_BINS, self.sketch)
        return events

    def merged(self, windows: Sequence[Interval]) -> SpectrumData:
        """The sketch; if it has very many bins, with them merged away from each window's peak."""
        data = self.sketch
        if not isinstance(data, Counts) or len(data) <= MANY_BINS:
            return data
        edges = data.edges
        is_kept = np.isin(edges, data.intervals)
        is_kept[:: len(edges) // USUAL_BINS] = True
        for candidate in (profile_of(data).best_between(*window) for window in windows):
            near = np.flatnonzero(abs(edges - candidate.position) < _REACH * candidate.width)
            is_kept[near[:: 1 + len(near) // _BINS_A_PEAK]] = True
        below = np.append(0, data.counts.cumsum())[np.searchsorted(data.lower, edges[is_kept])]
        return Counts(np.diff(below), edges[is_kept], data.intervals)


class DataOrigin:
    """Data or their file, with the ``lines`` of a script that bind ``name`` and check it."""

    def __init__(
        self,
        subject: SpectrumData | str | os.PathLike[str],
        reading: Mapping[str, Any],
        variables: Mapping[str, object],
    ) -> None:
        if isinstance(subject, str | os.PathLike):
            reader, options = reader_for(subject, **reading)
            given = [repr(os.fspath(subject)), *script.keywords(options, variables)]
            self.whole, self.name = reader(subject, **options), "data"
            self.lines = [f"data = bl.{reader.__name__}({', '.join(given)})"]
        else:
            check_data(subject)
            if reading:
                valid = "range", "peaks", "shape", "background", "priors", "seed"
                raise unknown_name("option", next(iter(reading)), valid)
            name = script.name_of(subject, variables)
            self.whole, self.name = subject, name or "data"
            self.lines = [] if name else ["# First set data to the explorer's state.data."]
        self.lines.append(f"bl.check_explored({self.name}, {checksum(self.whole)!r})")
        self._defaults = lru_cache(self._default)

    def select(self, range: Interval | None) -> Selection:
        if range is not None:
            (low, high), *more = as_intervals("A range", range).tolist()
            if more:
                raise InputError(
                    f"The explorer's range is one (low, high) pair, but it is {range!r}. "
                    "For gaps, give it data.restrict(exclude=...)."
                )
            range = low, high
        if isinstance(self.whole, Events) and len(self.whole) > MANY_EVENTS:
            return Selection(self.whole, range, self._binned(self.whole, range), self._defaults)
        return Selection(self.whole, range, _restricted(self.whole, range), self._defaults)

    def _default(self, range: Interval, shape: str, role: str) -> TensorVariable:
        return spectral_fit(self.whole.restrict(range), [range], shape)[f"peak1_{role}"]

    def _binned(self, events: Events, range: Interval | None) -> Counts:
        # A sample is enough to place the bins, and counting sorted values is quick.
        sample, some = copy.copy(events), slice(None, None, 1 + len(events) // _TELLING_SAMPLE)
        sample.values = events.values[some]
        sample.steps = None if events.steps is None else events.steps[some]
        sample = sample.restrict(range)
        bins, intervals = histogram(sample, USUAL_BINS), sample.intervals
        # The bins of digitised events stop short of the range's ends, but a sketch must not.
        edges = np.union1d(np.setdiff1d(bins.edges, bins.intervals), intervals)
        cuts = np.where(np.isin(edges, intervals[:, 1]), np.nextafter(edges, np.inf), edges)
        below = np.searchsorted(self._sorted, cuts)
        return Counts(np.diff(below), edges, intervals, label=events.label, unit=events.unit)

    @cached_property
    def _sorted(self) -> np.ndarray:
        assert isinstance(self.whole, Events)
        return np.sort(self.whole.values)


def _restricted(data: SpectrumData, range: Interval | None) -> SpectrumData:
    return data if range is None else data.restrict(range)

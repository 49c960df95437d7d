"""Candidates for peaks, from box filters. They guide searches, and enter no probability."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.spectrum.rounding import histogram

# A box four sigmas wide, less the mean of its two neighbours, holds this share of a Gaussian.
BOX_SIGMAS, BOX_SHARE = 4.0, 0.92


class Candidate(NamedTuple):
    """A Gaussian's area, position and sigma, and its significance."""

    size: float
    position: float
    width: float
    sigmas: float


@dataclass(frozen=True)
class Profile:
    """Any spectrum as areas in cells, with their variances."""

    lower: np.ndarray
    upper: np.ndarray
    areas: np.ndarray
    variances: np.ndarray
    has_dips: bool

    @classmethod
    def of(cls, data: Events | Counts | Measurements, bins: int = 4096) -> "Profile":
        if not isinstance(data, Measurements):
            cells = histogram(data, bins) if isinstance(data, Events) else data
            return cls(cells.lower, cells.upper, cells.counts, cells.counts + 0.1, has_dips=False)
        edges = np.concatenate([data.range[:1], (data.x[1:] + data.x[:-1]) / 2, data.range[1:]])
        noise, widths = scatter(data) if data.sigma is None else data.sigma, np.diff(edges)
        return cls(edges[:-1], edges[1:], data.y * widths, (noise * widths) ** 2, has_dips=True)

    def levels(self, parts: int) -> np.ndarray:
        """The typical density in each of so many parts, which narrow peaks do not raise."""
        lengths = self.upper - self.lower
        starts = np.unique(np.linspace(0, len(lengths), 8 * parts, endpoint=False).astype(int))
        sums = [np.add.reduceat(each, starts) for each in (self.areas, lengths)]
        densities = sums[0] / np.maximum(sums[1], 1e-300)
        chosen = np.linspace(0, len(starts), 8 * parts, endpoint=False).astype(int)
        return np.median(densities[chosen].reshape(parts, -1), axis=1)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The local maxima of significance for boxes of every size, the most significant first."""
        sizes = np.unique(np.round(1.5 ** np.arange(30)).astype(int))
        found = [
            candidate
            for size in sizes[3 * sizes < len(self.areas)]
            for candidate in self._of_box(size)
        ]
        return sorted(found, key=lambda candidate: -candidate.sigmas)

    def _of_box(self, size: int) -> list[Candidate]:
        def boxes(values: np.ndarray) -> tuple[np.ndarray, ...]:
            running = np.cumsum(np.append(0, values))
            sums = running[size:] - running[:-size]
            return sums[size:-size], sums[: -2 * size] + sums[2 * size :]

        (inside, beside), (length, lengths) = boxes(self.areas), boxes(self.upper - self.lower)
        # Where x repeats, cells have no length.
        share, variances = length / np.where(lengths > 0, lengths, np.inf), boxes(self.variances)
        excess = inside - share * beside
        sigmas = excess / np.sqrt(np.maximum(variances[0] + share**2 * variances[1], 1e-300))
        sigmas = abs(sigmas) if self.has_dips else sigmas
        # Imported here, as it takes most of a second and few fits need it.
        from scipy.signal import find_peaks

        at = find_peaks(sigmas, height=1.5, distance=size)[0]
        centres = (self.lower[at + size] + self.upper[at + 2 * size - 1]) / 2
        columns = excess[at] / BOX_SHARE, centres, length[at] / BOX_SIGMAS, sigmas[at]
        return list(map(Candidate, *columns))

    def best_between(self, low: float, high: float) -> Candidate:
        """The most significant candidate inside an interval, or else a faint one in its middle."""
        faint = Candidate(np.sqrt(self.variances.mean()), (low + high) / 2, (high - low) / 20, 0.0)
        # A box that overhangs the interval may owe its excess to a stronger line next door.
        room = BOX_SIGMAS / 2
        inside = (
            b for b in self.candidates if low + room * b.width < b.position < high - room * b.width
        )
        return next(inside, faint)


def scatter(data: Measurements) -> float:
    """A rough size of the noise, from the differences of neighbours."""
    return float(np.median(abs(np.diff(data.y, append=0))) or abs(data.y).max() or 1.0)


_profiles: WeakKeyDictionary[Events | Counts | Measurements, Profile] = WeakKeyDictionary()


def profile_of(data: Events | Counts | Measurements) -> Profile:
    """Cached, since rival models of the same data all need its candidates."""
    if data not in _profiles:
        _profiles[data] = Profile.of(data)
    return _profiles[data]

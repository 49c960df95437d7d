"""Candidates for narrow peaks, down to a few millionths of its range.

An optimiser started from the prior seldom finds such a peak, and compressed events cannot show it
until they are refined there. Candidates guide searches, and enter no probability.
"""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import xlogy

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.spectrum.candidates import BOX_SHARE, BOX_SIGMAS, Candidate, Profile

_FEWEST_BINS, _MOST_BINS = 1 << 12, 1 << 18
_SIDEBANDS = 8
"""The length of each sideband, in boxes."""
_LEAST_SIGMAS = 2.5
_ENOUGH_FOR_A_MEDIAN = 300
_MOST_OF_EACH_SIZE = 24

_known: WeakKeyDictionary[Events | Counts | Measurements, list[Candidate]] = WeakKeyDictionary()


def narrow_candidates(data: Events | Counts | Measurements) -> list[Candidate]:
    """The most significant boxes of each size that is small beside the range."""
    if data not in _known:
        profile = Profile.of(data, int(np.clip(8 * len(data), _FEWEST_BINS, _MOST_BINS)))
        columns = profile.areas, profile.upper - profile.lower, profile.variances
        running = np.cumsum(np.pad(np.array(columns), ((0, 0), (1, 0))), axis=1)
        sizes = 2 ** np.arange(int(np.log2(max(len(profile.areas) / 32, 1))) + 1)
        _known[data] = [
            candidate for size in sizes.tolist() for candidate in _of_box(profile, running, size)
        ]
    return _known[data]


def _of_box(profile: Profile, running: np.ndarray, size: int) -> list[Candidate]:
    cells, reach = len(profile.areas), _SIDEBANDS * max(size, 4)
    first = np.arange(0, cells - size + 1, max(size // 2, 1))
    inside = running[:, first + size] - running[:, first]
    ends = np.maximum(first - reach, 0), np.minimum(first + size + reach, cells)
    beside = running[:, ends[1]] - running[:, ends[0]] - inside
    seen, length, variance = inside
    share = length / np.where(beside[1] > 0, beside[1], np.inf)
    expected = share * (beside[0] + (not profile.has_dips))
    if profile.has_dips or seen.max() > _ENOUGH_FOR_A_MEDIAN:
        # Sidebands misjudge a curved background, which a running median follows.
        median = length * median_filter(seen / np.maximum(length, 1e-300), 25, mode="nearest")
        expected = np.clip(seen, np.minimum(expected, median), np.maximum(expected, median))
    if profile.has_dips:
        sigmas = abs(seen - expected) / np.sqrt(np.maximum(variance, 1e-300))
    else:
        # The Poisson likelihood ratio, as a few events in a box that expects none are a line.
        expected = np.maximum(expected, 1e-300)
        gain = xlogy(seen, seen / expected) - (seen - expected)
        sigmas = np.sqrt(2 * np.maximum(gain, 0)) * (seen > np.maximum(expected, 1))
    padded = np.pad(sigmas, 1)
    tops = np.flatnonzero(
        (sigmas > _LEAST_SIGMAS) & (sigmas >= padded[:-2]) & (sigmas > padded[2:])
    )
    at = tops[np.argsort(-sigmas[tops])[:_MOST_OF_EACH_SIZE]]
    centres = (profile.lower[first[at]] + profile.upper[first[at] + size - 1]) / 2
    excess = (seen - expected)[at] / BOX_SHARE
    return list(map(Candidate, excess, centres, length[at] / BOX_SIGMAS, sigmas[at]))

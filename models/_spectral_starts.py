"""Where to start the search among many or very narrow peaks. A start is no part of the prior."""

from itertools import takewhile

import numpy as np

from bayeslogic.data import Events, Measurements
from bayeslogic.models._spectral_priors import DEGREES
from bayeslogic.spectrum.candidates import Candidate, Profile, profile_of
from bayeslogic.spectrum.noise import residuals, spread, typical_noise
from bayeslogic.spectrum.spectrum import SpectrumData

FEW_PEAKS = 3
_FINDABLE = 300
"""Optimisation from the prior finds a peak in a window of up to so many of its widths."""


def detrended(data: SpectrumData, background: str) -> SpectrumData:
    """Measurements less what a polynomial background absorbs; other data as they are."""
    if not isinstance(data, Measurements) or background not in DEGREES:
        return data
    sigma = typical_noise(data) if data.sigma is None else data.sigma
    return Measurements(data.x, residuals(data, DEGREES[background]), sigma, data.intervals)


def starts(
    data: SpectrumData, windows: list[tuple[float, float]], background: str
) -> dict[str, float]:
    """Rough values by name; none where the search does well without them."""
    is_tall = bool(windows) and _is_tall(data, background)
    is_needed = is_tall or len(windows) > FEW_PEAKS
    if not is_needed and (not windows or isinstance(data, Events) or len(data) < _FINDABLE):
        return {}
    profile = profile_of(searched := detrended(data, background))
    candidates = [profile.best_between(*window) for window in windows]
    pairs = zip(candidates, windows, strict=True)
    if not (is_needed or any(b.sigmas > 5 and np.ptp(w) > _FINDABLE * b.width for b, w in pairs)):
        return {}
    for i, window in enumerate(windows if is_tall else ()):
        candidates[i] = _overhanging(
            profile, window, candidates[i], candidates[:i] + candidates[i + 1 :]
        )
    values = _of_background(profile) if searched is data else {}
    for number, candidate in enumerate(candidates, 1):
        own = {"yield": candidate.size, "position": candidate.position, "width": candidate.width}
        values |= {f"peak{number}_{name}": value for name, value in own.items()}
    if isinstance(data, Measurements):
        values["noise"] = spread(data, DEGREES["cubic"]) / 3
    return values


def _is_tall(data: SpectrumData, background: str) -> bool:
    """Whether peaks lie so far out in the tail of their prior that its draws miss them."""
    if not isinstance(data, Measurements):
        return False
    return spread(data, DEGREES.get(background, 0)) > 10 * typical_noise(data)


def _overhanging(
    profile: Profile, window: tuple[float, float], own: Candidate, others: list[Candidate]
) -> Candidate:
    """A stronger candidate than ``own`` that reaches into the window and is no other peak's."""
    margin = (window[1] - window[0]) / 20
    for candidate in takewhile(lambda b: b.sigmas > own.sigmas, profile.candidates):
        place = float(np.clip(candidate.position, window[0] + margin, window[1] - margin))
        is_free = all(
            abs(b.position - candidate.position) > 2 * (b.width + candidate.width) for b in others
        )
        if is_free and abs(place - candidate.position) < 3 * candidate.width:
            return candidate._replace(position=place)
    return own


def _of_background(profile: Profile) -> dict[str, float]:
    low, high = profile.lower[0], profile.upper[-1]
    levels = profile.levels(8)
    left, right = np.maximum(np.abs(levels).reshape(2, -1).mean(axis=1), 1e-300)
    fall = np.clip(np.log(left / right), -30, 30)
    values: dict[str, float] = {
        "background_yield": levels.mean() * (high - low),
        "background_rate": 2 * fall / (high - low),
        "background_slope": np.clip(2 * (right - left) / (right + left), -0.9, 0.9),
    }
    if low > 0:
        values["background_index"] = fall / np.log((low + 3 * high) / (3 * low + high))
    return values

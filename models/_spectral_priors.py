"""The default priors of ``spectral_fit``, which ``scan`` and ``find_peaks`` use too."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy.special import comb

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.declare import ModifiedJeffreys
from bayeslogic.distributions import BoundedLogNormal
from bayeslogic.models._parameters import Declare
from bayeslogic.shapes import PowerLaw
from bayeslogic.spectrum.noise import noise_prior, spread, typical_noise
from bayeslogic.spectrum.rounding import least_width
from bayeslogic.spectrum.spectrum import SpectrumData

DEGREES = {"flat": 0, "linear": 1, "quadratic": 2, "cubic": 3}
WIDTH_SPREAD = 1.3
"""The standard deviation of the log of a peak's width."""
_LOG_NORMALS = {"alpha": (1.5, 0.5), "n": (4.0, 1.0), "step": (0.005, 1.5)}
_FOLDS = 3.0
"""By how many factors of e a background typically changes over the range."""


class Defaults:
    """A peak's priors are set by the range, the binning and the size of a fluctuation."""

    def __init__(self, data: SpectrumData, background: str) -> None:
        self._data, self._length = data, data.range[1] - data.range[0]
        # An exponential or a power law can be flat, and so absorbs a level.
        self._degree = None if background == "none" else DEGREES.get(background, 0)
        self.is_signed = isinstance(data, Measurements)
        if isinstance(data, Measurements):
            self._fluctuation = typical_noise(data) * self._length / np.sqrt(len(data))
            self._areas = _background_areas(data, self._degree or 0)
            spacing = self._length / max(len(np.unique(data.x)), 4)
            self._narrowest, typical = spacing / 3, np.sqrt(spacing * self._length / 6)
        else:
            count = len(data) if isinstance(data, Events) else data.counts.sum()
            self._total = (count + 10) * self._length / np.diff(data.intervals).sum()
            self._fluctuation = np.sqrt(self._total)
            if isinstance(data, Counts):
                spacing = np.min(data.upper - data.lower)
                self._narrowest, typical = spacing / 10, np.sqrt(spacing * self._length / 6)
            else:
                least = min(least_width(data), self._length / 8)
                self._narrowest, typical = max(1e-6 * self._length, least), self._length / 50
        self._typical_width = max(typical, self._narrowest)

    def peak_yield(self, name: str, **size: object) -> TensorVariable:
        """Flat over some fluctuations of the total, where limits are set; then a long tail."""
        if self.is_signed:
            # This scale gives small yields about as much probability as they have in counts.
            return pm.Cauchy(name, 0.0, 10 * self._fluctuation, **size)
        return ModifiedJeffreys(name, 3 * self._fluctuation, 4 * self._total, **size)

    def background_area(self, name: str) -> TensorVariable:
        """The prior of the background's yield, or of one of its tilts."""
        if self.is_signed:
            return pm.Normal(name, *self._areas[name])
        return pm.HalfNormal(name, 2 * self._total)

    def rate(self, name: str) -> TensorVariable:
        return pm.Cauchy(name, 0.0, _FOLDS / self._length)

    def index(self, name: str) -> TensorVariable:
        """An exponential's prior, in log x."""
        low, high = self._data.range
        PowerLaw(0).check_range(low, high)
        return pm.Cauchy(name, 1.0, _FOLDS / np.log(high / low))

    def noise(self, name: str) -> TensorVariable:
        assert isinstance(self._data, Measurements)
        return noise_prior(name, self._data, self._degree)

    def of_shape(self, parameter: str) -> Declare:
        """The prior of a peak's width, or of a parameter of its tails or its step."""
        if parameter in ("width", "fwhm"):
            law = self._narrowest, self._length / 2, self._typical_width, WIDTH_SPREAD
            return lambda name, **size: BoundedLogNormal(name, *law, **size)
        median, spread = _LOG_NORMALS[parameter.partition("_")[0]]
        return lambda name, **size: pm.LogNormal(name, np.log(median), spread, **size)

    def starts(self, rough: dict[str, float]) -> dict[str, float]:
        """Rough values, moved inside the bounds of their default priors."""
        moved = dict(rough)
        for name, value in rough.items():
            if name.endswith("_width"):
                moved[name] = np.clip(value, 1.1 * self._narrowest, 0.45 * self._length)
            elif name.endswith("_yield") and not self.is_signed:
                moved[name] = np.clip(value, 1.0, self._total)
        if rough and self.is_signed:
            return {name: centre for name, (centre, _) in self._areas.items()} | moved
        return moved


def _background_areas(data: Measurements, degree: int) -> dict[str, tuple[float, float]]:
    """The mean and sd of the priors of a polynomial's yield and tilts.

    They are centred on the least-squares fit, so they follow any polynomial that is added to y.
    Each is ten times as wide as one point would leave it, far too wide to hold back a peak.
    """
    length, k = np.ptp(data.range), np.arange(degree + 1)
    t = (data.x[:, None] - data.range[0]) / length
    bernstein = (degree + 1) * comb(degree, k) * t**k * (1 - t) ** (degree - k)
    inverse = np.linalg.pinv(np.column_stack([np.ones(len(t)), np.diff(bernstein)]))
    centres = inverse @ (data.y - data.y.mean()) + data.y.mean() * (k == 0)
    widths = 10 * spread(data, degree) * np.sqrt(np.maximum(len(t) * np.sum(inverse**2, 1), 1))
    names = ["background_yield", *(f"background_tilt{i}" for i in k[1:])]
    return dict(zip(names, zip(length * centres, length * widths, strict=True), strict=True))

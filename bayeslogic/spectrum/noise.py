"""The scales of measurements that set their default priors. No smooth background moves them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.tensor import TensorVariable
from scipy.special import ndtri

from bayeslogic.data import Measurements
from bayeslogic.declare import Jeffreys

_CUBIC = 3
_ROUNDING = 1e-14
"""Smaller differences than this share of the largest y are errors of the arithmetic."""


def noise_prior(name: str, data: Measurements, degree: int | None = None) -> TensorVariable:
    """The default for an unknown noise: every decade alike.

    It reaches ten times what a polynomial background of this degree leaves unexplained.
    """
    most = spread(data, degree)
    return Jeffreys(name, 1e-9 * min(spread(data, _CUBIC), most), 10 * most)


def residuals(data: Measurements, degree: int | None) -> np.ndarray:
    """y, less its least-squares polynomial if a degree is given."""
    if degree is None:
        return data.y
    powers = np.vander((data.x - data.x.mean()) / (np.ptp(data.x) or 1.0), degree + 1)
    centred = data.y - data.y.mean()
    return centred - powers @ np.linalg.lstsq(powers, centred)[0]


def spread(data: Measurements, degree: int | None) -> float:
    """The root mean square of the residuals and the errors; of a lower degree, if that is zero."""
    errors = 0.0 if data.sigma is None else data.sigma
    size = float(np.sqrt(np.mean(residuals(data, degree) ** 2 + errors**2)))
    if degree is None or size > _ROUNDING * abs(data.y).max():
        return size or 1.0
    return spread(data, degree - 1 if degree else None)


def typical_noise(data: Measurements) -> float:
    """The median error, or else an estimate from the divided differences of five neighbours.

    Those vanish for any cubic, and their median ignores the few that a peak disturbs.
    """
    if data.sigma is not None:
        return float(np.median(data.sigma))
    places, group, repeats = np.unique(data.x, return_inverse=True, return_counts=True)
    means = np.bincount(group, data.y - data.y.mean()) / repeats
    size, step = min(len(places), _CUBIC + 2), 1 + len(places) // 10_000
    x, y, n = (sliding_window_view(each, size)[::step] for each in (places, means, repeats))
    gaps = (x[:, :, None] - x[:, None]) / np.ptp(data.range)
    weights = 1 / np.prod(gaps + np.eye(size), axis=2)
    sizes = abs(np.sum(weights * y, axis=1)) / np.sqrt(np.sum(weights**2 / n, axis=1))
    sizes = sizes[sizes > _ROUNDING * abs(data.y).max()]
    return float(np.median(sizes) / ndtri(0.75)) if len(sizes) else spread(data, _CUBIC)

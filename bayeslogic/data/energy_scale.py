"""From channel numbers to energies."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.polynomial import Polynomial

from bayeslogic.data.arrays import Array, finite_vector
from bayeslogic.errors import DataError

type Calibration = Sequence[float] | Array | Mapping[float, float] | Callable[[Array], Array]


def channel_edges(count: int, first: int = 0) -> Array:
    """Edges that put the centre of each channel at its number."""
    return np.arange(count + 1, dtype=np.float64) + (first - 0.5)


def as_function(calibration: Calibration) -> Callable[[Array], Array]:
    """The energy at a channel, from coefficients, from {channel: energy} or from a function."""
    if callable(calibration):
        return calibration
    if isinstance(calibration, Mapping):
        channels = finite_vector("Calibration channels", list(calibration))
        energies = finite_vector("Calibration energies", list(calibration.values()))
        if len(channels) >= 2:
            return Polynomial.fit(channels, energies, deg=1)
    elif len(coefficients := finite_vector("Calibration coefficients", calibration)) >= 2:
        return Polynomial(coefficients)
    raise DataError(
        "A calibration needs at least two coefficients, (offset, gain, ...), or two points, "
        f"{{channel: energy, ...}}, but it is {calibration!r}."
    )

"""The default prior for the noise of measurements that come without errors."""

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslogic.declare import Jeffreys
from bayeslogic.spectrum.data import Measurements


def noise_prior(name: str, data: Measurements) -> TensorVariable:
    """The default for an unknown noise: every decade alike, up to ten times the size of y."""
    return Jeffreys(name, *noise_ends(data))


def noise_ends(data: Measurements) -> tuple[float, float]:
    return 1e-9 * typical_size(data), 10 * typical_size(data)


def typical_size(data: Measurements) -> float:
    """The root mean square of y and of its errors."""
    errors = 0.0 if data.sigma is None else data.sigma
    return float(np.sqrt(np.mean(data.y**2 + errors**2))) or 1.0

"""Sinusoids and Keplerian orbits, for arrays or for graphs: ``xp`` is ``np`` or ``pt``."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

PARAMETERS = {
    "sinusoid": ("period", "amplitude", "phase"),
    "orbit": ("period", "amplitude", "phase", "eccentricity", "omega"),
}
TREND = ("slope", "curvature")
"""The coefficients of the first and second powers of the time since the epoch."""


def of_instrument(parameter: str, instrument: str) -> str:
    """The name of one instrument's parameter. The only instrument of a series has no name."""
    return f"{parameter}_{instrument}" if instrument else parameter


def wave(elapsed: Any, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
    """A signal with these ``PARAMETERS``, at these times since the epoch.

    An orbit's phase is its mean longitude, the mean anomaly plus omega. The data fix that sum
    even for a circular orbit, which is the sinusoid of the same phase.
    """
    longitude = 2 * np.pi / values["period"] * elapsed + values["phase"]
    if "eccentricity" not in values:
        return values["amplitude"] * xp.cos(longitude)
    e, omega = values["eccentricity"], values["omega"]
    anomaly = eccentric_anomaly(longitude - omega, e, xp)
    cos, root = xp.cos(anomaly), xp.sqrt(1 - e**2)
    along = root * xp.cos(omega) * cos - xp.sin(omega) * xp.sin(anomaly)
    return values["amplitude"] * root * along / (1 - e * cos)


def eccentric_anomaly(mean: Any, e: Any, xp: ModuleType = np) -> Any:
    """The solution E of Kepler's equation ``E - e sin E = mean``, between -π and π.

    Markley's cubic is within 5e-4 for every e below 1, so two of Newton's steps finish.

    >>> round(float(eccentric_anomaly(np.pi / 2 - 0.9, 0.9) / np.pi), 12)
    0.5
    """
    mean = mean - 2 * np.pi * xp.floor(mean / (2 * np.pi) + 0.5)
    alpha = (3 * np.pi**2 + 1.6 * np.pi * (np.pi - abs(mean)) / (1 + e)) / (np.pi**2 - 6)
    d = 3 * (1 - e) + alpha * e
    q = 2 * alpha * d * (1 - e) - mean**2
    r = (3 * alpha * d * (d - 1 + e) + mean**2) * mean
    w = xp.exp(2 / 3 * xp.log(abs(r) + xp.sqrt(q**3 + r**2)))
    anomaly = (2 * r * w / (w**2 + w * q + q**2) + mean) / d
    for _ in range(2):
        anomaly = anomaly - (anomaly - e * xp.sin(anomaly) - mean) / (1 - e * xp.cos(anomaly))
    return anomaly

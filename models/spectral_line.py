"""A weak line in a spectrometer's channels."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayeslogic.declare import Jeffreys
from bayeslogic.errors import unknown_name
from bayeslogic.models._numbers import interval, matching, number, series

_PRIORS = {"jeffreys": Jeffreys, "uniform": pm.Uniform}


def spectral_line(
    signal: ArrayLike | None = None,
    position: float | tuple[float, float] | None = 37.0,
    width: float = 2.0,
    sigma: ArrayLike = 1.0,
    prior: str = "jeffreys",
    amplitude_range: tuple[float, float] = (0.1, 100.0),
) -> pm.Model:
    """A theory predicts a Gaussian line of unknown strength, in channels with Gaussian noise.

    Channel i = 1, 2, ... expects ``amplitude * exp(-(i - position)**2 / (2 width**2))``. The odds
    against no line depend strongly on the prior, and on whether the position was predicted. The
    problem follows P. C. Gregory, *Bayesian Logical Data Analysis for the Physical Sciences*
    (2005), chapter 3.

    Parameters
    ----------
    signal
        The reading in each channel. By default 64 simulated ones, with a line of amplitude 2 in
        channel 37 and unit noise.
    position
        The line's channel; or ``(low, high)``, which makes ``position`` a second unknown with a
        uniform prior; or None for the rival theory, in which there is no line and no unknown.
    width
        The line's standard deviation, in channels.
    sigma
        The noise's standard deviation, one for all channels or one each.
    prior, amplitude_range
        The prior of ``amplitude``, "jeffreys" or "uniform", and its ends.
    """
    readings = series("signal", _simulated() if signal is None else signal)
    noise = matching("sigma", sigma, len(readings), positive=True)
    width = number("width", width, positive=True)
    if prior not in _PRIORS:
        raise unknown_name("prior", prior, _PRIORS)
    ends = interval("amplitude_range", amplitude_range, positive=prior == "jeffreys")
    channels = np.arange(1.0, len(readings) + 1)
    with pm.Model(model=None) as problem:
        line = np.zeros(len(readings))
        if position is not None:
            amplitude = _PRIORS[prior]("amplitude", *ends)
            if np.ndim(position):
                centre = pm.Uniform("position", *interval("position", position))
            else:
                centre = number("position", position)
            line = amplitude * pt.exp(-0.5 * ((channels - centre) / width) ** 2)
        pm.Normal("signal", line, noise, observed=readings)
    return problem


def _simulated() -> np.ndarray:
    line = 2 * np.exp(-((np.arange(1, 65) - 37) ** 2) / 8)
    return np.random.default_rng(0).normal(line)

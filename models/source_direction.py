"""Where on the sky did a signal come from?"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import circular

from bayeslogic.declare import Constraint
from bayeslogic.errors import InputError
from bayeslogic.models._numbers import matching, number, numbers, series


def source_direction(
    detectors: ArrayLike = ((0.0, 0.0, 0.0), (3.0e6, 0.0, 0.0), (1.0e6, 2.5e6, 0.0)),
    delays: ArrayLike = (-4.1e-3, -6.7e-3),
    sigma: ArrayLike = 1e-4,
    speed: float = 299_792_458.0,
) -> pm.Model:
    """A plane wave reaches several detectors at slightly different times.

    One delay fixes the angle to one baseline, so two detectors give a band around the sky.
    Three give two patches, mirror images in the detectors' plane; a fourth, out of that plane,
    picks one. The unknowns are ``longitude`` (from x towards y) and ``latitude`` (towards z) of
    the source, in radians, under a prior that is uniform on the sphere.

    Parameters
    ----------
    detectors
        The positions (x, y, z) of two or more detectors, in metres.
    delays
        For each detector after the first, its arrival time minus the first's, in seconds.
    sigma
        The standard deviation of each detector's arrival time, one for all or one each. All
        delays share the first detector's error, and are correlated accordingly.
    speed
        Of the wave, in metres per second.
    """
    places = numbers("detectors", detectors)
    if places.ndim != 2 or places.shape[1] != 3 or len(places) < 2:
        raise InputError(
            f"detectors must be two or more positions (x, y, z), but its shape is {places.shape}."
        )
    lags = matching("delays", series("delays", delays), len(places) - 1)
    errors = matching("sigma", sigma, len(places), positive=True)
    baselines = (places[1:] - places[0]) / number("speed", speed, positive=True)
    covariance = np.diag(errors[1:] ** 2) + errors[0] ** 2
    with pm.Model(model=None) as problem:
        longitude = pm.Uniform("longitude", -np.pi, np.pi, default_transform=circular)
        latitude = pm.Uniform("latitude", -np.pi / 2, np.pi / 2)
        Constraint("isotropic", pt.log(np.pi / 2 * pt.cos(latitude)))
        level = baselines[:, 0] * pt.cos(longitude) + baselines[:, 1] * pt.sin(longitude)
        lead = pt.cos(latitude) * level + baselines[:, 2] * pt.sin(latitude)
        pm.MvNormal("delay", -lead, covariance, observed=lags)
    return problem

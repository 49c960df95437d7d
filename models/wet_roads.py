"""The sum and product rules, on two propositions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslogic.errors import check_probability


def wet_roads(
    rain: float = 0.3, wet_given_rain: float = 0.3, wet_given_no_rain: float = 0.01
) -> pm.Model:
    """It may rain, and the roads may be wet; nothing has been observed.

    With P(rain) = 0.3, P(wet | rain) = 0.3 and P(wet | no rain) = 0.01, the roads are wet with
    probability 0.097. The unknowns are ``rain`` and ``wet``; ask ``prob("rain", given="wet")``
    to reason from the effect back to the cause.
    """
    rain = check_probability("rain", rain)
    chances = np.array(
        [
            check_probability("wet_given_no_rain", wet_given_no_rain),
            check_probability("wet_given_rain", wet_given_rain),
        ]
    )
    with pm.Model(model=None) as problem:
        pm.Bernoulli("wet", pt.as_tensor(chances)[pm.Bernoulli("rain", np.float64(rain))])
    return problem

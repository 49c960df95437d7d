"""Which of several models predicts the measured distance of a star?"""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayeslogic.declare import Hypothesis
from bayeslogic.models._numbers import matching, number, priors_of, series


def star_distance(
    predictions: Mapping[str, float] = MappingProxyType({"M1": 100.0, "M2": 200.0}),
    measured: ArrayLike = 120.0,
    sigma: ArrayLike = 40.0,
    priors: Mapping[str, float] | None = None,
) -> pm.Model:
    """Rival models each predict a star's distance, which is measured with a Gaussian error.

    M1 predicts 100 light years and M2 200; 120 +- 40 is measured. The likelihoods are 0.00880
    and 0.00135, so at equal priors the odds are 6.52 for M1. The unknown is ``model``, whose
    states are the models' names.

    Parameters
    ----------
    predictions
        The distance that each named model predicts.
    measured, sigma
        One measurement or several independent ones, and their standard deviations.
    priors
        The prior probability of each model; equal by default.
    """
    priors = priors_of(list(predictions), priors)
    predicted = np.array([number(f"The prediction of {k!r}", v) for k, v in predictions.items()])
    distances = series("measured", measured)
    errors = matching("sigma", sigma, len(distances), positive=True)
    shape = np.shape(measured)
    with pm.Model(model=None) as problem:
        expected = pt.as_tensor(predicted)[Hypothesis("model", priors)]
        pm.Normal("distance", expected, errors.reshape(shape), observed=distances.reshape(shape))
    return problem

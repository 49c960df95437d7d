"""Bayes' theorem on a table of named hypotheses."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayeslogic.declare import Hypothesis, Likelihood
from bayeslogic.errors import InputError
from bayeslogic.models._numbers import priors_of, series


def hypotheses(
    likelihoods: Mapping[str, ArrayLike] = MappingProxyType(
        {"accelerating": 0.8, "decelerating": 0.1}
    ),
    priors: Mapping[str, float] | None = None,
) -> pm.Model:
    """Exactly one of several hypotheses is true, and each gives the data some probability.

    In the default, whose numbers are invented, distant supernovae look faint: an outcome of
    probability 0.8 if the universe's expansion is accelerating, and 0.1 if it is decelerating.
    The odds go from 1 to 8. The unknown is ``hypothesis``, whose states are the names.

    Parameters
    ----------
    likelihoods
        For each hypothesis, the probability or density of the data; or a sequence of them, one
        for each independent datum.
    priors
        The prior probability of each hypothesis; equal by default.
    """
    priors = priors_of(list(likelihoods), priors)
    rows = {name: series(f"The likelihood of {name!r}", row) for name, row in likelihoods.items()}
    for name, row in rows.items():
        if (row < 0).any():
            raise InputError(
                f"A likelihood cannot be negative, but that of {name!r} is {row.min()}. "
                "Give the likelihood itself, not its logarithm."
            )
    lengths = {name: len(row) for name, row in rows.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(
            f"Each hypothesis needs one likelihood for each datum, but their counts are {lengths}."
        )
    with np.errstate(divide="ignore"):
        logs = np.log(list(rows.values())).sum(axis=1)
    with pm.Model(model=None) as problem:
        Likelihood("data", pt.as_tensor(logs)[Hypothesis("hypothesis", priors)])
    return problem

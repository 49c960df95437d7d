"""How likely is a rare disease, after a positive test?"""

from collections.abc import Iterable

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslogic.errors import InputError, check_probability

_MEANINGS: dict[object, int] = {True: 1, "+": 1, "positive": 1, False: 0, "-": 0, "negative": 0}


def diagnostic_test(
    prevalence: float = 0.001,
    sensitivity: float = 0.95,
    false_positive_rate: float = 0.02,
    results: Iterable[bool | str] | bool | str = (True,),
) -> pm.Model:
    """A patient is tested for a rare disease.

    One in a thousand is sick; 95% of the sick and 2% of the healthy test positive. After one
    positive result the probability of ``sick``, the unknown, is still only 0.045.

    Parameters
    ----------
    prevalence
        P(sick) before any test.
    sensitivity, false_positive_rate
        P(positive | sick) and P(positive | not sick).
    results
        The outcomes of tests that are independent given the patient's state: each is True, "+"
        or "positive", or else False, "-" or "negative".
    """
    prevalence = check_probability("prevalence", prevalence)
    rates = np.array(
        [
            check_probability("false_positive_rate", false_positive_rate),
            check_probability("sensitivity", sensitivity),
        ]
    )
    outcomes = _outcomes(results)
    with pm.Model(model=None) as problem:
        sick = pm.Bernoulli("sick", np.float64(prevalence))
        if outcomes:
            pm.Bernoulli("positive", pt.as_tensor(rates)[sick], observed=np.array(outcomes))
    return problem


def _outcomes(results: Iterable[bool | str] | bool | str) -> list[int]:
    is_word = isinstance(results, str) and results.isalpha()
    outcomes = list(results) if isinstance(results, Iterable) and not is_word else [results]
    for outcome in outcomes:
        if not np.isscalar(outcome) or outcome not in _MEANINGS:
            raise InputError(
                "A result is True, '+' or 'positive', or else False, '-' or 'negative', "
                f"but one is {outcome!r}."
            )
    return [_MEANINGS[outcome] for outcome in outcomes]

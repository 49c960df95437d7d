"""From a frequency in a sample to the frequency in the population, and the next draw."""

import pymc as pm

from bayeslogic.errors import InputError
from bayeslogic.models._numbers import count, matching


def frequency(
    successes: int = 56, trials: int = 400, prior: tuple[float, float] = (1.0, 1.0)
) -> pm.Model:
    """56 of a sample of 400 have some attribute. What do we know of the population?

    The sample's frequency, 14%, is a fact; the population's, ``frequency``, is uncertain:
    0.142 +- 0.017. ``next`` is the proposition that the next draw has the attribute. Under the
    uniform prior its probability is Laplace's (successes + 1) / (trials + 2).

    Parameters
    ----------
    successes, trials
        How many had the attribute, and how many were drawn from a much larger population.
    prior
        The two parameters of the Beta prior on ``frequency``; (1, 1) is uniform.
    """
    successes, trials = count("successes", successes), count("trials", trials)
    if successes > trials:
        raise InputError(f"successes cannot exceed trials, but they are {successes} of {trials}.")
    with pm.Model(model=None) as problem:
        share = pm.Beta("frequency", *matching("prior", prior, 2, positive=True))
        pm.Binomial("successes", trials, share, observed=successes)
        pm.Bernoulli("next", share)
    return problem

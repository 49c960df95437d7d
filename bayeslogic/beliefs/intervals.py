"""Intervals and limits, no further into a tail than the belief resolves."""

import numpy as np

from bayeslogic.beliefs.angles import Recentred
from bayeslogic.beliefs.averaged import AveragedBelief
from bayeslogic.beliefs.belief import Marginals
from bayeslogic.beliefs.draws import Draws
from bayeslogic.beliefs.tables import Tables
from bayeslogic.digits import percent
from bayeslogic.errors import InputError, check_probability

# With this many draws beyond it, a Gaussian's 3-sigma point is known to about 0.13 sigma.
FEWEST_IN_TAIL = 5


def sample_size(belief: Marginals, name: str | None = None) -> int | None:
    """How many draws its answers, or those about ``name``, rest on; None if they are exact."""
    if isinstance(belief, Recentred):
        belief = belief.belief
    is_left_out = isinstance(belief, Tables) and name in belief.sampled
    if not (is_left_out or isinstance(belief, Draws | AveragedBelief)):
        return None
    chains, length = next(iter(belief.draws().values())).shape[:2]
    return int(chains * length)


def limit(belief: Marginals, name: str, prob: float, *, upper: bool) -> np.ndarray:
    """The one-sided bound that holds with probability ``prob``."""
    _check_level(belief, name, prob, tail=min(prob, 1 - prob))
    return belief.quantiles(name, [prob if upper else 1 - prob])[0]


def equal_tailed(belief: Marginals, name: str, prob: float) -> np.ndarray:
    """The interval that leaves equal probabilities on its two sides: shape (2, *shape)."""
    _check_level(belief, name, prob, tail=(1 - prob) / 2)
    return belief.quantiles(name, [(1 - prob) / 2, (1 + prob) / 2])


def shortest(belief: Marginals, name: str, prob: float) -> np.ndarray:
    """The shortest interval that holds ``prob``: shape (2, *shape)."""
    _check_level(belief, name, prob, tail=(1 - prob) / 2)
    below = (1 - prob) * np.linspace(1e-7, 1 - 1e-7, 1001)
    ends = belief.quantiles(name, [*below, *(below + prob)])
    ends = ends.reshape(2, below.size, *ends.shape[1:])
    best = np.argmin(ends[1] - ends[0], axis=0)
    return np.take_along_axis(ends, np.asarray(best)[None, None], axis=1)[:, 0]


def _check_level(belief: Marginals, name: str, prob: float, tail: float) -> None:
    if check_probability("prob", prob) in (0, 1):
        raise InputError(f"prob must lie strictly between 0 and 1, such as 0.9, but it is {prob}.")
    size = sample_size(belief, name)
    if size is not None and round(tail * size, 6) < FEWEST_IN_TAIL:
        raise InputError(
            f"A {percent(prob)} bound on {name!r} lies further out than {size} draws resolve: it "
            f"needs {FEWEST_IN_TAIL} draws beyond it, so {FEWEST_IN_TAIL / tail:.0f} in all. Ask "
            "for a less extreme prob, or infer again with a larger effective_draws=."
        )

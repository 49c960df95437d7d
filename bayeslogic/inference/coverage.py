"""Whether chains have been wherever the posterior's mass lies."""

import numpy as np

from bayeslogic.engines.mixture import inverse_root
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.search import mass_below
from bayeslogic.engines.target import Target, log_density
from bayeslogic.engines.tempering import temper
from bayeslogic.errors import ConvergenceError

MOST_OVERLOOKED = 0.02
_POINTS = 1024


def check_coverage(
    target: Target, survey: Survey, draws: np.ndarray, rng: np.random.Generator, partial: object
) -> None:
    """Chains that stand in for importance sampling must cover what that would have had to.

    That is the mass beneath a spike, and wherever tempering from the prior ends.
    """
    missed = mass_below(target, survey, np.ptp(log_density(target.values(draws))), rng)
    if (particles := temper(target, _POINTS, rng)) is not None:
        missed = max(missed, _share_beyond(draws, particles.points))
    if missed >= MOST_OVERLOOKED:
        raise ConvergenceError(f"the chains miss about {missed:.0%} of the posterior", partial)


def _share_beyond(draws: np.ndarray, points: np.ndarray) -> float:
    """The share of ``points`` that are further from half of the draws than any of the others."""
    from scipy.spatial import KDTree

    draws = draws[:: 1 + len(draws) // (8 * _POINTS)]
    whitening = inverse_root(np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))).T
    # Stretches of the chains, since neighbouring draws are alike.
    is_held_out = np.arange(len(draws)) * 64 // len(draws) % 2 == 1
    tree = KDTree(draws[~is_held_out] @ whitening)
    furthest = tree.query(draws[is_held_out] @ whitening)[0].max()
    return float(np.mean(tree.query(points @ whitening)[0] > furthest))

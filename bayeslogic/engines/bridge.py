"""Bridge sampling (Meng and Wong 1996): an integral from chains and draws of a proposal.

Unlike importance sampling it tolerates a proposal whose tails are too light, but it believes the
chains: it cannot see a region that they never visited.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayeslogic.engines.diagnostics import effective_draws


def bridge(
    at_chains: np.ndarray, inside: np.ndarray, at_proposal: np.ndarray
) -> tuple[float, float]:
    """The log integral over a region, and its standard error.

    The arguments are the log ratios of target to proposal: ``at_chains`` has shape (chain, draw)
    and counts only where ``inside``; ``at_proposal`` is -inf outside the region.
    """
    own = at_chains[inside]
    if len(own) < 20 or not np.isfinite(at_proposal).any():
        return np.nan, np.inf
    effective = inside.mean() * effective_draws(np.where(inside, at_chains - own.mean(), 0))
    offset = np.log(min(effective, len(own)) / len(at_proposal))

    def terms(log_integral: float) -> tuple[np.ndarray, np.ndarray]:
        towards = expit(at_proposal + offset - log_integral)
        return towards, expit(log_integral - offset - own) * np.exp(offset)

    def imbalance(log_integral: float) -> float:
        towards, back = terms(log_integral)
        return float(towards.mean() - back.mean())

    low, high = min(own.min(), at_proposal.max()) - 50, max(own.max(), at_proposal.max()) + 50
    log_integral = brentq(imbalance, low, high, xtol=1e-8)
    towards, back = terms(log_integral)
    if towards.mean() == 0:
        return log_integral, np.inf
    # The relative variance of each mean (Fruehwirth-Schnatter 2004); the chains' is correlated.
    deviations = np.zeros(inside.shape)
    deviations[inside] = (back / back.mean() - 1) / inside.mean()
    variance = np.var(towards / towards.mean()) / len(towards)
    return log_integral, float(np.sqrt(variance + deviations.var() / effective_draws(deviations)))

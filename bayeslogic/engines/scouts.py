"""Look for posterior mass where a proposal has no draws, such as far along a thin, curved valley.

Neither weights nor short walks can show such a tail. So the outermost draws are thrown further
out, and a few steps uphill bring them back onto the valley's floor.
"""

from dataclasses import dataclass

import numpy as np

from bayeslogic.engines import importance
from bayeslogic.engines.climb import climb, laplace_root
from bayeslogic.engines.importance import Weighted
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.target import Target
from bayeslogic.engines.weights import log_mean

_SCOUTS = 96
_MOST_CAMPS = 12
_DRAWS_AT_EACH = 80


@dataclass(frozen=True)
class Find:
    """A share of the posterior that the proposal misses, and a mixture that covers it."""

    share: float
    cover: Mixture


def scout(
    target: Target, weighted: Weighted, modes: Mixture, rng: np.random.Generator
) -> Find | None:
    """What lies beyond the draws of ``weighted``, outwards from the modes."""
    known = weighted.resampled(16 * _SCOUTS, rng)
    offsets = known - modes.means[modes.nearest(known)]
    scale = np.sqrt(np.mean(offsets**2, axis=0))
    # Those that are furthest out in some coordinate, each coordinate in its turn.
    ranks = np.argsort(np.argsort(offsets, axis=0), axis=0)
    outer = np.argsort(-abs(ranks - len(known) / 2).max(axis=1))[:_SCOUTS]
    starts = rng.permutation(known[outer] + rng.uniform(0.1, 1, (_SCOUTS, 1)) * offsets[outer])
    climbs = [
        climb(target.gradients, some, scale, steps=int(steps * target.size) + 2)
        for some, steps in zip(np.array_split(starts, 2), (0.5, 1.5), strict=True)
    ]
    points, heights = (np.concatenate(each) for each in zip(*climbs, strict=True))
    beyond = np.flatnonzero(weighted.unreached(target, points))
    if not len(beyond):
        return None
    camps = points[beyond[np.argsort(-heights[beyond])[:_MOST_CAMPS]]]
    roots = [laplace_root(target.gradients, each, np.diag(scale / 100)) for each in camps]
    cover = Mixture(np.full(len(camps), 1 / len(camps)), camps, np.array(roots))
    draws = cover.draw(_DRAWS_AT_EACH * len(camps), rng)
    logs = importance.weigh(target, cover, draws)
    logs[~weighted.unreached(target, draws)] = -np.inf
    if not np.isfinite(logs).any():
        return None
    share = float(np.exp(min(log_mean(logs) - weighted.log_integral, 0)))
    return Find(share, cover)

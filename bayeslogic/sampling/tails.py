"""Look for mass that a proposal does not cover, such as far along a thin, curved ridge.

Chains take too long to diffuse there. So their outermost points are moved further out, and a few
steps of the optimiser bring them back onto the ridge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslogic.sampling.density import Density, log_density, verified
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.modes import Mode, laplace_mixture
from bayeslogic.sampling.optimiser import maximise
from bayeslogic.sampling.tuning import TAIL_PROBES, UNCOVERED_WEIGHT
from bayeslogic.sampling.weights import log_mean

_MOST_COMPONENTS, _DRAWS_FROM_EACH = 10, 100


class Tails(NamedTuple):
    log_mass: float
    """Of what is not covered, by importance sampling from ``components``."""
    components: list[Mode]


def probe(
    density: Density,
    points: np.ndarray,
    mixture: Mixture,
    log_cover: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Tails:
    """``points`` are the chains'. ``log_cover`` is the proposal's density times the integral."""

    def is_uncovered(at: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return heights - log_cover(at) > np.log(UNCOVERED_WEIGHT)

    d, nearest = density.size, mixture.log_shares(points).argmax(axis=1)
    ranks = np.argsort(np.argsort(points, axis=0), axis=0)
    heights = log_density(density.values(points))
    # Those that are furthest out in some coordinate, and those that are covered least.
    outer = np.argsort(-abs(ranks - len(points) / 2).max(axis=1))[: TAIL_PROBES // 2]
    worst = np.argsort(log_cover(points) - heights)[: TAIL_PROBES // 2]
    rows = rng.permutation([*outer, *worst])
    reach = rng.uniform(0.1, 1.5, (len(rows), 1))
    starts = points[rows] + reach * (points[rows] - mixture.means[nearest[rows]])
    scale = np.sqrt(np.mean((points - mixture.means[nearest]) ** 2, axis=0))
    ends = [
        maximise(density.gradients, some, scale, steps=2 + min(int(effort * d), 20))[0]
        for some, effort in zip(np.array_split(starts, 2), (0.5, 1.5), strict=True)
    ]
    candidates = np.vstack([*ends, points[worst]])
    heights = log_density(density.values(candidates))
    heights = verified(density, candidates, heights, is_uncovered(candidates, heights))
    rows = np.argsort(-heights)
    candidates, found = candidates[rows[is_uncovered(candidates, heights)[rows]]], list[Mode]()
    for _ in range(_MOST_COMPONENTS):
        if not len(candidates):
            break
        local, candidates = Mode.at(density, candidates[0], np.diag(scale / 100)), candidates[1:]
        if local:
            found.append(local)
            candidates = candidates[local.distances(candidates) > 1 + np.sqrt(d)]
    if not found:
        return Tails(-np.inf, [])
    cover = laplace_mixture(found).flattened(0)
    draws = cover.draw(_DRAWS_FROM_EACH * len(found), rng)
    heights = log_density(density.values(draws))
    is_counted = is_uncovered(draws, heights)
    heights = verified(density, draws, heights, is_counted)
    return Tails(log_mean(np.where(is_counted, heights - cover.log_density(draws), -np.inf)), found)

"""Importance sampling from a mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslogic import progress
from bayeslogic.engines.diagnostics import pareto_shape
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.target import Target, log_density, log_ratio
from bayeslogic.engines.weights import effective_size, log_mean, log_sum, resample, shares
from bayeslogic.errors import ConvergenceError

_NUMBERS_AT_ONCE = 2_000_000
_WALKERS = 384


@dataclass(frozen=True)
class Weighted:
    """Independent draws of ``proposal``, weighted by the target's density over its own."""

    proposal: Mixture
    log_weights: np.ndarray
    seeds: list[tuple[int, int]]
    """The seed and length of each batch: the points are drawn again when needed, not stored."""

    @property
    def log_integral(self) -> float:
        return log_mean(self.log_weights)

    @cached_property
    def effective(self) -> float:
        return effective_size(self.log_weights)

    @property
    def efficiency(self) -> float:
        return self.effective / len(self.log_weights)

    @property
    def error(self) -> float:
        """Of ``log_integral``, with an allowance for weights heavier than any seen."""
        variance = max(1 / max(self.effective, 1) - 1 / len(self.log_weights), 0)
        return float(np.sqrt(variance + (2 * self.largest_share) ** 2))

    @cached_property
    def largest_share(self) -> float:
        return float(shares(self.log_weights).max()) if self.effective else 1.0

    def points(self, indices: np.ndarray) -> np.ndarray:
        """The draws with these ascending indices."""
        found, start = [], 0
        for seed, n in self.seeds:
            batch = self.proposal.draw(n, np.random.default_rng(seed))
            found.append(batch[indices[(indices >= start) & (indices < start + n)] - start])
            start += n
        return np.vstack(found)

    def resampled(self, n: int, rng: np.random.Generator) -> np.ndarray:
        if not self.effective:
            raise ConvergenceError("the density is zero all around the modes")
        return self.points(resample(self.log_weights, n, rng))

    def extended(self, target: Target, n: int, rng: np.random.Generator) -> "Weighted":
        """With ``n`` more draws."""
        seeds, logs = list(self.seeds), [self.log_weights]
        most = _NUMBERS_AT_ONCE // max(target.size, 20)
        for start in range(0, n, most):
            progress.report("Importance sampling", start / n)
            seed, length = int(rng.integers(2**63)), min(most, n - start)
            points = self.proposal.draw(length, np.random.default_rng(seed))
            seeds.append((seed, length))
            logs.append(weigh(target, self.proposal, points))
        return Weighted(self.proposal, np.concatenate(logs), seeds)

    @cached_property
    def pareto_k(self) -> float:
        return pareto_shape(self.log_weights)

    def unreached(self, target: Target, witnesses: np.ndarray) -> np.ndarray:
        """Which points outweigh every draw, and so lie where the draws have not been."""
        return weigh(target, self.proposal, witnesses) > self.log_weights.max()


def weigh(target: Target, proposal: Mixture, points: np.ndarray) -> np.ndarray:
    return log_ratio(target, points, proposal.log_density(points))


def spill(target: Target, weighted: Weighted, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The share of the posterior that a few Metropolis steps carry beyond all draws, and where to.

    Weights alone cannot show a tail that the proposal never reaches, as it has no draws there.
    """
    logs = weighted.log_weights
    # Heavy draws lie at the edge of what is covered, so they get more than their share of walkers.
    favour = np.maximum(logs - log_sum(2 * logs) + log_sum(logs), 0)
    chosen = resample(logs + favour, _WALKERS, rng)
    points = weighted.points(chosen)
    heights = log_density(target.values(points))
    for _ in range(min(4 + 2 * target.size, 30)):
        moved, correction = weighted.proposal.walk(points, rng)
        reached = log_density(target.values(moved))
        taken = -rng.exponential(size=_WALKERS) < reached - heights + correction
        points[taken], heights[taken] = moved[taken], reached[taken]
    beyond = weighted.unreached(target, points)
    return float(shares(-favour[chosen])[beyond].sum()), points[beyond]


def sample(target: Target, proposal: Mixture, n: int, rng: np.random.Generator) -> Weighted:
    return Weighted(proposal, np.empty(0), []).extended(target, n, rng)

"""Importance sampling from a mixture that is fitted to the posterior, round by round."""

from dataclasses import dataclass

import numpy as np

from bayeslogic import progress
from bayeslogic.engines.diagnostics import pareto_shape
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.target import Target, log_density
from bayeslogic.engines.weights import effective_size, log_mean, resample, shares
from bayeslogic.errors import ConvergenceError

_NUMBERS_AT_ONCE = 2_000_000
_GOOD_EFFICIENCY = 0.5
_MOST_FITTED_NUMBERS = 20_000_000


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

    @property
    def effective(self) -> float:
        return effective_size(self.log_weights)

    @property
    def error(self) -> float:
        return float(np.sqrt(max(1 / max(self.effective, 1) - 1 / len(self.log_weights), 0)))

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

    def pareto_k(self) -> float:
        return pareto_shape(self.log_weights)

    def unreached(self, target: Target, witnesses: np.ndarray) -> np.ndarray:
        """Which points outweigh every draw, and so lie where the draws have not been."""
        return weigh(target, self.proposal, witnesses) > self.log_weights.max()


def weigh(target: Target, proposal: Mixture, points: np.ndarray) -> np.ndarray:
    return log_density(target.values(points)) - proposal.log_density(points)


def sample(target: Target, proposal: Mixture, n: int, rng: np.random.Generator) -> Weighted:
    return Weighted(proposal, np.empty(0), []).extended(target, n, rng)


def fit(
    start: Mixture,
    points: np.ndarray,
    weights: np.ndarray,
    need: np.ndarray,
    rng: np.random.Generator,
    most_new: int,
) -> Mixture:
    """``start`` refitted to weighted points, with new components where ``need`` (a log) is high."""
    d = points.shape[1]
    affordable = min(
        1 / np.sum(weights**2) / (8 * d + d * d / 2), _MOST_FITTED_NUMBERS / points.size
    )
    new = int(np.clip(affordable - len(start.weights), 0, most_new))
    seeds = points[np.unique(resample(need, new, rng))] if new else points[:0]
    return start.seeded(seeds).refitted(points, weights, steps=4 if new else 2)


def guarded(fitted: Mixture, modes: Mixture, points: np.ndarray) -> Mixture:
    """``fitted``, with a little weight on every mode and on one component that spans them all."""
    flattened = Mixture(np.sqrt(modes.weights), modes.means, modes.roots)
    wide = Mixture.around(points, widening=1 + 2 / np.sqrt(points.shape[1]))
    return Mixture.of((0.92, fitted), (0.04 / flattened.weights.sum(), flattened), (0.04, wide))


def adapt(
    target: Target, modes: Mixture, particles: np.ndarray, rng: np.random.Generator, effort: int
) -> Mixture:
    """A proposal that covers ``modes`` and ``particles``, improved on its own weighted draws."""
    n = effort * max(2000, 20 * target.size, 8 * modes.means.size)
    plain = guarded(modes, modes, particles)
    if effort == 1 and sample(target, plain, n // 2, rng).effective > _GOOD_EFFICIENCY * n / 2:
        target.sharpen(particles)
        return plain
    even = np.full(len(particles), 1 / len(particles))
    start = Mixture.of((1, modes), (0.2, Mixture.around(particles)))
    fitted = fit(start, particles, even, np.log(even), rng, most_new=3 * effort)
    # Chains and particles do not know the modes' weights, and may have missed some altogether.
    fitted = Mixture.of((0.7, fitted), (0.3, modes)) if len(modes.weights) > 1 else fitted
    best, best_efficiency = guarded(fitted, modes, particles), 0.0
    proposal = best
    for turn in range(4 + 2 * effort):
        progress.report("Fitting a proposal")
        points = proposal.draw(n, rng)
        logs = weigh(target, proposal, points)
        if np.isfinite(logs).any() and target.sharpen(points[telling(logs, rng)]):
            logs = weigh(target, proposal, points)
        efficiency = effective_size(logs) / n
        stalled = turn > effort and efficiency < 1.1 * best_efficiency
        if efficiency > best_efficiency:
            best, best_efficiency = proposal, efficiency
        if stalled or efficiency == 0 or (efficiency > _GOOD_EFFICIENCY and turn >= effort - 1):
            break
        # A few huge weights should pull components towards them, not collapse the fit onto them.
        clipped = np.minimum(logs, np.sort(logs[np.isfinite(logs)])[-int(np.sqrt(n) / 2) :][0])
        kept, repeats = np.unique(resample(clipped, n, rng), return_counts=True)
        trust = min(0.8, effective_size(clipped) / (effective_size(clipped) + len(particles) / 2))
        weights = np.concatenate([trust * repeats / n, (1 - trust) * even])
        ratios = np.concatenate([logs[kept], weigh(target, proposal, particles)])
        pool = np.vstack([points[kept], particles])
        need = np.log(weights) + np.minimum(ratios, clipped.max() + 1)
        fitted = fit(fitted, pool, weights, need, rng, most_new=4 * effort)
        proposal = guarded(fitted, modes, pool[resample(np.log(weights), len(pool), rng)])
    return best


def telling(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ascending indices of some typical draws, and of the heaviest."""
    heaviest = np.argsort(shares(log_weights))[-4:]
    return np.union1d(resample(log_weights, 60, rng), heaviest[np.isfinite(log_weights[heaviest])])

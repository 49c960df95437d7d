"""Importance sampling from a mixture that is fitted to the posterior, round by round."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslogic import progress
from bayeslogic.engines.diagnostics import pareto_shape
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.target import Target, log_density
from bayeslogic.engines.weights import effective_size, log_mean, log_sum, resample, shares
from bayeslogic.errors import ConvergenceError

_NUMBERS_AT_ONCE = 2_000_000
_GOOD_EFFICIENCY = 0.5
_WALKERS = 512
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
    """Log weights. Where the target is inaccurate it shows first as a heavy one, so is checked."""
    logs = proposal.log_density(points)
    while True:
        weights = log_density(target.values(points)) - logs
        if not target.sharpen(points[np.argsort(weights)[-24:]]):
            return weights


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
        1 / np.sum(weights**2) / (4 * d + d * d / 3), _MOST_FITTED_NUMBERS / points.size
    )
    new = int(np.clip(affordable - len(start.weights), 0, most_new))
    seeds = points[np.unique(resample(need, new, rng))] if new else points[:0]
    return start.seeded(seeds).refitted(points, weights, steps=4 if new else 2)


def guarded(fitted: Mixture, modes: Mixture, points: np.ndarray) -> Mixture:
    """``fitted`` with its small components made larger, since they cover the tails, and with a
    little weight on every mode and on one component that spans them all."""
    wide = Mixture.around(points, widening=1 + 2 / np.sqrt(points.shape[1]))
    return Mixture.of((0.92, fitted.flattened(0.75)), (0.04, modes.flattened(0.5)), (0.04, wide))


def _trial_size(modes: Mixture) -> int:
    return max(2000, 20 * modes.means.shape[1], 8 * modes.means.size)


def first_trial(
    target: Target, modes: Mixture, particles: np.ndarray, rng: np.random.Generator
) -> Weighted:
    """Draws of the Gaussians at the modes, which are often all the proposal that is needed."""
    return sample(target, guarded(modes, modes, particles), _trial_size(modes) // 2, rng)


def adapt(
    target: Target,
    modes: Mixture,
    particles: np.ndarray,
    trial: Weighted,
    rng: np.random.Generator,
    effort: int,
    is_first: bool,
) -> Mixture:
    """A proposal that covers ``modes`` and ``particles``, improved on its own weighted draws.

    ``trial`` is the first trial, or a sample that failed its checks and shows what was missing.
    """
    n = effort * _trial_size(modes)
    if not is_first:
        fitted, proposal = _refit(target, trial.proposal, trial, modes, particles, 2 * n, rng)
    elif trial.efficiency > _GOOD_EFFICIENCY:
        return trial.proposal
    else:
        even = np.full(len(particles), 1 / len(particles))
        start = Mixture.of((1, modes), (0.2, Mixture.around(particles)))
        fitted = fit(start, particles, even, np.log(even), rng, most_new=len(particles) // 128)
        # Particles do not know the modes' weights well, and may have missed some altogether.
        fitted = Mixture.of((0.7, fitted), (0.3, modes)) if len(modes.weights) > 1 else fitted
        proposal = guarded(fitted, modes, particles)
    best = 0.0
    for _ in range(5 * effort):
        progress.report("Fitting a proposal")
        trial = sample(target, proposal, n, rng)
        has_settled = trial.efficiency > _GOOD_EFFICIENCY or trial.efficiency < 1.15 * best
        if not trial.efficiency or (has_settled and trial.pareto_k < 0.55):
            break
        best = max(best, trial.efficiency)
        fitted, proposal = _refit(target, fitted, trial, modes, particles, n, rng)
    return proposal


def _refit(
    target: Target,
    fitted: Mixture,
    trial: Weighted,
    modes: Mixture,
    particles: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> tuple[Mixture, Mixture]:
    """A better fit, from a trial's draws and the particles; and the proposal made of it."""
    logs = trial.log_weights
    if not trial.effective:
        return fitted, trial.proposal
    # A few huge weights should pull components towards them, not collapse the fit onto them.
    clipped = np.minimum(logs, np.sort(logs[np.isfinite(logs)])[-int(np.sqrt(n) / 4) :][0])
    kept, repeats = np.unique(resample(clipped, n, rng), return_counts=True)
    size = effective_size(clipped)
    trust = min(0.85, size / (size + len(particles) / 2))
    weights = np.append(trust * repeats / n, np.full(len(particles), (1 - trust) / len(particles)))
    ratios = np.append(logs[kept], weigh(target, trial.proposal, particles))
    pool = np.vstack([trial.points(kept), particles])
    need = np.log(weights) + np.minimum(ratios, clipped.max() + 2)
    fitted = fit(fitted, pool, weights, need, rng, most_new=max(5, n // 500))
    return fitted, guarded(fitted, modes, pool[resample(np.log(weights), len(pool), rng)])


def telling(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ascending indices of some typical draws, and of the heaviest."""
    heaviest = np.argsort(shares(log_weights))[-4:]
    return np.union1d(resample(log_weights, 60, rng), heaviest[np.isfinite(log_weights[heaviest])])

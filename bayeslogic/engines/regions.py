"""NUTS in each mode, and bridge sampling for each mode's weight.

This is for posteriors that no mixture fits well enough for importance sampling. The space is cut
into one region for each mode, so nothing is counted twice if the chains do cross between them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslogic.engines import importance, nuts
from bayeslogic.engines.bridge import bridge
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.nuts import Chains, Tuning
from bayeslogic.engines.proposal import fit
from bayeslogic.engines.target import Target
from bayeslogic.engines.weights import log_sum, shares
from bayeslogic.errors import ConvergenceError

_MOST_MODES = 32
_MOST_ROUNDS = 10
_MOST_EFFECTIVE = 20_000


@dataclass(frozen=True)
class Regions:
    """The integral, and the last run's draws in each region with that region's share of it."""

    log_integral: float
    error: float
    shares: np.ndarray
    points: list[np.ndarray]
    checks: dict[str, float]

    def draws(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """``n`` points, the regions interleaved at random and each in the order of its chains."""
        counts = np.diff(np.round(np.cumsum([0, *self.shares]) * n)).astype(int)
        labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        draws = np.empty((n, self.points[0].shape[1]))
        for k, points in enumerate(self.points):
            draws[labels == k] = points[np.linspace(0, len(points) - 1, counts[k]).astype(int)]
        return draws


def pilots(target: Target, survey: Survey, rng: np.random.Generator) -> list[Chains]:
    """Short converged runs from the modes that may matter; none from a mode already visited."""
    modes = survey.leading(14)
    if len(modes) > _MOST_MODES or not survey.is_complete:
        raise ConvergenceError(f"the posterior has too many modes to weigh ({len(modes)} or more)")
    runs: list[Chains] = []
    for mode in modes:
        expected = 0.5 * np.exp(mode.log_mass - modes[0].log_mass)
        if not any(mode.share_of(run.flat) > expected / 10 for run in runs):
            runs.append(_run(target, survey, Tuning(mode.point, mode.root), 400, rng))
    return runs


def _run(
    target: Target, survey: Survey, tuning: Tuning, effective: float, rng: np.random.Generator
) -> Chains:
    return nuts.converge(target, tuning, rng, effective=effective, has_walls=survey.has_walls)


def weigh(
    target: Target,
    survey: Survey,
    runs: list[Chains],
    precision: float,
    rng: np.random.Generator,
    effective: float = 600,
) -> Regions:
    """Bridge each fresh set of runs to proposals fitted to the earlier ones, to ``precision``.

    There are at least two such estimates, and they must agree.
    """
    partition = Mixture.of(*((1.0, Mixture.around(run.flat)) for run in runs))
    earlier = np.vstack([run.flat for run in runs])
    target.sharpen(earlier)
    estimates: list[tuple[float, float]] = []
    for _ in range(_MOST_ROUNDS):
        runs = [_run(target, survey, run.tuning, effective, rng) for run in runs]
        length = min(run.points.shape[1] for run in runs)
        picks = [np.linspace(0, run.points.shape[1] - 1, length).astype(int) for run in runs]
        chains = np.vstack([run.points[:, pick] for run, pick in zip(runs, picks, strict=True)])
        logs, errors, points = _by_region(target, partition.nearest, earlier, chains, rng)
        weights = shares(logs)
        estimates.append((float(log_sum(logs)), float(np.linalg.norm(weights * errors))))
        log_integral, error, tension = _combined(np.array(estimates))
        checks = {**_worst(runs), "modes": len(logs)}
        regions = Regions(log_integral, error, weights, points, checks)
        if not estimates[-1][1] < 0.3:
            raise ConvergenceError("the proposal hardly overlaps the posterior", regions)
        if tension > 4.5:
            raise ConvergenceError("independent estimates of the evidence disagree", regions)
        if error <= precision and len(estimates) > 1:
            return regions
        missing = max(precision**-2 - error**-2, 0) * estimates[-1][1] ** 2
        effective = min(effective * np.clip(missing, 1, 4), _MOST_EFFECTIVE)
        earlier = np.vstack([earlier, chains.reshape(-1, target.size)])
    raise ConvergenceError(f"the error of the evidence stayed at {error:.2g}", regions)


def _by_region(
    target: Target,
    region_of: Callable[[np.ndarray], np.ndarray],
    earlier: np.ndarray,
    chains: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    flat = chains.reshape(-1, target.size)
    known, labels = region_of(earlier), region_of(flat)
    estimates, points = [], []
    for k in np.unique(known):
        proposal = _fitted(earlier[known == k], rng)
        inside = labels == k
        at_chains = np.zeros(len(flat))
        at_chains[inside] = importance.weigh(target, proposal, flat[inside])
        at_proposal = []
        for _ in range(3):
            draws = proposal.draw(max(int(inside.sum()), 1000), rng)
            logs = importance.weigh(target, proposal, draws)
            at_proposal.append(np.where(region_of(draws) == k, logs, -np.inf))
        layout = chains.shape[:2]
        estimates.append(
            bridge(at_chains.reshape(layout), inside.reshape(layout), np.hstack(at_proposal))
        )
        points.append(flat[inside])
    logs, errors = np.array(estimates).T
    if not np.isfinite(errors).all():
        raise ConvergenceError("the proposal does not overlap the posterior")
    return logs, errors, points


def _fitted(points: np.ndarray, rng: np.random.Generator) -> Mixture:
    points = points[:: 1 + len(points) // max(12_000, 400 * points.shape[1])]
    even = np.full(len(points), 1 / len(points))
    mixture = Mixture.around(points)
    for _ in range(3):
        mixture = fit(mixture, points, even, np.log(even), rng, most_new=4)
    return mixture


def _combined(estimates: np.ndarray) -> tuple[float, float, float]:
    """The weighted mean, its error, and the largest disagreement in standard deviations."""
    values, errors = estimates.T
    mean = np.average(values, weights=errors**-2)
    tension = (abs(values[:, None] - values) / np.hypot(errors[:, None], errors)).max()
    return float(mean), float(np.sum(errors**-2) ** -0.5), float(tension)


def _worst(runs: list[Chains]) -> dict[str, float]:
    worst = {"ess": min, "ess_tail": min, "r_hat": max, "divergences": max}
    return {name: pick(run.checks[name] for run in runs) for name, pick in worst.items()}

"""Importance sampling with the checks that make it trustworthy, working harder until they pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslogic.engines import importance
from bayeslogic.engines.importance import Weighted
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.nuts import Chains
from bayeslogic.engines.proposal import LARGE_SAMPLE, Proposal
from bayeslogic.engines.search import MOST_MODES, search
from bayeslogic.engines.target import Target
from bayeslogic.engines.tempering import Particles, temper
from bayeslogic.engines.weights import log_sum
from bayeslogic.errors import ConvergenceError

MOST_TEMPERED_DIMENSIONS = 20
_PARTICLES = 512
_EFFORTS = (1, 1, 2, 2, 4, 4, 8)
_LEAST_EFFICIENCY = 0.01
_TOO_MANY = "there are more modes than the search can list"
_MOST_SURPRISES = 2
_MOST_DRAWS = 40_000_000


@dataclass(frozen=True)
class Goal:
    """How good the weighted draws must be."""

    precision: float
    """The standard error of the log integral."""
    shortfall: Callable[[Weighted], float] = lambda _: 0.0
    """How many times more draws are needed for some other purpose."""

    @property
    def negligible(self) -> float:
        """A share of the posterior that one draw may carry, or that all may miss."""
        return self.precision / 3


@dataclass(frozen=True)
class Weighing:
    weighted: Weighted
    error: float
    checks: dict[str, float]


class _Doubt(Exception):
    """A failed check, with the points, if any, that the proposal should learn to cover."""

    def __init__(
        self, reason: str, missed: np.ndarray | None = None, summits: np.ndarray | None = None
    ) -> None:
        super().__init__(reason)
        self.missed, self.summits = missed, summits


def from_tempering(
    target: Target, survey: Survey, goal: Goal, rng: np.random.Generator
) -> Weighing:
    """Weighted draws of a proposal that was fitted to the modes and to tempered particles."""
    if len(survey.leading(7)) == MOST_MODES:
        raise ConvergenceError(_TOO_MANY, importance.sample(target, survey.mixture(7), 2000, rng))
    particles = temper(target, _PARTICLES, rng)
    if particles is None:
        # The likelihood is zero on so much of the prior that only the search got through.
        near = importance.sample(target, survey.mixture(14), 40 * _PARTICLES, rng)
        particles = Particles(near.resampled(_PARTICLES, rng), variance=np.inf)
    proposal = Proposal(target, survey, particles.points, rng)
    return _persevere(target, proposal, particles, goal, rng, _EFFORTS)


def from_chains(
    target: Target, survey: Survey, runs: list[Chains], goal: Goal, rng: np.random.Generator
) -> Weighing:
    """The same from NUTS's chains: half of them to fit to, and half to check with."""
    guides, held_out = (np.vstack([c for run in runs for c in run.points[i::2]]) for i in range(2))
    proposal, witnesses = (
        Proposal(target, survey, guides, rng),
        Particles(held_out, variance=np.inf),
    )
    return _persevere(target, proposal, witnesses, goal, rng, _EFFORTS[:2])


def _persevere(
    target: Target,
    proposal: Proposal,
    witnesses: Particles,
    goal: Goal,
    rng: np.random.Generator,
    efforts: tuple[int, ...],
) -> Weighing:
    fewest, weighted = int(np.clip(80 / goal.precision, 3000, 8000)), None
    surprises = 0
    for turn, effort in enumerate(efforts, 1):
        proposal.improve(effort, weighted)
        weighted = _accurately_sampled(target, proposal.mixture, fewest * effort, rng)
        # Where long tails had to be hunted down, some is probably still missing. Allow for it.
        allowance = 0.8 * goal.precision * proposal.has_long_tails
        try:
            while (factor := _missing(weighted, goal, allowance, effort, turn == len(efforts))) > 1:
                more = len(weighted.log_weights) * np.clip(1.1 * factor - 1, 0.25, 2)
                weighted = weighted.extended(target, int(more), rng)
            if proposal.overlooked(weighted) > goal.negligible / 2:
                raise _Doubt("the proposal misses a tail of the posterior")
            checks = _checks(target, proposal.survey, weighted, witnesses, goal.negligible, rng)
            return Weighing(weighted, float(np.hypot(weighted.error, allowance)), checks)
        except _Doubt as doubt:
            reason = str(doubt)
            if doubt.summits is not None:
                if (surprises := surprises + 1) > _MOST_SURPRISES:
                    break
                proposal.discover(doubt.summits)
            if doubt.missed is not None:
                proposal.guides = np.vstack([proposal.guides, doubt.missed])
                proposal.has_long_tails = True
    raise ConvergenceError(reason, weighted)


def _accurately_sampled(
    target: Target, proposal: Mixture, n: int, rng: np.random.Generator
) -> Weighted:
    weighted = importance.sample(target, proposal, n, rng)
    if weighted.effective and target.sharpen_around(rng.permutation(weighted.resampled(400, rng))):
        return importance.sample(target, proposal, n, rng)
    return weighted


def _missing(weighted: Weighted, goal: Goal, allowance: float, effort: int, is_last: bool) -> float:
    """How many times more draws are needed, if more draws are the cure."""
    if not weighted.efficiency >= _LEAST_EFFICIENCY / effort:
        raise _Doubt("no proposal was found that overlaps the posterior")
    heaviness = weighted.largest_share / goal.negligible
    factor = max(
        weighted.error**2 / (goal.precision**2 - allowance**2), heaviness, goal.shortfall(weighted)
    )
    # With a long tail of weights, only draws far too light to move the sum can be believed.
    if heaviness > 0.5 and weighted.pareto_k > 0.7:
        if factor > 2:
            raise _Doubt("a few draws carry too much of the weight")
        factor = max(factor, 2 * heaviness)
    n = len(weighted.log_weights)
    is_slow = n > LARGE_SAMPLE * effort and factor > 4 and weighted.efficiency < 0.12
    if is_slow and not is_last:
        raise _Doubt("a better proposal would save most of the draws")
    if n * factor > _MOST_DRAWS:
        raise _Doubt("the precision asked for would take too many draws")
    return factor


def _checks(
    target: Target,
    survey: Survey,
    weighted: Weighted,
    witnesses: Particles,
    negligible: float,
    rng: np.random.Generator,
) -> dict[str, float]:
    checks = {"ess": weighted.effective, "modes": len(survey.leading(7))}
    unreached = weighted.unreached(target, witnesses.points)
    spilt, walkers = importance.spill(target, weighted, rng)
    if unreached.sum() > 2 + 1.5 * negligible * len(unreached) or spilt > 1.5 * negligible:
        missed = np.vstack([witnesses.points[unreached], walkers])
        raise _Doubt("the proposal misses a part of the posterior", missed)
    if np.isfinite(witnesses.variance):
        checks["tempering_gap"] = _tempering_gap(target, weighted, witnesses, rng)
    if not survey.is_complete:
        summits, share = _fresh_modes(target, weighted, rng)
        if share > negligible / 2:
            raise _Doubt(_TOO_MANY, summits=summits)
    return {**checks, "pareto_k": weighted.pareto_k}


def _tempering_gap(
    target: Target, weighted: Weighted, particles: Particles, rng: np.random.Generator
) -> float:
    """Tempering is unbiased, so it is rarely far too high; it is too low if it misses a needle."""
    for is_last in (False, True):
        gap = particles.log_integral - weighted.log_integral
        if gap < 0.5 + 5 * np.sqrt(particles.variance):
            return gap
        if not is_last:
            particles = temper(target, 4 * _PARTICLES, rng) or particles
    raise _Doubt(f"tempering and importance sampling differ by {gap:.2g} in ln Z", particles.points)


def _fresh_modes(
    target: Target, weighted: Weighted, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The modes that a new search finds where the draws have not been, and their share of Z."""
    modes = search(target, rng, most_climbs=128).modes
    points = np.array([mode.point for mode in modes])
    missed = weighted.unreached(target, points)
    masses = np.where(missed, [mode.log_mass for mode in modes], -np.inf)
    return points[missed], float(np.exp(min(log_sum(masses) - weighted.log_integral, 0)))

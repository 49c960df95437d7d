"""Importance sampling with the checks that make it trustworthy, working harder until they pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslogic.engines import importance
from bayeslogic.engines.importance import Weighted
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.search import search
from bayeslogic.engines.target import Target
from bayeslogic.engines.tempering import Particles, temper
from bayeslogic.engines.weights import log_sum, shares
from bayeslogic.errors import ConvergenceError

MOST_TEMPERED_DIMENSIONS = 20
_PARTICLES = 512
_LEAST_EFFICIENCY = 0.01
_MOST_DRAWS = 40_000_000
_MOST_UNREACHED = 0.004

type Shortfall = Callable[[Weighted], float]
"""How many times more draws are needed; at most 1 when there are enough."""


@dataclass(frozen=True)
class Weighing:
    weighted: Weighted
    checks: dict[str, float]


def from_tempering(
    target: Target, survey: Survey, shortfall: Shortfall, rng: np.random.Generator
) -> Weighing:
    """Weighted draws of a proposal that was fitted to the modes and to tempered particles."""
    modes, guides = survey.mixture(), np.empty((0, target.size))
    for effort in (1, 2, 4):
        particles = temper(target, _PARTICLES * effort, rng)
        if particles is None:
            # The likelihood is zero on so much of the prior that only the search got through.
            near = importance.sample(target, modes, 40 * _PARTICLES * effort, rng)
            particles = Particles(near.resampled(_PARTICLES * effort, rng), variance=np.inf)
        guides = np.vstack([guides, particles.points])
        try:
            return _checked(target, survey, guides, particles, shortfall, rng, effort)
        except ConvergenceError as error:
            failure = error
    raise failure


def from_chains(
    target: Target,
    survey: Survey,
    chains: np.ndarray,
    shortfall: Shortfall,
    rng: np.random.Generator,
) -> Weighing:
    """The same from (chain, draw, coordinate) points: half to fit to, and half to check with."""
    guides, witnesses = (chains[i::2].reshape(-1, target.size) for i in range(2))
    return _checked(
        target, survey, guides, Particles(witnesses, variance=np.inf), shortfall, rng, 1
    )


def _checked(
    target: Target,
    survey: Survey,
    guides: np.ndarray,
    witnesses: Particles,
    shortfall: Shortfall,
    rng: np.random.Generator,
    effort: int,
) -> Weighing:
    proposal = importance.adapt(target, survey.mixture(), guides, rng, effort)
    weighted = importance.sample(target, proposal, 8000 * effort, rng)
    while (factor := shortfall(weighted)) > 1:
        n = len(weighted.log_weights)
        if weighted.effective < _LEAST_EFFICIENCY * n / effort**2:
            raise ConvergenceError("no proposal was found that overlaps the posterior", weighted)
        if n * factor > _MOST_DRAWS:
            raise ConvergenceError("the precision asked for would take too many draws", weighted)
        weighted = weighted.extended(target, int(n * np.clip(1.1 * factor - 1, 0.2, 3)), rng)

    checks = {"ess": weighted.effective, "modes": len(survey.leading(7))}
    checks["pareto_k"] = weighted.pareto_k()
    largest = shares(weighted.log_weights).max()
    # A long tail of weights is harmless if even the largest is too small to move the sum.
    if checks["pareto_k"] > 0.7 and largest > weighted.error / 6 + 1e-3 * weighted.effective**-0.5:
        raise ConvergenceError("a few draws carry too much of the weight", weighted)
    if weighted.unreached(target, witnesses.points).mean() > _MOST_UNREACHED + 3 * largest:
        raise ConvergenceError("the proposal misses a part of the posterior", weighted)
    if np.isfinite(witnesses.variance):
        # Tempering is unbiased, so it is rarely far too high; it is too low if it misses a needle.
        excess = witnesses.log_integral - weighted.log_integral
        checks["tempering_gap"] = excess
        if excess > 0.5 + 6 * np.sqrt(witnesses.variance):
            raise ConvergenceError(
                f"tempering and importance sampling differ by {excess:.2g} in ln Z", weighted
            )
    if not survey.is_complete and _fresh_modes_matter(target, weighted, rng):
        raise ConvergenceError("there are more modes than the search can list", weighted)
    return Weighing(weighted, checks)


def _fresh_modes_matter(target: Target, weighted: Weighted, rng: np.random.Generator) -> bool:
    """Whether a new search finds mass where the draws have not been."""
    modes = search(target, rng, most_climbs=192).modes
    missed = weighted.unreached(target, np.array([mode.point for mode in modes]))
    masses = np.array(
        [-np.inf, *(m.log_mass for m, miss in zip(modes, missed, strict=True) if miss)]
    )
    return bool(log_sum(masses) > weighted.log_integral + np.log(_MOST_UNREACHED / 4))

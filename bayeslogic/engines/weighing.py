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
from bayeslogic.engines.weights import log_sum
from bayeslogic.errors import ConvergenceError

MOST_TEMPERED_DIMENSIONS = 20
_PARTICLES = 512
_LEAST_EFFICIENCY = 0.01
_MOST_DRAWS = 40_000_000
_FEWEST_DRAWS = 8000
_LARGEST_SHARE = 0.002
_MOST_UNREACHED = 0.002
_EFFORTS = (1, 1, 2, 2, 4, 4, 8)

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
    particles = temper(target, _PARTICLES, rng)
    if particles is None:
        # The likelihood is zero on so much of the prior that only the search got through.
        near = importance.sample(target, survey.mixture(), 40 * _PARTICLES, rng)
        particles = Particles(near.resampled(_PARTICLES, rng), variance=np.inf)
    return _persevere(target, survey, particles.points, particles, shortfall, rng, _EFFORTS)


def from_chains(
    target: Target,
    survey: Survey,
    chains: np.ndarray,
    shortfall: Shortfall,
    rng: np.random.Generator,
) -> Weighing:
    """The same from (chain, draw, coordinate) points: half to fit to, and half to check with."""
    guides, others = (chains[i::2].reshape(-1, target.size) for i in range(2))
    witnesses = Particles(others, variance=np.inf)
    return _persevere(target, survey, guides, witnesses, shortfall, rng, _EFFORTS[:2])


class _Doubt(Exception):
    """A failed check, with the points, if any, that the proposal should learn to cover."""

    def __init__(self, reason: str, missed: np.ndarray | None = None, is_final: bool = False) -> None:
        super().__init__(reason)
        self.missed, self.is_final = missed, is_final


def _persevere(
    target: Target,
    survey: Survey,
    guides: np.ndarray,
    witnesses: Particles,
    shortfall: Shortfall,
    rng: np.random.Generator,
    efforts: tuple[int, ...],
) -> Weighing:
    weighted = None
    for effort in efforts:
        proposal = importance.adapt(target, survey.mixture(), guides, rng, effort, weighted)
        weighted = importance.sample(target, proposal, _FEWEST_DRAWS, rng)
        try:
            while (factor := _missing(weighted, shortfall, effort)) > 1:
                more = len(weighted.log_weights) * np.clip(1.1 * factor - 1, 0.25, 3)
                weighted = weighted.extended(target, int(more), rng)
            return Weighing(weighted, _checks(target, survey, weighted, witnesses, rng))
        except _Doubt as doubt:
            reason = str(doubt)
            if doubt.is_final:
                break
            if doubt.missed is not None:
                guides = np.vstack([guides, doubt.missed])
    raise ConvergenceError(reason, weighted)


def _missing(weighted: Weighted, shortfall: Shortfall, effort: int) -> float:
    """How many times more draws are needed, if more draws are the cure."""
    n = len(weighted.log_weights)
    if weighted.effective < _LEAST_EFFICIENCY * n / effort:
        raise _Doubt("no proposal was found that overlaps the posterior")
    # The error means little while one draw makes up much of it.
    factor = max(shortfall(weighted), weighted.largest_share / _LARGEST_SHARE)
    is_lopsided = weighted.largest_share > weighted.error / 6 + 1e-3 * weighted.effective**-0.5
    if is_lopsided and weighted.pareto_k() > 0.7:
        raise _Doubt("a few draws carry too much of the weight")
    if n * factor > _MOST_DRAWS:
        raise _Doubt("the precision asked for would take too many draws")
    return factor


def _checks(
    target: Target,
    survey: Survey,
    weighted: Weighted,
    witnesses: Particles,
    rng: np.random.Generator,
) -> dict[str, float]:
    checks = {"ess": weighted.effective, "modes": len(survey.leading(7))}
    unreached = weighted.unreached(target, witnesses.points)
    spilt, walkers = importance.spill(target, weighted, rng)
    if unreached.mean() > 3 * _MOST_UNREACHED or spilt > _MOST_UNREACHED:
        missed = np.vstack([witnesses.points[unreached], walkers])
        raise _Doubt("the proposal misses a part of the posterior", missed)
    if np.isfinite(witnesses.variance):
        # Tempering is unbiased, so it is rarely far too high; it is too low if it misses a needle.
        gap = checks["tempering_gap"] = witnesses.log_integral - weighted.log_integral
        if gap > 1 + 6 * np.sqrt(witnesses.variance):
            again = temper(target, 4 * _PARTICLES, rng) or witnesses
            gap = checks["tempering_gap"] = again.log_integral - weighted.log_integral
            if gap > 1 + 6 * np.sqrt(again.variance):
                reason = f"tempering and importance sampling differ by {gap:.2g} in ln Z"
                raise _Doubt(reason, again.points)
    if not survey.is_complete and _fresh_modes_matter(target, weighted, rng):
        raise _Doubt("there are more modes than the search can list", is_final=True)
    return {**checks, "pareto_k": weighted.pareto_k()}


def _fresh_modes_matter(target: Target, weighted: Weighted, rng: np.random.Generator) -> bool:
    """Whether a new search finds mass where the draws have not been."""
    modes = search(target, rng, most_climbs=192).modes
    missed = weighted.unreached(target, np.array([mode.point for mode in modes]))
    masses = np.array(
        [-np.inf, *(m.log_mass for m, miss in zip(modes, missed, strict=True) if miss)]
    )
    return bool(log_sum(masses) > weighted.log_integral + np.log(_MOST_UNREACHED / 2))

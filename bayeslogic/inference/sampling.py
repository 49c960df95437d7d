"""Draws of a continuous posterior: NUTS if it has one mode, and weighed modes if it has several."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayeslogic.engines import nuts, regions, weighing
from bayeslogic.engines.diagnostics import chain_checks
from bayeslogic.engines.importance import Weighted
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.nuts import CHAINS, Chains, Tuning
from bayeslogic.engines.search import mass_below
from bayeslogic.engines.weights import shares
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference.coverage import MOST_OVERLOOKED, check_coverage
from bayeslogic.inference.exploration import compression_checked, explore
from bayeslogic.inference.target import Target

_LIGHTEST_RIVAL_NATS = 11.0
_PRIOR_DRAWS = 4096
_FEW_UNKNOWNS = 10
"""With so few, importance sampling costs less than a long second run of NUTS."""


@dataclass(frozen=True)
class Sample:
    """Points of shape (chain, draw, coordinate), in the coordinates of ``target``."""

    target: Target
    points: np.ndarray
    method: str
    checks: dict[str, float]
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    compression_error: float | None = None

    @property
    def flat(self) -> np.ndarray:
        return self.points.reshape(-1, self.target.size)

    def probes(self) -> np.ndarray:
        """Typical draws, and the extremes of the first coordinates."""
        flat = self.flat
        ends = [*flat[:, :12].argmin(axis=0), *flat[:, :12].argmax(axis=0)]
        return np.vstack(
            [flat[:: 1 + len(flat) // 32], flat[ends] if self.method == "nuts" else flat[:0]]
        )


def sample(target: Target, method: str, effective: int, rng: np.random.Generator) -> Sample:
    """Checked draws."""

    def engine(variant: Target, survey: Survey) -> Sample:
        run = partial(_by_best_route, variant, survey, method, effective, rng)
        draws, error = compression_checked(variant, run, Sample.probes)
        return replace(draws, compression_error=error)

    return explore(target, engine, rng, _PRIOR_DRAWS)


def _by_best_route(
    target: Target, survey: Survey, method: str, effective: int, rng: np.random.Generator
) -> Sample:
    if method == "importance":
        return _by_importance(target, survey, effective, rng)
    can_temper = method == "auto" and target.size <= weighing.MOST_TEMPERED_DIMENSIONS
    is_alone = survey.is_complete and len(survey.leading(_LIGHTEST_RIVAL_NATS)) == 1
    if is_alone and not can_temper:
        return _by_nuts(target, survey, effective, rng, attempts=7)
    if not can_temper:
        return _by_regions(target, survey, effective, rng)
    draws = None
    if is_alone:
        with suppress(ConvergenceError):
            draws = _by_nuts(
                target, survey, effective, rng, 1 if target.size <= _FEW_UNKNOWNS else 3
            )
    if draws is not None:
        if mass_below(target, survey, np.ptp(draws.stats["logp"]), rng) < MOST_OVERLOOKED:
            return draws
        # Chains are known to miss mass, so there is nothing to fall back on.
        return _by_importance(target, survey, effective, rng)
    with suppress(ConvergenceError):
        return _by_importance(target, survey, effective, rng)
    if is_alone:
        draws = _by_nuts(target, survey, effective, rng, attempts=7)
    else:
        draws = _by_regions(target, survey, effective, rng)
    check_coverage(target, survey, draws.flat, rng, draws)
    return draws


def _by_nuts(
    target: Target, survey: Survey, effective: int, rng: np.random.Generator, attempts: int
) -> Sample:
    def wrapped(chains: Chains) -> Sample:
        return Sample(target, chains.points, "nuts", chains.checks, chains.stats)

    mode = survey.modes[0]
    try:
        chains = nuts.converge(
            target,
            Tuning(mode.point, mode.root),
            rng,
            effective=effective,
            has_walls=survey.has_walls,
            watched=partial(_unknowns, target),
            attempts=attempts,
        )
    except ConvergenceError as error:
        error.partial = wrapped(error.partial) if isinstance(error.partial, Chains) else None
        raise
    return wrapped(chains)


def _unknowns(target: Target, points: np.ndarray) -> np.ndarray:
    values = target.density.unknowns(points).values()
    return np.hstack([each.reshape(len(points), -1) for each in values])


def _by_importance(
    target: Target, survey: Survey, effective: int, rng: np.random.Generator
) -> Sample:
    n = CHAINS * (effective // 2)

    def shortfall(weighted: Weighted) -> float:
        # With no draw picked twice, resampling would be rejection sampling: independent draws.
        if weighted.effective < n / 2:
            return 2 * n / max(weighted.effective, 1)
        repeated = np.maximum(n * shares(weighted.log_weights) - 1, 0).sum() / n
        return max(1.5 * n / weighted.effective, min(repeated / 0.1, 2))

    result = weighing.from_tempering(target, survey, weighing.Goal(0.02, shortfall), rng)
    weighted = result.weighted
    for _ in range(2):
        with suppress(ConvergenceError):
            return _pooled(
                target, weighted.resampled(n, rng), "importance", result.checks, effective
            )
        # A few draws that were picked often can spoil the effective size; more make them lighter.
        weighted = weighted.extended(target, len(weighted.log_weights), rng)
    return _pooled(target, weighted.resampled(n, rng), "importance", result.checks, effective)


def _by_regions(target: Target, survey: Survey, effective: int, rng: np.random.Generator) -> Sample:
    runs = regions.pilots(target, survey, rng)
    result = regions.weigh(target, survey, runs, 0.02, rng, effective=1.5 * effective)
    return _pooled(target, result.draws(CHAINS * effective, rng), "nuts", result.checks, effective)


def _pooled(
    target: Target, points: np.ndarray, method: str, checks: dict[str, float], effective: int
) -> Sample:
    """One sequence of draws, cut into chains for ArviZ. Those pieces have no R-hat of their own."""
    found = chain_checks(_unknowns(target, points).reshape(CHAINS, len(points) // CHAINS, -1))
    checks = {**checks, "ess": min(found["ess"], checks["ess"]), "ess_tail": found["ess_tail"]}
    draws = Sample(target, points.reshape(CHAINS, -1, target.size), method, checks)
    if checks["ess"] < effective:
        raise ConvergenceError(f"only {checks['ess']:.0f} effective draws were reached", draws)
    return draws

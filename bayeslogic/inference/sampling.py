"""Sample a continuous posterior: by NUTS if it has one mode, and else by the global sampler.

Samplers see a density that never changes. Here the compression is checked at their draws, and
refined between their runs.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayeslogic.errors import ConvergenceError, TooLargeError
from bayeslogic.inference.compressed import TOLERANCE
from bayeslogic.inference.exploration import best_fit, explore, parametrisations, with_starts
from bayeslogic.inference.target import Target
from bayeslogic.sampling import nuts
from bayeslogic.sampling.density import NowhereFinite, rounding_errors
from bayeslogic.sampling.diagnostics import chain_checks, fault_of
from bayeslogic.sampling.modes import leading
from bayeslogic.sampling.population import Estimate, Goal, Population
from bayeslogic.sampling.search import Landscape, Unsettled
from bayeslogic.sampling.tempering import temper
from bayeslogic.sampling.tuning import (
    COORDINATES_FOR_A_RETRY,
    DRAWS_FOR_EACH_COORDINATE,
    MOST_DIMENSIONS,
    NOISE_NATS,
    NUTS_ATTEMPTS,
    NUTS_CHAINS,
    PRIOR_DRAWS,
)
from bayeslogic.sampling.warp import Warp

_FINEST = 1e-5
_MOST_REFINEMENTS = 6


@dataclass(frozen=True)
class Sample:
    """Points of shape (chain, draw, coordinate), in the coordinates of ``target``."""

    target: Target
    points: np.ndarray
    method: str
    checks: dict[str, float]
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    log_integral: float | None = None
    error: float = 0.0
    max_log_likelihood: float | None = None
    compression_error: float | None = None

    @property
    def flat(self) -> np.ndarray:
        return self.points.reshape(-1, self.target.size)


def sample(target: Target, method: str, goal: Goal, rng: np.random.Generator) -> Sample:
    """Checked draws, from the first parametrisation that gives them."""
    _check_size(target, goal)
    failures = []
    # Far out in an improper posterior, overflows are routine; the checks decide.
    with np.errstate(all="ignore"):
        try:
            for variant in parametrisations(target, rng):
                try:
                    return _sampled(variant, method, goal, rng)
                except ConvergenceError as failure:
                    failures.append(failure)
        except NowhereFinite as nowhere:
            target.density.refuse(nowhere.point)
    raise failures[0]


def _check_size(target: Target, goal: Goal) -> None:
    if target.size > MOST_DIMENSIONS and not goal.effective:
        raise TooLargeError(
            f"The evidence can be had for at most {MOST_DIMENSIONS:,} unknowns, but the model has "
            f"{target.size:,}. Integrate some out by hand, as pm.gp.Marginal does."
        )
    if goal.precision < _FINEST:
        raise TooLargeError(
            f"This model is sampled, and a precision of {goal.precision:.1g} in one of its "
            f"integrals would take some {goal.precision**-2:.0e} draws. Ask for 0.001, or at the "
            "least 0.0001."
        )


def _sampled(target: Target, method: str, goal: Goal, rng: np.random.Generator) -> Sample:
    try:
        count = max(target.size, 5) * DRAWS_FOR_EACH_COORDINATE if goal.effective else PRIOR_DRAWS
        target, landscape = explore(target, min(count, PRIOR_DRAWS), rng)
        is_only_way, best = target.size > MOST_DIMENSIONS, None
        if landscape.modes and not is_only_way:
            # A narrow mode on top of a broad one shows in the likelihood before the posterior.
            point, best = best_fit(target, landscape)
            landscape = with_starts(target, landscape, [point])
        particles = np.empty((0, target.size))
        if is_only_way or (goal.effective and method != "importance" and landscape.is_unimodal):
            must_do = is_only_way or method == "nuts"
            attempts = (
                NUTS_ATTEMPTS if must_do else min(1 + target.size // COORDINATES_FOR_A_RETRY, 3)
            )
            try:
                return _by_nuts(target, landscape, goal.effective, attempts, rng)
            except ConvergenceError as failure:
                if must_do:
                    raise
                if isinstance(failure.partial, Sample):
                    particles = rng.permutation(failure.partial.flat)[:1024]
        elif not landscape.is_unimodal:
            particles = temper(target.binned, landscape, rng)
        draws = _by_population(target, landscape, particles, goal, rng)
    except Unsettled as refusal:
        raise _refusal(target, refusal) from None
    except np.linalg.LinAlgError:
        reason = "the posterior is flat in some direction, to the limit of the arithmetic"
        raise ConvergenceError(reason) from None
    if best is None and not goal.effective:
        best = float(target.compressed.reference.values(draws.flat[:256])[:, 1].max())
    name = "bridge" if method == "bridge" else draws.method
    return replace(draws, method=name, max_log_likelihood=best)


def _refusal(target: Target, refusal: Unsettled, partial: object = None) -> ConvergenceError:
    name = target.density.name_of(refusal.coordinate)
    return ConvergenceError(refusal.reason.format(repr(name)), partial)


def _by_nuts(
    target: Target, landscape: Landscape, effective: int, attempts: int, rng: np.random.Generator
) -> Sample:
    def wrapped(chains: nuts.Chains) -> Sample:
        return Sample(target, chains.points, "nuts", chains.checks, chains.stats)

    mode, check = landscape.modes[0], _CompressionCheck(target)
    while True:
        try:
            chains = nuts.converge(
                target.density,
                nuts.Settings(mode.point, mode.root, Warp.at(target.density, mode, rng)),
                rng,
                effective=effective,
                has_boundary=landscape.has_boundary,
                watched=partial(_unknowns, target),
                attempts=attempts,
            )
        except ConvergenceError as error:
            is_run = isinstance(error.partial, nuts.Chains)
            error.partial = wrapped(error.partial) if is_run else None
            raise
        flat = chains.flat
        ends = [*flat[:, :12].argmin(axis=0), *flat[:, :12].argmax(axis=0)]
        if check.passes(np.vstack([flat[:: 1 + len(flat) // 32], flat[ends]])):
            return replace(wrapped(chains), compression_error=check.error)


def _by_population(
    target: Target,
    landscape: Landscape,
    particles: np.ndarray,
    goal: Goal,
    rng: np.random.Generator,
) -> Sample:
    target.compressed.refine_around(rng.permutation(particles))
    population = Population(target.density, landscape, particles, goal, rng)
    check = _CompressionCheck(target)

    def wrapped(estimate: Estimate) -> Sample:
        points = estimate.chains(max(2 * population.goal.effective, 1024))
        checks = {"ess": float(estimate.effective.min()), "modes": len(leading(landscape.modes, 7))}
        if goal.effective:
            unknowns = _unknowns(target, points.reshape(-1, target.size))
            checks |= chain_checks(unknowns.reshape(NUTS_CHAINS, points.shape[1], -1))
        integral = {"log_integral": estimate.log_integral, "error": estimate.error}
        return Sample(target, points, "importance", checks, {}, **integral)

    while True:
        try:
            is_done = population.advance(target.density)
        except Unsettled as refusal:
            raise _refusal(target, refusal, wrapped(population.estimate)) from None
        if population.is_between_runs:
            target.compressed.refine_around(population.estimate.some(400, rng))
        if is_done and check.passes(population.estimate.some(64, rng)):
            draws = wrapped(population.estimate)
            if not goal.effective or not fault_of(draws.checks, goal.effective):
                return replace(draws, compression_error=check.error)
            population.ask_for_more()


def _unknowns(target: Target, points: np.ndarray) -> np.ndarray:
    values = target.density.unknowns(points).values()
    return np.hstack([each.reshape(len(points), -1) for each in values])


class _CompressionCheck:
    def __init__(self, target: Target) -> None:
        self._target, self._failures = target, 0
        self.error: float | None = None

    def passes(self, draws: np.ndarray) -> bool:
        """Whether the compressed data hold at these draws. If not, they are refined."""
        _check_digits(self._target, draws)
        compressed = self._target.compressed
        error = float(compressed.errors(draws).max())
        if error <= TOLERANCE:
            self.error = error if self._target.may_compress else None
            return True
        self._failures += 1
        if self._failures == _MOST_REFINEMENTS:
            reason = f"compressing the data erred by {error:.2g} nats; pass compress=False"
            raise ConvergenceError(reason)
        compressed.refine(draws)
        if self._failures > 1:
            compressed.refine_everywhere()
        return False


def _check_digits(target: Target, points: np.ndarray) -> None:
    """Refuse a posterior that reaches the noise, beyond which the samplers count nothing."""
    errors = np.sort(rounding_errors(target.density.gradients, points))
    if errors[-2] > NOISE_NATS / 10:
        raise ConvergenceError(
            f"the log density has rounding errors of {errors[-2]:.2g} within the posterior. Keep "
            "unknowns away from extreme values, and take large offsets out of the data"
        )

"""The integral of a continuous model's joint density, by importance or bridge sampling."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from bayeslogic.engines import regions, weighing
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.search import MOST_DIMENSIONS, with_starts
from bayeslogic.errors import ConvergenceError, TooLargeError
from bayeslogic.inference.coverage import check_coverage
from bayeslogic.inference.exploration import compression_checked, explore
from bayeslogic.inference.target import Target

_PRIOR_DRAWS = 16_384
_DRAWS, _THINNING = 1024, 16
_FINEST = 1e-5


@dataclass(frozen=True)
class Integral:
    """The log of an integral, under the prior as it is written."""

    log_value: float
    error: float
    method: str
    checks: dict[str, float]
    max_log_likelihood: float | None = None
    compression_error: float | None = None
    draws: Mapping[str, np.ndarray] = field(default_factory=dict)
    """A thousand or more from the posterior, of shape (chain, draw, *shape)."""


@dataclass(frozen=True)
class Estimate:
    """An integral, with draws of the posterior in the coordinates of ``target``."""

    integral: Integral
    target: Target
    flat: np.ndarray

    @property
    def method(self) -> str:
        return self.integral.method


def integrate(target: Target, method: str, precision: float, rng: np.random.Generator) -> Estimate:
    if target.size > MOST_DIMENSIONS:
        raise TooLargeError(
            f"The evidence can be had for at most {MOST_DIMENSIONS:,} unknowns, but the model has "
            f"{target.size:,}. Integrate some out by hand, as pm.gp.Marginal does."
        )
    if precision < _FINEST:
        raise TooLargeError(
            f"This model is sampled, and a precision of {precision:.1g} in one of its integrals "
            f"would take some {precision**-2:.0e} draws. Ask for 0.001, or at the least 0.0001."
        )

    def engine(variant: Target, survey: Survey) -> Estimate:
        # A needle on top of a broad mode is found by the likelihood, and not by the posterior.
        point, best = _best_fit(variant, survey)
        widened = with_starts(variant, survey, point[None])
        run = partial(_by_best_route, variant, widened, method, precision, rng)
        (integral, points), error = compression_checked(variant, run, lambda r: r[1][::_THINNING])
        integral = replace(integral, max_log_likelihood=best, compression_error=error)
        return Estimate(integral, variant, points)

    return explore(target, engine, rng, _PRIOR_DRAWS)


def _by_best_route(
    target: Target, survey: Survey, method: str, precision: float, rng: np.random.Generator
) -> tuple[Integral, np.ndarray]:
    """The integral, and draws of the posterior."""
    goal, runs = weighing.Goal(precision), None
    if method != "bridge":
        if target.size > weighing.MOST_TEMPERED_DIMENSIONS:
            runs = regions.pilots(target, survey, rng)
        try:
            result = (
                weighing.from_chains(target, survey, runs, goal, rng)
                if runs
                else weighing.from_tempering(target, survey, goal, rng)
            )
        except ConvergenceError:
            # Chains cannot be trusted to find what the search could not list.
            if method == "importance" or not survey.is_complete:
                raise
        else:
            weighted = result.weighted
            integral = Integral(weighted.log_integral, result.error, "importance", result.checks)
            return integral, weighted.resampled(_DRAWS, rng)
    runs = runs or regions.pilots(target, survey, rng)
    bridged = regions.weigh(target, survey, runs, precision, rng)
    integral = Integral(bridged.log_integral, bridged.error, "bridge", bridged.checks)
    if method != "bridge" and target.size <= weighing.MOST_TEMPERED_DIMENSIONS:
        check_coverage(target, survey, np.vstack(bridged.points), rng, bridged)
    return integral, bridged.draws(_DRAWS, rng)


def _best_fit(target: Target, survey: Survey) -> tuple[np.ndarray, float]:
    """The point of highest likelihood uphill of the modes, and its log likelihood."""
    modes = survey.leading(14)
    likelihoods = target.values(np.array([mode.point for mode in modes]))[:, 1]
    mode, start = modes[likelihoods.argmax()], likelihoods.max()
    steps = 1e-4 * np.vstack([np.zeros(target.size), np.eye(target.size)])

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        rows = target.values(mode.point + (z + steps) @ mode.root.T)
        if not np.isfinite(rows[:, :2]).all():
            return 1e10, np.zeros(len(z))
        return start - rows[0, 1], (rows[0, 1] - rows[1:, 1]) / 1e-4

    options = {"maxfun": 60, "gtol": 0.002}
    found = minimize(loss, np.zeros(target.size), jac=True, method="L-BFGS-B", options=options)
    point = (mode.point + mode.root @ found.x)[None]
    reached = target.compressed.reference.values(point)[0, 1]
    return (point[0], float(reached)) if reached > start else (mode.point, float(start))

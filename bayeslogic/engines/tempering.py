"""Sequential Monte Carlo from the prior to the posterior.

It weighs regions by their mass, where climbing finds them by their height, so each sees what the
other can miss. Its particles and its rough integral guide and check the precise estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslogic import progress
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.target import Target, log_density, log_ratio
from bayeslogic.engines.weights import effective_size, log_mean, resample

type Ends = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Points to the log densities at the start and at the end of a path."""

_MOST_STAGES = 400
_SURVIVING_SHARE = 0.4


@dataclass(frozen=True)
class Particles:
    """Equally weighted points, and a rough log integral of the density that they follow."""

    points: np.ndarray
    log_integral: float = 0.0
    variance: float = 0.0


def temper(target: Target, n: int, rng: np.random.Generator) -> Particles | None:
    """``n`` particles of the posterior, or None if the path from the prior was lost."""
    rough = target.rough
    # Many draws at first, since the likelihood may be zero on nearly all of the prior.
    points, is_faithful = rough.draw_prior(8 * n, rng)
    reference = None if is_faithful else _reference(points)
    if reference:
        points = reference.draw(len(points), rng)

    def from_prior(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = rough.values(points)
        return reference.log_density(points) if reference else rows[:, 0], log_density(rows)

    def from_rough(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        origin = log_density(rough.values(points))
        finite = np.where(np.isfinite(origin), origin, 1e300)
        return origin, finite + log_ratio(target, points, finite)

    particles = _anneal(from_prior, Particles(points), n, rng)
    if particles is None or rough is target:
        return particles
    target.sharpen(particles.points)
    return _anneal(from_rough, particles, n, rng)


def _reference(points: np.ndarray) -> Mixture:
    """A known density that covers the bulk of ``points``, whose tails may be too wild to fit."""
    lower, upper = np.quantile(points, [0.02, 0.98], axis=0)
    return Mixture.around(np.clip(points, lower, upper), widening=1.2)


def _anneal(ends: Ends, start: Particles, n: int, rng: np.random.Generator) -> Particles | None:
    points, log_integral, variance = start.points, start.log_integral, start.variance
    origin, ratio = _split(ends, points)
    beta, reach = 0.0, 1.0
    for _ in range(_MOST_STAGES):
        if np.isfinite(ratio).sum() < 3:
            return None
        step = _next_step(ratio, 1 - beta, n)
        beta = 1.0 if step == 1 - beta else beta + step
        log_integral += log_mean(step * ratio)
        variance += max(1 / effective_size(step * ratio) - 1 / len(ratio), 0)
        chosen = resample(step * ratio, n, rng)
        points, origin, ratio = points[chosen], origin[chosen], ratio[chosen]
        reach = _move(ends, beta, points, origin, ratio, reach, rng)
        progress.report("Tempering from the prior")
        if beta == 1:
            return Particles(points, log_integral, variance)
    return None


def _split(ends: Ends, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    origin, end = ends(points)
    valid = np.isfinite(origin) & np.isfinite(end)
    origin = np.where(valid, origin, 0.0)
    return origin, np.where(valid, end - origin, -np.inf)


def _next_step(ratio: np.ndarray, rest: float, n: int) -> float:
    """The longest step in temperature after which enough particles survive."""
    ratio = np.maximum(ratio[np.isfinite(ratio)], -1e300)
    wanted = _SURVIVING_SHARE * min(len(ratio), n)
    if effective_size(rest * ratio) >= wanted:
        return rest
    low, high = -690.0, 0.0
    for _ in range(13):
        middle = (low + high) / 2
        enough = effective_size(rest * np.exp(middle) * ratio) >= wanted
        low, high = (middle, high) if enough else (low, middle)
    return float(rest * np.exp(low))


def _move(
    ends: Ends,
    beta: float,
    points: np.ndarray,
    origin: np.ndarray,
    ratio: np.ndarray,
    reach: float,
    rng: np.random.Generator,
) -> float:
    """Metropolis steps, in place, until most particles have travelled. Returns the new reach."""
    n, d = points.shape
    overall = Mixture.around(points)
    travel, leaps_pay = np.zeros(n), True
    for turn in range(4 + 3 * d // 2):
        if leaps_pay:
            proposed = overall.draw(n, rng)
            correction = overall.log_density(points) - overall.log_density(proposed)
            length = np.ones(n)
        else:
            proposed, length = _differential_step(points, reach, turn % 2 == 0, rng)
            correction = np.zeros(n)
        new_origin, new_ratio = _split(ends, proposed)
        gain = new_origin - origin + beta * (new_ratio - ratio) + correction
        taken = -rng.exponential(size=n) < gain
        points[taken], origin[taken] = proposed[taken], new_origin[taken]
        ratio[taken] = new_ratio[taken]
        travel += taken * np.minimum(length, 1) ** 2
        if leaps_pay:
            leaps_pay = taken.mean() > 0.25 and turn < 4
        else:
            reach = float(np.clip(reach * np.exp(2 * (taken.mean() - 0.25)), 1e-3, 1.5))
        if np.mean(travel > 0.3) > 0.8:
            break
    return reach


def _differential_step(
    points: np.ndarray, reach: float, is_partial: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Steps along differences of other particles; a whole difference hops between modes."""
    n, d = points.shape
    moving = rng.random((n, d)) < (rng.random((n, 1)) if is_partial else 1)
    moving[np.arange(n), rng.integers(d, size=n)] = True
    count = moving.sum(axis=1)
    factor = reach * 1.7 / np.sqrt(count) * np.exp(0.7 * rng.standard_normal(n))
    factor[rng.random(n) < 0.1] = 1
    differences = points[rng.permutation(n)] - points[rng.permutation(n)]
    return points + factor[:, None] * moving * differences, factor * np.sqrt(count / d)

"""The global stage: find a posterior's modes by climbing from many places in the prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bayeslogic import progress
from bayeslogic.engines.basins import basins, has_shelf, is_poor_guide
from bayeslogic.engines.climb import climb, laplace_root
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.modes import Mode, NowhereFinite, Survey
from bayeslogic.engines.pool import Pool
from bayeslogic.engines.target import NOISE_NATS, Target, log_density, rounding_errors
from bayeslogic.engines.weights import log_sum, shares

MOST_DIMENSIONS = 1000
"""Beyond this, dense matrices cost more than they give, and there is no global search."""
_MANY_DIMENSIONS = 20
MOST_CLIMBS = 4096
MOST_MODES = 800
_NEGLIGIBLE_NATS = 20.0
_UNSEEN_SHARE = 0.003


def search(
    target: Target, rng: np.random.Generator, draws: int = 4096, most_climbs: int = MOST_CLIMBS
) -> Survey:
    """Climb from the best of ``draws`` prior draws and from others, until no new mode appears.

    Modes that were reached only once stand for those not yet reached (Good and Turing), so the
    search goes on while they hold a share of the mass that matters.
    """
    progress.report("Searching for modes")
    rough, d = target.rough, target.size
    pool = Pool.drawn(rough, draws if d <= _MANY_DIMENSIONS else 256, rng)
    if d > MOST_DIMENSIONS:
        start = pool.points[pool.merits.argmax()]
        return Survey([_summit(target, start, pool.scale)], pool.scale, pool.has_walls)
    modes: list[Mode] = []
    climbs, batch, unseen = 0, 12 if d <= _MANY_DIMENSIONS else 6, 1.0
    limit = min(most_climbs, max(2 * batch, 40_000_000 // d**3))
    while (
        climbs < limit
        and len(modes) < MOST_MODES
        and (unseen > _UNSEEN_SHARE or climbs < 2 * batch)
    ):
        starts = pool.starts(max(batch, min(climbs // 2, 256)), modes, rng)
        points, heights = _climbed(rough, rough.approach(starts), pool.scale, modes)
        modes = _merged(rough, modes, points, heights, lambda _: np.diag(pool.scale / 30))
        if not climbs and _needs_chains(rough, modes, pool, rng):
            modes = sorted([*modes, *basins(rough, modes, pool, rng)], key=lambda m: -m.log_mass)
        if not modes:
            raise NowhereFinite(pool.points[0])
        masses = shares(np.array([mode.log_mass for mode in modes]))
        # A lone mode is no sign of others, even if only the model's own start leads to it.
        unseen = masses[[mode.hits == 1 and len(modes) > 1 for mode in modes]].sum()
        climbs += len(starts)
        progress.report("Searching for modes")
    survey = Survey(modes, pool.scale, pool.has_walls, unseen <= _UNSEEN_SHARE)
    return survey if rough is target else replace(survey, modes=_polished(target, survey))


def _needs_chains(target: Target, modes: list[Mode], pool: Pool, rng: np.random.Generator) -> bool:
    if not modes or is_poor_guide(target, modes[0], pool, rng):
        return True
    # With fewer unknowns, tempering and ``mass_below`` find shelves.
    return target.size > _MANY_DIMENSIONS and has_shelf(target, modes[0], pool, rng)


def _climbed(
    target: Target, starts: np.ndarray, scale: np.ndarray, modes: list[Mode]
) -> tuple[np.ndarray, np.ndarray]:
    """Where climbs are long, only those that begin well are finished."""
    if target.size > _MANY_DIMENSIONS:
        starts, heights = climb(target.gradients, starts, scale, steps=60)
        starts = starts[heights >= _floor(target, modes, heights)]
    return climb(target.gradients, starts, scale)


def _floor(target: Target, modes: list[Mode], heights: np.ndarray) -> float:
    """A lower mode can hold the mass by being wider, but hardly one below this height."""
    top = max([heights.max(initial=-np.inf), *(mode.height for mode in modes)])
    return top - _NEGLIGIBLE_NATS - 12 * target.size


def with_starts(target: Target, survey: Survey, starts: np.ndarray, insist: bool = True) -> Survey:
    """``survey`` with the modes above some more points, where those are new.

    Unless we ``insist``, a climb that ends where the density is inaccurate is given up.
    """
    # Short first steps, so as to stay on a narrow hill.
    scale = np.minimum(np.linalg.norm(survey.modes[0].root, axis=1), survey.scale / 10)
    if not insist:
        starts, _ = climb(target.gradients, starts, scale)
        if not len(starts := starts[abs(target.excess(starts)) < 1]):
            return survey
    points, heights = _accurately_climbed(target, starts, scale)
    modes = _merged(target, survey.modes, points, heights, lambda _: np.diag(scale / 30))
    return replace(survey, modes=modes)


def _accurately_climbed(
    target: Target, starts: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A climb that ends where the density was not yet accurate may have found a false summit."""
    starts, points, moving = starts.copy(), starts.copy(), np.arange(len(starts))
    for _ in range(6):
        begun = starts[moving]
        ends, _ = climb(target.gradients, begun, scale)
        before = _checked_heights(target, begun)
        # Refining a false spike only moves it. Go a little of the way, if that is truly uphill.
        is_false = _checked_heights(target, ends) < before - 1
        ends[is_false] = (0.85 * begun + 0.15 * ends)[is_false]
        is_stuck = is_false & (_checked_heights(target, ends) < before)
        points[moving] = np.where(is_stuck[:, None], begun, ends)
        starts[moving[is_false]] = points[moving[is_false]]
        has_changed = target.sharpen(points)
        moving = moving[~is_stuck & (is_false | has_changed)]
        if not len(moving):
            break
    return points, log_density(target.gradients(points))


def _checked_heights(target: Target, points: np.ndarray) -> np.ndarray:
    return log_density(target.gradients(points)) - np.maximum(target.excess(points), 0)


def _summit(target: Target, start: np.ndarray, scale: np.ndarray) -> Mode:
    """A start for NUTS in very many dimensions: one short climb, and a diagonal for a root."""

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        rows = target.gradients((start + z * scale)[None])
        return min(-log_density(rows)[0], 1e300), -np.nan_to_num(rows[0, 2:]) * scale

    found = minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxiter": 50})
    return Mode(start + found.x * scale, -found.fun, scale / 4)


def _merged(
    target: Target,
    modes: list[Mode],
    points: np.ndarray,
    heights: np.ndarray,
    guess: Callable[[int], np.ndarray],
) -> list[Mode]:
    """``modes`` with the new maxima counted in, or added."""
    modes = list(modes)
    heights = np.where(rounding_errors(target.gradients, points) > NOISE_NATS, -np.inf, heights)
    floor = _floor(target, modes, heights)
    waiting = np.array([i for i in np.argsort(-heights) if heights[i] > floor], dtype=int)

    def absorb(mode: Mode, candidates: np.ndarray) -> np.ndarray:
        if not len(candidates):
            return candidates
        same = _same_hill(target, mode, points[candidates], heights[candidates])
        mode.hits += int(same.sum())
        return candidates[~same]

    for mode in modes:
        waiting = waiting if mode.is_basin else absorb(mode, waiting)
    while len(waiting):
        i = waiting[0]
        mode = Mode(points[i], heights[i], laplace_root(target.gradients, points[i], guess(i)))
        waiting = waiting[1:]
        if mode.has_volume:
            modes.append(mode)
            waiting = absorb(mode, waiting)
    return sorted(modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]


def _same_hill(target: Target, mode: Mode, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Whether each point is at the mode, or on a ridge that leads to it with no valley between."""
    distances = mode.distances(points)
    below = heights < mode.height + 1
    same = below & (distances < 0.7)
    doubtful = below & ~same & (distances < 30)
    if doubtful.any():
        steps = np.array([0.1, 0.3, 0.5, 0.7, 0.9])[:, None, None]
        path = mode.point + steps * (points[doubtful] - mode.point)
        between = log_density(target.gradients(path.reshape(-1, target.size))).reshape(5, -1)
        same[doubtful] = between.min(axis=0) > np.minimum(heights[doubtful], mode.height) - 0.05
    return same


def _polished(target: Target, survey: Survey) -> list[Mode]:
    """The modes of the rough density, moved to those of the true one."""
    # The rough density may misjudge a few strong modes by far more than it does the many weak.
    count = max(len(survey.leading(12)), len(survey.leading(2 * _NEGLIGIBLE_NATS)[:4]))
    modes = survey.modes[:count]
    starts = np.array([mode.point for mode in modes])
    target.sharpen(np.vstack([modes[0].outline(3), starts]))
    points, heights = _accurately_climbed(target, starts, survey.scale)
    shifts = log_density(target.gradients(starts)) - log_density(target.rough.gradients(starts))
    pairs = zip(modes, np.nan_to_num(shifts), strict=True)
    kept = [replace(mode, height=mode.height + shift) for mode, shift in pairs if mode.is_basin]
    polished = _merged(target, kept, points, heights, lambda i: modes[i].root)
    if not polished:
        raise NowhereFinite(points[0])
    return polished


def mass_below(target: Target, survey: Survey, depth: float, rng: np.random.Generator) -> float:
    """The share of the posterior that lies more than ``depth`` nats under the leading mode.

    Chains that start on a spike may never step onto the wide shelf beneath it. Gaussians of every
    width from the mode's to the prior's look for one.
    """
    rough, mode = target.rough, survey.modes[0]
    _, widths, axes = np.linalg.svd((mode.root / survey.scale[:, None]).T)
    factors = 2.5 ** np.arange(2 + min(24, int(max(0.0, -np.log(widths.min())) / np.log(2.5))))
    roots = [axes.T * np.minimum(f * widths, np.maximum(2 * widths, 1.5)) for f in factors]
    ladder = Mixture(
        np.full(len(roots), 1 / len(roots)),
        np.tile(mode.point, (len(roots), 1)),
        survey.scale[:, None] * np.array(roots),
    )
    points = ladder.draw(150 * len(roots), rng)
    heights = log_density(rough.gradients(points))
    log_weights = heights - ladder.log_density(points)
    below = heights < heights.max() - depth
    if not below.any() or not np.isfinite(log_weights).any():
        return 0.0
    return float(np.exp(log_sum(log_weights[below]) - log_sum(log_weights)))

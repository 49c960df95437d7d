"""Where the mass lies when no summit marks it: in the mouth of a funnel, or on a shelf.

Climbs run past such places. Chains that start in the prior settle in them.
"""

import numpy as np

from bayeslogic.engines import nuts
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.modes import Mode
from bayeslogic.engines.pool import Pool
from bayeslogic.engines.target import Target, log_density, rounding_errors
from bayeslogic.errors import ConvergenceError

_WARMUP, _DRAWS = 400, 200
_RAYS, _STEPS_ALONG_A_RAY = 12, 40


def is_poor_guide(target: Target, mode: Mode, pool: Pool, rng: np.random.Generator) -> bool:
    """Whether the climb to ``mode`` was cut short, or its Gaussian is nothing like the density."""
    if rounding_errors(target.gradients, mode.point[None])[0] > 1e-5 + 1e-13 * abs(mode.height):
        return True
    draws = rng.standard_normal((16, target.size)) @ mode.root.T
    rows = target.gradients(mode.point + np.vstack([0 * mode.point, draws]))
    if pool.has_walls and not np.isfinite(log_density(rows)).all():
        return False
    fall = mode.height - np.median(log_density(rows[1:]))
    with np.errstate(all="ignore"):
        return not (fall < 50 + 5 * target.size and np.linalg.norm(rows[0, 2:] @ mode.root) < 2)


def has_shelf(target: Target, mode: Mode, pool: Pool, rng: np.random.Generator) -> bool:
    """Whether the mass in a growing shell around ``mode`` falls and then rises again."""
    ends = pool.points[rng.integers(len(pool.points), size=_RAYS)]
    nearest = np.minimum(np.sqrt(target.size) / np.maximum(mode.distances(ends), 1e-9), 0.5)
    shares = np.geomspace(nearest, 1, _STEPS_ALONG_A_RAY)
    points = mode.point + shares[:, :, None] * (ends - mode.point)
    heights = log_density(target.gradients(points.reshape(-1, target.size))).reshape(shares.shape)
    shells = np.maximum(heights, -1e300) + target.size * np.log(shares)
    inner, outer = np.maximum.accumulate(shells), np.maximum.accumulate(shells[::-1])[::-1]
    return bool(np.median((np.minimum(inner, outer) - shells).max(axis=0)) > 2)


def basins(target: Target, modes: list[Mode], pool: Pool, rng: np.random.Generator) -> list[Mode]:
    """Gaussians that match where chains settle, if that is nowhere near the top of a mode."""
    tuning = nuts.Tuning(np.median(pool.points, axis=0), pool.scale / 2, _WARMUP, acceptance=0.9)
    try:
        chains = nuts.sample(target.gradients, tuning, _DRAWS, rng)
    except ConvergenceError:
        return []
    d, groups = target.size, list[tuple[np.ndarray, np.ndarray]]()
    for points, heights in zip(chains.points, chains.stats["logp"], strict=True):
        tops = [mode.height for mode in modes if mode.share_of(points) > 0.01]
        if heights.max() > min(tops, default=np.inf) - d - 5:
            continue
        for i, (known, theirs) in enumerate(groups):
            if np.median(_matching(known, theirs).distances(points)) < 2 + 2 * np.sqrt(d):
                groups[i] = np.vstack([known, points]), np.append(theirs, heights)
                break
        else:
            groups.append((points, heights))
    return [_matching(*group) for group in groups]


def _matching(points: np.ndarray, heights: np.ndarray) -> Mode:
    fitted = Mixture.around(points)
    height = heights.mean() + points.shape[1] / 2
    return Mode(fitted.means[0], height, fitted.roots[0], hits=2, is_basin=True)

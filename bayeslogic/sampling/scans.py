"""The density along lines through a mode: each coordinate over its prior, and rays outwards."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayeslogic import progress
from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density, log_density
from bayeslogic.sampling.marginals import Marginals
from bayeslogic.sampling.modes import Mode
from bayeslogic.sampling.symmetry import Relabelled

_NUMBERS_AT_ONCE = 1_000_000
_RAYS, _STEPS_ALONG_A_RAY = 16, 32


class Scan(NamedTuple):
    starts: np.ndarray
    """Points that may lie in the basins of other modes, the most promising first."""
    maxima: np.ndarray
    """How many the density has along each coordinate."""
    unresolved: np.ndarray
    """The share of each coordinate's prior in which it varies too fast to follow."""
    grids: dict[int, np.ndarray]
    """For each rugged coordinate, a row of its values and one of the profile there."""


def scan(
    density: Relabelled, mode: Mode, prior: Marginals, scale: np.ndarray, best: float, finest: float
) -> Scan:
    """Vary each coordinate in turn, on a grid that is halved wherever it fails to follow.

    At each point the others take one Newton step too. For linear parameters that gives the profile
    likelihood, which for a frequency is the periodogram. ``best`` is the highest known mode, and
    ``finest`` the share of a prior below which the grid is not divided.
    """
    d, scores = density.size, np.linspace(-1, 1, tuning.SCAN_POINTS) * tuning.SCAN_REACH
    axes, scores = np.repeat(np.arange(d), len(scores)), np.tile(scores, d)
    x = np.concatenate([prior.at(i, scores[: tuning.SCAN_POINTS]) for i in range(d)])
    line = _Line(density, mode, scale)
    table = np.column_stack([axes, ndtr(scores), x, *line.profile(axes, x)])
    while True:
        progress.report("Scanning each unknown")
        axes, levels, x, heights, slopes, profile = table.T
        is_inside = np.diff(axes) == 0
        fails = _fails(x, heights, slopes, mode.log_density) & is_inside
        # Where the grid is far too coarse, an interval may pass by luck.
        is_near = np.convolve(fails, np.ones(3), "same") > 0
        is_halved = is_near & is_inside & (np.diff(levels) > finest)
        if not len(rows := np.flatnonzero(is_halved)):
            break
        middles = (table[rows, :3] + table[rows + 1, :3]) / 2
        new = np.column_stack([middles, *line.profile(middles[:, 0].astype(int), middles[:, 2])])
        table = np.insert(table, rows + 1, new, axis=0)
    axes = axes.astype(int)
    tops = _maxima(profile, is_inside)
    own = mode.point[axes[tops]]
    before, after = x[np.maximum(tops - 1, 0)], x[np.minimum(tops + 1, len(x) - 1)]
    tops = tops[~((before <= own) & (own <= after))]
    tops = tops[np.argsort(-profile[tops])]
    # The profile is a lower bound, so some of the lower maxima are tried too.
    bar = max(best, profile.max()) - tuning.NEGLIGIBLE_NATS
    tops = tops[: min(8 + np.sum(profile[tops] > bar), tuning.MOST_MODES // 3)]
    # In the far tails of a prior, rounding errors make maxima too.
    peaks = _maxima(np.where(abs(levels - 0.5) < 0.498, heights, -np.inf), is_inside)
    maxima = np.bincount(axes[peaks], minlength=d)
    rugged = np.flatnonzero(maxima > tuning.RUGGED_MAXIMA)
    return Scan(
        line.best_points(axes[tops], x[tops]),
        maxima,
        np.bincount(axes[1:], np.diff(levels) * fails, d),
        {int(i): np.array([x[axes == i], profile[axes == i]]) for i in rugged},
    )


def _fails(x: np.ndarray, heights: np.ndarray, slopes: np.ndarray, top: float) -> np.ndarray:
    """Whether the slopes at the ends of each interval fail to give the rise across it."""
    rises, depths = np.diff(heights), abs(top - np.maximum(heights[1:], heights[:-1]))
    misses = abs(rises - np.diff(x) * (slopes[1:] + slopes[:-1]) / 2)
    return np.isfinite(misses) & (misses > 0.5 + 0.3 * abs(rises) + 0.003 * depths)


def _maxima(heights: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
    rises = np.diff(heights)
    is_above_left = np.append(True, ~is_inside | (rises > 0))
    is_above_right = np.append(~is_inside | ~(rises > 0), True)
    return np.flatnonzero(is_above_left & is_above_right & np.isfinite(heights))


class _Line:
    """Points that differ from a mode in one coordinate each, ``axes``, which has the value x."""

    def __init__(self, density: Relabelled, mode: Mode, scale: np.ndarray) -> None:
        self._density, self._centre, self._longest = density, mode.point, 1.5 * scale
        self._covariance = mode.root @ mode.root.T

    def profile(self, axes: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Rows of the log density, its slope along the line, and the best after a Newton step."""
        parts = np.array_split(range(len(x)), 1 + len(x) * len(self._centre) // _NUMBERS_AT_ONCE)
        return np.hstack([self._evaluated(axes[part], x[part])[0] for part in parts])

    def best_points(self, axes: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self._density.allowed(self._evaluated(axes, x)[1])[0]

    def _evaluated(self, axes: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, points = (np.arange(len(x)), axes), np.tile(self._centre, (len(x), 1))
        points[own] = x
        rows = self._density.gradients(points)
        heights, slopes = log_density(rows), rows[:, 2:]
        steps = slopes @ self._covariance
        steps -= self._covariance[axes] * (steps[own] / self._covariance[axes, axes])[:, None]
        moved = points + np.nan_to_num(steps).clip(-self._longest, self._longest)
        moved[own] = x
        reached = log_density(self._density.gradients(moved))
        best = np.where((reached > heights)[:, None], moved, points)
        return np.array([heights, slopes[own], np.maximum(heights, reached)]), best


def has_broad_component(density: Density, mode: Mode, ends: np.ndarray) -> bool:
    """Whether, on rays from the mode to prior draws, the mass in a shell falls and rises again."""
    ends, d = ends[:_RAYS], density.size
    nearest = np.minimum(np.sqrt(d) / np.maximum(mode.distances(ends), 1e-9), 0.5)
    shares = np.geomspace(nearest, 1, _STEPS_ALONG_A_RAY)
    points = mode.point + shares[:, :, None] * (ends - mode.point)
    heights = log_density(density.gradients(points.reshape(-1, d))).reshape(shares.shape)
    shells = np.maximum(heights, -1e300) + d * np.log(shares)
    inner, outer = np.maximum.accumulate(shells), np.maximum.accumulate(shells[::-1])[::-1]
    # A ray misses the best of a component, by some nats for each coordinate.
    matters = outer > shells[0] - tuning.NEGLIGIBLE_NATS - 2 * d
    return bool(np.any(matters & (np.minimum(inner, outer) - shells > 2)))

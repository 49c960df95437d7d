"""Densities for drawing: from draws, or from the model behind a result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslogic.beliefs.draws import is_split
from bayeslogic.beliefs.posterior_base import PosteriorBase, Source
from bayeslogic.errors import InputError

type Window = tuple[float, float]

POINTS = 401
_FAINT = np.log(1e-3)


def source_of(posterior: PosteriorBase, kind: str) -> Source:
    """The model behind a result."""
    if posterior.source is None:
        raise InputError(
            f"The plot {kind!r} needs the model, which a saved or averaged result does not hold. "
            "Call infer on the model again, or use plot('marginals')."
        )
    return posterior.source


def window_of(draws: np.ndarray, tail: float = 0.001) -> Window:
    """Where the draws lie, with a margin."""
    low, high = np.quantile(draws, [tail, 1 - tail])
    margin = 0.1 * (high - low) or 0.5
    return float(low - margin), float(high + margin)


def kde_options(*draws: np.ndarray) -> dict[str, Any]:
    """ArviZ's default bandwidth follows the overall spread, and would smear separate modes."""
    return {"bw": "isj", "grid_len": 2048} if any(map(is_split, draws)) else {}


def smoothed(draws: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """ArviZ's estimate of the draws' density."""
    from arviz_stats.base import array_stats

    low, high = window_of(draws, tail=0.005)
    # Far outliers would leave the estimate's own grid too coarse for the bulk.
    bulk = draws[np.abs(draws - (low + high) / 2) < high - low]
    if np.ptp(bulk) == 0:
        return (np.arange(grid.size) == np.argmin(np.abs(grid - bulk[0]))).astype(float)
    x, density, _ = array_stats.kde((bulk - low) / (high - low), **kde_options(bulk))
    return np.interp((grid - low) / (high - low), x, density, left=0, right=0) / (high - low)


def widened(log_curves: Callable[[np.ndarray], np.ndarray], start: Window, steps: int) -> Window:
    """The window, grown until every curve has faded at both ends. A curve that levels off, or
    rises without end, leaves that end where it was."""
    ends = np.array(start)
    for _ in range(steps):
        grid = np.linspace(ends[0], ends[1], POINTS)
        logs = np.nan_to_num(np.atleast_2d(log_curves(grid)), nan=-np.inf, neginf=-np.inf)
        peaks = logs.max(axis=1, keepdims=True)
        bright = logs > peaks + _FAINT
        is_open = (bright[:, [0, -1]] | np.isneginf(peaks)).any(axis=0)
        if not is_open.any():
            seen = grid[bright.any(axis=0)]
            return min(start[0], seen[0] - np.ptp(grid) / 50), max(start[1], seen[-1])
        ends += np.ptp(ends) * is_open * [-1, 1]
    low, high = np.where(is_open, start, ends)
    return float(low), float(high)


def peak_one(logs: np.ndarray) -> np.ndarray:
    """A curve from its logarithm, scaled to a height of one."""
    is_finite = np.isfinite(logs)
    return np.exp(
        logs - logs[is_finite].max(initial=-1e300), where=is_finite, out=np.zeros(len(logs))
    )

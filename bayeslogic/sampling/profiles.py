"""A proposal that follows the profile of the density along its rugged coordinates.

A weak periodic signal has thousands of modes that matter, and several have millions. Here each
rugged coordinate is drawn from its own table, and the others from around their best values there.
"""

import numpy as np

from bayeslogic.sampling.density import log_density
from bayeslogic.sampling.mixture import Mixture, inverse_root
from bayeslogic.sampling.modes import Mode
from bayeslogic.sampling.moves import wrapped_step
from bayeslogic.sampling.symmetry import Relabelled
from bayeslogic.sampling.tuning import NEGLIGIBLE_NATS
from bayeslogic.sampling.weights import log_sum

_NEWTON_STEPS = 8


class Profiles:
    """``grids`` holds rows of a value and a rough profile there, for each rugged coordinate.

    The shifts of the other coordinates add up. It is averaged over the labellings.
    """

    def __init__(
        self, density: Relabelled, mode: Mode, grids: dict[int, np.ndarray], scale: np.ndarray
    ) -> None:
        self._rest = rest = np.setdiff1d(np.arange(density.size), list(grids))
        self._centre, self._orders = mode.point[rest], density.orders
        root = inverse_root(np.linalg.qr(inverse_root(mode.root)[:, rest], mode="r").T).T
        self._residuals = Mixture(np.ones(1), np.zeros((1, len(rest))), root[None])
        covariance = np.zeros((density.size,) * 2)
        covariance[np.ix_(rest, rest)] = root @ root.T
        self._tables = {}
        for axis, (x, rough) in grids.items():
            # Far below the top, one cell may span many of the grid's.
            matters = np.convolve(rough > rough.max() - 3 * NEGLIGIBLE_NATS, np.ones(5), "same") > 0
            points = np.tile(mode.point, (int(matters.sum()), 1))
            points[:, axis] = x = x[matters]
            heights = _refit(density, points, covariance, scale)
            logs = np.logaddexp(heights[1:], heights[:-1]) + np.log(np.diff(x))
            logs[np.diff(np.flatnonzero(matters)) > 1] = -np.inf
            self._tables[axis] = x, logs - log_sum(logs), points[:, rest] - self._centre

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        points = np.empty((n, self._orders.shape[1]))
        for axis, (x, logs, _) in self._tables.items():
            cells = np.searchsorted(np.cumsum(np.exp(logs))[:-1], rng.random(n))
            points[:, axis] = rng.uniform(x[cells], x[cells + 1])
        points[:, self._rest] = self._expected(points)[0] + self._residuals.draw(n, rng)
        return np.take_along_axis(points, self._orders[rng.integers(len(self._orders), size=n)], 1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        every = np.vstack([points[:, order] for order in self._orders])
        means, logs = self._expected(every)
        logs += self._residuals.log_density(every[:, self._rest] - means)
        return log_sum(logs.reshape(len(self._orders), -1).T) - np.log(len(self._orders))

    def _expected(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre of the other coordinates, and the log density of the rugged ones."""
        means, total = np.tile(self._centre, (len(points), 1)), np.zeros(len(points))
        for axis, (x, logs, shifts) in self._tables.items():
            cells = np.searchsorted(x[1:-1], points[:, axis])
            widths = x[cells + 1] - x[cells]
            share = ((points[:, axis] - x[cells]) / widths)[:, None]
            total += np.where(abs(share[:, 0] - 0.5) <= 0.5, logs[cells] - np.log(widths), -np.inf)
            means += shifts[cells] + share.clip(0, 1) * (shifts[cells + 1] - shifts[cells])
        return means, total


def _refit(
    density: Relabelled, points: np.ndarray, covariance: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Damped Newton steps, in place. Returns the log density that each point has reached."""
    rows, damping = density.gradients(points), np.ones((len(points), 1))
    moving = np.arange(len(points))
    for turn in range(_NEWTON_STEPS):
        steps = np.nan_to_num(rows[moving, 2:] @ covariance)
        is_far = np.sum(steps * rows[moving, 2:], axis=1) > 0.2
        moving = moving[is_far]
        steps = damping[moving] * steps[is_far].clip(-1.5 * scale, 1.5 * scale)
        trial = points[moving] + steps
        if turn % 2:
            trial = wrapped_step(density.bounded, points[moving], steps)[0]
        reached = density.gradients(trial)
        rose = log_density(reached) > log_density(rows[moving])
        points[moving[rose]], rows[moving[rose]] = trial[rose], reached[rose]
        damping[moving] *= np.where(rose, 1.3, 0.5)[:, None]
    return log_density(rows)

"""Local maxima, each with Laplace's approximation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from bayeslogic.sampling.density import Density, log_density, rounding_errors
from bayeslogic.sampling.mixture import Mixture, inverse_root
from bayeslogic.sampling.optimiser import laplace_root
from bayeslogic.sampling.tuning import MOST_MODES, NEGLIGIBLE_NATS
from bayeslogic.sampling.weights import shares


@dataclass(eq=False)
class Mode:
    """A local maximum, with the root of the covariance of the Gaussian that matches it."""

    point: np.ndarray
    log_density: float
    root: np.ndarray
    hits: int = 1
    """How many optimisations have ended here."""

    @classmethod
    def at(cls, density: Density, point: np.ndarray, guess: np.ndarray) -> "Mode | None":
        """None where the density or its widths are lost to rounding, as far down a funnel."""
        height = log_density(density.gradients(point[None]))[0]
        if not rounding_errors(density.gradients, point[None])[0] < 1e-4 + 1e-12 * abs(height):
            return None
        mode = cls(point, height, laplace_root(density.gradients, point, guess))
        return mode if np.isfinite(mode.log_mass) and mode.widths.min() > 0 else None

    @cached_property
    def log_mass(self) -> float:
        """Laplace's estimate of the integral around the mode."""
        root = self.root
        volume = np.linalg.slogdet(root)[1] if root.ndim == 2 else np.log(root).sum()
        return self.log_density + volume + len(self.point) / 2 * np.log(2 * np.pi)

    @property
    def widths(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return inverse_root(self.root)

    @property
    def precisions(self) -> np.ndarray:
        """The curvature along each coordinate."""
        return np.sum(self._whitening**2, axis=0)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """How far the points are from the mode, in standard deviations."""
        return np.linalg.norm((points - self.point) @ self._whitening.T, axis=1)

    def principal_axes(self, density: Density) -> np.ndarray:
        """Those of the curvature at the very top, which ``root`` averages over its width."""
        rows = density.gradients(self.point + 1e-4 * np.vstack([self.root.T, -self.root.T]))
        bends = np.subtract(*np.split(np.nan_to_num(rows[:, 2:]), 2)).T @ self._whitening
        return np.linalg.eigh(np.nan_to_num(bends + bends.T))[1]

    def outline(self, radius: float) -> np.ndarray:
        """The mode, and the ends of its axes at ``radius`` standard deviations."""
        return self.point + radius * np.vstack([0 * self.point, self.root.T, -self.root.T])


def leading(modes: list[Mode], nats: float = NEGLIGIBLE_NATS) -> list[Mode]:
    """Of modes that are listed heaviest first, those that may matter."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - nats]


def laplace_mixture(modes: list[Mode]) -> Mixture:
    return Mixture(
        shares(np.array([mode.log_mass for mode in modes])),
        np.array([mode.point for mode in modes]),
        np.array([mode.root for mode in modes]),
    )


def lowest_that_matters(modes: list[Mode], heights: np.ndarray, size: int) -> float:
    """A lower mode can hold the mass by being wider, but hardly one below this log density."""
    top = max([heights.max(initial=-np.inf), *(mode.log_density for mode in modes)])
    return top - NEGLIGIBLE_NATS - 8 * size


def merged(
    density: Density, modes: list[Mode], maxima: np.ndarray, scale: np.ndarray
) -> list[Mode]:
    """``modes`` with more maxima counted in, or added; heaviest first."""
    modes, heights = list(modes), log_density(density.gradients(maxima))
    waiting = np.argsort(-heights)[: np.isfinite(heights).sum()]

    def absorb(mode: Mode, rows: np.ndarray) -> np.ndarray:
        same = _is_on_hill(density, mode, maxima[rows], heights[rows])
        mode.hits += int(same.sum())
        return rows[~same]

    for mode in modes:
        waiting = absorb(mode, waiting) if len(waiting) else waiting
    for tried in count():
        if not len(waiting) or heights[waiting[0]] < _lowest_worth_listing(modes, tried):
            break
        new, waiting = Mode.at(density, maxima[waiting[0]], np.diag(scale / 30)), waiting[1:]
        if new:
            modes.append(new)
            waiting = absorb(new, waiting)
    return sorted(modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]


def _lowest_worth_listing(modes: list[Mode], tried: int) -> float:
    """After the first few, a mode is taken to be hardly wider than the widest so far."""
    if not modes:
        return -np.inf
    masses, heights = np.transpose([(mode.log_mass, mode.log_density) for mode in modes])
    if tried < 4:
        return lowest_that_matters([], heights, len(modes[0].point))
    return masses.max() - NEGLIGIBLE_NATS - np.quantile(masses - heights, 0.9) - 2


def _is_on_hill(
    density: Density, mode: Mode, points: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """Whether each point is at the mode, or on a ridge that leads to it with no valley between."""
    distances = mode.distances(points)
    below = heights < mode.log_density + 1
    same = below & (distances < 0.7)
    if (doubtful := below & ~same & (distances < 30)).any():
        steps = np.array([0.1, 0.3, 0.5, 0.7, 0.9])[:, None, None]
        path = mode.point + steps * (points[doubtful] - mode.point)
        between = log_density(density.gradients(path.reshape(-1, density.size))).reshape(5, -1)
        lower_end = np.minimum(heights[doubtful], mode.log_density)
        same[doubtful] = between.min(axis=0) > lower_end - 0.05
    return same


def hops(modes: list[Mode]) -> np.ndarray:
    """Steps from the heaviest mode, each in one coordinate alone, that lead to another mode."""
    found = {}
    for mode in modes[:0:-1]:
        step = mode.point - modes[0].point
        is_far = abs(step) > 3 * modes[0].widths
        # Where few coordinates change, each may well do so without the others.
        for i in np.flatnonzero(is_far) if is_far.sum() <= len(step) // 3 else ():
            found[i, step[i] > 0] = np.where(np.arange(len(step)) == i, step, 0)
    return np.array(list(found.values()))

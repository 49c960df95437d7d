"""What the global search finds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslogic.engines.mixture import Mixture, inverse_root
from bayeslogic.engines.weights import log_sum, shares


@dataclass
class Mode:
    """A local maximum, with the root of the covariance of the Gaussian that matches it."""

    point: np.ndarray
    height: float
    root: np.ndarray
    hits: int = 1
    is_basin: bool = False
    """Whether it is no maximum, but the Gaussian that matches a place where chains settle."""

    @property
    def has_volume(self) -> bool:
        """False where the widths have been lost to rounding."""
        return bool(np.isfinite(self.log_mass) and np.linalg.norm(self.root, axis=1).min() > 0)

    @cached_property
    def log_mass(self) -> float:
        """Laplace's estimate of the integral around the mode."""
        root = self.root
        volume = np.linalg.slogdet(root)[1] if root.ndim == 2 else np.log(root).sum()
        return self.height + volume + len(self.point) / 2 * np.log(2 * np.pi)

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

    def share_of(self, points: np.ndarray) -> float:
        """The share of the points that lie where most of the mode's own draws would."""
        distances, typical = self.distances(points), np.sqrt(len(self.point))
        return float(np.mean((distances < typical + 0.5) & (distances > typical / 2 - 1.5)))

    def outline(self, radius: float) -> np.ndarray:
        """The mode, and the ends of its axes at ``radius`` standard deviations."""
        return self.point + radius * np.vstack([0 * self.point, self.root.T, -self.root.T])


@dataclass(frozen=True)
class Survey:
    """The modes, heaviest first, and what the search saw of the prior."""

    modes: list[Mode]
    scale: np.ndarray
    """The prior's width in each coordinate."""
    has_walls: bool
    """Whether the density is zero on part of the prior."""
    is_complete: bool = True
    """False if new modes were still turning up when the search stopped."""

    @property
    def log_mass(self) -> float:
        return float(log_sum(np.array([mode.log_mass for mode in self.modes])))

    def leading(self, nats: float) -> list[Mode]:
        return [mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - nats]

    def mixture(self, nats: float) -> Mixture:
        modes = self.leading(nats)
        return Mixture(
            shares(np.array([mode.log_mass for mode in modes])),
            np.array([mode.point for mode in modes]),
            np.array([mode.root for mode in modes]),
        )


class NowhereFinite(Exception):
    """The density is zero or invalid wherever the search looked, for instance at ``point``."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point

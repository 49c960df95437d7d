"""A power of each coordinate, after Box and Cox (1964), in which a mode is more nearly Gaussian.

Data often pin down a sum of quantities whose coordinates are their logarithms. That ridge is
curved, and straight again in the quantities themselves.
"""

from typing import NamedTuple

import numpy as np

from bayeslogic.sampling.density import Density
from bayeslogic.sampling.modes import Mode
from bayeslogic.sampling.tuning import STRONGEST_WARP, WARP_REACH


class Warp(NamedTuple):
    """Each coordinate is a parabola in a new one within ``reach`` of ``origin``; linear beyond."""

    origin: np.ndarray
    reach: np.ndarray
    strength: np.ndarray

    @classmethod
    def at(cls, density: Density, mode: Mode, rng: np.random.Generator) -> "Warp":
        """That which best cancels the third derivatives, by least squares on the gradient."""
        if mode.root.ndim == 1:
            return cls(mode.point, mode.root, 0 * mode.point)
        widths, noise = mode.widths, rng.standard_normal((64, density.size))
        steps = 0.5 * noise @ mode.root.T
        above, below = (density.gradients(mode.point + s)[:, 2:] * widths for s in (steps, -steps))
        usable = (abs(above) + abs(below) < 1e50).all(axis=1)
        # In units of the widths: the even part of the gradient, and what the odd part is.
        even, steps = (above + below)[usable] / 2, steps[usable] / widths
        pulls, root = (below - above)[usable] / 2, mode.root / widths[:, None]
        covariance, squares, products = root @ root.T, steps**2 / 2, steps * pulls
        # The model is even = -precision @ (bend * squares) - bend * products.
        normal = np.linalg.pinv(covariance, hermitian=True) * (squares.T @ squares)
        normal += covariance * (products.T @ products) + np.diag(2 * np.sum(squares * products, 0))
        right = -np.sum(squares * even + products * (even @ covariance), axis=0)
        bends = np.linalg.solve(normal + np.eye(density.size), right)
        # Where powers explain little, as in a funnel, the fit is mostly noise.
        bends *= right @ bends / (np.sum(even * (even @ covariance)) + 1e-300)
        strength = np.clip(bends * WARP_REACH, -STRONGEST_WARP, STRONGEST_WARP)
        return cls(mode.point, WARP_REACH * widths, strength)

    def applied(self, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The density's own coordinates, and their derivatives in the ``new``."""
        offsets = (new - self.origin) / self.reach
        lengths = np.hypot(1, offsets)
        return new - self.strength * self.reach * (
            lengths - 1
        ), 1 - self.strength * offsets / lengths

"""Polynomials on the unit interval, held as their values at the Gauss-Lobatto nodes.

The nodes include both ends, so no jump can hide between the last node and the next cell.
"""

import numpy as np
from numpy.polynomial import legendre
from scipy.special import roots_jacobi

ORDER = 13

_TOP = legendre.Legendre.basis(ORDER - 1)
_ROOTS = np.array([-1, *roots_jacobi(ORDER - 2, 1, 1)[0], 1])
NODES = (_ROOTS + 1) / 2
WEIGHTS = 1 / (ORDER * (ORDER - 1) * _TOP(_ROOTS) ** 2)
_TO_SERIES = np.linalg.inv(legendre.legvander(_ROOTS, ORDER - 1))
_TO_INTEGRAL = legendre.legint(_TO_SERIES, lbnd=-1, scl=0.5)


def interpolate(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Polynomials (m, k, node), each row at its own points (m, p), as (m, k, p)."""
    basis = legendre.legvander(2 * at - 1, ORDER - 1) @ _TO_SERIES
    # Subtracting the first value lets a constant be interpolated without rounding.
    first = values[..., :1]
    with np.errstate(all="ignore"):
        return first + np.where(values == first, 0, values - first) @ basis.swapaxes(-1, -2)


def integral_to(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The integrals of polynomials (m, node) from 0 to points (m,)."""
    return np.sum(values * (legendre.legvander(2 * at - 1, ORDER) @ _TO_INTEGRAL), axis=-1)


def mean(values: np.ndarray, ndim: int) -> np.ndarray:
    """The integral over the unit cell of the last ``ndim`` axes."""
    for _ in range(ndim):
        values = values @ WEIGHTS
    return values


def roughness(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The size of the two highest terms along ``axis``: a bound on the error of interpolation."""
    return abs(np.moveaxis(values, axis, -1) @ _TO_SERIES[-2:].T).sum(axis=-1)


def allowed_error(mass: np.ndarray) -> np.ndarray:
    """The roughness allowed in a cell that holds this share of the probability."""
    return np.maximum(2e-6 * mass, np.clip(2e-3 * mass, 1e-13, 2e-8))

"""Users' arrays, checked. A refusal names the first bad row, counting from 0."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeslogic.errors import DataError

type Array = NDArray[np.float64]


def vector(what: str, values: ArrayLike) -> Array:
    """``values`` as one dimension of floats, which may still share the user's memory."""
    if np.ma.is_masked(values):
        raise DataError(
            f"{what} must have no masked entries, but {np.ma.count_masked(values)} are masked. "
            "Leave them out first, for instance with .compressed()."
        )
    try:
        array = np.asarray(values)
        if array.dtype.kind in "bcmMV":
            raise TypeError(f"they have the type {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{what} must be a flat sequence of real numbers: {error}.") from None
    if array.ndim != 1:
        raise DataError(
            f"{what} must be one-dimensional, but the shape is {array.shape}. Pass one column."
        )
    return array


def finite_vector(what: str, values: ArrayLike) -> Array:
    """Like ``vector``, without NaN or infinity."""
    array = vector(what, values)
    require(np.isfinite(array), array, f"{what} must be finite", "Remove or correct it.")
    return array


def require(good: NDArray[np.bool_], values: Array, rule: str, way_out: str) -> None:
    """Refuse the first of ``values`` that is not ``good``."""
    if not good.all():
        row = int(np.argmin(good))
        raise DataError(f"{rule}, but row {row} (counting from 0) is {values[row]:.15g}. {way_out}")


def frozen(array: Array) -> Array:
    """``array``, which nobody else may hold, made read-only."""
    array.flags.writeable = False
    return array


def first_mismatch(what: str, ours: Array, theirs: Array) -> str | None:
    """Where two arrays of one length first differ, in words."""
    if np.array_equal(ours, theirs):
        return None
    row = int(np.argmax(ours != theirs))
    return f"the {what} differ: {float(ours[row])} against {float(theirs[row])} in row {row}"

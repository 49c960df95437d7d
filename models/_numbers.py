"""The checks that the factories make on their arguments."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from bayeslogic.errors import InputError


def numbers(what: str, values: ArrayLike, *, positive: bool = False) -> np.ndarray:
    """``values`` as an array of finite floats."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be given as numbers, but it is {values!r}.") from None
    valid = np.isfinite(array) & ((array > 0) | (not positive))
    if not valid.all():
        first = int(np.argmin(valid))
        subject = f"item {first}" if array.ndim else "it"
        rule = "positive and finite" if positive else "finite"
        raise InputError(f"{what} must be {rule}, but {subject} is {array.flat[first]}.")
    return array


def number(what: str, value: ArrayLike, *, positive: bool = False) -> float:
    """``value`` as one finite float."""
    array = numbers(what, value, positive=positive)
    if array.ndim:
        raise InputError(f"{what} must be one number, but it has shape {array.shape}.")
    return float(array)


def count(what: str, value: ArrayLike) -> int:
    """``value`` as a whole number, zero or more."""
    real = number(what, value)
    if real < 0 or not real.is_integer():
        raise InputError(f"{what} must be a whole number, zero or more, but it is {real:g}.")
    return int(real)


def series(what: str, values: ArrayLike, *, positive: bool = False) -> np.ndarray:
    """One number or a sequence of them, as a vector."""
    array = np.atleast_1d(numbers(what, values, positive=positive))
    if array.ndim > 1:
        raise InputError(f"{what} must be a flat sequence, but it has shape {array.shape}.")
    return array


def matching(what: str, values: ArrayLike, n: int, *, positive: bool = False) -> np.ndarray:
    """A vector of ``n`` numbers; a single number stands for all."""
    array = series(what, values, positive=positive)
    if np.ndim(values) and len(array) != n:
        raise InputError(f"{what} must hold {n} values, one for each, but it holds {len(array)}.")
    return np.broadcast_to(array, n).copy()


def interval(what: str, ends: ArrayLike, *, positive: bool = False) -> tuple[float, float]:
    """A pair ``(low, high)`` with ``low < high``."""
    array = numbers(what, ends, positive=positive)
    if array.shape != (2,) or not array[0] < array[1]:
        raise InputError(f"{what} must be a pair (low, high) with low < high, but it is {ends!r}.")
    return float(array[0]), float(array[1])


def priors_of(names: list[str], priors: Mapping[str, float] | None) -> dict[str, float]:
    """A prior for each name, in the order of ``names``; equal ones if none are given."""
    if not names:
        raise InputError("At least one hypothesis is needed, but none was given.")
    if priors is None:
        return dict.fromkeys(names, 1 / len(names))
    if set(priors) != set(names):
        raise InputError(
            f"The priors must name exactly the hypotheses {names}, but they name {list(priors)}."
        )
    return {name: number(f"The prior of {name!r}", priors[name]) for name in names}

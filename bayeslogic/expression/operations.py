"""What the operators and functions of a condition do to arrays."""

import ast
from typing import Any, NamedTuple

import numpy as np

from bayeslogic.expression.syntax import Invalid

ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
FUNCTIONS: dict[str, np.ufunc] = {
    **{f.__name__: f for f in (np.sqrt, np.exp, np.log, np.log10, np.hypot, np.floor)},
    **{f.__name__: f for f in (np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh)},
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "isnan": np.isnan,
    "isfinite": np.isfinite,
}


class Truth(NamedTuple):
    """Where a condition holds and where it fails. A comparison with NaN does neither."""

    yes: Any
    no: Any


def negate(a: Truth) -> Truth:
    return Truth(a.no, a.yes)


def both(a: Truth, b: Truth) -> Truth:
    return Truth(a.yes & b.yes, a.no | b.no)


def either(a: Truth, b: Truth) -> Truth:
    return Truth(a.yes | b.yes, a.no & b.no)


def as_truth(value: Any, node: ast.expr) -> Truth:
    """``value`` as a truth value; integers that are all 0 or 1 count as one."""
    if isinstance(value, Truth):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biu" or np.any((array != 0) & (array != 1)):
        part = ast.unparse(node)
        raise Invalid(f"{part} is not true or false. Compare it with something, as in {part} == 1")
    return Truth(array == 1, array == 0)


def as_number(value: Any, node: ast.expr) -> Any:
    """``value`` in floating point, where nothing wraps and a huge power is merely infinite."""
    array = np.asarray(_plain(value))
    if _is_text(array):
        raise Invalid(f"{ast.unparse(node)} is text, and arithmetic needs numbers")
    is_integer_data = array.dtype.kind in "iu" and array.ndim and array.size
    if is_integer_data and max(int(array.max()), -int(array.min())) > 2**53:
        raise Invalid(f"{ast.unparse(node)} has integers too large for exact arithmetic")
    return array.astype(np.float64, copy=False)


def compare(test: np.ufunc, left: Any, right: Any, node: ast.expr) -> Truth:
    left, right = _plain(left), _plain(right)
    if _is_text(left) != _is_text(right):
        raise Invalid(f"{ast.unparse(node)} compares text with a number")
    if _is_text(left) and test not in (np.equal, np.not_equal):
        raise Invalid(f"{ast.unparse(node)} orders text, which takes only ==, != and 'in'")
    holds = test(left, right)
    known = np.True_ if _is_text(left) else ~np.isnan(left) & ~np.isnan(right)
    return Truth(holds & known, ~holds & known)


def select(array: Any, name: str, index: tuple[int, ...] | None) -> np.ndarray:
    """One value for each row: the element ``index`` of the variable ``name``."""
    shape, index = array.shape[1:], index or ()
    if index and not shape:
        raise Invalid(f"{name} is a single value, and takes no index")
    if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape, strict=True)):
        raise Invalid(
            f"{name} has the shape {shape}, so pick one element, from "
            f"{name}{[0] * len(shape)} to {name}{[n - 1 for n in shape]}"
        )
    column = array[..., *index]
    if column.dtype.kind == "O":
        column = np.array(column.tolist())
    if column.dtype.kind not in "biufUT":
        raise Invalid(f"{name} must hold real numbers or text, but its type is {column.dtype}")
    return column


def _plain(value: Any) -> Any:
    if isinstance(value, Truth):
        return np.where(value.yes, 1.0, np.where(value.no, 0.0, np.nan))
    return np.asarray(value, np.uint8) if np.asarray(value).dtype == bool else value


def _is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "UT"

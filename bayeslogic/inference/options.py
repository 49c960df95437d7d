"""Checks of the arguments that the verbs share."""

import numbers
import secrets
from collections.abc import Collection

from bayeslogic.errors import InputError, unknown_name


def chosen_seed(seed: int | None) -> int:
    """The given seed, or a fresh one that is short enough to copy from a result."""
    if seed is None:
        return secrets.randbelow(10**9)
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**63:
        raise InputError(f"A seed is a whole number from 0 to 2**63 - 1, but it is {seed!r}.")
    return int(seed)


def check_method(method: str, valid: Collection[str]) -> None:
    if method not in valid:
        raise unknown_name("method", method, valid)


def check_between(what: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"{what} must lie between {low:,g} and {high:,g}, but it is {value!r}.")

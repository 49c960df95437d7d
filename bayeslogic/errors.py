"""Every refusal that the library makes. A message gives the rule, the value and the way out."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any


class BayesLogicError(Exception):
    """Base of every refusal."""


class InputError(BayesLogicError, ValueError):
    """An argument, a name or a proposition is not valid."""


class DataError(InputError):
    """Data, or the file that holds them, cannot be used."""


class ModelError(BayesLogicError, ValueError):
    """The model cannot answer the question: an invalid parameter, an improper prior."""


class ContradictionError(ModelError):
    """The data or the condition have probability zero."""


class FunctionError(ModelError):
    """A Python function inside a model has raised."""


class TooLargeError(BayesLogicError):
    """The input is past a stated limit of size."""


class ConvergenceError(BayesLogicError):
    """A check failed, and working harder did not cure it.

    ``partial`` holds the doubtful result, for diagnosis only, or None if there is none.
    """

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The refusal of a misspelt name, with the nearest valid one and the others."""
    names = [str(each) for each in valid]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {listed or '(none)'}.")


def check_probability(what: str, value: float) -> float:
    """``value`` as a float, if it lies in [0, 1]."""
    if not 0 <= value <= 1:
        raise InputError(
            f"{what} is a probability and must lie between 0 and 1, but it is {value}. "
            "Write a percentage as a fraction."
        )
    return float(value)


def named_choice(what: str, given: str, valid: Collection[str]) -> str:
    """The valid name that ``given`` stands for, whatever its case, spaces and hyphens."""
    plain = "".join(filter(str.isalnum, str(given).lower()))
    if plain not in valid:
        raise unknown_name(what, given, valid)
    return plain

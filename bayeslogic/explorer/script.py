"""Pieces of the script that reproduces an explorer's results."""

import ast
import keyword
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

_ASSIGNED = ("bl", "pm", "model", "fit", "odds", "pinned")
_IMPORTS = {"bl.": "import bayeslogic as bl", ": pm.": "import pymc as pm"}


def name_of(value: object, variables: Mapping[str, object]) -> str | None:
    """The caller's name for an object, if it has one that the script leaves alone."""
    for name, held in variables.items():
        # IPython's names for past outputs begin with an underscore, and move on.
        is_usable = name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"
        if held is value and is_usable and name not in _ASSIGNED:
            return name
    return None


def literal(value: object) -> str | None:
    """Python for a plain value, or None if it is not one."""
    value = value.item() if isinstance(value, np.number) else value
    with suppress(ValueError, SyntaxError, TypeError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    return None


def expression(role: str, value: object, variables: Mapping[str, object]) -> str:
    """Python for a value, or its variable. If it has neither, a name for the user to define."""
    return literal(value) or name_of(value, variables) or f"the_{role}_given_to_explore"


def keywords(values: Mapping[str, object], variables: Mapping[str, object]) -> list[str]:
    """The keyword arguments of a call."""
    return [f"{name}={expression(name, value, variables)}" for name, value in values.items()]


def script(lines: Sequence[str]) -> str:
    """The lines, under the imports that they need."""
    body = "\n".join(lines)
    imports = [line for sign, line in _IMPORTS.items() if sign in body]
    return "\n".join([*imports, "", body, ""])

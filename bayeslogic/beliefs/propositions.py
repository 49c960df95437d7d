"""Users' propositions, as text or as functions, made into statements about a belief."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslogic.beliefs.belief import Element, Statement, Variable
from bayeslogic.beliefs.elements import check_name, find_element, position
from bayeslogic.errors import BayesLogicError, InputError, unknown_name
from bayeslogic.expression import Expression
from bayeslogic.expression.syntax import MOST_CHARACTERS
from bayeslogic.expression.syntax import parse as syntax_of

type Proposition = str | Callable[..., Any]
type _Values = Mapping[str, np.ndarray]

_QUOTED = r"""'[^']*'|"[^"]*\""""
_LABELLED = re.compile(
    rf"""{_QUOTED}|(?P<name>`[^`]+`|(?<![\w.])[\w.]+)(?P<index>\[(?:{_QUOTED}|[^][`'"])*\])|`[^`]+`"""
)
_MOST_SINGLE_CALLS = 20_000
_ROUNDED_PI = 3.15


def parse(
    proposition: Proposition, variables: Mapping[str, Variable], withheld: Mapping[str, str]
) -> Statement:
    """The statement that a proposition makes, with its names checked."""
    if isinstance(proposition, str):
        return _from_text(proposition, variables, withheld)
    if callable(proposition):
        return _from_function(proposition, variables, withheld)
    raise InputError(
        "A proposition is a string such as 'x > 0', or a function such as lambda x: x > 0, but "
        f"it is {proposition!r}. Put it in quotes."
    )


def describe(proposition: Proposition | None) -> str:
    """How a message names a proposition."""
    return repr(getattr(proposition, "__name__", proposition))


@dataclass(frozen=True)
class Text:
    """A statement that was given as a string."""

    expression: Expression
    used: Mapping[str, Variable]
    elements: frozenset[Element]

    def __call__(self, values: _Values) -> np.ndarray:
        named = {
            name: np.array(variable.states)[values[name].astype(int)]
            for name, variable in self.used.items()
            if variable.states
        }
        return self.expression({name: values[name] for name in self.used} | named)


def _from_text(text: str, variables: Mapping[str, Variable], withheld: Mapping[str, str]) -> Text:
    def by_position(match: re.Match[str]) -> str:
        name = (match["name"] or "").strip("`")
        if name not in variables or not re.search(_QUOTED, match["index"]):
            return match[0]
        return match["name"] + str(list(find_element(name + match["index"], variables, {})[1]))

    expression = Expression(
        text if len(text) > MOST_CHARACTERS else _LABELLED.sub(by_position, text)
    )
    _check_names(sorted(expression.names), text, variables, withheld)
    for name, state in sorted(expression.comparisons_with_text):
        if not variables[name].states:
            raise InputError(f"{name!r} is a number, so it cannot be compared with {state!r}.")
        _check_state(name, state, variables[name].states)
    if angles := [name for name in expression.names if variables[name].is_angle]:
        _check_within_a_turn(syntax_of(expression.text), angles)
    elements = [_element(name, variables[name], index) for name, index in expression.references]
    return Text(expression, {n: variables[n] for n in expression.names}, frozenset(elements))


def _check_within_a_turn(tree: ast.expr, angles: list[str]) -> None:
    """Refuse an arc that passes ±π: the part beyond would silently count for nothing."""
    chains = [[n.left, *n.comparators] for n in ast.walk(tree) if isinstance(n, ast.Compare)]
    for a, b in (pair for chain in chains for way in (1, -1) for pair in pairwise(chain[::way])):
        named = a.value if isinstance(a, ast.Subscript) else a
        number = b.operand if isinstance(b, ast.UnaryOp) else b
        match named, number:
            case ast.Name(name), ast.Constant(int(size) | float(size)) if name in angles:
                if size > _ROUNDED_PI:
                    raise InputError(
                        f"In a proposition the angle {name!r} lies between -π and π, but it is "
                        f"compared with {ast.unparse(b)}. Write an arc across π with 'or', as in "
                        f"'{name} > 2.9 or {name} < -2.8', or as 'cos({name} - 3.2) > cos(0.3)'."
                    )


def _element(name: str, variable: Variable, index: tuple[int, ...] | None) -> Element:
    places = tuple(position(name, variable, axis, key) for axis, key in enumerate(index or ()))
    if len(places) < len(variable.shape):
        raise InputError(
            f"{name!r} has shape {variable.shape}, and a proposition in text takes one element at "
            f"a time, such as {name}{[0] * len(variable.shape)}. For all of them pass a function, "
            f"such as lambda {name}: ({name} > 0).all()."
        )
    return name, places


def _check_names(
    names: list[str],
    proposition: Proposition,
    variables: Mapping[str, Variable],
    withheld: Mapping[str, str],
) -> None:
    if not names:
        raise InputError(
            f"The proposition {describe(proposition)} mentions no variable. "
            f"Write it in their names, such as {next(iter(variables), 'x')!r}."
        )
    for name in names:
        check_name(name, variables, withheld)


def _check_state(name: str, state: object, states: tuple[str, ...]) -> None:
    if state not in states:
        raise unknown_name(f"state of {name!r} called", state, states)


def _checked_states(name: str, states: tuple[str, ...]) -> np.ndarray:
    """The states as strings that refuse comparison with a misspelt state."""

    class State(str):
        __hash__ = str.__hash__

        def __eq__(self, other: object) -> bool:
            if type(other).__qualname__ != State.__qualname__:
                _check_state(name, other, states)
            return str(self) == str(other)

        def __ne__(self, other: object) -> bool:
            return not self == other

    return np.array([State(state) for state in states], dtype=object)


@dataclass(frozen=True)
class _Function:
    """A function of one draw. One written for whole arrays is used only if it provably agrees."""

    function: Callable[..., Any]
    used: Mapping[str, Variable]

    @property
    def elements(self) -> frozenset[Element]:
        return frozenset((n, index) for n, v in self.used.items() for index in np.ndindex(v.shape))

    def __call__(self, values: _Values) -> np.ndarray:
        arrays = {
            name: _checked_states(name, variable.states)[values[name].astype(int)]
            if variable.states
            else values[name]
            for name, variable in self.used.items()
        }
        size = len(next(iter(arrays.values())))
        probes = np.linspace(0, size - 1, min(size, _MOST_SINGLE_CALLS)).astype(int)
        together = self._together(arrays, np.arange(size))
        try:
            singly = self._singly(arrays, probes)
        except BayesLogicError:
            raise
        except Exception as error:
            if together is None or not self._keeps_draws_apart(arrays, together):
                raise self._refusal(f"for one draw it fails with {error!r}") from error
            return together
        if together is not None and np.array_equal(together[probes], singly):
            return together
        is_scalar = not any(variable.shape for variable in self.used.values())
        if is_scalar and together is not None and _varies(together) and not _varies(singly):
            raise self._refusal("it mixes draws, as x > x.mean() does; put in a plain number")
        return singly if size == len(probes) else self._singly(arrays, np.arange(size))

    def _singly(self, arrays: _Values, rows: np.ndarray) -> np.ndarray:
        draws = zip(*(array[rows] for array in arrays.values()), strict=True)
        answers = np.array([self.function(**dict(zip(arrays, d, strict=True))) for d in draws])
        if answers.size != rows.size or not _is_truth(answers):
            raise ValueError(f"it returns {answers[0]}, not one True or False")
        return answers.ravel().astype(bool)

    def _together(self, arrays: _Values, rows: np.ndarray) -> np.ndarray | None:
        """Its answers to these draws in one call, or None if it is not written for arrays."""
        # Written for one draw, `x > y[:, None]` would broadcast a long batch against itself.
        if rows.size > 100 and self._together(arrays, rows[:97]) is None:
            return None
        try:
            answers = np.asarray(self.function(**{name: a[rows] for name, a in arrays.items()}))
        except Exception:
            return None
        return answers.astype(bool) if answers.shape == rows.shape and _is_truth(answers) else None

    def _keeps_draws_apart(self, arrays: _Values, together: np.ndarray) -> bool:
        rows = np.linspace(0, together.size - 1, min(together.size, 500)).astype(int)
        alone = (self._together(arrays, row) for row in rows[:, None])
        return all(a is not None and a[0] == together[i] for a, i in zip(alone, rows, strict=True))

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"The proposition {describe(self.function)} must say whether one draw of "
            f"{', '.join(self.used)} satisfies it, but {reason}."
        )


def _from_function(
    function: Callable[..., Any], variables: Mapping[str, Variable], withheld: Mapping[str, str]
) -> _Function:
    parameters = inspect.signature(function).parameters.values()
    names = [
        each.name
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and each.default is each.empty
    ]
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        names += list(variables)
    _check_names(names, function, variables, withheld)
    return _Function(function, {name: variables[name] for name in names})


def _is_truth(answers: np.ndarray) -> bool:
    return answers.dtype.kind in "biu" and bool(np.all((answers == 0) | (answers == 1)))


def _varies(truth: np.ndarray) -> bool:
    return bool(truth.any() and not truth.all())

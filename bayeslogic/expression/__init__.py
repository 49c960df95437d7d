"""Conditions typed by users, such as ``Q1 != Q2 and abs(eta) < 2.1``. None is ever run as code."""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslogic.errors import InputError, unknown_name
from bayeslogic.expression import operations as do
from bayeslogic.expression.syntax import Invalid, parse

type _Step = Callable[[Mapping[str, np.ndarray]], Any]


class UndecidedError(InputError):
    """A NaN leaves a condition neither true nor false, first in the row ``row``."""

    row = 0


class Expression:
    """A condition on named arrays whose first axis counts rows or draws.

    Attributes
    ----------
    names
        The variables that it mentions.
    references
        Pairs of a name and its index, such as ``("x", (0,))``, or None for no index.
    comparisons_with_text
        Pairs of a name and the quoted text that it is compared with.

    Examples
    --------
    >>> Expression("1 < x[0] < 3 & kind == 'mu'")({"x": [[2, 0], [5, 0]], "kind": ["mu", "mu"]})
    array([ True, False])
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"A condition is text such as 'x > 0', but it is {text!r}.")
        self.text = text
        self.references: set[tuple[str, tuple[int, ...] | None]] = set()
        self.comparisons_with_text: set[tuple[str, str]] = set()
        with self._refusing():
            self._evaluate = self._condition(parse(text))
        self.names = {name for name, _ in self.references}

    def __call__(self, values: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Whether the condition holds in each row."""
        if unknown := self.names - set(values):
            raise unknown_name("variable", min(unknown), values)
        # A condition without names still has one answer for each row.
        arrays = {name: np.asarray(values[name]) for name in self.names or list(values)[:1]}
        rows = {array.shape[:1] for array in arrays.values()} - {()}
        with self._refusing(), np.errstate(all="ignore"):
            if len(rows) > 1:
                raise Invalid("its variables have different numbers of rows")
            yes, no = self._evaluate(arrays)
        if not np.all(yes | no):
            error = UndecidedError(
                f"The condition {self.text!r} is neither true nor false where it meets a missing "
                "or undefined value (NaN). Guard it, as in 'isfinite(x) and x > 0'."
            )
            error.row = int(np.argmin(yes | no))
            raise error
        return np.broadcast_to(yes, next(iter(rows), ())).copy()

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.text,)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Invalid as reason:
            shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
            raise InputError(f"Cannot use the condition {shown!r}: {reason}.") from None

    def _step(self, node: ast.expr) -> _Step:
        """The function that evaluates ``node``. Whatever is not listed here is refused."""
        match node:
            case ast.Constant(constant):
                return lambda _: constant
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                # Like a positive literal, it takes on the precision of what it is compared with.
                return lambda _: -number if number <= 2**63 else -float(number)
            case ast.Name(name):
                return self._variable(name, None)
            case ast.Subscript(ast.Name(name), index):
                return self._variable(name, tuple(map(_position, _elements(index))))
            case ast.BoolOp(op, operands):
                join = do.both if isinstance(op, ast.And) else do.either
                return _joined(join, [self._condition(operand) for operand in operands])
            case ast.UnaryOp(ast.Not(), operand):
                return _negated(self._condition(operand))
            case ast.UnaryOp(op, operand):
                return self._arithmetic(do.ARITHMETIC[type(op)], [operand])
            case ast.BinOp(left, op, right):
                return self._arithmetic(do.ARITHMETIC[type(op)], [left, right])
            case ast.Call(ast.Name(name), arguments, []):
                return self._arithmetic(_function(name, len(arguments)), arguments)
            case ast.Compare():
                return self._chain(node)
        raise Invalid(
            f"{ast.unparse(node)} is not allowed. Use names, indices such as x[0], numbers, quoted "
            "text, arithmetic, functions, comparisons, 'in (...)', 'and', 'or' and 'not'"
        )

    def _condition(self, node: ast.expr) -> _Step:
        step = self._step(node)
        return lambda values: do.as_truth(step(values), node)

    def _variable(self, name: str, index: tuple[int, ...] | None) -> _Step:
        self.references.add((name, index))
        return lambda values: do.select(values[name], name, index)

    def _arithmetic(self, function: np.ufunc, operands: list[ast.expr]) -> _Step:
        steps = [(self._step(node), node) for node in operands]

        def apply(values: Mapping[str, np.ndarray]) -> Any:
            numbers = [do.as_number(step(values), node) for step, node in steps]
            return function(*numbers) if len(numbers) == 1 else reduce(function, numbers)

        return apply

    def _chain(self, node: ast.Compare) -> _Step:
        """``a < b < c``, with each operand evaluated once so that nesting stays cheap."""
        first = self._step(node.left)
        links = []
        lefts = [node.left, *node.comparators[:-1]]
        for left, op, right in zip(lefts, node.ops, node.comparators, strict=True):
            is_membership = isinstance(op, ast.In | ast.NotIn)
            if is_membership and len(node.ops) > 1:
                raise Invalid("'in' cannot be part of a chain of comparisons; use 'and'")
            options = _options(right) if is_membership else [right]
            self._note_text(left, options)
            test = do.COMPARISONS.get(type(op), np.equal)
            links.append((test, [self._step(option) for option in options]))

        def evaluate(values: Mapping[str, np.ndarray]) -> do.Truth:
            left, truths = first(values), []
            for test, steps in links:
                rights = [step(values) for step in steps]
                truths.append(reduce(do.either, (do.compare(test, left, r, node) for r in rights)))
                left = rights[0]
            return reduce(do.both, truths)

        return _negated(evaluate) if isinstance(node.ops[0], ast.NotIn) else evaluate

    def _note_text(self, left: ast.expr, options: list[ast.expr]) -> None:
        for pair in [(left, option) for option in options] + [(option, left) for option in options]:
            match pair:
                case (ast.Name(name) | ast.Subscript(ast.Name(name)), ast.Constant(str(text))):
                    self.comparisons_with_text.add((name, text))


def _joined(join: Callable[[do.Truth, do.Truth], do.Truth], steps: list[_Step]) -> _Step:
    return lambda values: reduce(join, (step(values) for step in steps))


def _negated(step: _Step) -> _Step:
    return lambda values: do.negate(step(values))


def _elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def _options(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Name) or not _elements(node):
        raise Invalid("'in' needs a list of values, as in \"n in (1, 2)\"")
    return _elements(node)


def _position(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(position)):
            return int(position)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(position))):
            return -position
    raise Invalid(f"an index must be a whole number, as in x[0], but it is {ast.unparse(node)}")


def _function(name: str, arguments: int) -> np.ufunc:
    if name not in do.FUNCTIONS:
        raise unknown_name("function", name, do.FUNCTIONS)
    function = do.FUNCTIONS[name]
    if function.nin == 1 and arguments != 1:
        raise Invalid(f"{name} takes one argument, but it has {arguments}")
    if function.nin == 2 and arguments < 2:
        raise Invalid(f"{name} takes two or more arguments, but it has {arguments}")
    return function

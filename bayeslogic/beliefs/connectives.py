"""The logical structure of a statement, which lets exact beliefs treat its parts one by one."""

import ast
import copy
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from bayeslogic.beliefs.belief import Statement
from bayeslogic.beliefs.propositions import Text, parse
from bayeslogic.expression.syntax import parse as syntax_of


def split(statement: Statement) -> tuple[Callable[..., np.ndarray], list[Statement]] | None:
    """The outermost "and", "or" or "not" and its operands; None if there is none to see."""
    if not isinstance(statement, Text):
        return None
    match syntax_of(statement.expression.text):
        case ast.BoolOp(op, operands) if all(map(_has_names, operands)):
            join = np.logical_and if isinstance(op, ast.And) else np.logical_or
            return join, [_statement(operand, statement) for operand in operands]
        case ast.UnaryOp(ast.Not(), operand):
            return np.logical_not, [_statement(operand, statement)]
    return None


def boundaries(statement: Statement) -> list[Statement]:
    """Simple comparisons that change wherever the statement does, or within its narrow parts.

    Two points may both fail ``1 < x < 1.001`` although it holds between them; but then they
    differ on ``1 < x``.
    """
    if not isinstance(statement, Text):
        return []
    found = filter(_has_names, _comparisons(syntax_of(statement.expression.text)))
    return [_statement(comparison, statement) for comparison in found]


def _comparisons(tree: ast.expr) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, ops, rights) if node is not tree or len(ops) > 1:
                for op, (a, b) in zip(ops, pairwise([left, *rights]), strict=True):
                    yield ast.Compare(a, [op], [b])
            case ast.Call(ast.Name("abs"), [inner]) | ast.BinOp(inner, ast.Pow()):
                yield ast.Compare(inner, [ast.Gt()], [ast.Constant(0)])


def _names(node: ast.expr) -> list[ast.Name]:
    called = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
    return [each for each in ast.walk(node) if isinstance(each, ast.Name) and each not in called]


def _has_names(node: ast.expr) -> bool:
    return bool(_names(node))


def _statement(node: ast.expr, whole: Text) -> Statement:
    node = copy.deepcopy(node)
    for name in _names(node):
        name.id = f"`{name.id}`"
    return parse(ast.unparse(node), whole.used, {})

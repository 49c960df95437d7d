"""PyTensor's elementwise operations, in the compiler's language."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from math import inf, log

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined

from bayeslogic.backend.compiler import functions as fn
from bayeslogic.backend.compiler import stable, symbols
from bayeslogic.backend.compiler.arrays import quotient
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    REAL,
    TRUTH,
    Expression,
    Unsupported,
    constant,
    convert,
    make,
    maximum,
    minimum,
    select,
)

type Rule = Callable[..., Expression]

_LONGEST_PRODUCT = 16


def kind_of(dtype: str) -> str:
    """Narrow floats are computed in double precision."""
    if (
        kind := {"f": REAL, "i": INTEGER, "u": INTEGER, "b": TRUTH}.get(np.dtype(dtype).kind)
    ) is None:
        raise Unsupported(dtype)
    return kind


def cast(value: Expression, dtype: str) -> Expression:
    """Narrow integers wrap round, as they do in NumPy."""
    was_truth, value = value.kind == TRUTH, convert(value, kind_of(dtype))
    if value.kind != INTEGER or was_truth or np.dtype(dtype).itemsize == 8:
        return value
    limits = np.iinfo(dtype)
    return ((value - limits.min) & (limits.max - limits.min)) + limits.min


def _power(x: Expression, y: Expression) -> Expression:
    n = y.number
    if n is not None and abs(n) <= _LONGEST_PRODUCT and 2 * n % 1 == 0 and x.kind == REAL:
        return fn.whole_power(fn.root(x), int(2 * n)) if n % 1 else fn.whole_power(x, int(n))
    if x.kind == REAL:
        return fn.power(x, y)
    if n is None or not 0 <= n <= _LONGEST_PRODUCT:
        raise Unsupported("a power of whole numbers")
    return fn.whole_power(x, n)


def _modulus(x: Expression, y: Expression) -> Expression:
    if x.kind != REAL:
        return select(y.equals(0), y, x - quotient(x, y) * y)
    rest = fn.remainder(x, y)
    return select((rest < 0) & (y > 0) | (rest > 0) & (y < 0), rest + y, rest)


def _floor_division(x: Expression, y: Expression) -> Expression:
    if x.kind != REAL:
        return quotient(x, y)
    return select(y.equals(0), x / y, fn.rint((x - _modulus(x, y)) / y))


def _rounding(function: Rule) -> Rule:
    return lambda x: function(x) if x.kind == REAL else x


_RULES: dict[type, Rule] = {
    ps.Identity: lambda x: x,
    ps.Cast: lambda x: x,
    ps.Add: lambda *terms: reduce(stable.add if terms[0].kind == REAL else operator.add, terms),
    ps.Sub: lambda a, b: stable.add(a, -b) if a.kind == REAL else a - b,
    ps.Mul: lambda *factors: reduce(operator.mul, factors),
    ps.Neg: operator.neg,
    ps.Sqr: lambda x: x * x,
    ps.TrueDiv: stable.divide,
    ps.Reciprocal: lambda x: stable.divide(constant(1), x),
    ps.IntDiv: _floor_division,
    ps.Mod: _modulus,
    ps.Pow: _power,
    ps.Abs: lambda x: fn.absolute(x) if x.kind == REAL else maximum(x, -x),
    ps.Sign: fn.sign,
    ps.Maximum: maximum,
    ps.Minimum: minimum,
    ps.Clip: lambda x, low, high: select(x < low, low, select(x > high, high, x)),
    ps.Floor: _rounding(fn.floor),
    ps.Ceil: _rounding(fn.ceil),
    ps.Trunc: _rounding(fn.trunc),
    ps.RoundHalfToEven: _rounding(fn.rint),
    ps.RoundHalfAwayFromZero: _rounding(lambda x: fn.trunc(x + fn.sign(x) * (0.5 - 2**-54))),
    ps.Sqrt: fn.root,
    ps.Exp: fn.exp,
    ps.Exp2: lambda x: fn.power(constant(2), x),
    ps.Expm1: fn.expm1,
    ps.Log: stable.log,
    ps.Log10: lambda x: stable.log(x) / log(10),
    ps.Log2: lambda x: stable.log(x) / log(2),
    ps.Log1p: stable.log1p,
    ps.Log1mexp: fn.log1mexp,
    ps.Sigmoid: fn.sigmoid,
    ps.Softplus: fn.softplus,
    ps.Sin: fn.sin,
    ps.Cos: fn.cos,
    ps.ArcTan: fn.arctan,
    ps.Tanh: fn.tanh,
    ps.Erf: fn.erf,
    ps.Erfc: fn.erfc,
    ps.Erfcx: fn.erfcx,
}
_BITWISE: dict[type, Rule] = {
    ps.AND: operator.and_,
    ps.OR: operator.or_,
    ps.XOR: partial(make, "xor"),
    ps.Invert: operator.invert,
}
_TESTS: dict[type, Rule] = {
    ps.LT: operator.lt,
    ps.LE: operator.le,
    ps.GT: operator.gt,
    ps.GE: operator.ge,
    ps.EQ: Expression.equals,
    ps.NEQ: lambda a, b: ~a.equals(b),
    ps.IsNan: lambda x: ~x.equals(x),
    ps.IsInf: lambda x: fn.absolute(fn.real(x)).equals(inf),
}


def applied(op: ps.ScalarOp, args: Sequence[Expression], dtype: str) -> Expression:
    """One operation's result, which has that type."""
    kind, which = kind_of(dtype), type(op)
    if which is ps.Second:
        return args[1]
    if which is ps.Switch:
        return select(convert(args[0], TRUTH), *(convert(each, kind) for each in args[1:]))
    if which in _TESTS:
        common = REAL if any(each.kind == REAL for each in args) else INTEGER
        return _TESTS[which](*(convert(each, common) for each in args))
    if which in _BITWISE:
        return cast(_BITWISE[which](*(convert(each, kind) for each in args)), dtype)
    if which not in (ps.Cast, ps.Identity):
        args = [convert(each, REAL if kind == REAL else INTEGER) for each in args]
    return cast((_RULES.get(which) or library_function(op, len(args)))(*args), dtype)


@cache
def library_function(op: ps.ScalarOp, count: int) -> fn.Function:
    """Any other that the C library or SciPy has, with PyTensor's derivative."""
    name = (getattr(op, "nfunc_spec", None) or [""])[0].replace("arc", "a")
    if not op.__module__.startswith("pytensor.") or not symbols.exists(name, count):
        raise Unsupported(str(op))

    def slopes(result: Expression, *args: Expression) -> list[Expression]:
        inputs, output, derivatives = _derivatives(op, count)
        known = dict(zip([*inputs, output], [*args, constant(1), result], strict=True))
        pairs = zip(args, derivatives, strict=True)
        return [_evaluated(each, known) if arg.is_active else constant(0) for arg, each in pairs]

    return fn.Function(slopes, name)


@cache
def _derivatives(op: ps.ScalarOp, count: int) -> tuple[list[Variable], Variable, list[Variable]]:
    *inputs, seed = (ps.float64() for _ in range(count + 1))
    try:
        return [*inputs, seed], (output := op(*inputs)), op.pullback(inputs, [output], [seed])
    except (NotImplementedError, MethodNotDefined):
        raise Unsupported(f"the derivative of {op}") from None


def _evaluated(graph: Variable, known: dict[Variable, Expression]) -> Expression:
    def value(x: Variable) -> Expression:
        return constant(x.data, kind_of(x.type.dtype)) if isinstance(x, Constant) else known[x]

    if not isinstance(graph.type, ps.ScalarType):
        raise Unsupported("a derivative")
    for node in toposort([graph], blockers=known):
        if not isinstance(node.op, ps.ScalarOp) or len(node.outputs) > 1:
            raise Unsupported(str(node.op))
        known[node.out] = applied(node.op, [*map(value, node.inputs)], node.out.type.dtype)
    return fn.real(value(graph))

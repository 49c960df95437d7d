"""Mathematical functions, each with its derivative.

A call into a library takes one number at a time, and most likelihoods spend theirs in such calls.
So the common functions also have formulas without calls or branches, good to a few units in the
last place, which loops use. Those flush results below 1e-307 to zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import factorial, inf, log, nan, pi, sqrt
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    REAL,
    Expression,
    Operand,
    constant,
    convert,
    make,
    node,
    select,
)

type Slopes = Callable[..., Sequence[Operand]]

# Adding this leaves a number's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# In pieces with so few digits that their products with whole numbers are exact.
_LN2 = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_QUARTER_TURN = 1.57079632673412561417e00, 6.07710050630396597660e-11, 2.02226624879595063154e-21
_ROOT_HALF_BITS, _ONE_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
_ERFCX_SCALE = 3.75


@dataclass(frozen=True, eq=False)
class Function:
    """``slopes`` takes the result and the arguments, and gives the derivative in each of those.

    ``symbol`` names an intrinsic of LLVM's, or a function of the C library's or SciPy's.
    """

    slopes: Slopes
    symbol: str = ""
    formula: Callable[..., Expression] | None = None
    on_numbers: Callable[..., Any] | None = None

    def __call__(self, *args: Expression) -> Expression:
        if self.on_numbers and all(each.op == "constant" for each in args):
            with np.errstate(all="ignore"):
                return constant(self.on_numbers(*(each.detail for each in args)))
        return node("call", REAL, args, self)

    @property
    def is_instruction(self) -> bool:
        return self.symbol.startswith("llvm.")

    def of(self, result: Expression) -> Expression | None:
        """The argument, if ``result`` is this function of one."""
        return result.args[0] if result.detail is self else None


def _flat(symbol: str, on_numbers: Callable[..., Any]) -> Function:
    return Function(lambda *_: [0.0], f"llvm.{symbol}", on_numbers=on_numbers)


floor, ceil = _flat("floor", np.floor), _flat("ceil", np.ceil)
trunc, rint = _flat("trunc", np.trunc), _flat("rint", np.rint)
absolute = Function(lambda y, x: [sign(x)], "llvm.fabs", on_numbers=abs)
root = Function(lambda y, x: [0.5 / y], "llvm.sqrt", on_numbers=np.sqrt)
fused = Function(lambda y, a, b, c: [b, a, 1.0], "llvm.fmuladd")


def sign(x: Expression) -> Expression:
    return select(x > 0, constant(1, x.kind), select(x < 0, constant(-1, x.kind), x))


def polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """Lowest power first. In Estrin's order, whose pieces do not wait for one another."""
    terms = [constant(each) for each in coefficients]
    while len(terms) > 1:
        pairs = [fused(b, x, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


@cache
def _interpolant(function: Callable[[np.ndarray], np.ndarray], degree: int) -> list[float]:
    """The coefficients of a polynomial that follows ``function`` from -1 to 1."""
    return list(Chebyshev.interpolate(function, degree).convert(kind=Polynomial).coef)


def _bits(x: Expression) -> Expression:
    return node("bitcast", INTEGER if x.kind == REAL else REAL, (x,))


def _reduced(x: Expression, period: Sequence[float]) -> tuple[Expression, Expression]:
    """What is left over the nearest multiple of a period; and that, in the low bits of another."""
    shifted = fused(x, constant(1 / sum(period)), constant(_ROUNDER))
    for piece in period:
        x = fused(shifted - _ROUNDER, constant(-piece), x)
    return x, _bits(shifted)


def _exp_parts(x: Expression) -> tuple[Expression, Expression]:
    """``exp(x)`` is twice the first, times one plus the second."""
    r, k = _reduced(select(x < -707, -707.0, x), _LN2)
    series = polynomial(r, [1 / factorial(n) for n in range(2, 14)])
    return _bits(make("shl", k + 1022, 52)), fused(r * r, series, r)


def _exp(x: Expression) -> Expression:
    half, rest = _exp_parts(x)
    return select(x < -707, 0.0, select(x > 709.783, inf, fused(half, rest, half) * 2))


def _expm1(x: Expression) -> Expression:
    half, rest = _exp_parts(x)
    return select(x > 709.783, inf, fused(half, rest, half - 0.5) * 2)


def _ln(x: Expression) -> Expression:
    is_tiny = x < 1e-300
    bits = _bits(select(is_tiny, x * 2.0**100, x)) + (_ONE_BITS - _ROOT_HALF_BITS)
    power = _bits(make("lshr", bits, 52) | 0x4330000000000000)
    power -= select(is_tiny, 2.0**52 + 1123, 2.0**52 + 1023)
    mantissa = _bits((bits & 0xFFFFFFFFFFFFF) + _ROOT_HALF_BITS)
    # The series of 2 artanh(s).
    s = (mantissa - 1) / (mantissa + 1)
    series = s * polynomial(s * s, [2 / n for n in range(1, 20, 2)])
    value = select(x < inf, fused(power, constant(log(2)), series), x)
    return select(x.equals(0), -inf, select(x < 0, nan, value))


def _log1p(x: Expression) -> Expression:
    # The last term restores what rounding the sum lost.
    return ln(x + 1) + select(absolute(x) < 1, (x - (x + 1 - 1)) / (x + 1), 0.0)


def _sine(x: Expression, quarter_turns: int) -> Expression:
    r, k = _reduced(x, _QUARTER_TURN)
    # Past 1e15 no digits are left, but the result stays within its range.
    r = select(absolute(r) > 1.5, r - r, r)
    odd, even = (
        polynomial(r * r, [(-1) ** (n // 2) / factorial(n) for n in range(first, 17, 2)])
        for first in (1, 0)
    )
    value = select(((k + quarter_turns) & 1).equals(0), r * odd, even)
    return select(((k + quarter_turns) & 2).equals(0), value, -value)


def _arctan_over_argument(t: np.ndarray) -> np.ndarray:
    return np.arctan(np.sqrt((t + 1) / 2)) / np.sqrt((t + 1) / 2)


def _arctan(x: Expression) -> Expression:
    is_large = absolute(x) > 1
    t = select(is_large, -1 / x, x)
    value = t * polynomial(2 * t * t - 1, _interpolant(_arctan_over_argument, 21))
    return value + select(is_large, select(x > 0, pi / 2, -pi / 2), 0.0)


def _tanh(x: Expression) -> Expression:
    fall = expm1(-2 * absolute(x))
    return select(x < 0, fall, -fall) / (2 + fall)


def _power(x: Expression, y: Expression) -> Expression:
    size = select(y.equals(0) | absolute(x).equals(1), 1.0, exp(y * ln(absolute(x))))
    is_whole = floor(y).equals(y)
    is_odd = is_whole & ~floor(y * 0.5).equals(y * 0.5)
    negative = select(is_whole | x.equals(-inf), select(is_odd, -size, size), nan)
    return select(x < 0, negative, size)


def _scaled_erfcx(t: np.ndarray) -> np.ndarray:
    x = _ERFCX_SCALE * (1 + t) / (1 - t)
    return special.erfcx(x) * (x + _ERFCX_SCALE)


def _erfcx_of_size(x: Expression) -> Expression:
    """By the change of variable of Shepherd and Laframboise (Math. Comp. 36, 249, 1981)."""
    inverse = 1 / (absolute(x) + _ERFCX_SCALE)
    return inverse * polynomial(1 - 2 * _ERFCX_SCALE * inverse, _interpolant(_scaled_erfcx, 23))


def _erfc(x: Expression) -> Expression:
    tail = exp(-(x * x)) * _erfcx_of_size(x)
    return select(x < 0, 2 - tail, tail)


def _erf(x: Expression) -> Expression:
    series = [2 / sqrt(pi) * (-1) ** n / factorial(n) / (2 * n + 1) for n in range(13)]
    return select(absolute(x) < 0.5, x * polynomial(x * x, series), 1 - erfc(x))


def _bell(x: Expression) -> Expression:
    return 2 / sqrt(pi) * exp(-(x * x))


exp = Function(lambda y, x: [y], "exp", _exp, np.exp)
expm1 = Function(lambda y, x: [exp(x)], "expm1", _expm1, np.expm1)
ln = Function(lambda y, x: [1 / x], "log", _ln, np.log)
log1p = Function(lambda y, x: [1 / (x + 1)], "log1p", _log1p, np.log1p)
sin: Function = Function(lambda y, x: [cos(x)], "sin", lambda x: _sine(x, 0), np.sin)
cos: Function = Function(lambda y, x: [-sin(x)], "cos", lambda x: _sine(x, 1), np.cos)
arctan = Function(lambda y, x: [1 / (1 + x * x)], "atan", _arctan, np.arctan)
tanh = Function(lambda y, x: [1 - y * y], "tanh", _tanh, np.tanh)
erf = Function(lambda y, x: [_bell(x)], "erf", _erf, special.erf)
erfc = Function(lambda y, x: [-_bell(x)], "erfc", _erfc, special.erfc)
erfcx = Function(
    lambda y, x: [2 * (x * y - 1 / sqrt(pi))],
    "scipy.special.erfcx",
    lambda x: select(x < 0, 2 * exp(x * x) - _erfcx_of_size(x), _erfcx_of_size(x)),
)
power: Function = Function(
    lambda z, x, y: [y * power(x, y - 1), select(x.equals(0), 0.0, z * ln(x))],
    "pow",
    _power,
    np.power,
)
remainder = Function(lambda z, x, y: [1.0, -rint((x - z) / y)], "fmod")
sigmoid: Function = Function(
    lambda y, x: [y * sigmoid(-x)],
    formula=lambda x: select(x > 0, 1.0, _fall(x)) * (1 / (1 + _fall(x))),
    on_numbers=special.expit,
)
softplus = Function(
    lambda y, x: [sigmoid(x)], formula=lambda x: select(x > 0, x, 0.0) + log1p(_fall(x))
)
log1mexp = Function(
    lambda y, x: [-1 / expm1(-x)],
    formula=lambda x: select(x < -log(2), log1p(-exp(x)), ln(-expm1(x))),
)
log_erfc = Function(
    lambda y, x: [-2 / sqrt(pi) / erfcx(x)],
    formula=lambda x: select(x < 0, ln(erfc(x)), ln(erfcx(x)) - x * x),
)


def _fall(x: Expression) -> Expression:
    return exp(-absolute(x.args[0] if x.op == "neg" else x))


def whole_power(x: Expression, n: int) -> Expression:
    if n <= 0:
        return 1 / whole_power(x, -n) if n else constant(1, x.kind)
    half = whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def real(x: Expression) -> Expression:
    return convert(x, REAL)

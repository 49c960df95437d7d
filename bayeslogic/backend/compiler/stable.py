"""Sums, quotients and logarithms that keep their digits, as PyTensor's rewrites would make them.

PyMC's densities rely on that: as it is written, ``log(1 - sigmoid(40))`` is minus infinity.
"""

from functools import reduce
from math import inf

from bayeslogic.backend.compiler import arrays
from bayeslogic.backend.compiler import functions as fn
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import Expression, held, maximum, select

_SATURATING = (fn.exp, fn.sigmoid, fn.erf, fn.erfc)


def _seen(x: Expression) -> Expression:
    """The formula behind a stored value, if that is one which rounds to a limit."""
    is_stored = x.op == "load" and any(w.value.detail in _SATURATING for w in x.detail.writes[:1])
    return arrays.origin(x) if is_stored else x


def _negated(x: Expression) -> Expression:
    return _seen(x.args[0]) if x.op == "neg" else -x


def add(a: Expression, b: Expression) -> Expression:
    a, b = (b, a) if a.op == "constant" else (a, b)
    if b.number == -1 and (x := fn.exp.of(_seen(a))):
        return fn.expm1(x)
    if b.number == 1:
        if x := fn.sigmoid.of(_negated(a)):
            return fn.sigmoid(-x)
        if x := fn.erf.of(_negated(a)) or fn.erf.of(_seen(a)):
            return fn.erfc(x if a.op == "neg" else -x)
    return a + b


def divide(a: Expression, b: Expression) -> Expression:
    x = fn.exp.of(_seen(a))
    if y := _over_one(b) and fn.exp.of(_seen(b.args[0])):
        return fn.sigmoid(x) if x is y else a * fn.sigmoid(-y)
    if x and (y := fn.exp.of(_seen(b))):
        return fn.exp(x - y)
    return a / b


def _over_one(x: Expression) -> Expression | None:
    return x.args[0] if x.op == "add" and x.args[1].number == 1 else None


def log(value: Expression) -> Expression:
    value = _seen(value)
    if x := fn.exp.of(value):
        return x
    if x := fn.sigmoid.of(value):
        return -fn.softplus(-x)
    if x := fn.erfc.of(value):
        return fn.log_erfc(x)
    if x := fn.expm1.of(_negated(value)):
        return fn.log1mexp(x)
    if x := fn.expm1.of(value):
        return x + fn.log1mexp(-x)
    if x := _over_one(value):
        return log1p(x)
    if value.op == "add" and (powers := _exponents(value)):
        return log_add_exp(*powers)
    if (total := arrays.summed(value)) and (x := fn.exp.of(_seen(total.terms.value))):
        return arrays.at(log_sum_exp(Array(total.terms.shape, x), total.over), value.args)
    return fn.ln(value)


def _exponents(total: Expression) -> list[Expression]:
    """Of a sum of exponentials; none if it has any other term."""
    found, pending = [], [total]
    while pending:
        if (term := pending.pop()).op == "add":
            pending += term.args
        elif x := fn.exp.of(_seen(term)):
            found.append(x)
        else:
            return []
    return found


def log1p(value: Expression) -> Expression:
    if x := fn.exp.of(_seen(value)):
        return fn.softplus(x)
    if x := fn.exp.of(_negated(value)):
        return fn.log1mexp(x)
    if x := fn.sigmoid.of(_negated(value)):
        return -fn.softplus(x)
    return fn.log1p(value)


def _finite(top: Expression) -> Expression:
    return select(fn.absolute(top) < inf, top, 0.0)


def log_add_exp(*terms: Expression) -> Expression:
    top = _finite(reduce(maximum, map(held, terms)))
    return top + fn.ln(reduce(add, [fn.exp(each - top) for each in terms]))


def log_sum_exp(terms: Array, over: tuple[int, ...]) -> Array:
    terms = arrays.stored(terms)
    top = arrays.reduced(Array(terms.shape, held(terms.value)), over, "max")
    top = arrays.stored(Array(top.shape, _finite(top.value)))
    shares = fn.exp(terms.value - arrays.unreduced(top, terms.shape, over))
    total = arrays.reduced(Array(terms.shape, shares), over, "add")
    return Array(top.shape, top.value + fn.ln(total.value))

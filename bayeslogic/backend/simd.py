"""exp and log written so that the compiler can take several data points at once.

A call into the C library stops a loop being vectorised, and most likelihoods spend their time in
these calls. The versions here have no calls and no branches, and are good to two units in the
last place. Results below 1e-307 are flushed to zero.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor.scalar as ps
from numba import types
from numba.extending import intrinsic
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.numba.dispatch import basic
from pytensor.tensor.elemwise import Elemwise

from bayeslogic.backend.fingerprint import source_digest
from bayeslogic.compat.linker_patches import BEFORE_FUSION

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Adding this leaves a number's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_SHORTEST_LOOP = 16

_inlined = numba.njit(fastmath={"contract"}, forceinline=True, error_model="numpy")


@intrinsic
def _reinterpret(typing_context: Any, value: Any) -> Any:
    """The bits of a float as an integer, or the reverse."""
    result = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), generate


@_inlined
def exp(x: float) -> float:
    shifted = x * (1 / np.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    # Taylor's series in Estrin's order, whose pieces do not wait for one another.
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    twice = 2 + 2 * (r + r2 * (low + r4 * (middle + r4 * high)))
    value = twice * _reinterpret((_reinterpret(shifted) + 1022) << 52)
    value = np.inf if x > 709.78 else value
    return 0.0 if x < -707.0 else value


@_inlined
def log(x: float) -> float:
    is_tiny = x < 1e-300
    bits = _reinterpret(x * 2.0**100 if is_tiny else x) + (_ONE_BITS - _ROOT_HALF_BITS)
    power = _reinterpret(((bits >> 52) & 0x7FF) | 0x4330000000000000) - (2.0**52 + 1023)
    mantissa = _reinterpret((bits & 0xFFFFFFFFFFFFF) + _ROOT_HALF_BITS)
    # The series of 2 artanh(s).
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (1 / 3 + z * (1 / 5)) + z2 * (1 / 7 + z * (1 / 9))
    high = (1 / 11 + z * (1 / 13)) + z2 * (1 / 15 + z * (1 / 17))
    series = 2 * s + 2 * s * z * (low + z4 * (high + z4 * (1 / 19)))
    value = (power - 100 if is_tiny else power) * np.log(2) + series
    value = value if x < np.inf else x
    value = -np.inf if x == 0 else value
    # A literal NaN would be folded into a running sum, which then is no longer seen as one.
    return (x - x) * np.inf if x < 0 else value


@_inlined
def log1p(x: float) -> float:
    total = 1 + x
    # The last term restores what rounding the sum lost.
    return log(total) + ((x - (total - 1)) / total if abs(x) < 1 else 0.0)


@_inlined
def softplus(x: float) -> float:
    return (x if x > 0 else 0.0) + log1p(exp(-abs(x)))


@_inlined
def sigmoid(x: float) -> float:
    small = exp(-abs(x))
    return (1.0 if x > 0 else small) / (1 + small)


def _variant(kind: type, function: Callable[[float], float]) -> Elemwise:
    variant = type(f"Vector{kind.__name__}", (kind,), {})
    key = kind.__name__ + source_digest(__name__)
    basic.register_funcify_and_cache_key(variant)(lambda op, node, **_: (function, key))
    return Elemwise(variant())


_VARIANTS = {
    kind: _variant(kind, function)
    for kind, function in [
        (ps.Exp, exp),
        (ps.Log, log),
        (ps.Log1p, log1p),
        (ps.Softplus, softplus),
        (ps.Sigmoid, sigmoid),
    ]
}


@node_rewriter([Elemwise])
def _in_long_loops(graph: FunctionGraph, node: Apply) -> list[Any] | None:
    variant, shape = _VARIANTS.get(type(node.op.scalar_op)), node.inputs[0].type.shape
    is_long = None in shape or np.prod(shape) >= _SHORTEST_LOOP
    if variant and is_long and node.inputs[0].dtype == "float64":
        return [variant(*node.inputs)]
    return None


def vectorising() -> Mode:
    """The mode in which to compile. It pays only inside ``loop_bodies_inlined``."""
    return get_mode("NUMBA").register((in2out(_in_long_loops), BEFORE_FUSION))

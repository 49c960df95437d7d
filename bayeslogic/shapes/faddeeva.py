"""The Faddeeva function w(x + iy) for y >= 0, and its integral, with gradients.

Both come from Weideman's rational series (SIAM J. Numer. Anal. 31, 1497, 1994), which can be
integrated term by term. The error is about 1e-15 of the largest value. The formulas take arrays
and the compiler's expressions alike.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba.extending import register_jitable
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from bayeslogic.backend.compiler import functions, translation
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import Expression, constant
from bayeslogic.backend.rules import Rule, rule
from bayeslogic.compat.pytensor_internals import register_vectorised

_TERMS = 36
_L, _ROOT_PI = float(np.sqrt(_TERMS / np.sqrt(2))), float(np.sqrt(np.pi))


def _coefficients() -> np.ndarray:
    """Highest power first: Fourier coefficients of the mapped Gaussian."""
    angles = np.arange(1 - 2 * _TERMS, 2 * _TERMS) * np.pi / (2 * _TERMS)
    t = _L * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(_TERMS, 0, -1), angles))
    return waves @ (np.exp(-(t**2)) * (_L**2 + t**2)) / (4 * _TERMS)


_VALUE = tuple(_coefficients().tolist())
_INTEGRAL = tuple((_coefficients() / np.arange(_TERMS, 0, -1)).tolist())


@register_jitable
def _fused(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


@register_jitable
def _series(x: Any, y: Any, terms: tuple[float, ...], fused: Callable[..., Any]) -> tuple[Any, ...]:
    """``1 / (L - i (x + iy))``, and the series; each as a real and an imaginary part."""
    size = 1 / ((_L + y) * (_L + y) + x * x)
    ur, ui = (_L + y) * size, x * size
    zr, zi = 2 * _L * ur - 1, 2 * _L * ui
    sr, si = zr * zr - zi * zi, 2 * zr * zi
    # The odd and the even powers, side by side, by Knuth's rule for real coefficients.
    twice, minus = 2 * sr, -(sr * sr + si * si)
    a, b, c, d = 0 * size + terms[0], 0 * size + terms[2], 0 * size + terms[1], 0 * size + terms[3]
    for k in range(4, len(terms), 2):
        a, b = fused(twice, a, b), fused(minus, a, terms[k])
        c, d = fused(twice, c, d), fused(minus, c, terms[k + 1])
    real, imag = a * sr + b, a * si
    return ur, ui, real * zr - imag * zi + (c * sr + d), real * zi + imag * zr + c * si


@register_jitable
def _value(x: Any, y: Any, fused: Callable[..., Any]) -> tuple[Any, Any]:
    ur, ui, real, imag = _series(x, y, _VALUE, fused)
    real, imag = 2 * (real * ur - imag * ui) + 1 / _ROOT_PI, 2 * (real * ui + imag * ur)
    return real * ur - imag * ui, real * ui + imag * ur


@register_jitable
def _integral(x: Any, y: Any, fused: Callable[..., Any], arctan: Callable[..., Any]) -> Any:
    """The real part of an antiderivative."""
    ur, ui, real, imag = _series(x, y, _INTEGRAL, fused)
    return arctan(x / (_L + y)) * (1 / _ROOT_PI) + (2 * (real * ui + imag * ur) - imag * (1 / _L))


def _slope(x: Any, y: Any, u: Any, v: Any) -> tuple[Any, Any]:
    """Of w, which is u + iv."""
    return 2 * (y * v - x * u), 2 * (1 / _ROOT_PI - x * v - y * u)


def _on_arrays(integrated: bool) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]:
    if integrated:
        return lambda x, y: (_integral(x, y, _fused, np.arctan),)
    return lambda x, y: _value(x, y, _fused)


class Faddeeva(Op):
    """The real and imaginary parts of w, or the real part of an antiderivative, elementwise."""

    __props__ = ("integrated",)

    def __init__(self, integrated: bool) -> None:
        self.integrated = integrated

    def make_node(self, x: TensorVariable, y: TensorVariable) -> Apply:
        x, y = pt.as_tensor(x), pt.as_tensor(y)
        x, y = pt.second(y, x), pt.second(x, y)
        return Apply(self, [x, y], [x.type() for _ in range(2 - self.integrated)])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        for output, part in zip(outputs, _on_arrays(self.integrated)(*inputs), strict=True):
            output[0] = np.asarray(part)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[0]] * len(node.outputs)

    def pullback(
        self, inputs: list[TensorVariable], outputs: list[TensorVariable], cotangents: list[Any]
    ) -> list[TensorVariable]:
        real, imag = faddeeva(*inputs) if self.integrated else _slope(*inputs, *outputs)
        a, b, *_ = (c if isinstance(c, TensorVariable) else 0.0 for c in [*cotangents, None])
        return [a * real + b * imag, b * real - a * imag]


faddeeva, faddeeva_integral = Faddeeva(integrated=False), Faddeeva(integrated=True)


@register_vectorised(Faddeeva)
def _on_batches(op: Faddeeva, node: Apply, x: TensorVariable, y: TensorVariable) -> Apply:
    return op.make_node(x, y)


@rule.register(Faddeeva)
def _on_rows(op: Faddeeva, node: Apply) -> Rule:
    return _on_arrays(op.integrated)


@register_funcify_default_op_cache_key(Faddeeva)
def _in_numba(op: Faddeeva, **kwargs: Any) -> Callable[..., Any]:
    def value(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        real, imag = np.empty(x.shape), np.empty(x.shape)
        for i in np.ndindex(x.shape):
            real[i], imag[i] = _value(x[i], y[i], _fused)
        return real, imag

    def integral(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        real = np.empty(x.shape)
        for i in np.ndindex(x.shape):
            real[i] = _integral(x[i], y[i], _fused, np.arctan)
        return real

    return numba_njit(integral if op.integrated else value)


def _instruction(a: Expression, b: Expression, c: Expression | float) -> Expression:
    return functions.fused(a, b, c if isinstance(c, Expression) else constant(c))


def _slope_at(x: Expression, y: Expression) -> tuple[Expression, Expression]:
    return _slope(x, y, _REAL(x, y), _IMAGINARY(x, y))


_REAL: functions.Function = functions.Function(
    lambda u, x, y: [_slope_at(x, y)[0], -_slope_at(x, y)[1]],
    formula=lambda x, y: _value(x, y, _instruction)[0],
)
_IMAGINARY: functions.Function = functions.Function(
    lambda v, x, y: _slope_at(x, y)[::-1], formula=lambda x, y: _value(x, y, _instruction)[1]
)
_INTEGRATED = functions.Function(
    lambda area, x, y: [_REAL(x, y), -_IMAGINARY(x, y)],
    formula=lambda x, y: _integral(x, y, _instruction, functions.arctan),
)


@translation.rule.register(Faddeeva)
def _compiled(
    op: Faddeeva, node: Apply, within: translation.Translation, *inputs: Array
) -> list[Array]:
    shape, values = within.broadcast(*inputs)
    parts = [_INTEGRATED] if op.integrated else [_REAL, _IMAGINARY]
    return [Array(shape, part(*values)) for part in parts]

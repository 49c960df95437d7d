"""The Faddeeva function w(x + iy) for y >= 0, and its integral, with gradients.

Both come from Weideman's rational series (SIAM J. Numer. Anal. 31, 1497, 1994), which can be
integrated term by term. The error is about 1e-15 of the largest value.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from bayeslogic.backend.native import compiled
from bayeslogic.compat.pytensor_internals import register_vectorised

_TERMS = 36
_L = np.sqrt(_TERMS / np.sqrt(2))


def _series() -> np.ndarray:
    """The coefficients, highest power first: Fourier coefficients of the mapped Gaussian."""
    angles = np.arange(1 - 2 * _TERMS, 2 * _TERMS) * np.pi / (2 * _TERMS)
    t = _L * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(_TERMS, 0, -1), angles))
    return waves @ (np.exp(-(t**2)) * (_L**2 + t**2)) / (4 * _TERMS)


_VALUE = _series()
_INTEGRAL = _VALUE / np.arange(_TERMS, 0, -1)


@partial(compiled, fastmath={"contract"})
def _evaluate(x: np.ndarray, y: np.ndarray, integrated: bool) -> tuple[np.ndarray, np.ndarray]:
    n = len(x)
    zr, zi, real, imag = np.empty(n), np.empty(n), np.zeros(n), np.zeros(n)
    for i in range(n):
        size = 1 / ((_L + y[i]) ** 2 + x[i] ** 2)
        zr[i], zi[i] = 2 * _L * (_L + y[i]) * size - 1, 2 * _L * x[i] * size
    # Horner's rule with the points innermost, so that the processor takes several at once.
    for c in _INTEGRAL if integrated else _VALUE:
        for i in range(n):
            a, b = real[i], imag[i]
            real[i], imag[i] = a * zr[i] - b * zi[i] + c, a * zi[i] + b * zr[i]
    for i in range(n):
        z, series = complex(zr[i], zi[i]), complex(real[i], imag[i])
        if integrated:
            w = 1j * (np.log(complex(_L + y[i], -x[i])) * np.pi**-0.5 - series * z * (1 / _L))
        else:
            inverse = (z + 1) * (0.5 / _L)
            w = (2 * series * inverse + np.pi**-0.5) * inverse
        real[i], imag[i] = w.real, w.imag
    return real, imag


class Faddeeva(Op):
    """The real and imaginary parts of w, or of an antiderivative, element by element."""

    __props__ = ("integrated",)

    def __init__(self, integrated: bool) -> None:
        self.integrated = integrated

    def make_node(self, x: TensorVariable, y: TensorVariable) -> Apply:
        x, y = pt.as_tensor(x), pt.as_tensor(y)
        x, y = pt.second(y, x), pt.second(x, y)
        return Apply(self, [x, y], [x.type(), x.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        x, y = (np.array(each, dtype=float).ravel() for each in inputs)
        for output, part in zip(outputs, _evaluate(x, y, self.integrated), strict=True):
            output[0] = part.reshape(inputs[0].shape)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[0], shapes[0]]

    def pullback(
        self, inputs: list[TensorVariable], outputs: list[TensorVariable], cotangents: list[Any]
    ) -> list[TensorVariable]:
        x, y = inputs
        if self.integrated:
            real, imag = faddeeva(x, y)
        else:
            u, v = outputs
            real, imag = 2 * (y * v - x * u), 2 * (np.pi**-0.5 - x * v - y * u)
        a, b = (c if isinstance(c, TensorVariable) else 0.0 for c in cotangents)
        return [a * real + b * imag, b * real - a * imag]


faddeeva, faddeeva_integral = Faddeeva(integrated=False), Faddeeva(integrated=True)


@register_vectorised(Faddeeva)
def _on_batches(op: Faddeeva, node: Apply, x: TensorVariable, y: TensorVariable) -> Apply:
    return op.make_node(x, y)


@register_funcify_default_op_cache_key(Faddeeva)
def _in_numba(op: Faddeeva, **kwargs: Any) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    integrated = op.integrated

    def call(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        real, imag = _evaluate(x.flatten(), y.flatten(), integrated)
        return real.reshape(x.shape), imag.reshape(x.shape)

    return numba_njit(call)

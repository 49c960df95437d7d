"""Many Gaussian lines as one operation, each evaluated only within its reach.

The cost of compiling does not grow with the number of lines, and that of a gradient grows only
with the points that they cover. The reach follows the parameters, and ends where a line has fallen
to 2e-22 of its highest value in the range.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from bayeslogic.backend.native import compiled

_REACH = 10.0
_ROOT_HALF_PI = math.sqrt(math.pi / 2)


@compiled
def _at(z: float, nearest: float) -> tuple[float, float, float]:
    """The height, the side of the mean, and the signed tail, over the height at ``nearest``."""
    height, side = math.exp(0.5 * (nearest * nearest - z * z)), 1.0 if z > 0 else -1.0
    if abs(z) < 30:
        tail = math.erfc(abs(z) * math.sqrt(0.5)) * _ROOT_HALF_PI
        return height, side, side * tail * (math.exp(0.5 * nearest * nearest) if nearest else 1.0)
    u = 1 / (z * z)
    series = 1 - u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u * (1 - 9 * u * (1 - 11 * u)))))
    return height, side, height * series / z


@compiled
def _between(a: float, b: float, at_a: tuple, at_b: tuple) -> tuple[float, float, float]:
    """The area from z = a to b, and sigma times its slopes in the mean and in sigma."""
    area = (at_b[1] - at_a[1]) * _ROOT_HALF_PI + (at_a[2] - at_b[2])
    return area, at_a[0] - at_b[0], a * at_a[0] - b * at_b[0]


@compiled
def _sweep(
    x: np.ndarray, ends: np.ndarray, lines: np.ndarray, binned: bool, cotangent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the lines; or, given a cotangent, its gradient in (yields, means, sigmas)."""
    is_gradient = len(cotangent) > 0
    values = np.zeros(0 if is_gradient else len(x) - binned)
    slopes = np.zeros(lines.shape)
    is_sorted = binned or _is_ascending(x)
    for k in range(lines.shape[1]):
        size, mean, sigma = lines[0, k], lines[1, k], lines[2, k]
        low, high = (ends[0] - mean) / sigma, (ends[1] - mean) / sigma
        nearest = min(max(0.0, low), high)
        total, by_mean, by_sigma = _between(low, high, _at(low, nearest), _at(high, nearest))
        reach = sigma * math.sqrt(nearest * nearest + _REACH * _REACH)
        start, stop = 0, len(x) - binned
        if is_sorted:
            start = max(np.searchsorted(x, mean - reach) - binned, 0)
            stop = min(np.searchsorted(x, mean + reach), stop)
        if start >= stop:
            continue
        z = (x[start] - mean) / sigma
        here, sums = _at(z, nearest), np.zeros(3)
        for i in range(start, stop):
            if binned:
                before, there, z = z, here, (x[i + 1] - mean) / sigma
                here = _at(z, nearest)
                parts = _between(before, z, there, here)
            elif abs(x[i] - mean) < reach:
                z = (x[i] - mean) / sigma
                height = math.exp(0.5 * (nearest * nearest - z * z)) / sigma
                parts = height, height * z, height * (z * z - 1)
            else:
                continue
            if is_gradient:
                for j in range(3):
                    sums[j] += cotangent[i] * parts[j]
            else:
                values[i] += size / total * parts[0]
        slopes[0, k] = sums[0] / total
        slopes[1, k] = size / (total * sigma) * (sums[1] - slopes[0, k] * by_mean)
        slopes[2, k] = size / (total * sigma) * (sums[2] - slopes[0, k] * by_sigma)
    return values, slopes


@compiled
def _is_ascending(x: np.ndarray) -> bool:
    descents = 0
    for i in range(1, len(x)):
        descents += x[i] < x[i - 1]
    return descents == 0


class _Sweep(Op):
    __props__ = ("binned",)

    def __init__(self, binned: bool) -> None:
        self.binned = binned


class GaussianLines(_Sweep):
    """``(x, range, lines)`` to the density at points x, or to the contents between edges x.

    ``lines`` has rows of yields, means and sigmas. Each line is normalised over the range.
    """

    gufunc_signature = "(n),(e),(p,k)->(m)"

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        x, ends, lines = (np.array(each, dtype=float, order="C") for each in inputs)
        outputs[0][0] = _sweep(x, ends, lines, self.binned, np.empty(0))[0]

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(shapes[0][0] - int(self.binned),)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False], [True]]

    def pullback(self, inputs: list[TensorVariable], outputs: object, cotangents: list) -> list:
        slopes = _Slopes(self.binned)(*inputs, cotangents[0])
        return [disconnected_type(), disconnected_type(), slopes]


class _Slopes(_Sweep):
    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [inputs[2].type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        x, ends, lines, cotangent = (np.array(each, dtype=float, order="C") for each in inputs)
        outputs[0][0] = _sweep(x, ends, lines, self.binned, cotangent)[1]

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [shapes[2]]


@register_funcify_default_op_cache_key(GaussianLines)
def _values_in_numba(op: GaussianLines, **kwargs: Any) -> Callable[..., np.ndarray]:
    binned = op.binned

    def call(x: np.ndarray, ends: np.ndarray, lines: np.ndarray) -> np.ndarray:
        return _sweep(x.copy(), ends.copy(), lines.copy(), binned, np.empty(0))[0]

    return numba_njit(call)


@register_funcify_default_op_cache_key(_Slopes)
def _slopes_in_numba(op: _Slopes, **kwargs: Any) -> Callable[..., np.ndarray]:
    binned = op.binned

    def call(x: np.ndarray, ends: np.ndarray, lines: np.ndarray, g: np.ndarray) -> np.ndarray:
        return _sweep(x.copy(), ends.copy(), lines.copy(), binned, g.copy())[1]

    return numba_njit(call)

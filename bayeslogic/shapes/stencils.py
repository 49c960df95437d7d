"""A Gauss rule around each of many points, laid end to end, as one operation.

Built of sorts, joins and reshapes on arrays of three dimensions, the same rules take several
times as long to compile.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from bayeslogic.backend.native import compiled
from bayeslogic.shapes.gauss_legendre import NODES, WEIGHTS

type Rules = tuple[np.ndarray, np.ndarray, np.ndarray]


@compiled
def _rules(x: np.ndarray, sigmas: np.ndarray, steps: np.ndarray, knots: np.ndarray) -> Rules:
    edges = np.empty(len(steps) + len(knots))
    size, k = len(x) * (len(edges) - 1) * len(NODES), 0
    nodes, weights, owners = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for i in range(len(x)):
        for j in range(len(edges)):
            edge = knots[j] if j < len(knots) else x[i] + sigmas[i] * steps[j - len(knots)]
            _insert(edges, j, edge if abs(edge) < np.inf else x[i])
        for j in range(len(edges) - 1):
            half = (edges[j + 1] - edges[j]) / 2
            for n in range(len(NODES)):
                nodes[k], weights[k] = edges[j] + half * (1 + NODES[n]), half * WEIGHTS[n]
                owners[k] = i
                k += 1
    return nodes, weights, owners


@compiled
def _insert(ordered: np.ndarray, length: int, value: float) -> None:
    while length and ordered[length - 1] > value:
        ordered[length] = ordered[length - 1]
        length -= 1
    ordered[length] = value


class Stencils(Op):
    """``(x, sigmas, steps, knots)`` to nodes, weights, and the index of the x that each serves.

    The cells of each x are divided at ``x + sigma * steps`` and at the knots. Gradients treat the
    rules as fixed.
    """

    __props__ = ()
    gufunc_signature = "(n),(n),(s),(k)->(m),(m),(m)"

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, [*map(pt.as_tensor, inputs)], [pt.dvector(), pt.dvector(), pt.lvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        rules = _rules(*(np.array(each, dtype=float, order="C") for each in inputs))
        for cell, each in zip(outputs, rules, strict=True):
            cell[0] = each

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        (points,), _, (steps,), (knots,) = shapes
        return [(points * (steps + knots - 1) * len(NODES),)] * 3

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * 3] * 4

    def pullback(self, inputs: object, outputs: object, cotangents: object) -> list[Any]:
        return [disconnected_type() for _ in range(4)]


stencils = Stencils()


@register_funcify_default_op_cache_key(Stencils)
def _in_numba(op: Stencils, **kwargs: Any) -> Callable[..., Rules]:
    def call(x: np.ndarray, sigmas: np.ndarray, steps: np.ndarray, knots: np.ndarray) -> Rules:
        return _rules(x.copy(), sigmas.copy(), steps.copy(), knots.copy())

    return numba_njit(call)

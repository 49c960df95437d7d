"""Integrals in a graph, by Gauss-Legendre rules on a mesh that follows the parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.backend.compiler import expressions, translation
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.rules import Rule, rule
from bayeslogic.compat.pytensor_internals import register_vectorised

type Curve = Callable[[TensorVariable], TensorVariable]
type Ends = tuple[TensorVariable, TensorVariable]

CELLS = 32
FINE_CELLS = 8192
"""The cells of the mesh against which an integral is checked."""
NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)
_FROM_AN_END = 4.0 ** -np.arange(3, 20)


def mirrored(steps: Sequence[float] | np.ndarray) -> np.ndarray:
    """Zero, and ``steps`` to both sides of it."""
    return np.concatenate([-np.asarray(steps)[::-1], [0.0], steps])


def mesh(ends: Ends, knots: Sequence[TensorLike], cells: int = CELLS) -> TensorVariable:
    """Even cells, divided at ``knots``, and ever finer towards the ends, where curves may soar."""
    low, high = ends
    length = high - low
    even = low + length * np.concatenate([np.linspace(0, 1, cells + 1), _FROM_AN_END])
    points = held(pt.concatenate([even, high - length * _FROM_AN_END[:8], *knots]))
    return held(pt.sort(pt.clip(pt.switch(pt.isnan(points), low, points), low, high)))


def gauss(edges: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Nodes and weights, on a new last axis, for each cell along the last axis of ``edges``."""
    lower, upper = edges[..., :-1, None], edges[..., 1:, None]
    return lower + (upper - lower) * ((1 + NODES) / 2), (upper - lower) * (WEIGHTS / 2)


def cell_integrals(f: Curve, edges: TensorVariable) -> TensorVariable:
    x, weights = gauss(edges)
    return pt.sum(weights * f(x.ravel()).reshape(x.shape), axis=-1)


def integrals(f: Curve, edges: TensorVariable, knots: Sequence[TensorLike]) -> TensorVariable:
    """The integral of ``f`` between each pair of ascending ``edges``."""
    fine = mesh((edges[0], edges[-1]), [edges, *knots])
    bins = pt.searchsorted(edges[1:-1], fine[:-1], side="right")
    # Added bin by bin, since differences of a running sum would lose the faint ones.
    return pt.inc_subtensor(pt.zeros_like(edges[1:])[bins], cell_integrals(f, fine))


def relative_error(f: Curve, ends: Ends, knots: Sequence[TensorLike]) -> TensorVariable:
    """The relative error of the integral on the usual mesh, judged by a much finer one."""
    usual = mesh(ends, knots)
    thirds = [usual[:-1] + (usual[1:] - usual[:-1]) * share for share in (0.01, 0.2, 0.6)]
    fine = cell_integrals(f, mesh(ends, [usual, *thirds], FINE_CELLS)).sum()
    return pt.abs(cell_integrals(f, usual).sum() - fine) / fine


def where_finite(f: Curve, x: TensorVariable, safe: TensorLike, otherwise: float) -> TensorVariable:
    """``f(x)``, or ``otherwise`` where that is not finite, with no NaN in the gradient.

    ``safe`` is a point at which ``f`` is finite.
    """
    is_finite = pt.abs(held(f(x))) < np.inf
    return pt.switch(is_finite, f(pt.switch(is_finite, x, safe)), otherwise)


class Held(Op):
    """A value that gradients treat as fixed. Rewrites would remove PyTensor's own such mark."""

    __props__ = ()

    def make_node(self, x: TensorVariable) -> Apply:
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0].copy()

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return shapes

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: object, outputs: object, cotangents: object) -> list[Any]:
        return [disconnected_type()]


held = Held()


@register_vectorised(Held)
def _on_batches(op: Held, node: Apply, x: TensorVariable) -> Apply:
    return op.make_node(x)


@rule.register(Held)
def _on_rows(op: Held, node: Apply) -> Rule:
    return np.asarray


@translation.rule.register(Held)
def _compiled(op: Held, node: Apply, within: translation.Translation, x: Array) -> Array:
    return Array(x.shape, expressions.held(x.value))


@register_funcify_default_op_cache_key(Held)
def _in_numba(op: Held, **kwargs: Any) -> Callable[[np.ndarray], np.ndarray]:
    def copy(x: np.ndarray) -> np.ndarray:
        return x.copy()

    return numba_njit(copy)

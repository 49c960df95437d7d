"""From the graph of a log density to a Python function that numba can compile.

Importing this loads PyTensor's numba backend, which a kernel from the disk cache does not need.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor import TensorVariable

from bayeslogic.backend.callbacks import Performer
from bayeslogic.backend.simd import vectorising
from bayeslogic.compat.linker_patches import (
    fallbacks_through,
    loop_bodies_inlined,
    operations_shared,
    python_source_of,
)


def translate(
    unknowns: Sequence[TensorVariable],
    data: Sequence[TensorVariable],
    parts: Sequence[TensorVariable],
    gradient: bool,
) -> tuple[Callable[..., tuple[np.ndarray]], bool]:
    """A function of the flat unknowns and the data, which gives the parts and then any gradient.

    With it comes whether it calls back into Python.
    """
    with pytensor.config.change_flags(traceback__limit=0):
        outputs = rewrite_graph(list(parts), include=("canonicalize", "stabilize"), clone=True)
        slopes = _slopes(outputs[0] + outputs[1], unknowns) if gradient else []
        x, pieces = _flat(unknowns)
        [stacked] = clone_replace([_joined([*outputs, *(slopes or [])])], pieces)
        with loop_bodies_inlined(), operations_shared(), fallbacks_through(Performer) as in_python:
            mode = vectorising().excluding("local_greedy_distributor")
            function = pytensor.function([x, *data], [stacked], mode=mode, on_unused_input="ignore")
    exact = python_source_of(function)
    # An inexact gradient slows NUTS down, but does not change what it samples.
    return _differenced(numba.njit(exact)) if slopes is None else exact, bool(in_python)


def _slopes(
    total: TensorVariable, unknowns: Sequence[TensorVariable]
) -> list[TensorVariable] | None:
    try:
        return pt.grad(total, list(unknowns), disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError, MethodNotDefined):
        return None


def _flat(
    unknowns: Sequence[TensorVariable],
) -> tuple[TensorVariable, dict[TensorVariable, TensorVariable]]:
    """One vector, and each unknown as a piece of it."""
    edges = [0, *accumulate(prod(each.type.shape) for each in unknowns)]
    x = pt.tensor(shape=(edges[-1],))
    return x, {
        each: x[start:stop].reshape(each.type.shape) if each.ndim else x[start]
        for each, start, stop in zip(unknowns, edges, edges[1:], strict=False)
    }


def _joined(graphs: list[TensorVariable]) -> TensorVariable:
    if any(each.ndim for each in graphs):
        return pt.concatenate([pt.stack(graphs[:2]), *(each.ravel() for each in graphs[2:])])
    return pt.stack(graphs)


def _differenced(parts: Callable[..., tuple[np.ndarray]]) -> Callable[..., tuple[np.ndarray]]:
    def with_gradient(*arguments: Any) -> tuple[np.ndarray]:
        x = arguments[0].copy()
        out = np.empty(2 + len(x))
        out[0], out[1] = parts(x, *arguments[1:])[0]
        for i, centre in enumerate(arguments[0]):
            step = 1e-6 * max(abs(centre), 1.0)
            x[i] = centre + step
            above = parts(x, *arguments[1:])[0].sum()
            x[i] = centre - step
            out[2 + i] = (above - parts(x, *arguments[1:])[0].sum()) / (2 * step)
            x[i] = centre
        return (out,)

    return with_gradient

"""From the graph of a log density to a Python function that numba can compile.

Importing this loads PyTensor's numba backend, which a kernel from the disk cache does not need.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from math import prod
from typing import Any
from unittest import mock

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Apply, Op, clone_replace, rewrite_graph
from pytensor.graph.utils import MethodNotDefined
from pytensor.link.numba.dispatch import basic
from pytensor.scalar import ScalarOp
from pytensor.tensor import TensorVariable

from bayeslogic.backend.callbacks import Performer
from bayeslogic.backend.simd import vectorising

_operations: LRUCache[object, Callable[..., Any]] = LRUCache(2048)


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
        with vectorising() as mode, _operations_shared(), _performing() as in_python:
            mode = mode.excluding("local_greedy_distributor")
            function = pytensor.function([x, *data], [stacked], mode=mode, on_unused_input="ignore")
    exact = function.vm.jit_fn.py_func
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


@contextmanager
def _operations_shared() -> Iterator[None]:
    """Compile each kind of operation once in a process, and none of them to disk.

    PyTensor wraps every node to cache it by itself, which doubles the wait for a new model and
    fills the disk. We cache whole kernels.
    """

    def shared(op: Op, node: Apply | None = None, **options: Any) -> tuple[Any, str | None]:
        function, key = basic.numba_funcify_and_cache_key(op, node=node, **options)
        if key is None or node is None:
            return function, key
        # Left unset, this is inherited from the first caller, and so the rounding of a kernel
        # would depend on which models the process had compiled before.
        getattr(function, "targetoptions", {}).setdefault("forceinline", isinstance(op, ScalarOp))
        # PyTensor's key leaves the kinds of the arguments to numba.
        types = [each.type for each in node.inputs]
        kinds = [(type(t), getattr(t, "dtype", None), getattr(t, "ndim", None)) for t in types]
        whole = key, pytensor.config.numba__fastmath, *kinds
        return _operations.setdefault(whole, function), key

    with mock.patch.object(basic, "numba_funcify_ensure_cache", shared):
        yield


@contextmanager
def _performing() -> Iterator[list[Op]]:
    """List the operations that have no numba code, and send their calls through ``callbacks``."""
    plain, listed = basic.generate_fallback_impl, []

    def fallback(op: Op, node: Apply, *rest: Any, **options: Any) -> Callable[..., Any]:
        listed.append(op)
        return plain(Performer(), node)

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith(basic.__package__) and hasattr(module, plain.__name__):
                stack.enter_context(mock.patch.object(module, plain.__name__, fallback))
        yield listed

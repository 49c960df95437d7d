"""Kernels by way of PyTensor's numba backend, for graphs that our own compiler cannot take.

They take seconds to compile, and are kept on disk.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import accumulate, batched
from math import prod
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from numba import types
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, clone_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor import TensorVariable

from bayeslogic import collector
from bayeslogic.backend import disk
from bayeslogic.backend.callbacks import PythonKernel
from bayeslogic.backend.fingerprint import Fingerprint, is_library_class, source_digest
from bayeslogic.backend.hoisting import Fixed, Hoisted
from bayeslogic.backend.interpret import called_safely, checks_as_zero_density
from bayeslogic.backend.native import Block, pointer
from bayeslogic.compat.pytensor_internals import python_source_of
from bayeslogic.errors import InputError
from bayeslogic.switches import ignoring_warnings

_SIGNATURE = types.void(*map(types.CPointer, (types.float64, types.float64, types.int64)))
_SOURCE = """
def kernel(x, out, table):
    try:
        results = graph(*((carray(x, ({size},)),){arrays}))[0]
        for i in range({width}):
            out[i] = results[i]
    except Exception:
        for i in range({width}):
            out[i] = nan

def raising(x, table):
    return graph(*((x,){arrays}))[0]
"""
# As in PyTensor: none of them assumes that numbers are finite.
_FAST_MATH = {"arcp", "contract", "afn", "reassoc", "nsz"}
_NOT_FOR_USERS = ".* should implement `pullback`|Numba will use object mode|PyTensor could not link"
_OWN_SOURCES = "backend.fallback", "backend.disk", "compat.numba_internals"

_kernels: LRUCache[str, tuple[Any, Fingerprint]] = LRUCache(256)


class Fallback:
    """The kernels of a graph. ``announce`` is called before any is compiled."""

    def __init__(
        self,
        parts: Sequence[TensorVariable],
        unknowns: Sequence[TensorVariable],
        announce: Callable[[], None],
    ) -> None:
        self._unknowns, self._announce = list(unknowns), announce
        self._size = sum(prod(each.type.shape) for each in unknowns)
        parts = checks_as_zero_density(parts)
        fixed = [x for x in Fixed(parts, unknowns).largest if isinstance(x, TensorVariable)]
        scalars = [each for each in fixed if not each.ndim and each.dtype in ("float64", "bool")]
        swaps = {each: each.type() for each in fixed if each not in scalars}
        # One vector compiles sooner than many arguments.
        packed = pt.stack([each.astype("float64") for each in scalars]) if scalars else pt.zeros(0)
        numbers, self._hoisted = pt.tensor(shape=(len(scalars),)), Hoisted([packed, *swaps])
        self._data = [numbers, *swaps.values()]
        for i, each in enumerate(scalars):
            swaps[each] = numbers[i] > 0 if each.dtype == "bool" else numbers[i]
        self._parts = clone_replace(parts, swaps)

    def block(self, inputs: Mapping[Variable, np.ndarray]) -> Block:
        """The table lists the address and the shape of each array."""
        pairs = zip(self._hoisted(inputs), self._data, strict=True)
        arrays = [np.require(value, like.dtype, "C") for value, like in pairs]
        entries = [n for each in arrays for n in (each.ctypes.data, *each.shape)]
        return Block(np.array(entries, dtype=np.int64), arrays)

    def kernel(self, gradient: bool) -> Any:
        inputs = [*self._unknowns, *self._data]
        leaves = {each: (i, each.type) for i, each in enumerate(inputs)}
        kinds = len(self._unknowns), [each.type for each in inputs]
        sources = [source_digest(f"bayeslogic.{name}") for name in _OWN_SOURCES]
        fingerprint = Fingerprint().add(pytensor.config.numba__fastmath, sources, gradient, kinds)
        if (key := fingerprint.add_graph(self._parts, leaves).digest) not in _kernels:
            # The fingerprint holds its foreign objects, so that their ids are not reused.
            _kernels[key] = self._loaded_or_compiled(gradient, fingerprint), fingerprint
        return _kernels[key][0]

    def _loaded_or_compiled(self, gradient: bool, fingerprint: Fingerprint) -> Any:
        key = None if fingerprint.foreign else fingerprint.digest
        calls_python = any(_is_pymcs_python(node.op) for node in toposort(self._parts))

        def stub(*arguments: Any) -> None:
            raise NotImplementedError

        # A hit in the disk cache skips the differentiation and the rewrites too.
        implementation = cache(lambda: self._implementation(gradient))
        options = {"fastmath": _FAST_MATH if pytensor.config.numba__fastmath else False}
        numba.extending.overload(stub, options, strict=False)(lambda *arguments: implementation())
        # Numba imports a cached function's module when it loads it.
        names = {"carray": numba.carray, "pointer": pointer, "np": np, "nan": np.nan}
        names |= {"graph": stub, "__name__": __name__}
        exec(self._source(gradient), names)
        # These warnings speak of libraries' insides, and a user can do nothing about them.
        quiet = ignoring_warnings(category=numba.NumbaWarning), ignoring_warnings(_NOT_FOR_USERS)
        with disk.turn(key), collector.paused(), quiet[0], quiet[1]:
            if not disk.holds(key, _SIGNATURE):
                implementation()
            if not calls_python and all(
                is_library_class(type(x)) and not hasattr(x, "perform") for x in fingerprint.foreign
            ):
                return disk.cfunc(names["kernel"], _SIGNATURE, key)
            vectors = types.float64[::1], types.int64[::1]
            return PythonKernel(
                numba.njit(vectors, error_model="numpy")(names["raising"]), self._size
            )

    def _source(self, gradient: bool) -> str:
        arrays, start = [], 0
        for each in self._data:
            shape = "".join(f"table[{start + 1 + axis}]," for axis in range(each.ndim))
            arrays.append(f"carray(pointer(table[{start}]), ({shape}), np.{each.dtype})")
            start += 1 + each.ndim
        # Python builds a call or tuple of over 30 items in a way that numba cannot follow.
        joined = "".join(f" + ({', '.join(some)},)" for some in batched(arrays, 25))
        return _SOURCE.format(width=2 + self._size * gradient, size=self._size, arrays=joined)

    def _implementation(self, gradient: bool) -> Callable[..., tuple[np.ndarray]]:
        """A function of the flat unknowns and the data, which gives the parts and any gradient."""
        self._announce()
        # PyTensor's cache of each node would double the wait, and has no bound.
        with pytensor.config.change_flags(traceback__limit=0, numba__cache=False):
            outputs = rewrite_graph(self._parts, include=("canonicalize", "stabilize"), clone=True)
            slopes = _slopes(outputs[0] + outputs[1], self._unknowns) if gradient else []
            x, pieces = _flat(self._unknowns)
            [stacked] = clone_replace([_joined([*outputs, *(slopes or [])])], pieces)
            mode = pytensor.compile.get_mode("NUMBA").excluding("local_greedy_distributor")
            mode = mode.register((called_safely(_has_numba_code, _is_pymcs_python), 100))
            try:
                made = pytensor.function(
                    [x, *self._data], [stacked], mode, on_unused_input="ignore"
                )
            except OSError as error:
                raise InputError(
                    f"PyTensor writes files to compile this model, but it could not ({error}). "
                    "Make room on the disk, or name another folder in the variable TMPDIR."
                ) from error
        exact = python_source_of(made)
        # An inexact gradient slows NUTS down, but does not change what it samples.
        return _differenced(numba.njit(exact)) if slopes is None else exact


def _has_numba_code(op: object) -> bool:
    from pytensor.link.numba.dispatch import numba_funcify

    return numba_funcify.dispatch(type(op)) is not numba_funcify.dispatch(object)


def _is_pymcs_python(op: object) -> bool:
    """An exception from such an Op would crash a C callback, as one from a user's would."""
    core = getattr(op, "core_op", op)
    return type(core).__module__.startswith("pymc.") and not _has_numba_code(core)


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

"""Compile log densities to kernels, once: they are kept in memory and on disk."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from math import prod
from typing import Any

import numba
import numpy as np
import pytensor
from cachetools import LRUCache
from numba import types
from pytensor.tensor import TensorVariable

from bayeslogic import collector, progress
from bayeslogic.backend import disk
from bayeslogic.backend.callbacks import PythonKernel
from bayeslogic.backend.fingerprint import Fingerprint, is_library_class, source_digest
from bayeslogic.backend.native import pointer
from bayeslogic.compat import flags  # noqa: F401 (flags acts on import)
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
_OWN_SOURCES = (
    *("backend.kernels", "backend.translation", "backend.simd", "backend.disk"),
    *("compat.linker_patches", "compat.numba_internals"),
)

_kernels: LRUCache[str, tuple[Any, Fingerprint]] = LRUCache(256)
_lock = threading.RLock()
compilations = 0
"""How many kernels this process has had to compile."""


@dataclass(frozen=True)
class Graph:
    """The log prior and the log likelihood, of unknowns of fixed shapes and of arrays of data."""

    unknowns: Sequence[TensorVariable]
    data: Sequence[TensorVariable]
    parts: Sequence[TensorVariable]

    @property
    def size(self) -> int:
        return sum(prod(each.type.shape) for each in self.unknowns)


def kernel(graph: Graph, gradient: bool) -> Any:
    """The kernel of a graph; ``native`` says how it is called."""
    inputs = [*graph.unknowns, *graph.data]
    leaves = {each: (i, each.type) for i, each in enumerate(inputs)}
    kinds = len(graph.unknowns), [each.type for each in inputs]
    fingerprint = Fingerprint().add(_toolchain(), gradient, kinds).add_graph(graph.parts, leaves)
    with _lock:
        if fingerprint.digest not in _kernels:
            # The fingerprint holds its foreign objects, so that their ids are not reused.
            _kernels[fingerprint.digest] = (
                _load_or_compile(graph, gradient, fingerprint),
                fingerprint,
            )
        return _kernels[fingerprint.digest][0]


@cache
def _toolchain() -> list[object]:
    sources = [source_digest(f"bayeslogic.{name}") for name in _OWN_SOURCES]
    return [pytensor.config.numba__fastmath, sources]


def _load_or_compile(graph: Graph, gradient: bool, fingerprint: Fingerprint) -> Any:
    key = None if fingerprint.foreign else fingerprint.digest
    has_own_op = not all(is_library_class(type(each)) for each in fingerprint.foreign)

    def stub(*arguments: Any) -> None:
        raise NotImplementedError

    # A hit in the disk cache skips the differentiation and the rewrites as well as the compiler.
    implementation = cache(lambda: _implementation(graph, gradient))
    options = {"fastmath": _FAST_MATH if pytensor.config.numba__fastmath else False}
    numba.extending.overload(stub, options, strict=False)(lambda *arguments: implementation()[0])
    # Numba imports a cached function's module when it loads it.
    names = {"carray": numba.carray, "pointer": pointer, "np": np, "nan": np.nan}
    names |= {"graph": stub, "__name__": __name__}
    exec(_source(graph, gradient), names)
    # These warnings speak of libraries' insides, and a user can do nothing about them.
    quiet = ignoring_warnings(category=numba.NumbaWarning), ignoring_warnings(_NOT_FOR_USERS)
    with disk.turn(key), collector.paused(), quiet[0], quiet[1]:
        if disk.holds(key, _SIGNATURE) or not (implementation()[1] or has_own_op):
            return disk.cfunc(names["kernel"], _SIGNATURE, key)
        vectors = types.float64[::1], types.int64[::1]
        return PythonKernel(numba.njit(vectors, error_model="numpy")(names["raising"]), graph.size)


def _source(graph: Graph, gradient: bool) -> str:
    arrays, start = [], 0
    for each in graph.data:
        shape = "".join(f"table[{start + 1 + axis}]," for axis in range(each.ndim))
        arrays.append(f"carray(pointer(table[{start}]), ({shape}), np.{np.dtype(each.dtype).name})")
        start += 1 + each.ndim
    # Python builds a call or tuple of over 30 items in a way that numba cannot follow.
    joined = "".join(f" + ({', '.join(some)},)" for some in batched(arrays, 25))
    return _SOURCE.format(width=2 + graph.size * gradient, size=graph.size, arrays=joined)


def _implementation(graph: Graph, gradient: bool) -> tuple[Callable[..., Any], bool]:
    global compilations
    compilations += 1
    progress.report("Compiling the model (once)")
    from bayeslogic.backend.translation import translate

    try:
        return translate(graph.unknowns, graph.data, graph.parts, gradient)
    except OSError as error:
        raise InputError(
            f"PyTensor writes temporary files to compile a model, but it could not ({error}). "
            "Make room on the disk, or name another folder in the variable TMPDIR."
        ) from error

"""Compile log densities to kernels, once: they are kept in memory and in PyTensor's disk cache."""

import platform
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import batched
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from filelock import FileLock
from numba import types
from pytensor.gradient import NullTypeGradError
from pytensor.graph import rewrite_graph
from pytensor.graph.utils import MethodNotDefined
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.tensor import TensorVariable

from bayeslogic import progress
from bayeslogic.compiled.fingerprint import Fingerprint, source_digest
from bayeslogic.compiled.native import pointer

_SIGNATURE = types.void(*map(types.CPointer, (types.float64, types.float64, types.int64)))
_SOURCE = """
def kernel(x, out, table):
    results = carray(out, ({width},))
    try:
        graph(*((results, carray(x, ({size},))){arrays}))
    except Exception:
        results[:] = nan
"""

_kernels: LRUCache[str, tuple[Any, Fingerprint]] = LRUCache(256)
_lock = threading.RLock()
compilations = 0
"""How many kernels this process has had to compile."""


def kernel(
    inputs: Sequence[TensorVariable], parts: Sequence[TensorVariable], gradient: bool
) -> Any:
    """The kernel (see ``native``) of the log prior and log likelihood in ``parts``.

    The first input is the flat vector of unknowns; the others are arrays of data.
    """
    leaves = {each: (i, each.type) for i, each in enumerate(inputs)}
    kinds = [each.type for each in inputs]
    fingerprint = Fingerprint().add(_toolchain(), gradient, kinds).add_graph(parts, leaves)
    with _lock:
        if fingerprint.digest not in _kernels:
            disk_key = None if fingerprint.foreign else f"bayeslogic{fingerprint.digest}"
            try:
                # Two compilations can round differently. Processes that take turns all get one,
                # and so the same draws from the same seed.
                with FileLock(NUMBA_CACHE_PATH / f"{disk_key}.lock") if disk_key else nullcontext():
                    made = _load_or_compile(inputs, parts, gradient, disk_key)
            except Exception:
                if disk_key is None:
                    raise
                # A damaged or read-only cache can fail in any way. Real faults raise again.
                with pytensor.config.change_flags(numba__cache=False):
                    made = _load_or_compile(inputs, parts, gradient, None)
            # The fingerprint holds its foreign objects, so that their ids are not reused.
            _kernels[fingerprint.digest] = made, fingerprint
        return _kernels[fingerprint.digest][0]


@cache
def _toolchain() -> list[object]:
    versions = [platform.python_version(), *(each.__version__ for each in (pytensor, numba, np))]
    sources = [source_digest(name) for name in (__name__, "bayeslogic.compiled.simd")]
    return [versions, pytensor.config.numba__fastmath, sources]


def _load_or_compile(
    inputs: Sequence[TensorVariable],
    parts: Sequence[TensorVariable],
    gradient: bool,
    disk_key: str | None,
) -> Any:
    def graph(*arguments: Any) -> None:
        raise NotImplementedError

    # Numba asks for the implementation only if the disk cache misses, so a hit skips the
    # differentiation and the graph rewrites as well as the compiler.
    implementation = cache(lambda: _implementation(inputs, parts, gradient))
    numba.extending.overload(graph, strict=False)(lambda *arguments: implementation())

    arrays, slot = [], 0
    for each in inputs[1:]:
        shape = "".join(f"table[{slot + 1 + axis}]," for axis in range(each.ndim))
        arrays.append(f"carray(pointer(table[{slot}]), ({shape}), np.{np.dtype(each.dtype).name})")
        slot += 1 + each.ndim
    size = inputs[0].type.shape[0]
    # Python builds a call or tuple of over 30 items in a way that numba cannot follow.
    joined = "".join(f" + ({', '.join(some)},)" for some in batched(arrays, 25))
    source = _SOURCE.format(width=2 + size * gradient, size=size, arrays=joined)
    names = {"carray": numba.carray, "pointer": pointer, "graph": graph, "np": np, "nan": np.nan}
    # Numba imports a cached function's module when it loads it.
    names["__name__"] = __name__
    function = compile_numba_function_src(source, "kernel", names, cache_key=disk_key)
    with warnings.catch_warnings():
        # These speak of libraries' insides, and there is nothing that a user can do about them.
        warnings.simplefilter("ignore", numba.NumbaWarning)
        warnings.filterwarnings("ignore", ".* should implement `pullback`")
        warnings.filterwarnings("ignore", "Numba will use object mode")
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        cached = disk_key is not None and pytensor.config.numba__cache
        return numba.cfunc(_SIGNATURE, cache=cached, error_model="numpy")(function)


def _implementation(
    inputs: Sequence[TensorVariable], parts: Sequence[TensorVariable], gradient: bool
) -> Callable[..., None]:
    global compilations
    compilations += 1
    progress.report("Compiling the model (once)")
    outputs = rewrite_graph(list(parts), include=("canonicalize", "stabilize"), clone=True)
    slope = _slope(outputs[0] + outputs[1], inputs[0]) if gradient else None
    stacked = pt.stack(outputs) if slope is None else pt.concatenate([pt.stack(outputs), slope])
    # Imported here, as it loads PyTensor's numba backend, which a cached kernel does not need.
    from bayeslogic.compiled.simd import vectorising

    with vectorising() as mode:
        function = pytensor.function(inputs, [stacked], mode=mode, on_unused_input="ignore")
    jitted = function.vm.jit_fn

    def exact(*arguments: Any) -> None:
        for i, value in enumerate(jitted(*arguments[1:])[0]):
            arguments[0][i] = value

    def by_differences(*arguments: Any) -> None:
        out, x = arguments[0], arguments[1].copy()
        out[0], out[1] = jitted(x, *arguments[2:])[0]
        for i, centre in enumerate(arguments[1]):
            step = 1e-6 * max(abs(centre), 1.0)
            x[i] = centre + step
            above = jitted(x, *arguments[2:])[0].sum()
            x[i] = centre - step
            out[2 + i] = (above - jitted(x, *arguments[2:])[0].sum()) / (2 * step)
            x[i] = centre

    # An inexact gradient slows NUTS down, but does not change what it samples.
    return by_differences if gradient and slope is None else exact


def _slope(total: TensorVariable, x: TensorVariable) -> TensorVariable | None:
    try:
        return pt.grad(total, x, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError, MethodNotDefined):
        return None

"""Calling compiled kernels by address, so that the code around them is compiled only once.

A kernel is ``void kernel(double* x, double* out, int64* table)``. It writes the log prior, the log
likelihood and, if it is a gradient kernel, the gradient of their sum. ``table`` leads to the data
that it reads.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bayeslogic import interrupts
from bayeslogic.backend import disk
from bayeslogic.backend.callbacks import Callback, PythonKernel
from bayeslogic.threads import in_slices

_VOID_POINTER = ir.IntType(8).as_pointer()
_ROWS_BETWEEN_INTERRUPTS = 8192
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}


def compiled(function: Callable[..., Any], fastmath: Collection[str] = ()) -> Any:
    """The decorator for our own numerical loops."""
    return disk.njit(function, fastmath=set(fastmath), **_OPTIONS)


inner = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
"""The same for those that Python never calls, and which then compile sooner."""


@intrinsic
def pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _VOID_POINTER)

    return types.voidptr(types.int64), generate


@intrinsic
def _call(typing_context: Any, address: Any, x: Any, out: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_VOID_POINTER] * 3)
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        builder.call(function, [builder.inttoptr(a, _VOID_POINTER) for a in arguments[1:]])

    return types.void(*[types.int64] * 4), generate


@inner
def run(address: int, table: int, x: np.ndarray, out: np.ndarray) -> float:
    """Run a kernel at one point. Returns the log density, with -inf in place of NaN and +inf."""
    _call(address, x.ctypes.data, out.ctypes.data, table)
    total = out[0] + out[1]
    return total if total < np.inf else -np.inf


@partial(compiled, fastmath={"reassoc", "contract"})
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """For short vectors, on which a call into BLAS costs more than the sum."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _run_rows(address: int, table: int, points: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        run(address, table, points[i], out[i])


class Block(NamedTuple):
    """A kernel's table, and any arrays to which that points."""

    table: np.ndarray
    arrays: Sequence[np.ndarray] = ()


class Bound:
    """A kernel with the data that it reads. Holding it keeps both addresses valid."""

    def __init__(self, kernel: Any, block: Block, width: int) -> None:
        if isinstance(kernel, PythonKernel):
            kernel = Callback(kernel, block.table, width)
        self._kernel, self._block, self._width = kernel, block, width
        self.address: int = kernel.address
        self.table: int = block.table.ctypes.data

    def check(self) -> None:
        """Raise what a user's function has raised. Whoever calls ``address`` must ask."""
        if isinstance(self._kernel, Callback):
            self._kernel.check()

    @interrupts.held
    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The kernel's output for each row of ``points``, on all cores."""
        points = np.require(points, float, ["C", "W"])
        out = np.empty((len(points), self._width))

        def work(rows: slice) -> None:
            _run_rows(self.address, self.table, points[start:][rows], out[start:][rows])

        for start in range(0, len(points), _ROWS_BETWEEN_INTERRUPTS):
            in_slices(work, min(_ROWS_BETWEEN_INTERRUPTS, len(points) - start), least=64)
            self.check()
            interrupts.check()
        return out

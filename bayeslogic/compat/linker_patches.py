"""Patches of PyTensor's numba backend, which are in force only while we compile.

They are process-wide: a compilation by the user in another thread meanwhile gets them too.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import pytensor
from cachetools import LRUCache
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic
from pytensor.scalar import ScalarOp

BEFORE_FUSION = 48.9
"""A position among PyTensor's rewrites: the last before elementwise loops are fused."""
_LOOP_BODIES = {"numba_composite", "scalar_core", "exp", "log", "log1p", "softplus", "sigmoid"}

_operations: LRUCache[object, Callable[..., Any]] = LRUCache(2048)


def python_source_of(function: Any) -> Callable[..., Any]:
    """The Python function that a ``pytensor.function`` in the numba mode would compile."""
    return function.vm.jit_fn.py_func


@contextmanager
def loop_bodies_inlined() -> Iterator[None]:
    """PyTensor has no setting for this, and a loop whose body is a call is not vectorised."""
    plain = basic.numba_njit

    def inlining(*args: Any, **options: Any) -> Any:
        if args and getattr(args[0], "__name__", "") in _LOOP_BODIES:
            options["forceinline"] = True
        return plain(*args, **options)

    with mock.patch.object(basic, "numba_njit", inlining):
        yield


@contextmanager
def operations_shared() -> Iterator[None]:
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
def fallbacks_through(performer: Callable[[], object]) -> Iterator[list[Op]]:
    """List the operations that have no numba code, and call a ``performer()`` in their place."""
    plain, listed = basic.generate_fallback_impl, []

    def fallback(op: Op, node: Apply, *rest: Any, **options: Any) -> Callable[..., Any]:
        listed.append(op)
        return plain(performer(), node)

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith(basic.__package__) and hasattr(module, plain.__name__):
                stack.enter_context(mock.patch.object(module, plain.__name__, fallback))
        yield listed

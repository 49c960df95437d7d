"""numba's compiler pipeline, its cache interface and its serialised machine code."""

import pickle
from collections.abc import Callable
from typing import Any, Protocol

import numba

# It makes the names of compiled symbols unique across processes.
import pytensor.link.numba.cache  # noqa: F401
from llvmlite.binding import Linkage
from numba.core import caching, ccallback, codegen, compiler, event, registry, serialize, sigutils


class Store(Protocol):
    """Where the machine code of one function is kept, by signature."""

    def read(self, signature: Any) -> bytes | None: ...

    def write(self, signature: Any, payload: bytes) -> None: ...


def njit(function: Callable[..., Any], store: Store, **options: Any) -> Any:
    """``numba.njit``, with ``store`` for its cache."""
    dispatcher = numba.njit(function, pipeline_class=_Compiler, **options)
    dispatcher._cache = _Cache(store)
    return dispatcher


def cfunc(function: Callable[..., Any], signature: Any, store: Store | None) -> Any:
    """``numba.cfunc``, with ``store`` for its cache."""
    parts = sigutils.normalize_signature(signature)
    made = ccallback.CFunc(function, parts, {}, {"error_model": "numpy"}, pipeline_class=_Compiler)
    if store is not None:
        made._cache = _Cache(store)
    made.compile()
    return made


def processor() -> tuple[str, ...]:
    """The processor and the features for which code is compiled."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


def before_each_pass(call: Callable[[], None]) -> None:
    """From now on, ``call`` before each pass of any compilation."""

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            call()

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:run_pass", Listener())


class _Library(codegen.JITCodeLibrary):
    """Code that calls only its own copies of other functions.

    The linker would prefer the copy that the process met first. That one was optimised apart and
    rounds differently, so fresh code and the same code from disk would give different draws.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._finalize_final_module()


class _Compiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = _Library(target.codegen(), "bayeslogic")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class _Cache(caching.NullCache):
    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        payload = self._store.read(signature)
        return payload and compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals and all(each.can_cache for each in result.lifted):
            self._store.write(signature, serialize.dumps(result._reduce()))

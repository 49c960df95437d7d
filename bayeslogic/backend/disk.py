"""Machine code on disk: checksummed, bounded, and shared safely between processes.

Numba's own cache has no bound, runs a damaged file as it is, and raises where it cannot write.
"""

import hashlib
import pickle
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor

# It makes the names of compiled symbols unique across processes.
import pytensor.link.numba.cache
from filelock import FileLock, Timeout
from llvmlite.binding import Linkage
from numba.core import caching, ccallback, codegen, compiler, event, registry, serialize, sigutils

from bayeslogic import interrupts
from bayeslogic.writing import write_whole

MOST_BYTES = 256 * 2**20
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 32


def folder() -> Path:
    return Path(pytensor.config.base_compiledir) / "bayeslogic"


def njit(function: Callable[..., Any], **options: Any) -> Any:
    """A jitted function of ours, with its code kept on disk."""
    dispatcher = numba.njit(function, pipeline_class=_Compiler, **options)
    dispatcher._cache = _Entries(lambda: key_of(function))
    return dispatcher


def key_of(function: Callable[..., Any]) -> str:
    """For a function of ours, which may inline any other in its package or in this one."""
    packages = Path(function.__code__.co_filename).parent, Path(__file__).parent
    return repr([function.__module__, function.__qualname__, *map(_digest_of, packages)])


def cfunc(function: Callable[..., Any], signature: Any, key: str | None) -> Any:
    """A C-callable function. It is kept on disk under ``key``, unless that is None."""
    options = {"error_model": "numpy"}
    parts = sigutils.normalize_signature(signature)
    made = ccallback.CFunc(function, parts, {}, options, pipeline_class=_Compiler)
    if key is not None:
        made._cache = _Entries(lambda: key)
    made.compile()
    return made


def holds(key: str | None, signature: Any) -> bool:
    """Whether ``cfunc`` will find its code on disk."""
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    return key is not None and _read(_path(key, signature, processor)) is not None


@contextmanager
def turn(key: str | None) -> Iterator[None]:
    """Wait for any other process that is compiling this, so that the work is done once."""
    lock = FileLock(_path(key).with_suffix(".lock"))
    try:
        with suppress(OSError):
            while key is not None and not lock.is_locked:
                interrupts.check()
                with suppress(Timeout):
                    lock.acquire(timeout=0.1)
        yield
    finally:
        lock.release()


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


class _BetweenPasses(event.Listener):
    """Lets Ctrl-C stop the compiler where a compilation error could, which it recovers from."""

    def on_start(self, _: event.Event) -> None:
        interrupts.check()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:run_pass", _BetweenPasses())


class _Entries(caching.NullCache):
    """One file for each signature of a function."""

    def __init__(self, key: Callable[[], str]) -> None:
        self._key = key

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        payload = _read(_path(self._key(), signature, context.codegen().magic_tuple()))
        return payload and compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or not all(each.can_cache for each in result.lifted):
            return
        path = _path(self._key(), signature, result.codegen.magic_tuple())
        with suppress(OSError):
            _write(path, serialize.dumps(result._reduce()))
            _prune()


def _path(*key: object) -> Path:
    versions = platform.python_version(), numba.__version__, np.__version__, pytensor.__version__
    return folder() / hashlib.sha256(repr((versions, key)).encode()).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        path.touch()
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole({path: _checksum(path, payload) + payload})


def _prune() -> None:
    """Delete the files that were used longest ago."""
    files, total = [(path.stat(), path) for path in folder().iterdir()], 0
    for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
        total += max(status.st_size, _BLOCK_BYTES)
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


@cache
def _digest_of(package: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(package.glob("*.py"))))).hexdigest()

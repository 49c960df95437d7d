"""Machine code on disk: checksummed, bounded, and shared safely between processes.

Numba's own cache has no bound, runs a damaged file as it is, and raises where it cannot write.
"""

import hashlib
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
from filelock import FileLock, Timeout

from bayeslogic import interrupts
from bayeslogic.compat import numba_internals
from bayeslogic.writing import write_whole

MOST_BYTES = 256 * 2**20
_BLOCK_BYTES = 4096
_CHECKSUM_BYTES = 32

# Ctrl-C stops the compiler only where a compilation error could, which it recovers from.
numba_internals.before_each_pass(interrupts.check)


def folder() -> Path:
    return Path(pytensor.config.base_compiledir) / "bayeslogic"


def njit(function: Callable[..., Any], **options: Any) -> Any:
    """A jitted function of ours, with its code kept on disk."""
    return numba_internals.njit(function, _Files(lambda: key_of(function)), **options)


def key_of(function: Callable[..., Any]) -> str:
    """For a function of ours, which may inline any other in its package or in this one."""
    files = function.__code__.co_filename, __file__, numba_internals.__file__
    packages = [Path(file).parent for file in files]
    return repr([function.__module__, function.__qualname__, *map(_digest_of, packages)])


def cfunc(function: Callable[..., Any], signature: Any, key: str | None) -> Any:
    """A C-callable function. It is kept on disk under ``key``, unless that is None."""
    return numba_internals.cfunc(function, signature, None if key is None else _Files(lambda: key))


def holds(key: str | None, signature: Any) -> bool:
    """Whether ``cfunc`` will find its code on disk."""
    return key is not None and _Files(lambda: key).read(signature) is not None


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


class _Files:
    """One file for each signature of a function. The key is computed only when it is needed."""

    def __init__(self, key: Callable[[], str]) -> None:
        self._key = key

    def read(self, signature: Any) -> bytes | None:
        return _read(self._path(signature))

    def write(self, signature: Any, payload: bytes) -> None:
        with suppress(OSError):
            _write(self._path(signature), payload)
            _prune()

    def _path(self, signature: Any) -> Path:
        return _path(self._key(), signature, numba_internals.processor())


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

"""Ctrl-C, delivered only at moments from which Python recovers.

Python raises KeyboardInterrupt between any two bytecodes. In an import that leaves half a module
behind, in the compiler a lock that is never released, and in a finaliser or a callback from C it is
ignored. There we only note the request, and the next ``check`` raises it.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from types import FrameType

_IMPORTING = {"importlib", "_frozen_importlib"}
_FRAGILE = {*_IMPORTING, "numba", "llvmlite", "contextlib", __name__}
_INSISTENT_SECONDS = 10.0
"""A second Ctrl-C this long after the first is raised wherever it falls."""


@dataclass
class _Request:
    outside: set[FrameType]
    """The frames that were running when the guard began."""
    time: float | None = None

    def is_within(self, modules: set[str], frame: FrameType | None) -> bool:
        names = (f.f_globals.get("__name__", "") for f in _stack(frame) if f not in self.outside)
        return any(name in modules or str(name).partition(".")[0] in modules for name in names)


_request: ContextVar[_Request | None] = ContextVar("interrupt", default=None)


@contextmanager
def guarded() -> Iterator[None]:
    """Inside the block, Ctrl-C waits for a safe moment, and is never lost.

    A program that handles the signal in its own way is left to do so.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    request = _Request({f for f in _stack(sys._getframe(1)) if f.f_code.co_name != "__enter__"})

    def handle(number: int, frame: FrameType | None) -> None:
        request.time = request.time or time.monotonic()
        is_insistent = time.monotonic() > request.time + _INSISTENT_SECONDS
        if is_insistent or not request.is_within(_FRAGILE, frame):
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    token = _request.set(request)
    try:
        yield
    except Exception:
        # Libraries turn an interruption into errors of their own.
        if request.time is None:
            raise
    finally:
        _request.reset(token)
        request.outside.clear()
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if request.time is not None:
        raise KeyboardInterrupt


def check() -> None:
    """Raise a Ctrl-C that is waiting, in any thread that shares the guarded context."""
    request = _request.get()
    if request and request.time and not request.is_within(_IMPORTING, sys._getframe()):
        raise KeyboardInterrupt


def held[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """``function``, which Ctrl-C stops only where it calls ``check``, or at its end."""

    @wraps(function)
    def whole(*arguments: P.args, **options: P.kwargs) -> T:
        # This module is in _FRAGILE, so Ctrl-C waits while this frame is on the stack.
        result = function(*arguments, **options)
        check()
        return result

    return whole


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back

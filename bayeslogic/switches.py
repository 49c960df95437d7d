"""Settings of the whole process, changed for a while by threads that may overlap.

Saving and restoring is not enough: a thread that begins second and ends last would put back the
first one's change, for good.
"""

import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import wraps

type Switch = Callable[[], AbstractContextManager[object]]


def shared_by_threads(switch: Switch) -> Switch:
    """``switch``, entered by the first block to begin and left by the last to end."""
    lock, stack, users = threading.RLock(), ExitStack(), 0

    @wraps(switch)
    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(switch())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return shared


class _InThread:
    """A pattern for a warning filter, which matches only in one thread."""

    def __init__(self, pattern: str) -> None:
        self.pattern, self.thread = pattern, threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread and bool(re.match(self.pattern, text))


@contextmanager
def ignoring_warnings(message: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore these warnings in this thread. Unlike ``catch_warnings``, it touches nothing else."""
    pattern = _InThread(message)
    entry = "ignore", pattern, category, None, 0
    warnings.filters.insert(0, entry)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        # Another thread may hold a copy of the filters, and put it back later.
        pattern.thread = 0
        with suppress(ValueError):
            warnings.filters.remove(entry)  # type: ignore[attr-defined]

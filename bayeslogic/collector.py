"""Pause the garbage collector, whose passes slow down large imports and compilations."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from bayeslogic.switches import shared_by_threads


@shared_by_threads
@contextmanager
def paused() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()

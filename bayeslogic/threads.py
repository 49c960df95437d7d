"""Spread compiled work, which releases the interpreter lock, over this process's cores."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise

from threadpoolctl import ThreadpoolController

from bayeslogic import interrupts
from bayeslogic.switches import shared_by_threads

_limit: ContextVar[int | None] = ContextVar("cores", default=None)


def cores() -> int:
    """How many threads the current job may keep busy."""
    affinity = getattr(os, "sched_getaffinity", None)
    return _limit.get() or (len(affinity(0)) if affinity else os.cpu_count() or 1)


@contextmanager
def limited_to(count: int) -> Iterator[None]:
    """Use ``count`` threads inside the block, as a worker among many should."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@interrupts.held
def in_slices[T](work: Callable[[slice], T], n: int, least: int = 1) -> list[T]:
    """``work`` on slices that cover ``range(n)``: one a core, each at least ``least`` long."""
    count = max(1, min(cores(), n // least))
    first, *rest = (slice(a * n // count, b * n // count) for a, b in pairwise(range(count + 1)))
    # NumPy keeps its error state in the context.
    futures = [_pool(os.getpid()).submit(copy_context().run, work, part) for part in rest]
    try:
        return [work(first), *(future.result() for future in futures)]
    finally:
        # After an error the other threads may still be reading the caller's memory.
        for future in futures:
            future.exception()


@shared_by_threads
def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS to one thread: on small matrices its idle threads spin on our cores."""
    return _blas().limit(limits=1, user_api="blas")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One for each process, since a fork inherits the pool but not its threads.
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="bayeslogic")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()

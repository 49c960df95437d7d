"""Other people's executors, behind the standard library's one interface."""

from concurrent.futures import Executor
from typing import Any

from bayeslogic.errors import InputError


def standard(executor: Any) -> Executor:
    """A ``concurrent.futures`` executor as it is, or that of a Dask client."""
    if isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        # Dask would otherwise hash the arguments, and answer a repeated call from memory.
        return executor.get_executor(pure=False)
    raise InputError(
        "executor is a dask.distributed.Client or a concurrent.futures executor, but it is "
        f"{executor!r:.80}. For a Dask cluster or its address, pass Client(cluster)."
    )

"""Jobs spread over an executor. A job that fails, or that kills its worker, costs no other."""

import copyreg
import io
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle
import loky
from pytensor.compile.ops import FromFunctionOp

from bayeslogic import executors, interrupts, progress
from bayeslogic.errors import BayesLogicError, InputError
from bayeslogic.results.checkpoint import Row
from bayeslogic.studies import modules
from bayeslogic.threads import cores, limited_to, serial_blas

type Task = Callable[[Any, int], Row]
"""From a data set and a seed to a row of the table."""

_IDLE_SECONDS = 300
_MOST_WAITING = 10_000
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_DEATHS = ("TerminatedWorkerError", "KilledWorker")
"""The errors by which loky and Dask tell of a worker's death. Both replace the worker."""
_DIED = {"error": "Its worker process died, perhaps for lack of memory."}


class Job(NamedTuple):
    key: Hashable
    data: Any
    seed: int


def finished(task: Task, jobs: list[Job], executor: Any) -> Iterator[tuple[Job, Row]]:
    """Each job once, with its row, in the order in which they finish."""
    if executor is not None:
        return _on_given(task, jobs, executors.standard(executor))
    if min(cores(), len(jobs)) > 1:
        return _on_all_cores(_portable(partial(_as_here, modules.settings(), task)), deque(jobs))
    return ((job, _attempt(task, job.data, job.seed)) for job in jobs)


def _attempt(task: Task, data: Any, seed: int) -> Row:
    try:
        with limited_to(1), serial_blas(), progress.listening(lambda stage, fraction: None):
            return task(data, seed)
    except BayesLogicError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _as_here(settings: modules.Settings, task: Task, data: Any, seed: int) -> Row:
    modules.adopt(settings)
    return task(data, seed)


def _portable(task: Task) -> Task:
    """One that any executor can send, even if it holds lambdas or a notebook's functions."""
    try:
        _Pickler(file := io.BytesIO()).dump(task)
    except Exception as error:
        raise _unreachable(error) from error
    return partial(_attempt_pickled, file.getvalue())


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        # PyTensor sends only the name of what wrap_py made, which a worker cannot look up.
        if type(thing) is FromFunctionOp:
            return copyreg.__newobj__, (FromFunctionOp,), vars(thing)  # type: ignore[attr-defined]
        return super().reducer_override(thing)


def _attempt_pickled(pickled: bytes, data: Any, seed: int) -> Row:
    return _attempt(_unpickled(pickled), data, seed)


# A worker keeps its task, and with it whatever the task has built.
_unpickled = lru_cache(maxsize=2)(cloudpickle.loads)


def _completed(
    pool: Executor, task: Task, waiting: deque[Job], at_once: int
) -> Iterator[tuple[Job, Future[Row]]]:
    """It takes jobs from ``waiting`` until there are none, or until the pool breaks."""
    running: dict[Future[Row], Job] = {}
    done: SimpleQueue[Future[Row]] = SimpleQueue()
    try:
        while waiting or running:
            interrupts.check()
            if waiting and len(running) < at_once and done.empty():
                try:
                    future = interrupts.held(pool.submit)(task, waiting[0].data, waiting[0].seed)
                except BrokenExecutor as error:
                    if not running and type(error).__name__ not in _DEATHS:
                        raise
                    at_once = 0
                else:
                    running[future] = waiting.popleft()
                    future.add_done_callback(done.put)
            elif running:
                future = done.get()
                yield running.pop(future), future
            else:
                return
    finally:
        for future in running:
            future.cancel()


def _on_given(task: Task, jobs: list[Job], pool: Executor) -> Iterator[tuple[Job, Row]]:
    sent = partial(_attempt, task) if isinstance(pool, ThreadPoolExecutor) else _portable(task)
    try:
        yield from _isolating_deaths(lambda: pool, sent, deque(jobs), _MOST_WAITING)
    except Exception as error:
        raise _unreachable(error) from error


def _on_all_cores(task: Task, waiting: deque[Job]) -> Iterator[tuple[Job, Row]]:
    used: list[Any] = []

    @interrupts.held
    def pool() -> Executor:
        used[:] = [_pool()]
        return used[0]

    try:
        yield from _isolating_deaths(pool, task, waiting, 2 * cores())
    except BaseException as error:
        for each in used:
            each.shutdown(kill_workers=True)
        if isinstance(error, Exception):
            raise _unreachable(error) from error
        raise


def _isolating_deaths(
    pool: Callable[[], Executor], task: Task, waiting: deque[Job], at_once: int
) -> Iterator[tuple[Job, Row]]:
    """A worker's death fails other jobs too. Run alone, each shows whether it was the cause."""
    suspects: deque[Job] = deque()
    while waiting or suspects:
        is_alone = not waiting
        jobs = deque([suspects.popleft()]) if is_alone else waiting
        for job, future in _completed(pool(), task, jobs, at_once):
            if type(future.exception()).__name__ not in _DEATHS:
                yield job, future.result()
            elif is_alone:
                yield job, _DIED
            else:
                suspects.append(job)
        suspects.extend(jobs if is_alone else ())


def _pool() -> Any:
    """The same workers as last time, with what they have compiled, unless they are out of date."""
    return loky.get_reusable_executor(
        cores(),
        timeout=_IDLE_SECONDS,
        env=_ONE_THREAD,
        initializer=_enter,
        initargs=(os.getcwd(), list(sys.path), modules.last_edit()),
    )


def _enter(folder: str, path: list[str], last_edit: float) -> None:
    """Workers are replaced when the arguments change, so none runs a module's earlier version."""
    # Ctrl-C reaches every process of a terminal or a notebook, and the caller stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.chdir(folder)
    sys.path[:] = path


def _unreachable(error: Exception) -> InputError:
    return InputError(
        f"The workers could not run the study ({type(error).__name__}: {error}). They must be "
        "running, the factory and the data must be picklable, and bayeslogic and the factory's "
        "modules must be installed for them. With checkpoint=, finished fits are kept."
    )

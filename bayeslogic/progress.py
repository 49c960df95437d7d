"""One progress bar for whatever is slow. It appears after a second, on standard error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from bayeslogic import interrupts

type Listener = Callable[[str, float | None], None]

_PATIENCE_SECONDS = 1.0
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(stage: str, fraction: float | None = None) -> None:
    """Say what is being done, and how much of it is finished if that is known."""
    interrupts.check()
    if listener := _listener.get():
        listener(stage, fraction)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send reports to ``listener`` in place of a bar. By raising, it cancels the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def shown() -> Iterator[None]:
    """The block of any slow work: it has a bar unless somebody listens, and Ctrl-C is safe."""
    with interrupts.guarded(), nullcontext() if _listener.get() else _bar():
        yield


@contextmanager
def _bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task("Working", total=None)

    def update(stage: str, fraction: float | None) -> None:
        bar.tasks[0].total = None if fraction is None else 1
        bar.update(task, description=stage, completed=fraction or 0)

    timer = threading.Timer(_PATIENCE_SECONDS, bar.start)
    timer.start()
    try:
        with listening(update):
            yield
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()

"""What an explorer knows, apart from any widget: its settings, and the work done on them."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayeslogic import progress
from bayeslogic.errors import BayesLogicError
from bayeslogic.inference.options import chosen_seed
from bayeslogic.results.comparison import Comparison
from bayeslogic.results.display import Summary
from bayeslogic.results.posterior import Posterior

type Stage = Callable[[], Any]

COMPILING = "Compiling"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shown:
    """A posterior with its summary, which is slow enough to be made in the background too."""

    posterior: Posterior
    summary: Summary

    @classmethod
    def of(cls, posterior: Posterior) -> "Shown":
        # Spectra keep their curves, so that drawing, which holds the lock, need not compute them.
        for spectrum in posterior.spectra.values():
            spectrum.predict()
        return cls(posterior, posterior.summary())


@dataclass(frozen=True)
class ComparedPins:
    """The comparison of those models that have an evidence, and the refusals of the others."""

    comparison: Comparison | None
    refusals: Mapping[str, Exception]


@dataclass(frozen=True)
class Snapshot[S]:
    """Settings, and only such results as belong to them.

    A result is None until it is known, and is the exception if it was refused.
    """

    settings: S
    preview: Shown | Exception | None = None
    fit: Shown | Exception | None = None
    odds: Comparison | Exception | None = None
    pinned: ComparedPins | Exception | None = None
    checksum: str | Exception | None = None
    stage: str = ""
    is_done: bool = False


class _Superseded(BaseException):
    """Not an Exception, so that no engine takes it for a failure to be worked around."""


class State[S](ABC):
    """Settings that change at once, and results that follow from a thread. The newest wins.

    Attributes
    ----------
    snapshot
        The settings, and what is known for them so far.
    listeners
        Each is called with every new snapshot, in order, from whichever thread made it.
    """

    def __init__(self, settings: S, seed: int | None) -> None:
        self.seed = chosen_seed(seed)
        self.listeners: list[Callable[[Snapshot[S]], None]] = []
        self.lock = threading.Condition()
        self._is_working = False
        self._request(Snapshot(settings))

    @property
    def settings(self) -> S:
        return self.snapshot.settings

    @property
    def result(self) -> Posterior:
        """The full posterior for the current settings. It waits for it, and raises its refusal."""
        return self._awaited("fit").posterior

    @property
    def code(self) -> str:
        """A script that reproduces the results, and refuses any other data."""
        with self.lock:
            return str(self.lock.wait_for(lambda: self.code_of(self.snapshot)))

    @abstractmethod
    def code_of(self, snapshot: Snapshot[S]) -> str | None:
        """The script for a snapshot, or None if it cannot be written yet."""

    def wait(self) -> Snapshot[S]:
        """The snapshot, once all the work on it is done."""
        with self.lock:
            self.lock.wait_for(lambda: self.snapshot.is_done)
            return self.snapshot

    def return_to(self, snapshot: Snapshot[S]) -> None:
        """Take up earlier settings again, with what was known for them."""
        self._request(replace(snapshot, stage="", is_done=False))

    @abstractmethod
    def _steps(self, settings: S) -> Iterator[tuple[str, Stage]]:
        """The fields of the snapshot to fill, in order, each with the work that gives it."""

    def _awaited(self, field: str) -> Any:
        with self.lock:
            self.lock.wait_for(lambda: getattr(self.snapshot, field) or self.snapshot.is_done)
            found = getattr(self.snapshot, field)
        if isinstance(found, Exception):
            raise found
        return found

    def _request(self, snapshot: Snapshot[S]) -> None:
        with self.lock:
            self._set(snapshot)
            if not self._is_working:
                self._is_working = True
                threading.Thread(target=self._work, name="bayeslogic explorer").start()

    def _set(self, snapshot: Snapshot[S]) -> None:
        self.snapshot = snapshot
        self.lock.notify_all()
        for listener in self.listeners:
            try:
                listener(snapshot)
            except Exception:
                # Whoever waits for a result must get it, even if it cannot be drawn.
                _log.exception("The explorer could not show its state")

    def _work(self) -> None:
        while True:
            with self.lock:
                if self.snapshot.is_done or not threading.main_thread().is_alive():
                    self._is_working = False
                    return
                snapshot = self.snapshot
            try:
                self._fill(snapshot)
            except _Superseded:
                continue

    def _fill(self, start: Snapshot[S]) -> None:
        settings = start.settings

        def publish(**fields: Any) -> None:
            with self.lock:
                if self.settings is not settings or not threading.main_thread().is_alive():
                    raise _Superseded
                if any(getattr(self.snapshot, k) != value for k, value in fields.items()):
                    self._set(replace(self.snapshot, **fields))

        def listen(stage: str, _fraction: float | None) -> None:
            if not stage.startswith(COMPILING):
                return publish(stage=stage)
            # A compilation is not cancelled: the newer settings most likely need it too.
            with self.lock:
                return self._set(replace(self.snapshot, stage=stage))

        steps = {name: step for name, step in self._steps(settings) if not getattr(start, name)}
        with progress.listening(listen):
            for number, (field, step) in enumerate(steps.items(), 1):
                publish(**{field: outcome(step)}, stage="", is_done=number == len(steps))
        publish(stage="", is_done=True)


def outcome(step: Stage) -> Any:
    """What a step returns or raises."""
    try:
        return step()
    except BayesLogicError as refusal:
        # Its frames would keep the engines' arrays alive.
        return refusal.with_traceback(None)
    except Exception as error:
        return error

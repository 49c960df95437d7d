"""Events that are never all in memory: only sums over them are, taken chunk by chunk."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import batched
from typing import Any, Protocol

import numpy as np

from bayeslogic import progress
from bayeslogic.data.arrays import Array, finite_vector
from bayeslogic.data.ranges import within
from bayeslogic.errors import DataError
from bayeslogic.threads import limited_to

type Work = Callable[[Array], Any]
"""From some events to a result that can be added to that of others."""

STAGE = "Passing over the events"
_AT_ONCE = 1 << 20
_SAMPLE = 4096
_ADDED_AT_ONCE = 8


class ChunkSource(Protocol):
    def total(self, work: Work) -> Any:
        """The sum of ``work`` over all chunks, always in the same order."""


def summed(work: Work, chunks: Iterable[Array]) -> Any:
    """The sum of ``work`` over some chunks, on one core. Large chunks are taken in pieces."""
    pieces = (c[start : start + _AT_ONCE] for c in chunks for start in range(0, len(c), _AT_ONCE))
    with limited_to(1):
        return sum(map(work, pieces), work(np.empty(0)))


def checksum(values: Array) -> int:
    """Of the values in any order. Those of parts add up, modulo 2**64."""
    bits = values.view(np.uint64)
    mixed = bits ^ (bits >> np.uint64(29))
    return (int(mixed.sum()) + 2 * int(mixed @ mixed)) % 2**64


@dataclass(frozen=True)
class Overview:
    """What the first pass learns. ``sample`` holds about one event in ``stride``."""

    low: float = np.inf
    high: float = -np.inf
    sample: Array = field(default_factory=lambda: np.empty(0))
    stride: int = 1

    @classmethod
    def of(cls, values: Array) -> "Overview":
        stride = 1 << (len(values) // _SAMPLE).bit_length()
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(low, high, values[::stride].copy(), stride)

    def __add__(self, other: "Overview") -> "Overview":
        stride = max(self.stride, other.stride)
        sample = np.concatenate([each.sample[:: stride // each.stride] for each in (self, other)])
        step = 1 if len(sample) < _SAMPLE else 2
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Overview(low, high, sample[::step], stride * step)


@dataclass(frozen=True)
class _Pass:
    """A pass's result, and which events it saw."""

    result: Any
    count: int
    dropped: int
    checksum: int

    @classmethod
    def of(cls, work: Work, intervals: Array | None, values: Array) -> "_Pass":
        kept = values
        if intervals is not None and not (inside := within(intervals, values, values)).all():
            kept = values[inside]
        kept = np.ascontiguousarray(kept)
        return cls(work(kept), len(kept), len(values) - len(kept), checksum(kept))

    def __add__(self, other: "_Pass") -> "_Pass":
        counts = self.count + other.count, self.dropped + other.dropped
        return _Pass(self.result + other.result, *counts, (self.checksum + other.checksum) % 2**64)


@dataclass(frozen=True)
class Stream:
    """The events of ``source`` that lie in ``intervals``. A loaded result has no source."""

    source: ChunkSource | None
    intervals: Array | None
    overview: Overview
    count: int
    dropped: int
    checksum: int

    @classmethod
    def over(cls, source: ChunkSource, intervals: Array | None) -> "Stream":
        """After one pass, which also checks every value."""
        seen = _passed(source, intervals, Overview.of)
        return cls(source, intervals, seen.result, seen.count, seen.dropped, seen.checksum)

    def reachable(self) -> ChunkSource:
        if self.source is None:
            raise DataError(
                "This needs the events, but they were streamed, and a saved result does not hold "
                "them. Read and fit them again."
            )
        return self.source

    def total(self, work: Work) -> Any:
        """One more pass."""
        seen = _passed(self.reachable(), self.intervals, work)
        if (seen.count, seen.checksum) != (self.count, self.checksum):
            raise DataError(
                f"Streamed events must stay as they are, but the {self.count:,} that were first "
                f"read differ from the {seen.count:,} that are there now. Read them again, once "
                "nothing is writing to them."
            )
        return seen.result


def _passed(source: ChunkSource, intervals: Array | None, work: Work) -> _Pass:
    with progress.shown():
        progress.report(STAGE)
        return source.total(partial(_Pass.of, work, intervals))


@dataclass(frozen=True)
class DaskSource:
    """A Dask array or series. It is computed by the current client, or else in threads."""

    collection: Any

    def total(self, work: Work) -> Any:
        from dask import delayed

        blocks = self.collection.to_delayed()
        blocks = blocks.flat if isinstance(blocks, np.ndarray) else blocks
        of_block = delayed(partial(_of_block, work))
        sums = [of_block(index, block) for index, block in enumerate(blocks)]
        while len(sums) > 1:
            sums = [delayed(_added)(*some) for some in batched(sums, _ADDED_AT_ONCE)]
        return sums[0].compute()


def _of_block(work: Work, index: int, block: Any) -> Any:
    return summed(work, [finite_vector(f"Events in Dask chunk {index}", block)])


def _added(*parts: Any) -> Any:
    return reduce(operator.add, parts)

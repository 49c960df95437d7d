"""Histograms of events, which may have been rounded before they were stored."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslogic.spectrum.data import Counts, Events
from bayeslogic.threads import in_slices

_SAMPLE = 4096
_TELLING_TIES = 5


class Lattice(NamedTuple):
    """The spacing of the values, zero if they show none, and one of them."""

    step: float = 0.0
    origin: float = 0.0


def rounding_step(values: np.ndarray) -> Lattice:
    sample = np.sort(values[:: 1 + len(values) // _SAMPLE])
    gaps = np.diff(sample)
    if np.sum(gaps == 0) < _TELLING_TIES or not gaps.any():
        return Lattice()
    # Single-precision storage makes the gaps uneven; their mean is still the step.
    smallest = gaps[gaps > 0].min()
    return Lattice(
        float(gaps[(gaps > 0) & (gaps < 1.5 * smallest)].mean()), float(sample[len(sample) // 2])
    )


def on_lattice(edges: np.ndarray, lattice: Lattice) -> np.ndarray:
    """Inner edges moved to halfway between lattice points, lest the bins beat against them."""
    step, origin = lattice
    if not step:
        return edges
    moved = origin + step * (np.floor((edges[1:-1] - origin) / step) + 0.5)
    inner = moved[(moved > edges[0] + step / 2) & (moved < edges[-1] - step / 2)]
    return np.unique([edges[0], *inner, edges[-1]])


def even_edges(intervals: np.ndarray, bins: int) -> list[np.ndarray]:
    """The edges in each interval, of about so many bins in all."""
    lengths = np.diff(intervals).ravel()
    shares = np.maximum(1, np.round(bins * lengths / lengths.sum())).astype(int)
    return [
        np.unique(np.linspace(a, b, n + 1)) for (a, b), n in zip(intervals, shares, strict=True)
    ]


def histogram(events: Events, bins: int) -> Counts:
    """The events in about so many even bins, none of which lies in a gap of the range."""
    lattice = rounding_step(events.sample)
    pieces = [on_lattice(edges, lattice) for edges in even_edges(events.intervals, bins)]
    every, edges = events.total(partial(_counted, pieces)), np.concatenate(pieces)
    return Counts(every, edges, events.intervals, label=events.label, unit=events.unit)


def _counted(pieces: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """The counts in each piece's bins, with an empty bin for each gap."""

    def count(rows: slice) -> np.ndarray:
        return np.concatenate([np.append(_in_bins(values[rows], each), 0) for each in pieces])[:-1]

    return np.sum(in_slices(count, len(values), least=100_000), axis=0)


def _in_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    # Given edges, NumPy searches for every one of them in each block of values.
    if len(edges) > 8192 and np.array_equal(edges, np.linspace(edges[0], edges[-1], len(edges))):
        return np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]
    return np.histogram(values, edges)[0]

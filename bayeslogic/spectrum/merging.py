"""Fewer bins that stand in for thousands, while a search is still far from the posterior."""

import numpy as np

from bayeslogic.spectrum.compression import Filling
from bayeslogic.spectrum.data import Counts
from bayeslogic.spectrum.likelihood import BinSlots
from bayeslogic.spectrum.needles import needles

_EVEN_BINS = 256
_LEAST_SIGMAS = 3.5
_AROUND_A_BUMP = np.sinh(np.linspace(-3, 3, 25))
"""Edges, in widths from its centre."""


def fewer_bins(data: Counts, slots: BinSlots) -> Filling:
    """Even bins, and finer ones around each narrow bump; nothing if that would save little."""
    if len(data) < 4 * _EVEN_BINS:
        return {}
    edges = np.append(data.lower, data.upper[-1])
    bumps = [each for each in needles(data) if each.sigmas > _LEAST_SIGMAS]
    fine = [np.searchsorted(edges, each.position + each.width * _AROUND_A_BUMP) for each in bumps]
    even = np.linspace(0, len(data), _EVEN_BINS + 1).astype(int)
    kept = np.unique(np.minimum(np.concatenate([even, *fine]), len(data)))
    if 2 * len(kept) > len(data):
        return {}
    return {slots.edges: edges[kept], slots.counts: np.add.reduceat(data.counts * 1.0, kept[:-1])}

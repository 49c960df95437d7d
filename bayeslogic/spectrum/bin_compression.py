"""Bin compression: a few weighted bins that give the likelihood of thousands.

The log of a bin's expectation is a smooth function of the bin's number, so within a panel it can
be interpolated from a few bins. The panel's counts then become weights on those. The bins between
them are merged and keep no weight: they still add up to the total that is expected.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import xlogy

from bayeslogic.data import Counts
from bayeslogic.spectrum.compression import InputValues
from bayeslogic.spectrum.dyadic import LEAST_SIGMAS, ORDER, DyadicCompression, frontier
from bayeslogic.spectrum.likelihood import BinInputs
from bayeslogic.spectrum.narrow_candidates import narrow_candidates

FEWEST_BINS = 400
"""Fewer bins cost little more than their rule would."""
_SHORT = 1000
_MOST_COUNTS = 2e10
"""In all compressed panels. Their terms are large and cancel, and more would cost 1e-4 nats."""
_AROUND_A_CANDIDATE = np.sinh(np.linspace(-3, 3, 25))
"""Edges, in widths from its centre."""


class BinCompression(DyadicCompression):
    inputs: BinInputs

    def __init__(self, data: Counts, inputs: BinInputs) -> None:
        super().__init__(np.append(data.lower, data.upper[-1]))
        self.inputs, self._data, self.is_short = inputs, data, len(data) <= _SHORT
        self._counts = data.counts * 1.0
        self._weights = {size: _weights(self._counts, size) for size in self._split}
        self._split = {
            size: (each < 0).any(axis=1) | (each.mean(axis=1) > _MOST_COUNTS / len(data))
            for size, each in self._weights.items()
        }

    def histogram(self, fewest_bins: int) -> InputValues:
        """Merged bins, which are finer around each narrow candidate."""
        candidates = [each for each in narrow_candidates(self._data) if each.sigmas > LEAST_SIGMAS]
        fine = [
            np.searchsorted(self._edges, b.position + b.width * _AROUND_A_CANDIDATE)
            for b in candidates
        ]
        even = np.linspace(0, len(self._counts), fewest_bins + 1).astype(int)
        kept = np.unique(np.minimum(np.concatenate([even, *fine]), len(self._counts)))
        counts = np.add.reduceat(self._counts, kept[:-1])
        return {self.inputs.edges: self._edges[kept], self.inputs.counts: counts}

    def working(self) -> InputValues:
        weights, is_plain = self._counts.copy(), np.ones(len(self._counts), bool)
        for size, used in frontier(self._split):
            bins = np.flatnonzero(used.repeat(size))
            weights[bins], is_plain[bins] = self._weights[size][used].ravel(), False
        is_kept = is_plain | (weights > 0)
        first = np.flatnonzero(is_kept | np.append(True, is_kept[:-1]))
        gained = np.sum(xlogy(weights, weights) - xlogy(self._counts, self._counts))
        return {
            self.inputs.edges: np.append(self._edges[first], self._edges[-1]),
            self.inputs.counts: weights[first],
            self.inputs.constant: self.inputs.constant.get_value() + gained,
        }

    def _errors(self, logs_with: Callable[[InputValues, int], np.ndarray]) -> dict[int, np.ndarray]:
        logs = np.nan_to_num(logs_with({}, len(self._counts)), nan=-1e3, neginf=-1e3)
        errors = {}
        for size, weights in self._weights.items():
            terms = logs[:, : weights.size] * (self._counts[: weights.size] - weights.ravel())
            errors[size] = abs(terms.reshape(len(logs), -1, size).sum(axis=2))
        return errors


def _weights(counts: np.ndarray, size: int) -> np.ndarray:
    """A row for each whole panel of ``size`` bins, which is zero but at the chosen bins."""
    chosen, basis = _interpolation(size)
    panels = counts[: len(counts) // size * size].reshape(-1, size)
    weights = np.zeros_like(panels)
    weights[:, chosen] = panels @ basis
    return weights


@cache
def _interpolation(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The bins nearest Gauss's points, and their Lagrange polynomials at every bin."""
    chosen = ((legendre.leggauss(ORDER)[0] + 1) / 2 * size).astype(int)
    everywhere = legendre.legvander(np.linspace(-1, 1, size), ORDER - 1)
    return chosen, everywhere @ np.linalg.inv(everywhere[chosen])

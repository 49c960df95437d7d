"""Distributions that follow each coordinate of some points, however skewed or lumpy it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslogic.sampling.mixture import Mixture

_FAR = 1e6
"""The normal score of the outermost knots, which carry the outer slopes on."""


class Marginals:
    """Piecewise linear maps from each coordinate to its normal score."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = points

    @cached_property
    def _knots(self) -> list[tuple[np.ndarray, ...]]:
        n = len(self._points)
        reach = -ndtri(min(8 / n, 0.2))
        ranks = np.unique((n * ndtr(np.linspace(-reach, reach, 3 + int(n ** (1 / 3))))).astype(int))
        return [_knots_of(column, ranks) for column in np.sort(self._points.T)]

    def at(self, coordinate: int, scores: np.ndarray) -> np.ndarray:
        x, z, *_ = self._knots[coordinate]
        return np.interp(scores, z, x)

    def scores(self, coordinate: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal scores of one coordinate's values, and the logs of the map's slopes."""
        x, z, slopes, logs = self._knots[coordinate]
        # For so few knots, counting is quicker than a binary search.
        piece = (values > x[1:-1, None]).sum(axis=0, dtype=np.int16).astype(int)
        # From the inner end of the piece, since the outermost knots have few digits.
        near = np.maximum(piece, 1)
        return z[near] + slopes[piece] * (values - x[near]), logs[piece]

    def log_density(self, coordinate: int, values: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        scores, log_slopes = self.scores(coordinate, values)
        return log_slopes - scores**2 / 2


def _knots_of(ascending: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, ...]:
    """At these ranks and beside each wide gap: values, scores, the slopes between, their logs."""
    inner = np.arange(ranks[0], ranks[-1])
    widths = np.repeat(np.diff(ascending[ranks]), np.diff(ranks))
    gaps = inner[np.diff(ascending)[inner] > widths / 4]
    every = np.unique([*ranks, *gaps, *gaps + 1])
    x, first = np.unique(ascending[every], return_index=True)
    z = ndtri((every[first] + 0.5) / len(ascending))
    if len(x) < 3:
        x, z = x[0] + max(abs(x[0]), 1e-100) * np.array([-1e-6, 0, 1e-6]), np.array([-1.0, 0, 1])
    ends = np.array([x[2] - x[0], x[-1] - x[-3]]) / [z[2] - z[0], z[-1] - z[-3]] * _FAR
    x, z = np.r_[x[0] - ends[0], x, x[-1] + ends[1]], np.r_[z[0] - _FAR, z, z[-1] + _FAR]
    return x, z, (slopes := np.diff(z) / np.diff(x)), np.log(slopes)


@dataclass(frozen=True)
class Copula:
    """A t distribution of the normal scores.

    Unknowns that are each skewed or bimodal would need exponentially many components of a mixture.
    """

    marginals: Marginals
    scores: Mixture
    axes: np.ndarray | None
    """The orthogonal columns along which the marginals lie, if not the coordinates."""

    @classmethod
    def around(
        cls, points: np.ndarray, worth: float = 1.0, axes: np.ndarray | None = None
    ) -> "Copula":
        marginals = Marginals(points := points if axes is None else points @ axes)
        scores = [marginals.scores(i, column)[0] for i, column in enumerate(points.T)]
        return cls(marginals, Mixture.around(np.transpose(scores).clip(-4, 4), worth), axes)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        scores = self.scores.draw(n, rng).T
        points = np.transpose([self.marginals.at(i, each) for i, each in enumerate(scores)])
        return points if self.axes is None else points @ self.axes.T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        columns = enumerate(points.T.copy() if self.axes is None else self.axes.T @ points.T)
        scores, log_slopes = np.swapaxes([self.marginals.scores(*each) for each in columns], 0, 1)
        return self.scores.log_density(scores.T) + log_slopes.sum(axis=0)

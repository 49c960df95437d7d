"""Digitised events as counts in cells, which overlap if there are several gains."""

from functools import cached_property

import numpy as np

from bayeslogic.spectrum.lattices import Reading

# Shares of a cell: by which it may overhang the range, and by which edges that meet may differ.
_OVERHANG, _SLIVER = 0.01, 1e-6
_MOST_RUNS = 64
_SPIKE_SIGMAS, _FEWEST_TEETH, _WIDEST_COMB = 2.5, 8, 12


class Cells:
    """The cells that hold events, within the part of the range that whole cells cover.

    A cell that an end of the range cuts is left out: whether the events were cut before or after
    they were rounded is not known, and so neither is how many it should hold.

    Attributes
    ----------
    values, repeats
        The distinct values, and the events that have each.
    intervals
        The part of the range that is observed.
    lower, upper, counts, owners
        For each cell in it: the ends, the events, and the index of its value.
    """

    def __init__(
        self, values: np.ndarray, repeats: np.ndarray, reading: Reading, intervals: np.ndarray
    ) -> None:
        self.values, self.repeats = values, repeats
        owners, centres, widths, counts, lattices = reading
        self._sites = Reading(*(column[widths > 0] for column in reading))
        ends = np.array([(self._inside(a, 1), self._inside(b, -1)) for a, b in intervals])
        self.intervals = ends[ends[:, 0] < ends[:, 1]]
        # A value that was not rounded gets a cell that is as good as a point.
        least = max(1e-8 * np.ptp(intervals), 64 * np.spacing(abs(intervals).max()))
        widths = np.maximum(widths, least)
        piece = np.maximum(np.searchsorted(intervals[:, 0], values[owners], "right") - 1, 0)
        lower = np.maximum(centres - widths / 2, ends[piece, 0])
        upper = np.minimum(centres + widths / 2, ends[piece, 1])
        # With several gains the range may cut a cell, whose counts are then scaled by its share.
        shares = (upper - lower) / widths
        kept = shares > 2 * _OVERHANG
        counts = counts * np.where(shares > 1 - 2 * _OVERHANG, 1, shares)
        self.lower, self.upper, self.counts, self.owners, self._runs = (
            each[kept] for each in (lower, upper, counts, owners, lattices * len(ends) + piece)
        )

    def _inside(self, end: float, way: int) -> float:
        """The nearest place, going this way from an end, past the cut cell of every lattice."""
        centres, widths = self._sites.centres, self._sites.widths
        first = np.searchsorted(centres, end) - (way < 0)
        first = np.clip(first, 0, len(centres) - 1)
        near = abs(centres - centres[first]) < 0.75 * np.maximum(widths, widths[first])
        depths = (way * (centres[near] - end) / widths[near] - 0.5 + _OVERHANG) % 1 - _OVERHANG
        return end + way * max(np.max(depths * widths[near]), 0)

    @property
    def centres(self) -> np.ndarray:
        return (self.lower + self.upper) / 2

    @cached_property
    def is_one_lattice(self) -> bool:
        """Whether no two different cells overlap."""
        return _are_apart(self.lower, self.upper)

    @property
    def narrowest(self) -> float:
        """The width of the narrowest cell among those that hold the most events, or several."""
        widths, counts = self._sites.widths, self._sites.counts
        return float(widths[counts >= min(2, counts.max())].min())

    def width_at(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self._sites.centres, self._sites.widths)

    def _nearest(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value, the centre and the width of the filled cell that is nearest to each x."""
        owners, centres, widths, *_ = self._sites
        borders = (centres[1:] - widths[1:] / 2 + centres[:-1] + widths[:-1] / 2) / 2
        at = np.searchsorted(np.maximum.accumulate(borders), x)
        return self.values[owners[at]], centres[at], widths[at]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of a cell for each of the ``values``, whether or not the range cuts it."""
        _, centres, widths = self._nearest(self.values)
        return centres - widths / 2, centres + widths / 2

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """What the instrument would have recorded, if it has one lattice."""
        values, centres, widths = self._nearest(x)
        return values + widths * np.round((x - centres) / widths)

    def aligned(self, edges: np.ndarray) -> list[np.ndarray]:
        """For each of the ``intervals``, bins like these that end where cells do."""
        _, centres, widths = self._nearest(edges)
        moved = np.sort(centres + widths * (np.floor((edges - centres) / widths) + 0.5))
        pieces = []
        for low, high in self.intervals:
            inner = np.concatenate([[low], moved[(moved > low) & (moved < high)], [high]])
            numbers = np.cumsum(np.diff(inner, prepend=low) / self.width_at(inner))
            first = np.unique(np.round(numbers), return_index=True)[1]
            pieces.append(np.append(inner[first[: max(len(first) - 1, 1)]], high))
        return pieces

    def pieces(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, ...]:
        """Edges that divide these cells and the ``intervals``; and which piece is in which cell."""
        edges = np.unique(np.concatenate([lower, upper, self.intervals.ravel()]))
        sliver = _SLIVER * (upper - lower).min()
        edges = edges[np.append(True, np.diff(edges) > sliver)]
        first, last = (np.searchsorted(edges, each, "right") - 1 for each in (lower, upper))
        cells = np.repeat(np.arange(len(lower)), sizes := last - first)
        return edges, np.arange(len(cells)) + np.repeat(last - np.cumsum(sizes), sizes), cells

    @cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        edges, pieces, cells = self.pieces(self.lower, self.upper)
        lengths = np.diff(edges)[pieces]
        parts = self.counts[cells] * lengths / np.bincount(cells, lengths)[cells]
        return edges, np.cumsum(np.bincount(pieces + 1, parts, len(edges)))

    def below(self, x: np.ndarray) -> np.ndarray:
        """The number of events below each x, with those of a cell spread evenly over it."""
        return np.interp(x, *self._cumulative)

    def smoothly_below(self, x: np.ndarray) -> np.ndarray:
        """Like ``below``, but a divided cell follows its lattice's trend, lest lines be widened."""
        runs = np.unique(self._runs)
        if self.is_one_lattice or len(runs) > _MOST_RUNS:
            return self.below(x)
        each = [
            (self.lower[own], self.upper[own], self.counts[own])
            for own in self._runs == runs[:, None]
        ]
        if not all(_are_apart(lower, upper) for lower, upper, _ in each):
            return self.below(x)
        return np.sum([_monotone_cubic(*run, x) for run in each], axis=0)

    @cached_property
    def spikes(self) -> np.ndarray:
        """The cells that hold clearly more than those beside them, and have no flanks."""
        widths = self.upper - self.lower
        around = self.below(self.lower + np.arange(-2, 4)[:, None] * widths)
        # The roots of Poisson counts all have a variance of a quarter.
        roots = np.sqrt(np.maximum(np.diff(around, axis=0), 0))
        rise, flank = roots[2] - roots[[1, 3]].max(axis=0), roots[[1, 3]] - roots[[0, 4]]
        found = np.flatnonzero((np.sqrt(2) * rise > _SPIKE_SIGMAS) & (rise > flank.max(axis=0)))
        return found[np.diff(self.lower[found], prepend=-np.inf) > widths[found]]

    @property
    def is_comb(self) -> bool:
        """Whether spikes are too many and too close to be lines, and so show wrong cells."""
        lower, upper = self.lower[self.spikes], self.upper[self.spikes]
        spacings = np.diff(lower) / (upper - lower)[1:]
        return len(lower) >= _FEWEST_TEETH and bool(np.median(spacings) < _WIDEST_COMB)


def _are_apart(lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether any two of these ascending cells either do not overlap or are the same."""
    slack = _OVERHANG * (upper - lower)[1:]
    is_same = abs(np.diff(lower)) + abs(np.diff(upper)) < slack
    return bool(np.all(is_same | (upper[:-1] - lower[1:] < slack)))


def _monotone_cubic(
    lower: np.ndarray, upper: np.ndarray, counts: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """The running sum of the counts, by a spline with Hyman's limit on its slopes."""
    # Imported here, as it is slow and few data need it.
    from scipy.interpolate import CubicHermiteSpline, CubicSpline

    totals = np.cumsum(counts)
    is_knot = np.ones((len(counts), 2), bool)
    is_knot[1:, 0] = lower[1:] - upper[:-1] > (upper - lower)[1:] / 4
    is_knot[:-1, 1] = np.diff(upper) > (upper - lower)[1:] / 4
    knots, sums = np.c_[lower, upper][is_knot], np.c_[totals - counts, totals][is_knot]
    heights = np.pad(np.diff(sums) / np.diff(knots), 1, mode="edge")
    slopes = CubicSpline(knots, sums)(knots, 1).clip(0, 3 * np.minimum(heights[1:], heights[:-1]))
    return CubicHermiteSpline(knots, sums, slopes)(x.clip(knots[0], knots[-1]))

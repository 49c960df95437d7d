"""Counts in bins."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayeslogic.data.arrays import Array, finite_vector, first_mismatch, frozen, require
from bayeslogic.data.base import Data
from bayeslogic.data.energy_scale import Calibration, as_function, channel_edges
from bayeslogic.data.events import NO_WEIGHTS
from bayeslogic.data.ranges import Ranges, describe, narrow, resolve, within
from bayeslogic.errors import DataError

# The share of its width by which a bin may overhang a range, since edges are rounded.
_OVERHANG = 1e-3


class Counts(Data):
    """Poisson counts in bins of any widths.

    Parameters
    ----------
    counts
        Whole numbers; or a one-dimensional histogram from hist, boost-histogram, uproot or
        ``np.histogram``, which brings its edges.
    edges
        One more than the counts, increasing. Without them, channel i is centred on i.
    range, exclude
        A (low, high) pair or a list of pairs. Bins are never split: those that lie wholly in
        ``range`` and wholly outside ``exclude`` are kept, and their edges become the range.
    calibration
        Turns the edges into energies, before ``range`` applies: polynomial coefficients
        (offset, gain, ...), points {channel: energy} for a least-squares line, or a function.
    live_time
        In seconds.
    label, unit
        Of the x axis, for plots.

    Attributes
    ----------
    counts, lower, upper
        The content and the two edges of each bin that was kept.

    Examples
    --------
    >>> Counts([5, 7, 9, 4], edges=[0, 1, 2, 3, 4], range=(0.5, 3))
    <Counts: 16 counts in 2 bins, from 1 to 3, 9 dropped>
    >>> Counts([5, 7, 9], calibration=(100, 2), unit="keV").edges
    array([ 99., 101., 103., 105.])
    """

    item = "bin"
    _row_fields = ("counts", "lower", "upper")
    _optional_fields = ("live_time",)

    def __init__(
        self,
        counts: Any,
        edges: ArrayLike | None = None,
        range: Ranges | None = None,
        *,
        exclude: Ranges | None = None,
        calibration: Calibration | None = None,
        live_time: float | None = None,
        label: str = "",
        unit: str = "",
    ) -> None:
        overflow = 0
        if edges is None and hasattr(counts, "variances"):
            counts, edges, overflow, axis_label = _unpack_histogram(counts)
            label = label or axis_label
        elif edges is None and isinstance(counts, tuple) and [*map(np.ndim, counts)] == [1, 1]:
            counts, edges = counts
        counts = _checked_counts(counts)
        if edges is None:
            edges = channel_edges(len(counts))
            label = label or ("Channel" if calibration is None else "")
        edges = _checked_edges("Bin edges", edges, len(counts))
        if calibration is not None:
            edges = _checked_edges("Calibrated edges", as_function(calibration)(edges), len(counts))
        super().__init__(np.array([[edges[0], edges[-1]]]), label, unit, overflow)
        self.live_time = _checked_live_time(live_time)
        self.counts: Array = counts
        self.lower: Array = edges[:-1]
        self.upper: Array = edges[1:]
        self._keep(range, exclude)

    @property
    def edges(self) -> Array:
        """Every edge of the kept bins. Across a gap, two neighbouring edges enclose no bin."""
        return frozen(np.union1d(self.lower, self.upper))

    def restrict(self, range: Ranges | None = None, exclude: Ranges | None = None) -> Self:
        part = copy.copy(self)
        part._keep(range, exclude)
        return part

    @property
    def observations(self) -> np.ndarray:
        return frozen(self.counts.astype(np.int64))

    def with_observations(self, values: np.ndarray) -> Self:
        return self._with("counts", _checked_counts(values))

    def _keep(self, range: Ranges | None, exclude: Ranges | None) -> None:
        wanted = resolve(narrow(self.intervals, range), exclude, self.range)
        slack = _OVERHANG * (self.upper - self.lower)
        kept = within(wanted, self.lower + slack, self.upper - slack)
        if not kept.any():
            raise DataError(
                f"No whole bin lies in the range {describe(wanted)}. Widen it: the bins are "
                f"about {np.median(self.upper - self.lower):.3g} wide."
            )
        self.dropped += int(self.counts[~kept].sum())
        self.counts, self.lower, self.upper = (
            frozen(array[kept]) for array in (self.counts, self.lower, self.upper)
        )
        gap = self.lower[1:] > self.upper[:-1]
        starts, ends = self.lower[np.append(True, gap)], self.upper[np.append(gap, True)]
        self.intervals = frozen(np.column_stack([starts, ends]))

    def _content_difference(self, other: Self) -> str | None:
        binning = first_mismatch("bin edges", self.lower, other.lower)
        return binning or first_mismatch("counts", self.counts, other.counts)

    def _contents(self) -> str:
        return f"{self.counts.sum():,.0f} counts in {super()._contents()}"


def _checked_counts(counts: ArrayLike) -> Array:
    array = finite_vector("Counts", counts)
    if not len(array):
        raise DataError("Counts need at least one bin, but there is none.")
    require(
        (array >= 0) & (array == np.floor(array)),
        array,
        "Counts must be whole numbers, zero or more",
        "Give the raw counts, or use Measurements for rates and for subtracted or scaled spectra.",
    )
    return array


def _checked_edges(what: str, edges: ArrayLike, bins: int) -> Array:
    array = finite_vector(what, edges)
    if len(array) != bins + 1:
        raise DataError(
            f"{bins} bins need {bins + 1} edges, but there are {len(array)}. "
            "Give the counts first, then the edges of the bins, not their centres."
        )
    rising = np.append(True, np.diff(array) > 0)
    require(rising, array, f"{what} must increase", "That is not above the edge before it.")
    return array


def _checked_live_time(live_time: object) -> float | None:
    if live_time is None:
        return None
    if not (isinstance(live_time, Real) and 0 < float(live_time) < np.inf):
        raise DataError(f"A live time is a positive number of seconds, but it is {live_time!r}.")
    return float(live_time)


def _unpack_histogram(histogram: Any) -> tuple[Array, Array, int, str]:
    """Counts, edges, under- plus overflow, and label, by the Unified Histogram Interface."""
    axes = histogram.axes
    if len(axes) != 1:
        raise DataError(f"A spectrum has one axis, but the histogram has {len(axes)}. Project it.")
    if histogram.kind != "COUNT" or not getattr(axes[0].traits, "ordered", True):
        raise DataError(
            "The histogram must hold counts on a numeric axis, not means or categories."
        )
    counts, variances = histogram.values(), histogram.variances()
    if variances is None or not np.allclose(variances, counts, rtol=1e-6, atol=0):
        raise DataError(f"The histogram was weighted or scaled. {NO_WEIGHTS}")
    overflow = histogram.values(flow=True).sum(dtype=float) - counts.sum(dtype=float)
    bins = np.array(list(axes[0]), dtype=np.float64)
    # An integer axis lists values, and any other lists (low, high) pairs.
    edges = (
        np.append(bins[:, 0], bins[-1, 1]) if bins.ndim == 2 else bins[0] + channel_edges(len(bins))
    )
    return counts, edges, int(overflow), getattr(axes[0], "label", "")

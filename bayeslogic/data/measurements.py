"""Points with Gaussian noise."""

from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayeslogic.data.arrays import Array, finite_vector, first_mismatch, frozen, require
from bayeslogic.data.base import Data
from bayeslogic.data.ranges import Ranges, describe, narrow, resolve, within
from bayeslogic.errors import DataError


class Measurements(Data):
    """Values ``y`` with Gaussian noise, at positions ``x``.

    Parameters
    ----------
    x, y
        The points, in any order. They are kept sorted by ``x``.
    sigma
        The noise's standard deviation: one number, one for each point, or None if it is unknown.
    range
        (low, high), ends included, or a list of such pairs. By default the span of ``x``.
    exclude
        A pair, or a list of pairs, to leave out of the range.
    label, unit, y_label
        For plots: the name and unit of the x axis, and the name of the y axis.

    Examples
    --------
    >>> Measurements([3, 1, 2], [0.3, 0.1, 0.2], sigma=0.05).y
    array([0.1, 0.2, 0.3])
    """

    item = "point"
    _row_fields = ("x", "y", "sigma")
    _optional_fields = ("sigma",)
    _was_sorted = True

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sigma: ArrayLike | None = None,
        range: Ranges | None = None,
        *,
        exclude: Ranges | None = None,
        label: str = "",
        unit: str = "",
        y_label: str = "",
    ) -> None:
        x = finite_vector("x", x)
        if not len(x):
            raise DataError("Measurements need at least one point, but there is none.")
        y = _one_per_point("y", y, len(x))
        noise = None if sigma is None else _checked_sigma(sigma, len(x))
        span = float(x.min()), float(x.max())
        intervals = resolve(range, exclude, span)
        kept = np.flatnonzero(within(intervals, x, x))
        if not len(kept):
            raise DataError(
                f"No point lies in the range {describe(intervals)}: "
                f"x runs from {describe(np.array([span]))}."
            )
        self._was_sorted = bool(np.all(np.diff(x[kept]) >= 0))
        kept = kept[np.argsort(x[kept], kind="stable")]
        super().__init__(intervals, label, unit, dropped=len(x) - len(kept))
        self.x, self.y = frozen(x[kept]), frozen(y[kept])
        self.sigma = None if noise is None else frozen(noise[kept])
        self.y_label = str(y_label or "")

    def restrict(self, range: Ranges | None = None, exclude: Ranges | None = None) -> Self:
        part = type(self)(
            self.x,
            self.y,
            self.sigma,
            narrow(self.intervals, range),
            exclude=exclude,
            label=self.label,
            unit=self.unit,
            y_label=self.y_label,
        )
        part.dropped += self.dropped
        part._was_sorted = self._was_sorted
        return part

    @property
    def observations(self) -> Array:
        return self.y

    def check_order(self) -> None:
        if not self._was_sorted:
            raise DataError(
                "New y must be in a known order, but these points were given out of order and are "
                "kept sorted by x. Sort them before you make the Measurements, or build the model "
                "on the new data."
            )

    def with_observations(self, values: np.ndarray) -> Self:
        return self._with("y", _one_per_point("y", values, len(self)))

    def to_dataset(self) -> xr.Dataset:
        """These data in a form that netCDF can store, and that ``from_dataset`` reads."""
        dataset = super().to_dataset()
        return dataset if self._was_sorted else dataset.assign_attrs(given_unsorted=1)

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """The data that ``to_dataset`` stored."""
        points = super().from_dataset(dataset)
        points._was_sorted = not vars(points).pop("given_unsorted", False)
        return points

    def _content_difference(self, other: Self) -> str | None:
        # The noise is part of the model: known and inferred noise may be compared on one data set.
        ours, theirs = (data.y[np.lexsort((data.y, data.x))] for data in (self, other))
        positions = first_mismatch("x values", self.x, other.x)
        return positions or first_mismatch("y values", ours, theirs)


def _one_per_point(what: str, values: ArrayLike, points: int) -> Array:
    array = finite_vector(what, values)
    if len(array) != points:
        raise DataError(f"{what} needs one value for each of the {points} x, but has {len(array)}.")
    return array


def _checked_sigma(sigma: ArrayLike, points: int) -> Array:
    is_single = np.isscalar(sigma) or getattr(sigma, "ndim", 1) == 0
    array = _one_per_point("sigma", np.full(points, sigma) if is_single else sigma, points)
    require(array > 0, array, "sigma must be positive", "Leave sigma out to infer the noise.")
    return array

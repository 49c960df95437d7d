"""What the three kinds of spectrum data share."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bayeslogic.data.arrays import Array, frozen
from bayeslogic.data.ranges import Ranges, describe


class Data(ABC):
    """Spectrum data on a range that may have gaps. All arrays are private and read-only.

    Attributes
    ----------
    intervals
        The range less its gaps: one (low, high) row for each piece, in order.
    label, unit
        Of the x axis. Either may be empty.
    dropped
        How many events, counts or points lay outside the intervals.
    """

    item: ClassVar[str]
    _row_fields: ClassVar[tuple[str, ...]]
    _optional_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, intervals: Array, label: str, unit: str, dropped: int) -> None:
        self.intervals = frozen(intervals)
        self.label = str(label or "")
        self.unit = str(unit or "")
        self.dropped = int(dropped)

    @property
    def range(self) -> tuple[float, float]:
        """The overall span, gaps included."""
        return float(self.intervals[0, 0]), float(self.intervals[-1, 1])

    @abstractmethod
    def restrict(self, range: Ranges | None = None, exclude: Ranges | None = None) -> Self:
        """The part of these data in ``range`` and outside ``exclude``.

        What was left out before stays out: the new range never reaches past the old one.
        """

    @property
    @abstractmethod
    def observations(self) -> np.ndarray:
        """What a model's variable holds: the events, the counts, or y."""

    @abstractmethod
    def with_observations(self, values: np.ndarray) -> Self:
        """The same measurement, had it come out as ``values``."""

    def _with(self, field: str, values: Array) -> Self:
        other = copy.copy(self)
        vars(other).update({field: frozen(values.copy()), "dropped": 0})
        return other

    def difference(self, other: object) -> str | None:
        """How ``other`` differs, in words, or None if it is the same data. Labels do not count."""
        if other is self:
            return None
        if not isinstance(other, type(self)):
            return f"the kinds differ: {type(self).__name__} against {type(other).__name__}"
        if not np.array_equal(self.intervals, other.intervals):
            what = "gaps" if self.range == other.range else "ranges"
            ours, theirs = describe(self.intervals, ""), describe(other.intervals, "")
            return f"the {what} differ: {ours} against {theirs}"
        if len(self) != len(other):
            return f"the numbers of {self.item}s differ: {len(self):,} against {len(other):,}"
        return self._content_difference(other)

    @abstractmethod
    def _content_difference(self, other: Self) -> str | None:
        """The difference from data of the same kind, range and length."""

    def to_dataset(self) -> xr.Dataset:
        """These data in a form that netCDF can store, and that ``from_dataset`` reads."""
        held = {name: value for name, value in vars(self).items() if value is not None}
        rows = {name: (self.item, held.pop(name)) for name in self._row_fields if name in held}
        intervals = (("interval", "end"), held.pop("intervals"))
        attrs = {name: value for name, value in held.items() if not name.startswith("_")}
        return xr.Dataset(
            {**rows, "intervals": intervals}, attrs={"kind": type(self).__name__, **attrs}
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """The data that ``to_dataset`` stored."""
        state: dict[Any, Any] = dict.fromkeys(cls._optional_fields)
        state |= {name: np.asarray(value).item() for name, value in dataset.attrs.items()}
        state |= {name: np.array(value, dtype=np.float64) for name, value in dataset.items()}
        del state["kind"]
        data = cls.__new__(cls)
        data.__setstate__(state)
        return data

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles and copies forget that an array was read-only.
        for name, value in state.items():
            setattr(self, name, frozen(value) if isinstance(value, np.ndarray) else value)

    def __len__(self) -> int:
        return len(getattr(self, self._row_fields[0]))

    def _contents(self) -> str:
        return f"{len(self):,} {self.item}{'' if len(self) == 1 else 's'}"

    def __repr__(self) -> str:
        axis = " ".join(filter(None, [self.label, "from", describe(self.intervals), self.unit]))
        dropped = f", {self.dropped:,} dropped" if self.dropped else ""
        return f"<{type(self).__name__}: {self._contents()}, {axis}{dropped}>"

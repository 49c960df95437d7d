"""The three kinds of spectrum data."""

import xarray as xr

from bayeslogic.data.base import Data
from bayeslogic.data.counts import Counts
from bayeslogic.data.events import Events
from bayeslogic.data.measurements import Measurements
from bayeslogic.data.ranges import Ranges
from bayeslogic.errors import DataError

__all__ = ["Counts", "Data", "Events", "Measurements", "Ranges", "from_dataset"]


def from_dataset(dataset: xr.Dataset) -> Events | Counts | Measurements:
    """The data that ``to_dataset`` stored."""
    for kind in (Events, Counts, Measurements):
        if dataset.attrs.get("kind") == kind.__name__:
            return kind.from_dataset(dataset)
    raise DataError(
        "The dataset holds no Events, Counts or Measurements: "
        f"its kind is {dataset.attrs.get('kind')!r}."
    )

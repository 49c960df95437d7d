"""The three kinds of spectrum data."""

import xarray as xr

from bayeslogic.errors import DataError
from bayeslogic.spectrum.data.base import Data
from bayeslogic.spectrum.data.counts import Counts
from bayeslogic.spectrum.data.events import Events
from bayeslogic.spectrum.data.measurements import Measurements
from bayeslogic.spectrum.data.ranges import Ranges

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

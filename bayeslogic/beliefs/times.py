"""Labels that are dates or durations, which stay so in ``idata`` and in saved results."""

import datetime
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

# From a label's text, by the name of its type.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "Timestamp": pd.Timestamp,
    "datetime64": np.datetime64,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "Timedelta": pd.Timedelta,
    "timedelta": lambda text: pd.Timedelta(text).to_pytimedelta(),
    "timedelta64": lambda text: pd.Timedelta(text).to_timedelta64(),
}


def kind_of(labels: Sequence[Any]) -> dict[str, Any] | None:
    """The type and the zone of labels that are times, if ``from_text`` can restore them."""
    if not len(labels) or (name := type(labels[0]).__name__) not in _PARSERS:
        return None
    kind = {"type": name, "zone": getattr(getattr(labels[0], "tzinfo", None), "key", None)}
    try:
        return kind if from_text([*map(str, labels)], kind) == list(labels) else None
    except ValueError:
        return None


def from_text(texts: Sequence[str], kind: dict[str, Any]) -> list[Any]:
    """The labels whose ``str`` these are."""
    times = [*map(_PARSERS[kind["type"]], texts)]
    return [pd.Timestamp(t).tz_convert(kind["zone"]) for t in times] if kind["zone"] else times


def as_index(labels: Sequence[Any]) -> pd.Index | None:
    """A coordinate of these labels, if they are all times."""
    if not all(type(label).__name__ in _PARSERS for label in labels):
        return None
    index = pd.Index([np.datetime64(t) if type(t) is datetime.date else t for t in labels])
    return index if index.dtype.kind in "mM" else None


def storable(dataset: xr.Dataset) -> xr.Dataset:
    """With times as netCDF gives them back: in UTC, and as text if nanoseconds cannot hold them."""
    for dim, index in dataset.indexes.items():
        if index.dtype.kind in "mM":
            times = index.tz_convert(None) if getattr(index, "tz", None) else index
            try:
                kept = times.as_unit("ns")
            except ValueError:
                kept = times.values.astype(str)
            dataset = dataset.assign_coords({dim: kept})
    return dataset

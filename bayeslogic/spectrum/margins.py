"""Ends of a range that lie past the data. Their emptiness counts as observed."""

import numpy as np

from bayeslogic.spectrum.data import Counts, Events
from bayeslogic.spectrum.data.ranges import describe

_UNLIKELY = 1e-4
"""The chance of an empty end, under the fit, below which the data were probably cut."""


def empty(data: Events | Counts, binned: Counts, expected: np.ndarray) -> dict[str, str]:
    """A message under ``empty_margins``, if the range seems wrong. ``expected`` is by draw."""
    filled = np.flatnonzero(binned.counts)
    limits = f"{describe(np.array([data.range]), '.6g')} {data.unit}".strip()
    if not len(filled):
        if isinstance(data, Counts) or not data.dropped:
            return {}
        low, high = data.span
        if low < data.range[1] and high > data.range[0]:
            return {}
        found = "None lies in it, and that counts as observed"
    else:
        ends = [
            end.sum(axis=1) for end in (expected[:, : filled[0]], expected[:, filled[-1] + 1 :])
        ]
        if min(np.exp(-end).mean() for end in ends) > _UNLIKELY:
            return {}
        low, high = binned.lower[filled[0]], binned.upper[filled[-1]]
        if isinstance(data, Events) and low <= data.span[0] <= data.span[1] <= high:
            low, high = data.span
        found = f"The fit expects {sum(ends).mean():,.0f} events beyond them, and takes it as "
        found += "observed that there are none"
    return {
        "empty_margins": f"The data span only {low:.6g} to {high:.6g}, but the range is {limits}. "
        f"{found}. If nothing was recorded there, keep the range within the data."
    }

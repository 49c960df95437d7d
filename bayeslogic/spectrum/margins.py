"""Ends of a range that lie past the data. Their emptiness counts as observed."""

import numpy as np

from bayeslogic.data import Counts, Events

_UNLIKELY = 1e-4
"""The chance of an empty end, under the fit, below which the data were probably cut."""


def empty(data: Events | Counts, binned: Counts, expected: np.ndarray) -> dict[str, str]:
    """A message under ``empty_margins``, if the range seems wrong. ``expected`` is by draw."""
    filled = np.flatnonzero(binned.counts)
    limits = f"the range is {_words(*data.range)} {data.unit}".strip()
    if len(filled):
        ends = [e.sum(axis=1) for e in (expected[:, : filled[0]], expected[:, filled[-1] + 1 :])]
        if min(np.exp(-end).mean() for end in ends) > _UNLIKELY:
            return {}
        low, high = binned.lower[filled[0]], binned.upper[filled[-1]]
        if isinstance(data, Events) and low <= data.span[0] <= data.span[1] <= high:
            low, high = data.span
        missing = np.mean(ends[0] + ends[1])
        found = (
            f"The data span only {_words(low, high)}, but {limits}. The fit expects "
            f"{missing:,.0f} events beyond them, and takes their absence as observed."
        )
    elif isinstance(data, Events) and data.dropped:
        low, high = data.span
        if low < data.range[1] and high > data.range[0]:
            return {}
        place = f"span only {_words(low, high)}" if low <= high else "all lie elsewhere"
        found = f"The data {place}, but {limits}. The fit takes its emptiness as observed."
    else:
        return {}
    return {"empty_margins": f"{found} If nothing was recorded there, keep the range to the data."}


def _words(low: float, high: float) -> str:
    return f"{low:.7g} to {high:.7g}"

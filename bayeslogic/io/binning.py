"""Bins from a table: which columns hold the counts and their positions, and where the edges are."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from bayeslogic.data.energy_scale import channel_edges
from bayeslogic.errors import DataError
from bayeslogic.io.table import Column, Table, folded, label_and_unit

_COUNTS = r"counts?|cts|observed|entries|n|y|data"
_CHANNEL = r"(channel|chan|chn|ch|bin)( ?(no\.?|number|#))?"
_ENERGY = r"energy|e|[kmg]?ev|mass|m|x|wavelength|(bin )?cent(er|re)"
_LOWER = r"(.* |x|e)?(lo|low|lower|left|min|start)( .*)?|(bin )?edges?"
_UPPER = r"(.* |x|e)?(hi|high|upper|right|max|end|stop)( .*)?"


class Binned(NamedTuple):
    """A spectrum as its file gives it."""

    counts: np.ndarray
    edges: np.ndarray
    label: str
    unit: str
    live_time: float | None = None
    overflow: int = 0
    lacking: Callable[[int], DataError] | None = None
    """The refusal of a bin whose count is NaN."""


def counts_column(table: Table, column: Column | None) -> int:
    if column is not None:
        return table.find(column)
    if table.roles:
        return table.roles["y"]
    named = _named(table, list(range(len(table.names))), _COUNTS)
    if len(named) == 1:
        return named[0]
    last = table.numeric_columns[-1:]
    if len(table.numeric_columns) <= 2 and not _named(table, last, f"{_CHANNEL}|{_ENERGY}"):
        return last[0]
    raise DataError(
        f"Say which column of {table.path.name} holds the counts, with column=: {table.listing()}."
    )


def position_columns(table: Table, counts: int, in_channels: bool) -> dict[str, int]:
    """The columns that place the bins, by their role: x (centres), lower or upper."""
    if table.roles and not in_channels:
        return {"x": table.roles["x"]}
    others = [column for column in table.numeric_columns if column != counts]
    lower, upper = _named(table, others, _LOWER), _named(table, others, _UPPER)
    channel, energy = _named(table, others, _CHANNEL), _named(table, others, _ENERGY)
    if in_channels and others and len(channel) != 1:
        raise DataError(
            f"A calibration starts from channel numbers. Say which column of {table.path.name} "
            f"holds them, with x=: {table.listing()}."
        )
    if not in_channels and len(lower) == 1 and len(upper) <= 1:
        return {"lower": lower[0]} | ({"upper": upper[0]} if upper else {})
    if not in_channels and len(others) == 1 and upper:
        return {"upper": upper[0]}
    for candidates in (channel,) if in_channels else (others, energy, channel):
        if len(candidates) == 1:
            return {"x": candidates[0]}
    if not others:
        return {}
    raise DataError(
        f"Say which columns of {table.path.name} place the bins, with x= for their centres or "
        f"lower= and upper= for their edges: {table.listing()}."
    )


def check_is_not_calibrated(table: Table, label: str, edges: np.ndarray) -> None:
    """Refuse to stay in channels, where the lines above the table give a scale of their own."""
    is_numbered = not label and np.allclose(np.diff(edges), 1) and edges[0] % 1 == 0.5
    if table.calibration_line and (is_numbered or re.fullmatch(_CHANNEL, folded(label))):
        raise DataError(
            f"The table is in channels, but {table.place(table.calibration_line)} states a "
            "calibration, in a form that is not read. Give it with calibration=, or stay in "
            "channels with calibration='channels'."
        )


def _named(table: Table, columns: list[int], pattern: str) -> list[int]:
    labels = {column: folded(label_and_unit(table.names[column])[0]) for column in columns}
    return [column for column, label in labels.items() if re.fullmatch(pattern, label)]


def bins(
    table: Table, rows: np.ndarray, counts: np.ndarray, positions: dict[str, np.ndarray]
) -> tuple[slice, np.ndarray]:
    """The order of the rows in which their positions rise, and the edges."""
    if (bad := (counts < 0) | (counts > np.floor(counts))).any():
        raise DataError(
            f"Counts must be whole numbers, zero or more, but {table.place(rows[bad][0])} has "
            f"{counts[bad][0]:.15g}. Give the raw counts without thousands separators; read rates "
            "and subtracted or scaled spectra as measurements."
        )
    if not positions:
        _check_no_row_is_missing(table, rows)
        return slice(None), channel_edges(len(counts))
    role, first = next(iter(positions.items()))
    order = slice(None, None, 1 if first[0] <= first[-1] else -1)
    rows = rows[order]
    if (bad := np.diff(first[order]) <= 0).any():
        raise DataError(
            f"The bins must be in order, but {table.place(rows[1:][bad][0])} repeats or turns "
            "back. Sort the rows, or select one spectrum with where=."
        )
    if len(positions) == 2:
        return order, _joined(table, rows, positions["lower"][order], positions["upper"][order])
    offset = {"x": -0.5, "lower": 0, "upper": -1}[role]
    return order, _on_grid(table, rows, first[order], np.arange(len(counts) + 1) + offset)


def _check_no_row_is_missing(table: Table, rows: np.ndarray) -> None:
    """In a lone column, an empty cell looks like an empty line, and shifts all later channels."""
    steps = np.diff(rows, prepend=table.first_row - 1)
    if (bad := steps > steps[1:].min(initial=steps[-1])).any():
        raise DataError(
            f"The rows are taken as channels 0, 1, 2, ..., but {table.place(rows[bad][0] - 1)} has "
            "no count. Write its count, or remove the line if it is not a channel."
        )


def _joined(table: Table, rows: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    if (bad := np.abs(lower[1:] - upper[:-1]) > 1e-3 * (upper - lower)[1:]).any():
        raise DataError(
            f"Each bin must start where the one before it ends, but {table.place(rows[1:][bad][0])}"
            " does not. List empty bins too, and leave out gaps with exclude=."
        )
    return np.append(lower, upper[-1])


def _on_grid(table: Table, rows: np.ndarray, x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The smooth scale on which row i is at ``x[i]``, evaluated at the fractional rows ``wanted``.

    A polynomial undoes the rounding of printed energies, which would make the widths jitter.
    """
    if len(x) < 2:
        raise DataError(f"One row of {table.path.name} shows no bin width. Give lower= and upper=.")
    index, steps = np.arange(len(x)), np.diff(x)
    tolerance = np.clip(0.6 * _resolution(x), 0.01 * steps.min(), 0.25 * np.median(steps))
    for degree in range(1, min(3, 1 + len(x) // 10) + 1):
        scale = Polynomial.fit(index, x, degree)
        if np.abs(scale(index) - x).max() <= tolerance:
            # Rounding removes the fit's own noise, so that channel 5 ends at exactly 5.5.
            return scale(wanted).round(9 - int(np.log10(steps.min())))
    if (bad := np.abs(np.log(steps[1:] / steps[:-1])) > 0.05).any():
        raise DataError(
            f"The spacing of the bins jumps at {table.place(rows[2:][bad][0])}, so their edges "
            "are unknown. List empty bins too, or give the edges' columns as lower= and upper=."
        )
    extended = np.concatenate([[x[0] - steps[0]], x, [x[-1] + steps[-1]]])
    return np.interp(wanted, np.arange(-1, len(x) + 1), extended)


def _resolution(x: np.ndarray) -> float:
    """The value of the last decimal place that is in use."""
    return next((10.0**-digits for digits in range(10) if np.array_equal(x.round(digits), x)), 0.0)

"""One reader for every file, for the command line."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bayeslogic.errors import DataError, unknown_name
from bayeslogic.spectrum.data import Counts, Events, Measurements, Ranges
from bayeslogic.spectrum.readers import binary, cells, instruments
from bayeslogic.spectrum.readers.files import PathLike, local_file, reading
from bayeslogic.spectrum.readers.kinds import read_counts, read_events, read_measurements
from bayeslogic.spectrum.readers.selection import TableOptions, open_table
from bayeslogic.spectrum.readers.table import Column, Table, folded

READERS: dict[str, Callable[..., Events | Counts | Measurements]] = {
    "events": read_events,
    "counts": read_counts,
    "measurements": read_measurements,
}
_ROW_NUMBER = r"|#|i|id|idx|index|n|no\.?|row|entry|(event|evt).*"
_MIN_GRID = 5


def read_spectrum(
    path: PathLike,
    kind: str | None = None,
    column: Column | None = None,
    where: str | None = None,
    range: Ranges | None = None,
    **options: Any,
) -> Events | Counts | Measurements:
    """The data in any supported file.

    ``kind`` is "events", "counts" or "measurements". It is needed where a table could hold more
    than one of them. For measurements, ``column`` is y. ``options`` go to that kind's reader;
    those that are None are left out.
    """
    file = local_file(path)
    options |= {"column": column, "where": where, "range": range}
    options = {name: value for name, value in options.items() if value is not None}
    kind = kind or _evident_kind(file, options)
    if kind not in READERS:
        raise unknown_name("kind of data", kind, READERS)
    if kind == "measurements" and column is not None and "y" not in options:
        options["y"] = options.pop("column")
    accepted = {*inspect.signature(READERS[kind]).parameters, *TableOptions.__annotations__}
    if unused := sorted(set(options) - accepted):
        raise DataError(f"The option {unused[0]!r} does not apply to {kind}. Leave it out.")
    return READERS[kind](file, **options)


def _evident_kind(path: Path, options: dict[str, Any]) -> str:
    ending = path.suffix.lower()
    if ending in instruments.PARSERS or options.keys() & {"histogram", "lower", "upper"}:
        return "counts"
    if options.keys() & {"y", "sigma"}:
        return "measurements"
    if ending == ".root" and not options.keys() & {"tree", "column"}:
        with reading(path):
            if not binary.root_objects(path, binary.TREES):
                return "counts"
    layout = {name: options[name] for name in TableOptions.__annotations__ if name in options}
    table = open_table(path, **layout)
    if doubt := _doubt_about_events(table, options.get("column")):
        raise DataError(
            f"{path.name} could hold events, counts or measurements: {doubt}. Say which with "
            "--kind events|counts|measurements (events have a row each; counts have a row for "
            f"each bin), and name the column with --column: {table.listing()}."
        )
    return "events"


def _doubt_about_events(table: Table, column: Column | None) -> str | None:
    """Why a column might not be a list of events, if there is a reason."""
    if column is None and len(table.numeric_columns) != 1:
        return f"it has {len(table.columns)} columns"
    index = table.numeric_columns[0] if column is None else table.find(column)
    values = _first_values(table, index)
    if len(values) and np.array_equal(values, np.floor(values)):
        return f"column {table.title(index)!r} holds whole numbers"
    # An evenly spaced column is the axis of a spectrum, unless it merely numbers the events.
    for other in table.columns if len(table.columns) <= 3 else [index]:
        name = folded(table.names[other])
        is_row_number = other != index and any(table.names) and re.fullmatch(_ROW_NUMBER, name)
        if not is_row_number and _is_grid(_first_values(table, other)):
            return f"column {table.title(other)!r} is evenly spaced"
    return None


def _first_values(table: Table, column: int) -> np.ndarray:
    """The finite numbers at the top of a column; none if it holds text."""
    with suppress(DataError), reading(table.path):
        # Whatever is wrong with a column that is needed, its reader reports it.
        for chunk in table.chunks([column]):
            values = cells.numbers(table, chunk, column).astype(float)
            return values[np.isfinite(values)]
    return np.empty(0)


def _is_grid(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(values) >= _MIN_GRID and bool(np.all(abs(np.diff(steps)) < 0.5 * abs(steps[1:])))

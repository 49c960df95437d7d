"""One reader for every file, for the command line and the explorer."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import bdtrc

from bayeslogic.data import Counts, Events, Measurements, Ranges
from bayeslogic.errors import DataError, unknown_name
from bayeslogic.io import binary, conversion, formats
from bayeslogic.io.files import PathLike, local_file, reading
from bayeslogic.io.readers import read_counts, read_events, read_measurements
from bayeslogic.io.rows import TableOptions, open_table
from bayeslogic.io.table import Column, Table, folded

type Reader = Callable[..., Events | Counts | Measurements]

READERS: dict[str, Reader] = {
    "events": read_events,
    "counts": read_counts,
    "measurements": read_measurements,
}
_ROW_NUMBER = r"|#|i|id|idx|index|n|no\.?|row|entry|(event|evt).*"
_MIN_GRID = 5
_BY_CHANCE = 1e-5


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
    reader, options = reader_for(path, kind, column=column, where=where, range=range, **options)
    return reader(local_file(path), **options)


def reader_for(
    path: PathLike, kind: str | None = None, **options: Any
) -> tuple[Reader, dict[str, Any]]:
    """The public reader and its keywords, which do what ``read_spectrum`` does with these."""
    file = local_file(path)
    options = {name: value for name, value in options.items() if value is not None}
    kind = kind or _evident_kind(file, options)
    if kind not in READERS:
        raise unknown_name("kind of data", kind, READERS)
    if kind == "measurements" and "column" in options and "y" not in options:
        options["y"] = options.pop("column")
    accepted = {*inspect.signature(READERS[kind]).parameters, *TableOptions.__annotations__}
    if unused := sorted(set(options) - accepted):
        raise DataError(f"The option {unused[0]!r} does not apply to {kind}. Leave it out.")
    return READERS[kind], options


def _evident_kind(path: Path, options: dict[str, Any]) -> str:
    its_format = formats.identify(path)
    if its_format.parsers or options.keys() & {"histogram", "lower", "upper"}:
        return "counts"
    if "step" in options:
        return "events"
    if options.keys() & {"y", "sigma"}:
        return "measurements"
    if its_format is formats.ROOT and not options.keys() & {"tree", "column"}:
        with reading(path):
            if not binary.root_objects(path, binary.TREES):
                return "counts"
    layout = {name: options[name] for name in TableOptions.__annotations__ if name in options}
    table = open_table(path, **layout)
    if table.kind:
        return table.kind
    if doubt := _doubt_about_events(table, options.get("column")):
        raise DataError(
            f"{path.name} could hold events, counts or measurements: {doubt}. Say which with "
            "kind='events', kind='counts' or kind='measurements' (events have a row each; counts "
            f"have a row for each bin), and name the column with column=: {table.listing()}."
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
    is_narrow = len(table.columns) <= 3
    for other in table.columns if is_narrow else [table.columns[0], index]:
        name = folded(table.names[other])
        may_be_unnamed = any(table.names) or not is_narrow
        if other != index and may_be_unnamed and re.fullmatch(_ROW_NUMBER, name):
            continue
        axis = values if other == index else _first_values(table, other)
        if _is_grid(axis) and (is_narrow or other == index or axis[1] - axis[0] != 1):
            return f"column {table.title(other)!r} is evenly spaced"
    # A tree's entries are events, and the candidates of one collision are alike.
    if not isinstance(table, binary.RootTable) and _has_a_peak(values):
        return f"column {table.title(index)!r} rises and falls like a curve"
    return None


def _first_values(table: Table, column: int) -> np.ndarray:
    """The finite numbers at the top of a column; none if it holds text."""
    with suppress(DataError), reading(table.path):
        # Whatever is wrong with a column that is needed, its reader reports it.
        for chunk in table.chunks([column]):
            values = conversion.numbers(table, chunk, column).astype(float)
            return values[np.isfinite(values)]
    return np.empty(0)


def _is_grid(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(values) >= _MIN_GRID and bool(np.all(abs(np.diff(steps)) < 0.5 * abs(steps[1:])))


def _has_a_peak(values: np.ndarray) -> bool:
    """Whether the highest or the lowest values are neighbours, as independent events are not."""
    values = values[np.diff(values, prepend=np.nan) != 0]
    if abs(np.sign(np.diff(values)).sum()) == len(values) - 1:
        return False  # Sorted events.
    most = max(len(values) // 16, min(len(values) // 4, 16))
    for signed in (values, -values):
        ranked = np.sort(signed)
        for count in 2 ** np.arange(2, most.bit_length()):
            is_extreme = signed >= ranked[-count]
            pairs, size = (is_extreme[1:] & is_extreme[:-1]).sum(), is_extreme.sum()
            if pairs >= size / 2 and bdtrc(pairs - 1, size, is_extreme.mean()) < _BY_CHANCE:
                return True
    return False

"""A column's cells as numbers or as text."""

import bisect

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslogic.errors import DataError
from bayeslogic.io.table import Chunk, Table

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"]
_FLAGS = ["false", "true"]


def finite_numbers(table: Table, chunk: Chunk, column: int, may_lack: bool) -> np.ndarray:
    """A column as floats, of which none is missing or infinite unless it ``may_lack`` some."""
    values = numbers(table, chunk, column, exact_integers=False)
    if values.dtype == bool:
        raise DataError(f"Column {table.title(column)!r} holds true and false, not numbers.")
    if not (may_lack or (finite := np.isfinite(values)).all()):
        index = int(np.argmin(finite))
        raise not_finite(table, column, chunk.rows[index], chunk.cells[column][index].as_py())
    return values.astype(np.float64, copy=False)


def not_finite(table: Table, column: int, row: int, cell: object) -> DataError:
    way_out = f'Correct it, or leave such rows out with where="isfinite(`{table.title(column)}`)".'
    return _bad_cell(table, column, row, cell, way_out)


def numbers(table: Table, chunk: Chunk, column: int, exact_integers: bool = True) -> np.ndarray:
    """A column as numbers or truth values, with NaN for what is missing."""
    cells = chunk.cells[column]
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_decimal(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.float64())
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return _parse(table, chunk, column, cells, exact_integers)
    if not (_is_real(cells.type) or pa.types.is_boolean(cells.type)):
        raise not_flat(table, column, cells.type)
    cells = cells.cast(pa.float64(), safe=False) if cells.null_count else cells
    return cells.to_numpy(zero_copy_only=False)


def texts(chunk: Chunk, column: int) -> tuple[np.ndarray, list[str]]:
    """A column as text, and its different values."""
    cells = pc.utf8_normalize(chunk.cells[column].cast(pa.string()).fill_null(""), "NFC")
    coded = cells.dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    return np.array(distinct, dtype="T")[coded.indices.to_numpy()], distinct


def not_flat(table: Table, column: int, found: object) -> DataError:
    return DataError(
        f"Column {table.title(column)!r} of {table.path.name} must hold one number in each row, "
        f"but its type is {found}. Pick the values yourself, and pass them to bl.Events."
    )


def _is_real(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _parse(
    table: Table, chunk: Chunk, column: int, cells: pa.Array, exact_integers: bool
) -> np.ndarray:
    if table.decimal == ",":
        # Beside decimal commas a point may group thousands, so it must not pass as a number.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    for kind in [pa.int64(), pa.float64()] if exact_integers else [pa.float64()]:
        if _can_cast(cells[:100], kind) and (values := _cast(cells, kind)) is not None:
            return values
    if pc.all(pc.is_in(lowered := pc.ascii_lower(cells), pa.array(_FLAGS))).as_py():
        return pc.equal(lowered, "true").to_numpy(zero_copy_only=False)
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    if (values := _cast(cells, pa.float64())) is not None:
        return values
    first = bisect.bisect(
        range(len(cells)), False, key=lambda i: not _can_cast(cells[: i + 1], pa.float64())
    )
    raise _bad_cell(
        table,
        column,
        chunk.rows[first],
        chunk.cells[column][first].as_py(),
        f"Write plain numbers, without units or thousands separators. The decimal mark was "
        f"taken to be {table.decimal!r}; decimal= sets it.",
    )


def _cast(cells: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    try:
        return cells.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _can_cast(cells: pa.Array, kind: pa.DataType) -> bool:
    return _cast(cells, kind) is not None


def _bad_cell(table: Table, column: int, row: int, cell: object, way_out: str) -> DataError:
    found = "is empty" if cell in (None, "") else f"holds {repr(cell)[:60]}"
    found = "has no value" if found == "holds nan" else found
    return DataError(
        f"Column {table.title(column)!r} needs finite numbers, but on "
        f"{table.place(row)} it {found}. {way_out}"
    )

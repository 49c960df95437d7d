"""A file of rows and columns, read in chunks whatever its format."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bayeslogic.errors import DataError, unknown_name

type Column = str | int

CHUNK_ROWS = 1 << 20


@dataclass(frozen=True)
class Chunk:
    """Some rows: the cells of each column by its position, and where the rows are in the file."""

    cells: dict[int, pa.Array]
    rows: np.ndarray

    def filter(self, keep: np.ndarray) -> "Chunk":
        mask = pa.array(keep)
        return Chunk({i: cells.filter(mask) for i, cells in self.cells.items()}, self.rows[keep])


class Table(ABC):
    """Columns with ``names``; one that has no name has an empty one."""

    decimal = "."
    naming_hint = ""
    first_row = 0
    """The number of the row that comes straight after the header."""
    kind: str | None = None
    """The kind of data, where the format says it."""
    live_time: float | None = None
    calibration_line: int | None = None
    """The number of the line above the table that states a calibration, if one does."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path = path
        self.names = names
        self.roles: dict[str, int] = {}
        """The columns of x, y and sigma, where the format says which they are."""

    @abstractmethod
    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        """All rows of ``columns``, a bounded number at a time."""

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"row {row} (counting from 0) of {self.path.name}"

    @property
    def columns(self) -> list[int]:
        """The positions of the columns that hold anything."""
        return list(range(len(self.names)))

    @property
    def numeric_columns(self) -> list[int]:
        """Those that may hold numbers, among which a column can go without saying."""
        return self.columns

    def title(self, column: int) -> str:
        return self.names[column] or str(column)

    def listing(self) -> str:
        titles = [self.title(column) for column in self.columns]
        return ", ".join(titles[:30]) + (", ..." if len(titles) > 30 else "")

    def find(self, column: Column) -> int:
        """The position of a column, from its name or from its position counting from 0.

        A name's unit and letter case may be left out, if no other column then fits.
        """
        if isinstance(column, str):
            for spelling in (str, folded, _folded_label, _folded_unit):
                wanted = column if spelling is str else folded(column)
                found = [i for i, name in enumerate(self.names) if spelling(name) == wanted]
                if len(found) > 1:
                    raise DataError(
                        f"{column!r} fits several columns of {self.path.name}. "
                        f"Choose one by its position: {found}."
                    )
                if found:
                    return found[0]
        if str(column).isdecimal() and int(column) < len(self.names):
            return int(column)
        refusal = unknown_name("column", column, map(self.title, self.columns))
        raise DataError(f"{self.path.name}: {refusal} {self.naming_hint}".strip())


def folded(text: str) -> str:
    """``text`` without differences of letter case, character width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def _folded_label(name: str) -> str:
    return folded(label_and_unit(name)[0])


def _folded_unit(name: str) -> str:
    """Below a title, names such as ``keV counts`` pass for a row of units."""
    return folded(label_and_unit(name)[1] or name)


def heading(label: str, unit: str) -> str:
    """The reverse of ``label_and_unit``."""
    return f"{label} [{unit}]" if label and unit else label or unit


def label_and_unit(name: str) -> tuple[str, str]:
    """A heading's two parts.

    >>> label_and_unit("Energy [keV]"), label_and_unit("lo_GeV"), label_and_unit("m(4l)")
    (('Energy', 'keV'), ('lo', 'GeV'), ('m(4l)', ''))
    """
    plain = unicodedata.normalize("NFKC", name)
    patterns = r"(.+?) +[(\[](.+)[)\]]", r"(.+?)[ _/(\[]+([kmMGT]?eV|nm|[kMG]?Hz)[)\]]?"
    # The patterns' cost grows faster than the length, and no real heading is this long.
    for pattern in patterns if len(plain) < 200 else ():
        if match := re.fullmatch(pattern, plain):
            return match[1], match[2]
    return name, ""

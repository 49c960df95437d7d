"""Delimited text, parsed by Arrow one block of lines at a time."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayeslogic.errors import DataError
from bayeslogic.io.formats import has_ending
from bayeslogic.io.parts import Block
from bayeslogic.io.sniffing import SPREADSHEET_ERROR, is_number, split
from bayeslogic.io.table import Chunk, Table
from bayeslogic.io.text_file import TextFile

BLOCK_CHARACTERS = 1 << 22
_SMALL = re.compile(r"[-+]?[1-9]\d{0,2}")
_GROUPED = re.compile(_SMALL.pattern + r"[.,]\d{3}")
_WITH_MARK = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_CALIBRATION = re.compile(
    r"""(?ix)
    (\b(e|energy_?)?calib\w*(\ (coef|param|poly|eq|fact)\w*)? | coefficients
     | ev\ ?(/|per)\ ?ch\w*)
    \W{1,40}? (\w+\ *=\ *)? [-+]?\.?\d++ (?! [-/]\d | \.\d+\. )  # a number that is no date
    | \d\ *[km]?ev\ ?(/|per)\ ?ch
    """
)


class TextTable(Table):
    """Columns separated by commas, semicolons, tabs, bars or spaces; perhaps compressed."""

    def __init__(
        self,
        path: Path,
        delimiter: str | None,
        decimal: str | None,
        header: int | None,
        encoding: str | None,
        block: Block | None,
    ) -> None:
        _check_options(delimiter, decimal, header)
        self._file = TextFile(path, encoding, delimiter, decimal, header, block)
        self.layout = self._file.layout
        super().__init__(path, self.layout.names)
        self.first_row = self.layout.first_row + 1
        self._check_comments("\n".join(self._file.head), 1)
        above = "\n".join(self._file.head[: self.layout.first_row])
        if stated := _CALIBRATION.search(above):
            self.calibration_line = above.count("\n", 0, stated.start()) + 1
        if has_ending(path, ".xye") and len(self.numeric_columns) >= 3:
            self.kind = "measurements"
            self.roles = dict(zip(("x", "y", "sigma"), self.numeric_columns, strict=False))
        self._marks = _decimal_marks(self.layout.sample) if decimal is None else {decimal}
        self.decimal = "," if self._marks == {","} else "."
        self.naming_hint = (
            f"The data start on line {self.first_row}. "
            "If the names are on another line than the one above, give its number as header=."
        )
        if not any(self.names) and self.layout.delimiter == ",":
            self.naming_hint += " If its commas are decimal commas, give decimal=','."

    @property
    def columns(self) -> list[int]:
        return [i for i in super().columns if any(row[i] for row in self.layout.sample)]

    @property
    def numeric_columns(self) -> list[int]:
        rows = self.layout.sample
        return [i for i in self.columns if any(re.search(r"\d", row[i]) for row in rows)]

    def place(self, row: int) -> str:
        return f"line {row} of {self.path.name}"

    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        for column in columns:
            self._check_points_are_decimal(column)
        line = self.first_row
        with closing(self._file.blocks(BLOCK_CHARACTERS, line - 1)) as blocks:
            for block in blocks:
                self._check_comments(block, line)
                lines = pc.split_pattern(pa.array([block]), "\n").values
                holds_data = _holds_data(lines, len(self.names), has_comments="#" in block)
                if repeated := self._file.repeated_names(block):
                    holds_data &= ~np.asarray(pc.is_in(lines, pa.array(repeated)))
                if not holds_data[:-1].all():
                    self._file.check_is_one_table()
                if holds_data.any():
                    rows = line + np.flatnonzero(holds_data)
                    data = lines.filter(holds_data)
                    self._check_not_a_total(data[-1].as_py(), rows[-1])
                    yield self._parse(data, rows, columns)
                line += len(lines) - 1

    def _parse(self, lines: pa.Array, rows: np.ndarray, columns: list[int]) -> Chunk:
        if self.layout.delimiter == " ":
            lines = pc.binary_join(pc.ascii_split_whitespace(pc.utf8_trim_whitespace(lines)), " ")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
        ragged: list[pyarrow.csv.InvalidRow] = []
        keys = [str(column) for column in columns]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.to_pybytes() + b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(len(self.names))],
                block_size=len(text) + 2,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=keys, column_types=dict.fromkeys(keys, pa.string())
            ),
        )
        if len(table) + len(ragged) != len(rows):
            rows = self._rows_outside_quotes(lines, rows, len(table) + len(ragged))
        if ragged:
            self._file.check_is_one_table()
            raise self._ragged(ragged[0], rows)
        cells = {i: pc.utf8_trim(table[str(i)].combine_chunks(), ' \t"\0\xa0') for i in columns}
        return Chunk(cells, rows)

    def _rows_outside_quotes(self, lines: pa.Array, rows: np.ndarray, count: int) -> np.ndarray:
        """The lines on which rows start, where quoted cells hold line breaks."""
        is_open = np.cumsum(pc.count_substring(lines, '"').to_numpy()) % 2 == 1
        starts = rows[np.append(True, ~is_open[:-1])]
        if is_open[-1] or len(starts) != count:
            raise DataError(
                f"A quotation mark on {self.place(rows[np.argmax(is_open)])} or below is not "
                "closed, and would swallow the rows after it. Close or remove it."
            )
        return starts

    def _ragged(self, row: pyarrow.csv.InvalidRow, rows: np.ndarray) -> DataError:
        return DataError(
            f"Every row needs {row.expected_columns} cells, but {self.place(rows[row.number - 1])} "
            f"has {row.actual_columns}: {row.text[:80]!r}. Correct that line or start it with #. "
            f"If {self.layout.delimiter!r} is not the separator, give delimiter= or decimal=."
        )

    def _check_comments(self, block: str, line: int) -> None:
        """Refuse to skip a whole row that starts with a label such as #3, among other labels."""
        if "#" not in block or any(is_number(row[0]) for row in self.layout.sample):
            return
        for found in re.finditer(r"^#\d.*", block, re.MULTILINE):
            cells = split(found[0], self.layout.delimiter)
            if len(cells) == len(self.names) and cells[0][1:].isdecimal():
                place = self.place(line + block.count("\n", 0, found.start()))
                raise DataError(
                    f"Lines that start with # are comments, but {place} looks like a row labelled "
                    f"{cells[0]!r}. Put that label in quotation marks, or a space after the #."
                )

    def _check_not_a_total(self, line: str, row: int) -> None:
        if re.match(r'[\s"]*((grand )?totals?|sum)\b', line, re.IGNORECASE):
            raise DataError(
                f"A row of totals is not data, but {self.place(row)} looks like one: "
                f"{line[:80]!r}. Remove it, or start it with #."
            )

    def _check_points_are_decimal(self, column: int) -> None:
        """Refuse 875, 1.204, 1.730, where nothing else in the file shows the decimal mark."""
        cells = [row[column] for row in self.layout.sample]
        grouped = [cell for cell in cells if "." in cell and _GROUPED.fullmatch(cell)]
        is_doubtful = self.layout.delimiter == ";" or any(map(_SMALL.fullmatch, cells))
        if grouped and not self._marks and is_doubtful:
            raise DataError(
                f"The point in {grouped[0]!r}, in column {self.title(column)!r} of "
                f"{self.path.name}, could mark decimals or thousands. For decimals give "
                "decimal='.'; otherwise save the file without thousands separators."
            )


def _check_options(delimiter: str | None, decimal: str | None, header: int | None) -> None:
    if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
        raise DataError(f"delimiter= is one character, ' ' for any spaces, but is {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal= is '.' or ',', but it is {decimal!r}.")
    if header is not None and not (isinstance(header, int) and header >= 0):
        raise DataError(
            "header= is the number of the line that names the columns, from 1, or 0 if there is "
            f"none, but it is {header!r}."
        )


def _decimal_marks(sample: list[list[str]]) -> set[str]:
    """The marks in those numbers where they cannot be thousands separators."""
    cells = (cell for row in sample for cell in row if not _GROUPED.fullmatch(cell))
    return {number[1] for number in map(_WITH_MARK.fullmatch, cells) if number}


def _holds_data(lines: pa.Array, width: int, has_comments: bool) -> np.ndarray:
    """Which lines are neither empty, nor bare separators, nor comments."""
    holds = pc.not_equal(pc.ascii_ltrim(lines, ' \t,;|"\x1a'), "")
    # A lone quotation mark closes a cell; in a single column, a pair of them is a missing value.
    holds = pc.or_(holds, pc.equal(lines, '"' if width > 1 else '""'))
    if has_comments:
        is_error = pc.match_substring_regex(lines, f"^{SPREADSHEET_ERROR}")
        is_comment = pc.and_not(pc.starts_with(pc.ascii_ltrim_whitespace(lines), "#"), is_error)
        holds = pc.and_not(holds, is_comment)
    return holds.to_numpy(zero_copy_only=False)

"""Where the table is in a text file: its separator, its header and its first row of data."""

import csv
import re
import statistics
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from bayeslogic.errors import DataError, TooLargeError
from bayeslogic.io.conversion import MISSING
from bayeslogic.io.table import heading, label_and_unit
from bayeslogic.io.units import are_units, bare

DELIMITERS = ("\t", ";", ",", "|", " ")
# Spreadsheets' errors, such as #N/A and #DIV/0!, start like comments but stand for values.
SPREADSHEET_ERROR = r"\s*#(N/A|NAME\?|[A-Z/0]+!)"
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([\d.,]*\d\.?([eE][-+]?\d+)?|inf(inity)?)", re.I)
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")
_MOST_UNNAMED_WIDTH = 8
MOST_COLUMNS = 20_000

type Row = list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    first_row: int
    """The index of the line on which the data start."""
    sample: list[Row]
    """Some rows of data."""


def find_layout(
    lines: list[str], delimiter: str | None, decimal: str | None, header: int | None, start: int
) -> Layout:
    """The layout of a file that begins with ``lines``, and has no rows above the index ``start``.

    A refusal speaks of the file as 'it'.
    """
    delimiter, rows, first, width = find_rows(lines, delimiter, decimal, header)
    if width > MOST_COLUMNS:
        raise TooLargeError(
            f"its rows have {width:,} cells, and the limit is {MOST_COLUMNS:,}. Keep the columns "
            "that you need, and give each event, bin or point a row of its own"
        )
    sample = [row for i, row in rows.items() if i >= first and len(row) == width]
    filled = [any(cells) for cells in zip(*sample, strict=True)]
    if header is None:
        names, first = _find_header(lines, rows, first, delimiter, filled)
    else:
        names = _as_names(lines[header - 1], delimiter, filled) if header else [""] * width
        if not names:
            raise DataError(
                f"line {header} does not hold one name for each of {sum(filled)} columns"
            )
    if not any(names):
        if header is None and delimiter == "," and first - 1 in rows:
            _check_commas_separate(sample, first)
        check_upright(len(sample), width)
    return Layout(delimiter, names, max(first, start), sample)


def find_rows(
    lines: list[str], delimiter: str | None, decimal: str | None, header: int | None
) -> tuple[str, dict[int, Row], int, int]:
    """The separator, the cells of each line, the line on which the data start, and their width."""
    content = [i for i, line in enumerate(lines) if has_content(line) and i >= (header or 0)]
    typical = [lines[i] for i in content if re.search(r"\d", lines[i])]
    typical = typical[len(typical) // 2 :][-100:]
    delimiter = delimiter or _beside_groups(typical)
    delimiter = delimiter or max(DELIMITERS, key=lambda each: _score(typical, each, decimal))
    rows = {i: split(lines[i], delimiter) for i in content}
    samples = [split(line, delimiter) for line in typical]
    return delimiter, rows, *_first_row(rows, samples)


def check_upright(rows: int, columns: int) -> None:
    """Refuse unnamed data that were saved with one row for each quantity."""
    if columns > max(rows, _MOST_UNNAMED_WIDTH):
        raise DataError(
            f"its shape is {rows} x {columns}, but each event, bin or point needs a row "
            "of its own. Transpose it"
        )


def _check_commas_separate(sample: list[Row], title: int) -> None:
    if all(re.fullmatch(r"[-+]?\d+,\d+", ",".join(row)) for row in sample):
        raise DataError(
            f"line {title} has one name, but the rows, such as {','.join(sample[0])!r}, have a "
            "comma. For a decimal comma give decimal=','; for two columns give header=0"
        )


def has_content(line: str) -> bool:
    is_comment = line.lstrip().startswith("#") and not re.match(SPREADSHEET_ERROR, line)
    return bool(line.strip(' \t\n,;|"')) and not is_comment


def split(line: str, delimiter: str) -> Row:
    # As for Arrow, a no-break space does not separate: it may group thousands.
    line = " ".join(re.findall(r"\S+", line, re.ASCII)) if delimiter == " " else line
    if len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
    return [cell.strip() for cell in cells]


def numeric_column(rows: Iterable[Row]) -> int:
    """The column in which most rows have their first number."""
    firsts = (next((i for i, cell in enumerate(row) if is_number(cell)), 0) for row in rows)
    return statistics.mode(firsts)


def _trimmed[T](row: list[T]) -> list[T]:
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)))


def is_value(cell: str) -> bool:
    """A number, or what programs write in place of one."""
    return is_number(cell) or cell in MISSING[1:] or bool(re.match(SPREADSHEET_ERROR, cell))


def _beside_groups(lines: list[str]) -> str | None:
    """The separator between numbers such as 1 204,5, whose spaces and commas separate nothing."""
    for delimiter in "\t;":
        if lines and all(delimiter in line for line in lines):
            cells = [
                cell for line in lines for cell in split(line, delimiter) if not is_number(cell)
            ]
            if cells and all(map(_SPACED.fullmatch, cells)):
                return delimiter
    return None


def _score(lines: list[str], delimiter: str, decimal: str | None) -> tuple[float, int]:
    """The best separator leaves the largest share of numbers, then the most."""
    numbers = [is_number(cell) for line in lines for cell in split(line, delimiter) if cell]
    return sum(numbers) / max(len(numbers), 1), 0 if decimal == "," else sum(numbers)


def _first_row(rows: dict[int, Row], samples: list[Row]) -> tuple[int, int]:
    """The line on which the data start, and their width."""
    samples = [row for row in samples if any(map(is_number, row))]
    if not samples:
        raise DataError(
            "it has no rows of numbers in its first lines. Check that it is a text table of plain "
            "numbers, without units or thousands separators"
        )
    width = statistics.mode(map(len, samples))
    patterns = (tuple(map(is_number, row)) for row in samples if len(row) == width)
    numeric = [i for i, is_numeric in enumerate(statistics.mode(patterns)) if is_numeric]

    def cells(row: Row) -> Row:
        return [row[i] for i in numeric if i < len(row)]

    first = next(
        i for i, row in rows.items() if len(row) == width and all(map(is_number, cells(row)))
    )
    # Damaged rows just above are data too, so that they are reported and not skipped as titles.
    for line in sorted((i for i in rows if i < first), reverse=True):
        values = cells(rows[line])
        is_smudged = values and all(re.search(r"\d[.,]\d", cell) for cell in values)
        if not (is_smudged or any(map(is_value, values))):
            break
        first = line
    return first, width


def _find_header(
    lines: list[str], rows: dict[int, Row], first: int, delimiter: str, filled: list[bool]
) -> tuple[Row, int]:
    """The names, empty if the file has none, and the line on which the data really start."""
    above, used, width = [i for i in rows if i < first], len(_trimmed(filled)), len(filled)
    if not above and _is_numbered_header(rows, first):
        return [""] * width, first + 1
    comments = [i for i in range(first) if re.match(r"\s*#.*?[^#\s]", lines[i])]
    for line in (above or comments)[:-3:-1]:
        if names := _names_with_units(lines, line, delimiter, filled):
            return names, above[-1] + 1 if above else first
    for line in above[-1:] + comments[-1:]:
        if names := _as_names(lines[line], delimiter, filled):
            upper = rows.get(line - 1, [])
            # Above a single column, two lines of words are a title and a name.
            in_doubt = used > 1 or re.search(r"\d$", names[0])
            if line in rows and in_doubt and len(upper) >= used and all(upper[:used]):
                _check_single_header(upper, line, width)
            return names, line + 1 if line in rows else first
    return [""] * width, first


def _names_with_units(lines: list[str], line: int, delimiter: str, filled: list[bool]) -> Row:
    """The names above ``line``, if that is a row of units."""
    cells = split(lines[line].lstrip("# "), delimiter)[: len(_trimmed(filled))]
    names = _as_names(lines[line - 1], delimiter, filled) if line else []
    if not (names and are_units(cells)) or any(re.search(r"^\d|:$", name) for name in names):
        return []
    # Spaces do not show which columns have no unit.
    units = _as_names(lines[line], delimiter, filled) or [""] * len(names)
    return [
        heading(name, "" if label_and_unit(name)[1] else bare(unit))
        for name, unit in zip(names, units, strict=True)
    ]


def _check_single_header(upper: Row, line: int, width: int) -> None:
    is_metadata = any(re.search(r"^\d|:$", cell) for cell in upper)
    if len(_trimmed(upper)) <= width and not is_metadata:
        raise DataError(
            f"lines {line} and {line + 1} could both be its header, as with unusual units or a "
            "damaged first row. Remove or correct one, or give the line that holds the column "
            f"names: header={line} or header={line + 1}"
        )


def _is_numbered_header(rows: dict[int, Row], first: int) -> bool:
    """Whether the first row is the 0, 1, ... that pandas writes above unnamed columns."""
    top, *others = (row for i, row in rows.items() if i >= first)
    numbering = [str(i) for i in range(len(top))]
    if top == numbering and others and all("." in cell for row in others[:5] for cell in row):
        raise DataError(
            f"line {first + 1} may hold data, or the numbers of the columns. "
            f"Give header=0 if it holds data, and header={first + 1} if not"
        )
    return top == ["", *numbering[:-1]]


def _as_names(line: str, delimiter: str, filled: list[bool]) -> Row:
    """The names in ``line``, if it has one for every column in use."""
    line, used, width = line.lstrip("#% "), len(_trimmed(filled)), len(filled)
    names = split(line, delimiter) if line.strip() else []
    if delimiter == "\t" and sum(map(bool, names)) == sum(filled):
        # Further tabs only align the names with their columns.
        words = filter(None, names)
        return [next(words) if is_filled else "" for is_filled in filled]
    if delimiter == " " and len(names) > width:
        # Leave out a lead-in such as "Data:", and keep units with their names.
        names = re.split(r"\s+(?![(\[])", re.sub(r"^\w+:\s", "", line).strip())
    if len(names) < used or len(_trimmed(names)) > width:
        return []
    return (names + [""] * width)[:width]

"""The lines of a text file that belong to the table which is wanted."""

import re
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from bayeslogic.errors import DataError, TooLargeError
from bayeslogic.io import boundaries
from bayeslogic.io.blocks import blocks_of_lines
from bayeslogic.io.parts import Block, choose_block
from bayeslogic.io.sniffing import Layout, find_layout, find_rows, has_content, numeric_column

_HEAD_CHARACTERS = 1 << 21
_HEAD_LINES = 1000
_ALL = "all"


class TextFile:
    """The ``layout`` of the table, found in ``head``: the file's lines down to some of its rows.

    Most files hold one table and no gap, so a file is searched for others only once a gap shows.
    """

    def __init__(
        self,
        path: Path,
        encoding: str | None,
        delimiter: str | None,
        decimal: str | None,
        header: int | None,
        block: Block | None,
    ) -> None:
        self._path, self._encoding, self._header = path, encoding, header
        self._options = delimiter, decimal
        self._is_settled, self._stop, start = block is not None, None, 0
        top = self._top(0)
        self.head = _first_lines(top)
        if block is not None and block != _ALL:
            sections = self._sections()
            section = sections[self._choose(block, sections)]
            start, self._stop = section.start, None if section is sections[-1] else section.stop
            # A table without a heading has the first one's. All lines keep their numbers.
            above = [] if section.heading or not start else self.head[: self._find_rows()[1]]
            self.head = (above + [""] * start)[:start] + _first_lines(self._top(start))
        try:
            self.layout = self._layout(start)
        except DataError:
            self.check_is_one_table()
            raise
        delimiter, column = self.layout.delimiter, numeric_column(self.layout.sample[-20:])
        if not self._is_settled and len(boundaries.find_runs([top], delimiter, column)) > 1:
            self.check_is_one_table()

    def blocks(self, size: int, skip: int) -> Generator[str, None, None]:
        return blocks_of_lines(self._path, self._encoding, size, skip, self._stop)

    def repeated_names(self, block: str) -> list[str]:
        """The lines of names and units that come again in ``block``, as at the top of a page."""
        above = self.head[: self.layout.first_row][-2:]
        names = [line for line in above if has_content(line) and re.search(r"[^\W\d]", line)]
        return [line for line in names if f"{line}\n" in block]

    def check_is_one_table(self) -> None:
        """Refuse a file of several tables, unless one was chosen."""
        if self._is_settled:
            return
        self._is_settled = True
        sections = self._sections()
        if sum(section.stop > (self._header or 0) for section in sections) > 1:
            self._choose(None, sections)

    def _top(self, start: int) -> str:
        with closing(self.blocks(_HEAD_CHARACTERS, start)) as blocks:
            return next(blocks, "")

    def _layout(self, start: int) -> Layout:
        try:
            return find_layout(self.head, *self._options, self._header, start)
        except (DataError, TooLargeError) as reason:
            raise type(reason)(f"Cannot read {self._path.name}: {reason}.") from None

    def _find_rows(self) -> tuple[str, int, int]:
        """The separator, the line on which rows start, and a column of numbers."""
        with suppress(DataError):
            delimiter, rows, first, width = find_rows(self.head, *self._options, None)
            return (
                delimiter,
                first,
                numeric_column(row for row in rows.values() if len(row) == width),
            )
        return " ", 0, 0

    def _sections(self) -> list[boundaries.Section]:
        delimiter, first, column = self._find_rows()
        with closing(self.blocks(_HEAD_CHARACTERS, 0)) as blocks:
            runs = boundaries.find_runs(blocks, delimiter, column)
        return boundaries.find_sections(runs, delimiter, first) or [boundaries.Section([], 0, 0, 0)]

    def _choose(self, block: Block | None, sections: list[boundaries.Section]) -> int:
        sizes = [f"{each.size:,} rows, from line {each.start + 1}" for each in sections]
        or_else = f"If they are one table after all, give block={_ALL!r}."
        return choose_block(self._path, block, boundaries.titles(sections), sizes, or_else)


def _first_lines(text: str) -> list[str]:
    return text.split("\n", _HEAD_LINES)[:_HEAD_LINES]

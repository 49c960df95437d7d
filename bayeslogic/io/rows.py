"""Opening a table, and streaming the numbers in the rows that a condition selects."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from bayeslogic.errors import DataError, unknown_name
from bayeslogic.expression import Expression, UndecidedError
from bayeslogic.io import binary, conversion, formats
from bayeslogic.io.emsa import read_emsa
from bayeslogic.io.files import check_held, choose, reading, refuse_options
from bayeslogic.io.jcamp import read_jcamp
from bayeslogic.io.parts import Block
from bayeslogic.io.screening import whole_content
from bayeslogic.io.table import Chunk, Table, folded
from bayeslogic.io.text import TextTable

_CURVES = {formats.EMSA: read_emsa, formats.JCAMP: read_jcamp}
_SUGGESTED_FROM = 10_000


class TableOptions(TypedDict, total=False):
    """How to find a table in its file."""

    tree: str | None
    block: Block | None
    delimiter: str | None
    decimal: str | None
    header: int | None
    encoding: str | None


def open_table(
    path: Path,
    tree: str | None = None,
    block: Block | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
) -> Table:
    """The table in a file, whatever its format."""
    its_format = formats.identify(path)
    if its_format.parsers:
        raise DataError(
            f"{path.name} is taken for an instrument's file ({its_format.name}), which holds "
            "counts in channels. Read it as counts."
        )
    if its_format is not formats.ROOT:
        refuse_options(path, tree=tree)
    with reading(path):
        if its_format is formats.TEXT:
            return TextTable(path, delimiter, decimal, header, encoding, block)
        refuse_options(path, delimiter=delimiter, decimal=decimal, header=header)
        if its_format in _CURVES:
            text = formats.decoded(whole_content(path), encoding)
            return _CURVES[its_format](path, text, block)
        refuse_options(path, encoding=encoding, block=block)
        if its_format is formats.ROOT:
            trees = binary.root_objects(path, binary.TREES)
            return binary.RootTable(path, choose("tree", tree, trees, path))
        return (binary.NumpyTable if its_format is formats.NUMPY else binary.ParquetTable)(path)


def selected_chunks(
    table: Table,
    columns: list[int],
    where: str | None,
    is_one_of_many: bool = False,
    may_lack: Collection[int] = (),
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """For each chunk, the numbers of the selected rows and the values of ``columns``.

    They are finite, but for those in ``may_lack``.
    """
    condition = None if where is None else _Condition(table, where)
    needed = sorted({*columns, *(condition.columns.values() if condition else ())})
    with reading(table.path):
        for chunk in table.chunks(needed):
            chunk = chunk.filter(condition.holds(chunk)) if condition else chunk
            yield (
                chunk.rows,
                [conversion.finite_numbers(table, chunk, i, i in may_lack) for i in columns],
            )
    if condition:
        condition.check_spelling()
        if not (condition.any_selected or is_one_of_many):
            _check_texts_occur([condition])


def check_selects_from_any(tables: Iterable[Table], where: str | None) -> None:
    """Refuse a condition that selects nothing because none of the tables has a text it names.

    This reads only as far as the first selected row.
    """
    if where is None:
        return
    conditions = []
    for table in tables:
        conditions.append(condition := _Condition(table, where))
        with reading(table.path):
            chunks = table.chunks(sorted(set(condition.columns.values())))
            if not condition.seen or any(condition.holds(chunk).any() for chunk in chunks):
                return
        condition.check_spelling()
    _check_texts_occur(conditions)


def read_columns(
    table: Table, columns: list[int], where: str | None, may_lack: Collection[int]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """All of ``selected_chunks`` at once. There is at least one row."""
    chunks, held = [], 0
    for rows, values in selected_chunks(table, columns, where, may_lack=may_lack):
        chunks.append((rows, *values))
        held += sum(map(len, chunks[-1]))
        check_held(table.path, held, "Select fewer rows with where=.")
    if not held:
        raise DataError(f"{table.path.name} has no rows{f' where {where}' if where else ''}.")
    rows, *values = map(np.concatenate, zip(*chunks, strict=True))
    return rows, values


class _Condition:
    """A ``where=`` applied to one table. A column is text if it is compared with quoted text."""

    def __init__(self, table: Table, where: str) -> None:
        self.table = table
        is_text = isinstance(where, str)
        self.expression = Expression(unicodedata.normalize("NFC", where) if is_text else where)
        self.columns = {name: table.find(name) for name in sorted(self.expression.names)}
        self.seen: dict[str, set[str]] = {
            name: set() for name, _ in self.expression.comparisons_with_text
        }
        self.any_selected = False

    def holds(self, chunk: Chunk) -> np.ndarray:
        values = {name: self._values(chunk, name) for name in self.columns}
        try:
            holds = self.expression(values or {"row": chunk.rows})
        except UndecidedError as error:
            place = self.table.place(chunk.rows[error.row])
            raise DataError(f"{error} That first happens on {place}.") from None
        self.any_selected |= bool(holds.any())
        return holds

    def _values(self, chunk: Chunk, name: str) -> np.ndarray:
        if name not in self.seen:
            return conversion.numbers(self.table, chunk, self.columns[name])
        values, distinct = conversion.texts(chunk, self.columns[name])
        self.seen[name].update(distinct)
        return values

    def check_spelling(self) -> None:
        """Refuse to lose rows to a slip such as 'Mu' for 'mu', in the file or the condition."""
        quoted = self.expression.comparisons_with_text
        for name, text in sorted(quoted):
            wanted = folded(text).rstrip(".")
            for other in self.seen[name]:
                if "\N{REPLACEMENT CHARACTER}" in other and not text.isascii():
                    raise DataError(
                        f"{self.table.path.name} is not in UTF-8, so {text!r} cannot be found in "
                        "it. Give its encoding, such as encoding='cp1252'."
                    )
                if (name, other) not in quoted and folded(other).rstrip(".") == wanted:
                    raise DataError(
                        f"The condition asks for {text!r}, but column {name!r} of "
                        f"{self.table.path.name} has the spelling {other!r}. Correct one of "
                        "them, or say in the condition what to do with each."
                    )


def _check_texts_occur(conditions: list[_Condition]) -> None:
    for name, text in sorted(conditions[0].expression.comparisons_with_text):
        seen = set().union(*(condition.seen[name] for condition in conditions))
        if text not in seen:
            raise unknown_name(f"{name} value", text, sorted(seen)[:_SUGGESTED_FROM])

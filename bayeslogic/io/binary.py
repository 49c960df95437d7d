"""Tables in Parquet, NumPy and ROOT files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from bayeslogic.errors import DataError
from bayeslogic.io.conversion import not_flat
from bayeslogic.io.files import optional_library
from bayeslogic.io.sniffing import check_upright
from bayeslogic.io.table import CHUNK_ROWS, Chunk, Column, Table

TREES = ("TTree", "TNtuple", "ROOT::RNTuple")
HISTOGRAMS = ("TH1", "TH2", "TH3", "TProfile")


class ParquetTable(Table):
    """The index of a pandas frame is stored last, but comes first among the columns."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            schema = pyarrow.parquet.read_schema(file)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # Of a range of integers, pandas stores only the ends.
        self._ranges = {
            str(each["name"]): each
            for each in index
            if isinstance(each, dict) and each["name"] not in (None, *schema.names)
        }
        self._index = [*index, *self._ranges]
        super().__init__(path, [*schema.names, *self._ranges])

    @property
    def columns(self) -> list[int]:
        return sorted(super().columns, key=lambda i: self.names[i] not in self._index)

    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        stored = [self.names[i] for i in columns if self.names[i] not in self._ranges]
        with self.path.open("rb") as file:
            start, parquet = 0, pyarrow.parquet.ParquetFile(file)
            for batch in parquet.iter_batches(CHUNK_ROWS, columns=stored or self.names[:1]):
                rows = np.arange(start, start := start + len(batch))
                yield Chunk({i: self._cells(self.names[i], batch, rows) for i in columns}, rows)

    def _cells(self, name: str, batch: pa.RecordBatch, rows: np.ndarray) -> pa.Array:
        if name not in self._ranges:
            return batch[name]
        return pa.array(self._ranges[name]["start"] + self._ranges[name]["step"] * rows)


class NumpyTable(Table):
    """An array of one or two dimensions, or of records. Pickled objects are never loaded."""

    def __init__(self, path: Path) -> None:
        array = np.lib.format.open_memmap(path, mode="r")
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)):
            raise DataError(f"{path.name} must hold rows and columns, not the shape {array.shape}.")
        if array.ndim == 2:
            try:
                check_upright(*array.shape)
            except DataError as reason:
                raise DataError(f"Cannot read {path.name}: {reason}.") from None
        self._arrays = [array[name] for name in fields] if fields else [*np.atleast_2d(array.T)]
        super().__init__(path, list(fields or [""] * len(self._arrays)))

    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        return _numbered(
            {i: _arrow(self, i, self._arrays[i][start : start + CHUNK_ROWS]) for i in columns}
            for start in range(0, len(self._arrays[0]), CHUNK_ROWS)
        )


class RootTable(Table):
    """A TTree or an RNTuple. A nested field has its full name if others share its last part."""

    def __init__(self, path: Path, tree: str) -> None:
        self.tree = tree
        with open_root(path) as file:
            self._paths = file[tree].keys(full_paths=True)
            short = file[tree].keys(full_paths=False)
        times = Counter(short)
        names = zip(short, self._paths, strict=True)
        super().__init__(path, [name if times[name] == 1 else full for name, full in names])

    def find(self, column: Column) -> int:
        return self._paths.index(column) if column in self._paths else super().find(column)

    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        with open_root(self.path) as file:
            tree = file[self.tree]
            # Branches are fetched one by one: uproot would evaluate a list of names as code.
            branches = {i: tree[self._paths[i]] for i in columns}
            yield from _numbered(
                {i: self._read(i, branch, start) for i, branch in branches.items()}
                for start in range(0, tree.num_entries, CHUNK_ROWS)
            )

    def _read(self, column: int, branch: Any, start: int) -> pa.Array:
        import awkward

        values = branch.array(entry_start=start, entry_stop=start + CHUNK_ROWS)
        if values.ndim != 1 or values.fields:
            raise not_flat(self, column, values.type.content)
        return awkward.to_arrow(values, extensionarray=False)


@contextmanager
def open_root(path: Path) -> Iterator[Any]:
    uproot = optional_library("uproot", "root", path)
    # Given a name and not an open file, uproot would read colons in it as a URL or an object.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        yield file


def root_objects(path: Path, classes: tuple[str, ...]) -> list[str]:
    """The names of the trees, or of the histograms, in a ROOT file."""
    with open_root(path) as file:
        found = file.classnames(cycle=False)
    return [name for name, kind in found.items() if kind.startswith(classes)]


def _arrow(table: Table, column: int, values: np.ndarray) -> pa.Array:
    if values.ndim != 1 or values.dtype.kind not in "biufSU":
        raise not_flat(table, column, f"{values.dtype} {values.shape[1:] or ''}".strip())
    return pa.array(values.astype(values.dtype.newbyteorder("=")))


def _numbered(batches: Iterable[dict[int, pa.Array]]) -> Iterator[Chunk]:
    start = 0
    for cells in batches:
        stop = start + len(next(iter(cells.values())))
        yield Chunk(cells, np.arange(start, stop))
        start = stop

"""The events of many files, which are read again whenever a sum over them is needed."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bayeslogic import progress
from bayeslogic.data.stream import STAGE, Work, summed
from bayeslogic.errors import DataError
from bayeslogic.io.files import PathLike, local_file
from bayeslogic.io.rows import TableOptions, open_table, selected_chunks
from bayeslogic.io.table import folded, label_and_unit
from bayeslogic.threads import cores


def listed(paths: PathLike | Iterable[PathLike]) -> list[Path] | None:
    """The files of a list or a pattern; None for the path of one file."""
    if isinstance(paths, str | os.PathLike):
        if not _is_pattern(paths):
            return None
        paths = [paths]
    if not isinstance(paths, Iterable):
        return None
    files = [local_file(file).resolve() for each in paths for file in _matches(each)]
    if not files:
        raise DataError("The list of files is empty. Name at least one.")
    [(commonest, times)] = Counter(files).most_common(1)
    if times > 1:
        raise DataError(f"Events count once, but {commonest} is named {times} times. Keep one.")
    return files


def _is_pattern(path: object) -> bool:
    if not isinstance(path, str | os.PathLike) or "://" in str(path):
        return False
    return glob.has_magic(os.fspath(path)) and not os.path.lexists(os.path.expanduser(path))


def _matches(path: PathLike) -> list[PathLike]:
    if not _is_pattern(path):
        return [path]
    if not (found := glob.glob(os.path.expanduser(path), recursive=True)):
        raise DataError(f"No file matches {Path(path).absolute()}. Check the pattern.")
    return [*sorted(found)]


@dataclass(frozen=True)
class Files:
    """A column, by its position in each file, whose ``heading`` is the same in all of them."""

    columns: dict[Path, int]
    heading: str
    where: str | None
    options: TableOptions
    executor: Executor | None

    def total(self, work: Work) -> Any:
        try:
            return self._total(work)
        except (RuntimeError, CancelledError) as error:
            raise DataError(
                f"The executor could not read the streamed files ({error}). It must stay open for "
                "as long as the events are fitted or plotted."
            ) from error

    def _total(self, work: Work) -> Any:
        of_file = partial(_of_file, work, self.where, self.options)
        total = work(np.empty(0))
        with nullcontext(self.executor) if self.executor else ThreadPoolExecutor(cores()) as pool:
            for done, part in enumerate(pool.map(of_file, self.columns, self.columns.values()), 1):
                total += part
                progress.report(STAGE, done / len(self.columns))
        return total

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is sent these events reads them itself.
        return vars(replace(self, executor=None))


def common_heading(headings: dict[Path, str]) -> str:
    """The name of the events' column. Another name or unit may well be another quantity."""
    (first, heading), *others = headings.items()
    label, unit = label_and_unit(heading)
    for path, other in others:
        its_label, its_unit = label_and_unit(other)
        if (folded(its_label), its_unit) != (folded(label), unit):
            raise DataError(
                f"All files must hold the same quantity in the same unit, but the column is "
                f"{heading!r} in {first} and {other!r} in {path}. Choose it by name, or correct it."
            )
    return heading


def _of_file(work: Work, where: str | None, options: TableOptions, path: Path, column: int) -> Any:
    try:
        table = open_table(local_file(path), **options)
        chunks = selected_chunks(table, [column], where, is_one_of_many=True)
        return summed(work, (values for _, (values,) in chunks))
    except DataError as error:
        # Files in different folders often have the same name.
        raise DataError(f"In {path.parent}: {error}") from None

"""A study's finished rows, as JSON in an SQLite file, which a kill at any moment leaves whole."""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Hashable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslogic.errors import DataError, InputError

type Row = dict[str, Any]

FORMAT_VERSION = 2
"""Format 1 describes its models in a way that cannot be compared with any other."""
ORIGIN = "made by"
"""The key under which a row may say what made it. It is no column."""
_TABLES = {
    "bayeslogic_study": "(identity TEXT)",
    "bayeslogic_rows": "(key TEXT PRIMARY KEY, data TEXT, row TEXT)",
}
_SIGNATURE = b"SQLite format 3\0"


class Checkpoint:
    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self._path, self._database = path, database

    @classmethod
    @contextmanager
    def opened(cls, path: str | os.PathLike[str]) -> Iterator["Checkpoint"]:
        file = Path(path).expanduser().absolute()
        try:
            with closing(sqlite3.connect(file, isolation_level=None)) as database:
                yield cls(file, database)
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise InputError(
                f"Cannot use {file} as a checkpoint: {error}. Name a new file, or the checkpoint "
                "of this study, in a folder that exists and has room. Any fits in it are kept."
            ) from None

    def claim(self, identity: Mapping[str, Any], free: str | None) -> dict[str, Any]:
        """The identity of the file's study, which must be this one in all but the ``free`` key."""
        execute, own = self._database.execute, json.dumps({"format": FORMAT_VERSION, **identity})
        with self._database:
            execute("BEGIN IMMEDIATE")
            if not execute("SELECT name FROM sqlite_master").fetchall():
                for name, columns in _TABLES.items():
                    execute(f"CREATE TABLE {name} {columns}")
                execute("INSERT INTO bayeslogic_study VALUES (?)", [own])
            stored = self._identity()
        if stored["format"] != FORMAT_VERSION:
            raise InputError(
                f"{self._path} was written by another version of bayeslogic, so its fits may be "
                "of other models, and it cannot be resumed. bayeslogic.load gives the rows that "
                "it holds. Name a new file to run the study again."
            )
        for what, value in json.loads(own).items():
            if what != free and stored.get(what) != value:
                values = "" if what == "model" else f" ({stored.get(what)!r}, not {value!r})"
                raise self.foreign(f"its {what} differs{values}")
        return stored

    def rows(self, digests: Mapping[str, str]) -> dict[str, Row]:
        """The finished rows, which must be of the data that have these digests."""
        found = self._entries()
        for key, digest, _ in found:
            if digests.get(key) != digest:
                state = "differs" if key in digests else "is not among these"
                raise self.foreign(f"its data set {key} {state}")
        return {key: json.loads(row) for key, _, row in found}

    def add(self, key: str, digest: str, row: Row) -> None:
        values = key, digest, json.dumps(row)
        self._database.execute("INSERT OR IGNORE INTO bayeslogic_rows VALUES (?, ?, ?)", values)

    def table(self) -> pd.DataFrame:
        """Every finished row, whatever study it belongs to."""
        identity = self._identity()
        if identity["format"] > FORMAT_VERSION:
            raise DataError(
                f"{self._path} has format version {identity['format']}, but this bayeslogic reads "
                f"checkpoints only up to {FORMAT_VERSION}. Upgrade bayeslogic."
            )
        rows = {key: json.loads(row) for key, _, row in self._entries()}
        are_positions = all(re.fullmatch("0|[1-9][0-9]{0,17}", key) for key in rows)
        keys = sorted(map(int, rows)) if are_positions else sorted(rows)
        return table_of({key: rows[str(key)] for key in keys}, identity["seed"])

    def foreign(self, reason: str) -> InputError:
        return InputError(
            f"A checkpoint belongs to one study, and {self._path} is another's: {reason}. "
            "Name a new file, or delete this one to start again. bayeslogic.load gives its rows."
        )

    def _identity(self) -> dict[str, Any]:
        # A view in a table's place would be a query for us to run.
        kinds = dict(self._database.execute("SELECT name, type FROM sqlite_master"))
        if any(kinds.get(name) != "table" for name in _TABLES):
            raise sqlite3.DatabaseError("it holds no study")
        [(text,)] = self._database.execute("SELECT identity FROM bayeslogic_study")
        return {"format": 1} | json.loads(text)

    def _entries(self) -> list[tuple[str, str, str]]:
        return self._database.execute("SELECT key, data, row FROM bayeslogic_rows").fetchall()


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def read(path: Path) -> pd.DataFrame:
    """The table of the checkpoint in a file that exists."""
    with closing(sqlite3.connect(path)) as database:
        return Checkpoint(path, database).table()


def seed_of(seed: int, key: Hashable) -> int:
    """A row's seed. It depends on nothing else, and has no more digits than a spreadsheet keeps."""
    return int(hashlib.sha256(f"{seed} {key}".encode()).hexdigest(), 16) % 10**15


def table_of(rows: Mapping[Any, Row], seed: int) -> pd.DataFrame:
    index = pd.Index(list(rows), name="dataset", tupleize_cols=False)
    table = pd.DataFrame(list(rows.values()), index)
    table = table.drop(columns=["error", ORIGIN], errors="ignore")
    errors = pd.array([row.get("error") for row in rows.values()], dtype="string")
    table = table.assign(seed=[seed_of(seed, key) for key in rows], error=errors)
    table.attrs["seed"] = seed
    return table

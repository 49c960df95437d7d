"""A study's finished rows, as JSON in an SQLite file, which a kill at any moment leaves whole."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bayeslogic.errors import InputError
from bayeslogic.studies.workers import Row

_TABLES = {
    "bayeslogic_study": "(identity TEXT)",
    "bayeslogic_rows": "(key TEXT PRIMARY KEY, data TEXT, row TEXT)",
}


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
                f"Cannot use {file} as a checkpoint: {error}. Name a new file in a folder that "
                "exists, or the checkpoint of this study."
            ) from None

    def claim(self, identity: Mapping[str, Any], free: str | None) -> dict[str, Any]:
        """The identity of the file's study, which must be this one in all but the ``free`` key."""
        execute = self._database.execute
        with self._database:
            execute("BEGIN IMMEDIATE")
            tables = {name for (name,) in execute("SELECT name FROM sqlite_master")}
            if not tables:
                for name, columns in _TABLES.items():
                    execute(f"CREATE TABLE {name} {columns}")
                execute("INSERT INTO bayeslogic_study VALUES (?)", [json.dumps(identity)])
            stored = json.loads(execute("SELECT identity FROM bayeslogic_study").fetchone()[0])
        for what, value in json.loads(json.dumps(identity)).items():
            if what != free and stored.get(what) != value:
                values = "" if what == "model" else f" ({stored.get(what)!r}, not {value!r})"
                raise self._foreign(f"its {what} differs{values}")
        return stored

    def rows(self, digests: Mapping[str, str]) -> dict[str, Row]:
        """The finished rows, which must be of the data that have these digests."""
        found = self._database.execute("SELECT key, data, row FROM bayeslogic_rows").fetchall()
        for key, digest, _ in found:
            if digests.get(key) != digest:
                state = "differs" if key in digests else "is not among these"
                raise self._foreign(f"its data set {key} {state}")
        return {key: json.loads(row) for key, _, row in found}

    def add(self, key: str, digest: str, row: Row) -> None:
        values = key, digest, json.dumps(row)
        self._database.execute("INSERT OR IGNORE INTO bayeslogic_rows VALUES (?, ?, ?)", values)

    def _foreign(self, reason: str) -> InputError:
        return InputError(
            f"A checkpoint belongs to one study, and {self._path} is another's: {reason}. "
            "Name a new file, or delete this one to start again."
        )

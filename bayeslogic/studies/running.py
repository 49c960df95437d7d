"""From a task and data sets to a table: seeds, the checkpoint and progress."""

import hashlib
import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import pandas as pd

from bayeslogic import progress
from bayeslogic.errors import InputError
from bayeslogic.inference.options import chosen_seed
from bayeslogic.studies import fingerprints
from bayeslogic.studies.checkpoint import Checkpoint
from bayeslogic.studies.workers import Job, Row, Task, finished

type Location = str | os.PathLike[str] | None


def tabulate(
    task: Task,
    datasets: Mapping[Any, Any],
    identity: Callable[[], dict[str, Any]],
    executor: Any,
    seed: int | None,
    checkpoint: Location,
) -> pd.DataFrame:
    """A row for each data set. ``identity`` gives what a checkpoint must have been made with."""
    if len({str(key) for key in datasets}) < len(datasets):
        raise InputError("The data sets' keys must differ even as text, unlike 1 and '1'.")
    free, seed = "seed" if seed is None else None, chosen_seed(seed)
    rows: dict[str, Row] = {}
    with ExitStack() as stack:
        store = None if checkpoint is None else stack.enter_context(Checkpoint.opened(checkpoint))
        if store:
            seed = int(store.claim({**identity(), "seed": seed}, free)["seed"])
            digests = {str(key): fingerprints.of_data(data) for key, data in datasets.items()}
            rows = store.rows(digests)
        jobs = [
            Job(k, data, seed_of(seed, k)) for k, data in datasets.items() if str(k) not in rows
        ]
        stack.enter_context(progress.shown())
        progress.report("Starting the fits", len(rows) / len(datasets))
        for job, row in stack.enter_context(closing(finished(task, jobs, executor))):  # type: ignore[type-var]
            rows[str(job.key)] = row
            # A failure may have been the machine's, so it is tried again on resuming.
            if store and "error" not in row:
                store.add(str(job.key), digests[str(job.key)], row)
            progress.report(f"{len(rows):,} of {len(datasets):,} fits", len(rows) / len(datasets))
    return _table({key: rows[str(key)] for key in datasets}, seed)


def seed_of(seed: int, key: Hashable) -> int:
    """One that depends on nothing else, of no more digits than a spreadsheet keeps."""
    return int(hashlib.sha256(f"{seed} {key}".encode()).hexdigest(), 16) % 10**15


def _table(rows: dict[Hashable, Row], seed: int) -> pd.DataFrame:
    index = pd.Index(list(rows), name="dataset", tupleize_cols=False)
    table = pd.DataFrame(list(rows.values()), index).drop(columns="error", errors="ignore")
    errors = pd.array([row.get("error") for row in rows.values()], dtype="string")
    table = table.assign(seed=[seed_of(seed, key) for key in rows], error=errors)
    table.attrs["seed"] = seed
    return table

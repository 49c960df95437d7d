"""From a task and data sets to a table: seeds, the checkpoint and progress."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import pandas as pd

from bayeslogic import progress
from bayeslogic.errors import InputError
from bayeslogic.inference.options import chosen_seed
from bayeslogic.results.checkpoint import Checkpoint, Row, seed_of, table_of
from bayeslogic.studies import fingerprints
from bayeslogic.studies.workers import Job, Task, finished

type Location = str | os.PathLike[str] | None


def tabulate(
    task: Task,
    datasets: Mapping[Any, Any],
    identity: Callable[[], dict[str, Any]],
    executor: Any,
    seed: int | None,
    checkpoint: Location,
    is_stale: Callable[[Any, Row], bool] = lambda data, row: False,
) -> pd.DataFrame:
    """A row for each data set.

    ``identity`` gives what a checkpoint must have been made with, and ``is_stale`` tells whether
    a row in it is of another model than its data set's.
    """
    if len({str(key) for key in datasets}) < len(datasets):
        raise InputError("The data sets' keys must differ even as text, unlike 1 and '1'.")
    free, seed = "seed" if seed is None else None, chosen_seed(seed)
    rows: dict[str, Row] = {}
    with progress.shown(), ExitStack() as stack:
        store = None if checkpoint is None else stack.enter_context(Checkpoint.opened(checkpoint))
        if store:
            seed = int(store.claim({**identity(), "seed": seed}, free)["seed"])
            digests = {str(key): fingerprints.of_data(data) for key, data in datasets.items()}
            rows = store.rows(digests)
            for number, (key, data) in enumerate(datasets.items()):
                progress.report("Checking the checkpoint", number / len(datasets))
                if str(key) in rows and is_stale(data, rows[str(key)]):
                    raise store.foreign(f"its model differs for the data set {key}")
        jobs = [
            Job(k, data, seed_of(seed, k)) for k, data in datasets.items() if str(k) not in rows
        ]
        progress.report("Starting the fits", len(rows) / len(datasets))
        for job, row in stack.enter_context(closing(finished(task, jobs, executor))):  # type: ignore[type-var]
            rows[str(job.key)] = row
            # A failure may have been the machine's, so it is tried again on resuming.
            if store and "error" not in row:
                store.add(str(job.key), digests[str(job.key)], row)
            progress.report(f"{len(rows):,} of {len(datasets):,} fits", len(rows) / len(datasets))
    return table_of({key: rows[str(key)] for key in datasets}, seed)

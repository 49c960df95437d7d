"""A real Dask cluster of worker processes on loopback, and the one spectrum that its tests fit."""

from contextlib import contextmanager

import numpy as np

from bayeslogic import models

RANGE = 0, 10


@contextmanager
def local_cluster(workers=2):
    from distributed import Client, LocalCluster

    options = {"n_workers": workers, "threads_per_worker": 1, "processes": True, "memory_limit": 0}
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # With no dashboard, the scheduler would still serve its health page on a fixed port.
    pages = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(**options, **quiet, scheduler_kwargs=pages) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def energies(count, seed=0):
    """A tenth in a line at 5 of width 0.2; the rest fall at the rate 0.2, past the range too."""
    rng = np.random.default_rng(seed)
    parts = rng.normal(5, 0.2, count // 10), rng.exponential(5, count - count // 10)
    return rng.permutation(np.concatenate(parts))


def line(data):
    return models.spectral_fit(data, [5])

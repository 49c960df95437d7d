"""The clock that all benchmarks share."""

import statistics
import time


def timed(work, repeats=1):
    """The last result of ``work(0)``, ``work(1)``, ..., and their median time in seconds.

    The argument serves as a seed, so that no repeat can reuse the answer of another.
    """
    times = []
    for seed in range(repeats):
        start = time.perf_counter()
        result = work(seed)
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)

"""How soon the explorer answers a change, and whether its memory stays flat.

Times run from the change to the moment when the widget has its new figure and tables; the
browser's own drawing is not counted. Run it on a quiet machine:

    python benchmarks/explorer.py
"""

import argparse
import gc
import time

import numpy as np
import psutil
from scipy import stats

import bayeslogic as bl
from bayeslogic.backend import kernels

TARGETS = {"preview": 0.15, "fit": 0.5, "odds": 1.5}


def events(size):
    """A line with a tenth of the events, over an exponential; its position, and a range."""
    rng = np.random.default_rng(0)
    falling = stats.truncexpon(2, 100, 30).rvs(size - size // 10, random_state=rng)
    values = rng.permutation(np.append(falling, rng.normal(125, 1.5, size // 10)))
    return bl.Events(values, range=(100, 160)), 125.0, (100.0, 160.0)


def channels(window):
    """16,384 channels with one line, of which so many are fitted."""
    edges = np.arange(16_385.0)
    line = 5e3 * np.diff(stats.norm.cdf(edges, 8000, 6))
    counts = np.random.default_rng(0).poisson(line + 2000 * np.exp(-edges[1:] / 4000))
    return bl.Counts(counts, edges), 8000.0, (max(8000 - window / 2, 0), 8000 + window / 2)


CASES = {
    "1e3": lambda: events(10**3),
    "1e6": lambda: events(10**6),
    "1e7": lambda: events(10**7),
    "16k-window": lambda: channels(200),
    "16k-whole": lambda: channels(16_384),
}


class Session:
    """An explorer whose changes are timed."""

    def __init__(self, case):
        data, self.peak, self.range = CASES[case]()
        self.rng = np.random.default_rng(1)
        self.state = bl.explore(data, range=self.range, peaks=[self.peak], seed=1).state
        self.state.listeners.append(self._note)
        self.arrivals = {}
        # The first replacement of a default prior is another structure, and compiles.
        self.change("prior")

    def _note(self, snapshot):
        for stage in TARGETS:
            if getattr(snapshot, stage):
                self.arrivals.setdefault(stage, time.perf_counter())

    def change(self, what):
        """The seconds until each stage, after a change of "range" or of "prior"."""
        self.state.wait()
        (low, high), (a, b) = self.range, self.rng.uniform(0.02, 0.1, 2) * np.ptp(self.range)
        self.arrivals, start = {}, time.perf_counter()
        if what == "range":
            self.state.set_range((low + a, high - b))
        else:
            self.state.set_prior("peak1_position", (self.peak - a, self.peak + b))
        assert self.state.odds.log_odds("all peaks", "without peak1") > 0
        self.state.wait()
        return [self.arrivals[stage] - start for stage in TARGETS]


def latency(case, repeats):
    session = Session(case)
    for what in ("range", "prior"):
        before = kernels.compilations
        times = np.array([session.change(what) for _ in range(repeats)]).T
        cells = [f"{np.median(each):.3f} ({each.max():.3f})" for each in times]
        print(f"| {case} | {what} | {' | '.join(cells)} | {kernels.compilations - before} |")


def memory(case, changes):
    session, sizes = Session(case), []
    for number in range(1, changes + 1):
        session.change("range" if number % 2 else "prior")
        if number % max(changes // 10, 1) == 0:
            gc.collect()
            sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    print(f"\nResident MB at each tenth of {changes} changes ({case}): {', '.join(sizes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--changes", type=int, default=200, help="for the memory test")
    options = parser.parse_args()
    print("Seconds: median (longest).\n")
    stages = [f"{stage} (target {seconds})" for stage, seconds in TARGETS.items()]
    print(f"| data | change | {' | '.join(stages)} | compilations |\n{'|---' * 6}|")
    for case in options.cases:
        latency(case, options.repeats)
    if options.changes:
        memory("1e6", options.changes)

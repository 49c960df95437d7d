"""A period search over three decades, beside dynesty, nautilus and UltraNest at their defaults.

python benchmarks/periods.py [SEEDS [SECONDS]]

Every run has one core, and a peer is stopped after SECONDS. Compilation is not timed. A run is
right if its ln Z is within five stated errors of the truth; the best alias is dozens too low.
"""

import math
import sys
from functools import partial

import numpy as np
import odds
from families import fixed
from scipy import special

import bayeslogic as bl
from bayeslogic import threads


def period_search(folder=None):
    (t, y), problem = fixed.aliases_data(), fixed.aliases()

    def prior(u):
        return np.append(1e-3 ** (1 - u[0]), 3 * special.ndtri(u[1:]))

    @odds.jit
    def likelihood(p):
        total = -len(y) / 2 * math.log(2 * np.pi)
        for i in range(len(y)):
            phase = 2 * np.pi * p[0] * t[i]
            total -= (y[i] - p[1] * math.cos(phase) - p[2] * math.sin(phase)) ** 2 / 2
        return total

    return problem.model, problem.truth().log_z, 3, prior, likelihood


def ours(arguments, seed):
    try:
        return odds.measured(partial(odds.ours, seed=seed), *arguments)
    except bl.ConvergenceError:
        return "refused"


def row(name, results, truth, limit):
    finished = [each for each in results if isinstance(each, tuple)]
    right = [seconds for seconds, log_z, error in finished if abs(log_z - truth) < 5 * error]
    median = f"{np.median(right):.3g}" if right else ""
    runs = "; ".join(odds.cell(each, truth, limit) for each in results)
    print(f"| {name} | {len(right)} of {len(results)} | {median} | {runs} |", flush=True)


def main(seeds=5, limit=3600):
    model, truth, *rest = period_search()
    print("| Sampler | Right | Median when right, s | Time, stated error and (actual error) |")
    print("|---" * 4 + "|")
    with threads.limited_to(1):
        ours((model, *rest), seeds)
        row("ours", [ours((model, *rest), seed) for seed in range(seeds)], truth, limit)
    for peer in (odds.dynesty, odds.nautilus, odds.ultranest):
        runs = [partial(peer, seed=seed) for seed in range(seeds)]
        results = [odds.in_own_process(period_search, run, None, limit) for run in runs]
        row(peer.__name__, results, truth, limit)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

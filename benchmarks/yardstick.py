"""Are ln Z and the probabilities of modes right within their stated errors, on random problems?

python benchmarks/yardstick.py [NAME ...] [--seeds 0:6] [--verb evidence|infer|both]

A name is that of a family or of a fixed problem, or "fixed" for all of those; by default, every
family runs. A pull is (estimate - truth) / error, where the error includes the truth's own.
Each core takes one problem at a time, and times are those of the processor.
"""

import argparse
import hashlib
import inspect
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from families import FAMILIES, FIXED, integrals
from families.problem import Truth

import bayeslogic as bl
from bayeslogic import threads
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bayeslogic-yardstick"
VERBS = {"evidence": "ln Z", "infer": "probability"}


class Outcome(NamedTuple):
    seconds: float
    pulls: list[float]
    is_refused: bool


def cached_truth(name, seed, problem):
    """Kept on disk until the code that computes it changes."""
    modules = inspect.getmodule((FAMILIES | FIXED)[name]), integrals
    digest = hashlib.sha256("".join(map(inspect.getsource, modules)).encode()).hexdigest()[:12]
    path = CACHE / f"{name}-{seed}-{digest}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(problem.truth(), default=float))
        draft.replace(path)
    return Truth(*json.loads(path.read_text()))


def evidence_pulls(result, truth):
    """The pull of ln Z, and a line about it."""
    pull = (result.log_z - truth.log_z) / np.hypot(result.error, max(truth.error, 1e-6))
    said = f"ln Z {result.log_z:.3f} +- {result.error:.3f}, true {truth.log_z:.3f}"
    return [pull], f"{said}, pull {pull:+.1f}"


def probability_pulls(result, truth, regions):
    """The pull of each region's probability, and a line about them."""
    count, pulls, said = len(result.draws(next(iter(result.variables)))), [], []
    for region, true in zip(regions, truth.probabilities, strict=True):
        found, spread = result.prob(region), np.sqrt(max(true * (1 - true), 0))
        # A rare region has few draws, whose own scatter understates the binomial error.
        error = max(found.error, spread / np.sqrt(count)) if found.error else 0
        pulls.append((found - true) / np.hypot(error, max(truth.error * spread, 1e-6)))
        said.append(f"P {float(found):.3f} +- {found.error:.3f}, true {true:.3f}")
        said[-1] += f", pull {pulls[-1]:+.1f}"
    return pulls, "; ".join(said)


def attempt(name, seed, verb):
    """Runs one problem and prints its line. A fixed problem's seed is only the sampler's."""
    problem = FAMILIES[name](seed) if name in FAMILIES else FIXED[name]()
    truth = cached_truth(name, seed if name in FAMILIES else 0, problem)
    start = time.process_time()
    try:
        with threads.limited_to(1):
            result = getattr(bl, verb)(problem.model, seed=seed)
    except bl.BayesLogicError as error:
        result, pulls, said = None, [], f"refused: {error}"
    seconds = time.process_time() - start
    if result is not None and verb == "evidence":
        pulls, said = evidence_pulls(result, truth)
    elif result is not None:
        pulls, said = probability_pulls(result, truth, problem.regions)
    alarm = "" if np.all(np.abs(pulls) <= 5) else "  MISS"
    unknowns = Density(Blueprint.of(problem.model)).size
    head = f"{name:18} {seed:4} {verb:8} {unknowns:3} unknowns {seconds:6.1f} s"
    print(f"{head}  {said}{alarm}", flush=True)
    return Outcome(seconds, pulls, result is None)


def row(name, outcomes):
    pulls = np.array([pull for each in outcomes for pull in each.pulls])
    seconds = [each.seconds for each in outcomes]
    cells = [name, len(outcomes), "", "", "", sum(each.is_refused for each in outcomes)]
    if len(pulls):
        rms = np.sqrt(np.mean(pulls**2))
        cells[2:5] = f"{rms:.2f}", f"{pulls.mean():+.2f}", f"{abs(pulls).max():.1f}"
    cells += f"{np.median(seconds):.1f}", f"{max(seconds):.1f}"
    return f"| {' | '.join(map(str, cells))} |"


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*FAMILIES, *FIXED, "fixed"], metavar="NAME")
    parser.add_argument("--seeds", type=seed_range, default="0:6", help="one seed, or FIRST:END")
    parser.add_argument("--verb", choices=[*VERBS, "both"], default="evidence")
    options = parser.parse_args()
    names = [n for each in options.names for n in (FIXED if each == "fixed" else [each])]
    tables = {verb: {} for verb in VERBS if options.verb in (verb, "both")}
    jobs = [(n, seed, verb) for seed in options.seeds for n in names or FAMILIES for verb in tables]
    with ProcessPoolExecutor(threads.cores(), get_context("spawn")) as pool:
        for (name, _, verb), outcome in zip(
            jobs, pool.map(attempt, *zip(*jobs, strict=True), chunksize=2), strict=True
        ):
            tables[verb].setdefault(name, []).append(outcome)
    for verb, table in tables.items():
        print(f"\nPulls in {VERBS[verb]}, by `{verb}`:\n")
        print(
            "| Family | Count | RMS pull | Mean pull | Worst | Refused | Median, s | Longest, s |"
        )
        print("|---" * 8 + "|", *(row(*each) for each in table.items()), sep="\n")
        print(row("All", [each for outcomes in table.values() for each in outcomes]))


if __name__ == "__main__":
    main()

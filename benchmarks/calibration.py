"""Simulation-based calibration of the fits of spectra, and of the odds of a line.

    python benchmarks/calibration.py [unbinned] [compressed] [binned] [low-count] [odds]
        [--simulations 1000] [--seed 1] [--plots FOLDER] [--checkpoints FOLDER]

Truths are drawn from the very priors that are fitted. The exit status is 1 if a test rejects.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.studies.calibration import REJECTED

EVENTS = bl.Events([], range=(0, 10))
BINS = bl.Counts(np.zeros(50), np.linspace(0, 10, 51))


def spectrum(signal, background, data, rate=(0.05, 0.4)):
    """A line on an exponential, with uniform priors between these ends for the yields."""
    priors = {"background_yield": background, "background_rate": rate}
    if signal is None:
        return models.spectral_fit(data, [], priors=priors)
    priors |= {"peak1_yield": signal, "peak1_width": (0.15, 0.4)}
    return models.spectral_fit(data, [(4, 6)], priors=priors)


# The factory, a data set of the right kind, and whether events may be compressed.
CASES = {
    "unbinned": (partial(spectrum, (20, 60), (80, 130)), EVENTS, False),
    "compressed": (partial(spectrum, (300, 1000), (3000, 6000)), EVENTS, True),
    "binned": (partial(spectrum, (300, 1000), (3000, 6000)), BINS, True),
    "low-count": (partial(spectrum, (0, 8), (0, 12)), EVENTS, True),
    "odds": (
        {
            name: partial(spectrum, signal, (40, 80), rate=0.2)
            for name, signal in {"line": (0, 25), "none": None}.items()
        },
        EVENTS,
        True,
    ),
}


def calibrated(case, options):
    factory, like, compress = CASES[case]
    return bl.calibrate(
        factory,
        like,
        simulations=options.simulations,
        seed=options.seed + list(CASES).index(case) * 10**6,
        checkpoint=options.checkpoints and options.checkpoints / f"{case}.db",
        effective_draws=200,
        precision=0.1,
        compress=compress,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plots", type=Path, help="an existing folder for the figures")
    parser.add_argument("--checkpoints", type=Path, help="an existing folder, to resume from")
    options, rows = parser.parse_args(), {}
    for case in options.cases or CASES:
        start = time.perf_counter()
        found = calibrated(case, options)
        counts = {"simulations": len(found.fits), "refused": found.refused}
        rows[case] = {**counts, "p_value": found.p_value, "seconds": time.perf_counter() - start}
        print(f"{case}: {found}", *found.fits["error"].dropna()[:3], "", sep="\n", flush=True)
        if options.plots:
            found.plot().savefig(options.plots / f"calibration-{case}.png", dpi=110)
    table = pd.DataFrame.from_dict(rows, "index")
    print(table.to_string(float_format="{:.3g}".format))
    return int(table["p_value"].min() < REJECTED / len(table))


if __name__ == "__main__":
    raise SystemExit(main())

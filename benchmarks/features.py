"""How long each feature takes, on a small input and on a larger one. All data are simulated.

Times are warm medians: each kind of work has run before it is timed. Run it on a quiet machine:

    python benchmarks/features.py [readers] [results] [plots] [factories] [shapes] [cli]
"""

import argparse
import io
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import SpecUtils
import uproot
from timing import timed

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.models.spectral_fit import BACKGROUNDS, SHAPES

RANGE = (100, 160)
SLOW = 0.3
"""Seconds, beyond which one timing is enough."""


def seconds(work, is_warm=False):
    """The warm time of ``work(seed)``, as a cell of a table."""
    if not is_warm:
        work(99)
    _, time = timed(work)
    if time < SLOW:
        _, time = timed(lambda index: work(index + 1), 3)
    return f"{time:.2g}" if time < 10 else f"{time:.0f}"


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def masses(count, seed=0):
    """A tenth of them in a line at 125, over an exponential."""
    rng = np.random.default_rng(seed)
    falling = 100 - 30 * np.log1p(-rng.random(count - count // 10) * (1 - np.exp(-2)))
    return rng.permutation(np.append(rng.normal(125, 1.5, count // 10), falling))


@cache
def events(count):
    return bl.Events(masses(count), RANGE)


def write_tables(folder, rows):
    rng = np.random.default_rng(0)
    columns = {"M": masses(rows).round(4), "pt": rng.exponential(20, rows).round(3)}
    columns |= {name: rng.choice([-1, 1], rows) for name in ("Q1", "Q2")}
    table = pyarrow.table(columns)
    pyarrow.csv.write_csv(table, folder / "a.csv")
    pyarrow.parquet.write_table(table, folder / "a.parquet")
    text = (folder / "a.csv").read_bytes()
    (folder / "a.dat").write_bytes(text.replace(b",", b"  "))
    (folder / "a.txt").write_bytes(text.replace(b",", b";").replace(b".", b","))
    with pyarrow.output_stream(folder / "a.csv.zst") as packed:
        packed.write(text)
    np.save(folder / "a.npy", np.rec.fromarrays(columns.values(), names=list(columns)))
    with uproot.recreate(folder / "a.root") as file:
        file.mktree("events", columns)


def with_uproot(path):
    with uproot.open(path, array_cache=None) as file:
        return file["events"].arrays(library="np")


TABLE_PEERS = {
    "a.csv": {"pandas": pd.read_csv, "pyarrow": pyarrow.csv.read_csv},
    "a.csv.zst": {"pyarrow": pyarrow.csv.read_csv},
    "a.dat": {"pandas": partial(pd.read_csv, sep=r"\s+")},
    "a.txt": {"pandas": partial(pd.read_csv, sep=";", decimal=",")},
    "a.parquet": {"pyarrow": pyarrow.parquet.read_table},
    "a.npy": {"NumPy": np.load},
    "a.root": {"uproot": with_uproot},
}
TEXT_FORMS = {"a.dat": "text with spaces", "a.txt": "text with decimal commas"}


def write_spectra(folder, channels):
    counts = np.random.default_rng(0).poisson(50, channels)
    table = {"energy": 10 + 0.25 * np.arange(channels), "counts": counts}
    pd.DataFrame(table).to_csv(folder / "b.csv", index=False)
    with uproot.recreate(folder / "b.root") as file:
        file["h"] = counts.astype(float), np.arange(channels + 1.0)
    record, file = SpecUtils.Measurement.new(), SpecUtils.SpecFile()
    record.setGammaCounts(counts.astype(float).tolist(), 90.0, 100.0)
    record.setEnergyCalibration(SpecUtils.EnergyCalibration.fromPolynomial(channels, [10.0, 0.25]))
    file.addMeasurement(record, True)
    for ending, name in {"spe": "SpeIaea", "chn": "Chn", "n42": "N42_2012"}.items():
        kind = SpecUtils.SaveSpectrumAsType[name]
        file.writeToFile(f"{folder}/b.{ending}", file.sampleNumbers(), file.detectorNames(), kind)


def with_spec_utils(path):
    SpecUtils.SpecFile().loadFile(str(path), SpecUtils.ParserType.Auto)


def histogram_with_uproot(path):
    with uproot.open(path) as file:
        return file["h"].to_numpy()


def reader_row(label, path, size, ours, peers):
    def reading(read):
        return seconds(lambda _: read(path))

    beside = ", ".join(f"{name} {reading(read)}" for name, read in peers.items())
    row(label, f"{size:,}", reading(ours), beside)


def readers(folder):
    """Ours selects rows and checks every value; the others only load the file."""
    heading("Reader", "Rows or channels", "Ours, s", "Beside, s")
    selecting = partial(bl.read_events, column="M", where="Q1 != Q2", range=RANGE)
    for rows in (10_000, 1_000_000):
        write_tables(folder, rows)
        for name, peers in TABLE_PEERS.items():
            label = f"`read_events`, {TEXT_FORMS.get(name, name[1:])}"
            reader_row(label, folder / name, rows, selecting, peers)
        points = partial(bl.read_measurements, x="M", y="pt")
        reader_row(
            "`read_measurements`, .csv", folder / "a.csv", rows, points, {"pandas": pd.read_csv}
        )
    peers = {"csv": {"pandas": pd.read_csv}, "root": {"uproot": histogram_with_uproot}}
    peers |= {ending: {"SpecUtils": with_spec_utils} for ending in ("spe", "chn", "n42")}
    for channels in (1024, 16_384):
        (part := folder / str(channels)).mkdir()
        write_spectra(part, channels)
        for ending, peer in peers.items():
            label = f"`read_counts`, .{ending}"
            reader_row(label, part / f"b.{ending}", channels, bl.read_counts, peer)


@cache
def fitted(count):
    return bl.infer(models.spectral_fit(events(count), [125]), seed=1)


@cache
def compared(count):
    rivals = {"line": [125], "none": []}
    return bl.compare({n: models.spectral_fit(events(count), p) for n, p in rivals.items()}, seed=1)


@cache
def learnt(count):
    first, second = np.split(events(count).values, 2)
    priors = {"peak1_yield": (0, count), "background_yield": (0, count)}
    earlier, later = (
        models.spectral_fit(bl.Events(half, RANGE), [125], priors=priors)
        for half in (first, second)
    )
    return bl.infer(later, prior=bl.infer(earlier, seed=1), seed=1)


def by_events(title, jobs):
    """A row for each job, a function of the number of events and a seed."""
    heading(title, "10,000 events, s", "1,000,000 events, s")
    for label, job in jobs.items():
        row(label, *(seconds(partial(job, count)) for count in (10_000, 1_000_000)))


def results(folder):
    def saving(result):
        return lambda n, _: result(n).save(folder / f"{result.__name__}{n}.nc", overwrite=True)

    def loading(result):
        return lambda n, _: bl.load(folder / f"{result.__name__}{n}.nc")

    def line(count, seed):
        return bl.infer(models.spectral_fit(events(count), [125]), seed=seed)

    # A result keeps what it has worked out, so a summary is also timed with a new fit.
    jobs = {
        "`infer`": line,
        "`infer`, then its first summary": lambda n, seed: repr(line(n, seed)),
        "`Posterior.summary`, again": lambda n, _: repr(fitted(n)),
        "`Comparison.summary`": lambda n, _: repr(compared(n)),
        "`prob`": lambda n, _: fitted(n).prob("124.9 < peak1_position < 125.1"),
        "`signal_probability`": lambda n, _: fitted(n).signal_probability(),
        "`Posterior.save`": saving(fitted),
        "`load` of it": loading(fitted),
        "`Comparison.save`": saving(compared),
        "`load` of that": loading(compared),
    }
    by_events("Result", jobs)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def plots(_):
    """Each as far as a PNG."""

    def of(result, *kind):
        return lambda count, _: drawn(result(count).plot(*kind))

    kinds = ("spectrum", "marginals", "joint", "trace", "update")
    jobs = {f'`"{kind}"`': of(fitted, kind) for kind in kinds}
    by_events("Plot", jobs | {'`"updates"`': of(learnt, "updates"), "`Comparison`": of(compared)})
    star = bl.infer(models.star_distance())
    others = {
        '`"predictive"`, of the star': partial(star.plot, "predictive"),
        "`Sensitivity`": compared(10_000).sensitivity("line", "peak1_yield", (0.3, 1, 3)).plot,
        "`Scan`": bl.scan(events(1000), (120, 130), steps=2, seed=1).plot,
        "`Peaks`": bl.find_peaks(events(10_000), seed=1).plot,
    }
    heading("Plot", "s")
    for label, plot in others.items():
        row(label, seconds(lambda _, plot=plot: drawn(plot())))


def larger_problems():
    """For each factory: how its larger problem differs from the default, and its arguments."""
    rng = np.random.default_rng(0)
    names, distances = [f"H{i}" for i in range(200)], rng.uniform(0.1, 2, 2400)
    detectors = rng.normal(0, 2e6, (30, 3))
    delays = -(detectors[1:] - detectors[0]) @ [0.6, 0, 0.8] / 299792458
    line = rng.normal(size=6400) + 2 * np.exp(-((np.arange(1, 6401) - 37) ** 2) / 8)
    return {
        "star_distance": ("200 models", {"predictions": {n: i for i, n in enumerate(names)}}),
        "hypotheses": ("200 hypotheses", {"likelihoods": dict.fromkeys(names, 0.5)}),
        "diagnostic_test": ("100 results", {"results": "+-" * 50}),
        "wet_roads": None,
        "frequency": ("40,000 trials", {"successes": 5600, "trials": 40_000}),
        "hubble_constant": (
            "2,400 galaxies",
            {"distances": distances, "velocities": rng.normal(420 * distances, 200)},
        ),
        "coulomb_charge": ("100 times as precise", {"force_sigma": 1e-5, "distance_sigma": 5e-5}),
        "source_direction": ("30 detectors", {"detectors": detectors, "delays": delays}),
        "spectral_line": ("6,400 channels", {"signal": line}),
        "counting_experiment": ("500 counts", {"observed": 500, "background": 200.0}),
        "on_off": ("1,600 counts", {"n_on": 1600, "n_off": 900}),
    }


def factories(_):
    """From the factory to the posterior."""
    heading("Factory", "Defaults, s", "Larger problem", "s")
    for name, larger in larger_problems().items():

        def solve(arguments, seed, name=name):
            return bl.infer(getattr(models, name)(**arguments), seed=seed)

        cells = (larger[0], seconds(partial(solve, larger[1]))) if larger else ("", "")
        row(f"`{name}`", seconds(partial(solve, {})), *cells)


def simulated(choice, count):
    """Events from that very model, a tenth of them in its line."""
    model = models.spectral_fit(events(count), [125], **choice)
    line = {"yield": count / 10, "position": 125, "width": 1.5, "fwhm": 1.5, "step": 0.01}
    line |= {f"alpha{side}": 1.2 for side in ("", "_low", "_high")}
    line |= {f"n{side}": 4 for side in ("", "_low", "_high")}
    rest = {"yield": 0.9 * count, "rate": 0.03, "slope": -0.5, "index": 4}
    truth = {f"peak1_{name}": value for name, value in line.items()}
    truth |= {f"background_{name}": value for name, value in rest.items()}
    return bl.simulate(model, {n: v for n, v in truth.items() if n in model.named_vars}, seed=0)


def shapes(_):
    """From ``spectral_fit`` to the posterior."""
    choices = [("shape", name) for name in SHAPES]
    choices += [("background", name) for name in BACKGROUNDS if name not in ("exponential", "none")]

    def fit(data, choice, seed):
        return bl.infer(models.spectral_fit(data, [125], **choice), seed=seed)

    heading("`spectral_fit`", "10,000 events, s", "1,000,000 events, s", "10,000 in 100 bins, s")
    for key, name in choices:
        few, many = (partial(fit, simulated({key: name}, n), {key: name}) for n in (10**4, 10**6))
        counts = bl.Counts(np.histogram(few.args[0].values, 100, RANGE))
        binned = partial(fit, counts, {key: name})
        row(f'`{key}="{name}"`', seconds(few), seconds(many, is_warm=True), seconds(binned))


def command(*arguments, status=0, is_warm=False):
    """The time of a new process."""

    def run(_):
        line = [sys.executable, "-m", "bayeslogic", *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True)
        if done.returncode != status:
            raise RuntimeError(done.stderr)

    return seconds(run, is_warm)


def cli(folder):
    heading("Command", "2,000 events, s", "200,000 events, s")
    files = [folder / f"{count}.csv" for count in (2000, 200_000)]
    for file in files:
        np.savetxt(file, masses(int(file.stem)), fmt="%.4f", header="M", comments="")
    row("`--help`", command("--help"), "")
    row("`fit` with bad arguments", command("fit", files[0], "--peak", "x", status=2), "")
    fit = ("fit", "--peak", 125)
    commands = {
        "`fit`": fit,
        "`fit --json`": (*fit, "--json"),
        "`fit --out`": (*fit, "--out", folder / "out", "--overwrite"),
        "`peaks`": ("peaks",),
    }
    for label, words in commands.items():
        small, large = ((*words, file, "--range", *RANGE, "--seed", 1) for file in files)
        row(label, command(*small), command(*large, is_warm=True))


PARTS = {part.__name__: part for part in (readers, results, plots, factories, shapes, cli)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    plt.switch_backend("agg")
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main()

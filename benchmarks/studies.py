"""The throughput of studies, and the time and memory of streamed fits. All data are simulated.

Times are warm: each model's structure is compiled before it is timed. Run it on a quiet machine:

    python benchmarks/studies.py [throughput] [workers] [streaming] [--quick]
"""

import argparse
import resource
from functools import partial

import loky
import numpy as np
import pymc as pm
from timing import timed

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.threads import cores

RANGE = 0, 10
CHUNK = 2_000_000


def energies(count, seed):
    """A tenth in a line at 5 of width 0.2, on a background that falls at the rate 0.2."""
    rng = np.random.default_rng(seed)
    signal = rng.binomial(count, 0.1)
    background = -5 * np.log1p(np.expm1(-2) * rng.random(count - signal))
    return np.concatenate([rng.normal(5, 0.2, signal), background])


def line(data):
    return models.spectral_fit(data, [5])


def spectra(count):
    return [bl.Events(energies(1000, seed), RANGE) for seed in range(count)]


def rate_of_study(label, count, workers, executor=None):
    """Posteriors a second."""
    run = partial(bl.study, line, executor=executor, seed=1)
    _, starting = timed(lambda _: run(spectra(4 * workers)))
    datasets = spectra(count)
    table, seconds = timed(lambda _: run(datasets))
    done = table["error"].isna().sum()
    print(
        f"{label}: {done} of {count} posteriors in {seconds:.1f} s, {done / seconds:.2f} a second; "
        f"median ESS {table['ess'].median():.0f}; {starting:.1f} s to start",
        flush=True,
    )
    return done / seconds


def throughput(quick):
    """Spectra of 1,000 events, against a loop over pm.sample with 4 chains of 1,000 draws."""
    ours = rate_of_study(f"study on {cores()} cores", 20 if quick else 1000, cores())
    sample = partial(pm.sample, chains=4, cores=cores(), progressbar=False, random_seed=1)
    times = [timed(lambda _, d=d: sample(model=line(d)))[1] for d in spectra(2 if quick else 6)]
    each = np.median(times[1:])
    print(f"pm.sample: {each:.2f} s each, over {len(times) - 1}. The study is {ours * each:.1f}x.")


def workers(quick):
    """One worker process against two."""
    rates = []
    for count in (1, 2):
        with loky.ProcessPoolExecutor(count) as pool:
            rates.append(rate_of_study(f"{count} workers", 10 if quick else 100, count, pool))
    print(f"Two workers are {rates[1] / rates[0]:.2f}x one.")


def streamed_fits(sizes):
    """Every pass draws the events anew from their seeds, which stands in for reading them."""
    import dask.array as da
    from dask import delayed

    for size in [CHUNK, *sizes]:
        chunks = [delayed(energies)(CHUNK, seed) for seed in range(size // CHUNK)]
        values = da.concatenate([da.from_delayed(each, (CHUNK,), float) for each in chunks])
        events, reading = timed(lambda _, values=values: bl.Events(values, RANGE))
        fit, fitting = timed(lambda _, events=events: bl.infer(line(events), seed=1))
        truth = {"peak1_position": 5, "peak1_width": 0.2, "background_rate": 0.2}
        pull = max(abs(fit.mean(name) - value) / fit.sd(name) for name, value in truth.items())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{size:.0e} events{' (warming up)' * (size == CHUNK)}: first pass {reading:.1f} s, "
            f"fit {fitting:.1f} s, {(reading + fitting) / size * 1e9:.0f} ns an event; "
            f"peak memory {peak:.2f} GB; compression error {fit.compression_error:.1g} nats; "
            f"largest pull {pull:.1f}",
            flush=True,
        )


def streaming(quick):
    """In a process of its own, whose peak memory is that of these fits alone."""
    with loky.ProcessPoolExecutor(1) as pool:
        pool.submit(streamed_fits, [10**7, 10**8] if quick else [10**8, 10**9]).result()


if __name__ == "__main__":
    parts = {each.__name__: each for each in (throughput, workers, streaming)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.quick)

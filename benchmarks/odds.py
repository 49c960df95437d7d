"""ln Z beside dynesty, UltraNest, nautilus and pm.sample_smc, each at its default settings.

python benchmarks/odds.py DATA_FOLDER [SECONDS [PROBLEM...]]

Every sampler runs in a process of its own on one core, two at a time, and is stopped after
SECONDS. The peers get a likelihood compiled by numba, and its compilation is not timed.
"""

import logging
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import problems
import pymc as pm
from scipy import special
from threadpoolctl import threadpool_limits

import bayeslogic as bl
from bayeslogic import shapes, threads

jit = numba.njit(fastmath=True)


def weak_line(folder):
    """40 events in a line among 2,000; its position is unknown."""
    rng = np.random.default_rng(3)
    x = np.append(rng.normal(0.45, 0.02, 40), -np.log1p(rng.random(1960) * np.expm1(-2)) / 2)
    with pm.Model() as model:
        signal, background = pm.Uniform("signal", 0, 200), pm.Uniform("background", 1000, 3000)
        peak = shapes.Gaussian(pm.Uniform("mean", 0, 1), pm.Uniform("sigma", 0.01, 0.05))
        continuum = shapes.Exponential(pm.Uniform("rate", 0.1, 5))
        parts = {"line": signal * peak, "background": background * continuum}
        bl.Spectrum("events", parts, observed=bl.Events(x, range=(0, 1)))
    low, high = np.array([[0, 1000, 0, 0.01, 0.1], [200, 3000, 1, 0.05, 5]])

    @jit
    def likelihood(p):
        signal, background, mean, sigma, rate = p
        inside = (math.erf((1 - mean) / sigma / 2**0.5) + math.erf(mean / sigma / 2**0.5)) / 2
        a = signal / inside / sigma / (2 * np.pi) ** 0.5
        b, total = background * rate / -math.expm1(-rate), 0.0
        for each in x:
            total += math.log(
                a * math.exp(-0.5 * ((each - mean) / sigma) ** 2) + b * math.exp(-rate * each)
            )
        return total - signal - background - math.lgamma(len(x) + 1)

    return model, None, 5, lambda u: low + (high - low) * u, likelihood


def pima(folder):
    x, y = problems.pima_data(folder)
    signed = np.ascontiguousarray(x * (1 - 2 * y[:, None]))

    @jit
    def likelihood(b):
        return -np.logaddexp(0, signed @ np.ascontiguousarray(b)).sum()

    return *problems.pima(folder), 5, lambda u: 10 * special.ndtri(u), likelihood


def turtles(folder):
    x, y, clutch = problems.turtles_data(folder)

    @jit
    def likelihood(p):
        total, scale = 0.0, math.sqrt(p[0] / (1 - p[0]))
        for i in range(len(x)):
            level = 10**0.5 * (p[1] + p[2] * x[i]) + scale * p[3 + clutch[i]]
            total += math.log(math.erfc((1 - 2 * y[i]) * level / 2**0.5) / 2 + 1e-300)
        return total

    return (
        *problems.turtles(folder),
        34,
        lambda u: np.append(u[0], special.ndtri(u[1:])),
        likelihood,
    )


def galaxies(folder):
    y = problems.galaxies_data(folder)

    def prior(u):
        weights = -np.log(u[4:])
        variance = 20 / special.gammainccinv(3, u[3])
        return np.concatenate([20 + 10 * special.ndtri(u[:3]), [variance], weights / weights.sum()])

    @jit
    def likelihood(p):
        total = -len(y) / 2 * math.log(2 * np.pi * p[3])
        for each in y:
            density = 1e-300
            for k in range(3):
                density += p[4 + k] * math.exp(-0.5 * (each - p[k]) ** 2 / p[3])
            total += math.log(density)
        return total

    return *problems.galaxies(folder), 7, prior, likelihood


def gaussian(folder):
    design, y = problems.conjugate_data(30)

    @jit
    def likelihood(x):
        return -0.5 * np.sum((y - design @ np.ascontiguousarray(x)) ** 2 + math.log(2 * np.pi))

    return *problems.conjugate(30), 30, special.ndtri, likelihood


def ours(model, size, prior, likelihood, seed=None):
    result = bl.evidence(model, seed=seed)
    return result.log_z, result.error


def dynesty(model, size, prior, likelihood, seed=0):
    from dynesty import NestedSampler

    sampler = NestedSampler(likelihood, prior, size, rstate=np.random.default_rng(seed))
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def ultranest(model, size, prior, likelihood, seed=0):
    from ultranest import ReactiveNestedSampler

    np.random.seed(seed)  # noqa: NPY002
    sampler = ReactiveNestedSampler([f"p{i}" for i in range(size)], likelihood, prior)
    result = sampler.run(show_status=False, viz_callback=False)
    return result["logz"], result["logzerr"]


def nautilus(model, size, prior, likelihood, seed=0):
    from nautilus import Sampler

    sampler = Sampler(prior, likelihood, n_dim=size, seed=seed)
    sampler.run()
    return sampler.log_z, sampler.n_eff**-0.5


def smc(model, size, prior, likelihood):
    trace = pm.sample_smc(model=model, chains=2, cores=1, random_seed=0, progressbar=False)
    return np.mean(
        [row[-1] for row in trace["sample_stats"]["log_marginal_likelihood"].values]
    ), np.nan


def job(problem, sampler, folder, pipe):
    logging.disable()
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    model, _, size, prior, likelihood = problem(folder)
    likelihood(prior(np.full(size, 0.5)))
    pipe.send("ready")
    with threadpool_limits(1):
        pipe.send(measured(sampler, model, size, prior, likelihood))


def measured(sampler, *arguments):
    start = time.perf_counter()
    log_z, error = sampler(*arguments)
    return time.perf_counter() - start, log_z, error


def in_own_process(problem, sampler, folder, limit):
    context = multiprocessing.get_context("forkserver")
    here, there = context.Pipe()
    process = context.Process(target=job, args=(problem, sampler, folder, there))
    process.start()
    there.close()
    try:
        here.recv()
        return here.recv() if here.poll(limit) else None
    except EOFError:
        return "failed"
    finally:
        process.kill()


def cell(result, truth, limit):
    if not isinstance(result, tuple):
        return result or f"over {limit:g} s"
    seconds, log_z, error = result
    stated = f" ±{error:.2g}" if np.isfinite(error) else ""
    return f"{seconds:.3g} s{stated} ({log_z - truth:+.3f})"


def main(folder, limit=600, *names):
    folder, limit = Path(folder), float(limit)
    cases, peers = (
        [weak_line, pima, turtles, galaxies, gaussian],
        [dynesty, nautilus, ultranest, smc],
    )
    cases = [case for case in cases if case.__name__ in names or not names]
    print("Time, stated error, and (actual error)\n")
    print(
        "| Problem | Ours, first call | Ours, 2 cores | Ours, 1 core |",
        *(f"{p.__name__} |" for p in peers),
    )
    print("|---" * 8 + "|")
    rows = {}
    for problem in cases:
        model, truth, *rest = problem(folder)
        results = [
            measured(ours, model, *rest),
            sorted(measured(ours, model, *rest) for _ in range(5))[2],
        ]
        with threads.limited_to(1):
            results.append(sorted(measured(ours, model, *rest) for _ in range(3))[1])
        # The weak line has no closed form; a run to 0.002 stands in for the truth.
        rows[problem] = truth or bl.evidence(model, precision=0.002).log_z, results
    with ThreadPoolExecutor(2) as pool:
        jobs = {
            c: [pool.submit(in_own_process, c, peer, folder, limit) for peer in peers]
            for c in cases
        }
        for problem, (truth, results) in rows.items():
            results += [each.result() for each in jobs[problem]]
            print(
                f"| {problem.__name__} |",
                *(f"{cell(r, truth, limit)} |" for r in results),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

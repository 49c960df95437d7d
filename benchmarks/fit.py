"""A whole posterior of a peak on an exponential, beside iminuit's best fit and pm.sample.

python benchmarks/fit.py [fits] [cells] [starts]

Our time runs from the array in memory to the checked Posterior, with the model's building.
"""

import inspect
import math
import os
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from iminuit import Minuit
from scipy import special, stats
from timing import timed

import bayeslogic as bl
from bayeslogic import models, shapes

NAMES = ["peak1_yield", "peak1_position", "peak1_width", "background_yield", "background_rate"]
ALPHA, POWER, FWHM = 1.5, 3.0, 0.02
FIXED = {
    "gaussian": {},
    "crystalball": {"peak1_alpha": ALPHA, "peak1_n": POWER},
    "voigt": {"peak1_fwhm": FWHM},
}


def simulate(n, shape="gaussian", width=0.02, seed=0):
    """Events on (0, 1), a tenth of them in a peak at 0.45."""
    rng, k = np.random.default_rng(seed), n // 5
    if shape == "crystalball":
        peak = 0.45 + width * stats.crystalball(ALPHA, POWER).rvs(k, random_state=rng)
    else:
        peak = rng.normal(0.45, width, k) + (shape == "voigt") * FWHM / 2 * rng.standard_cauchy(k)
    peak = peak[(peak > 0) & (peak < 1)][: n // 10]
    events = np.append(peak, -np.log1p(rng.random(n - len(peak)) * np.expm1(-2)) / 2)
    rng.shuffle(events)
    return events


def ours(events, shape="gaussian", seed=0):
    data = bl.Events(events, range=(0, 1))
    return bl.infer(models.spectral_fit(data, [0.46], shape, priors=FIXED[shape]), seed=seed)


@numba.njit(fastmath=True, inline="always")
def gaussian(z, width):
    return math.exp(-0.5 * z * z)


@numba.njit(fastmath=True, inline="always")
def crystalball(z, width):
    if z > -ALPHA:
        return math.exp(-0.5 * z * z)
    return math.exp(-0.5 * ALPHA**2) * (1 - ALPHA * (z + ALPHA) / POWER) ** -POWER


def _weideman(n=24):
    length, angles = np.sqrt(n / np.sqrt(2)), np.arange(1 - 2 * n, 2 * n) * np.pi / (2 * n)
    t = length * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(n, 0, -1), angles))
    return length, waves @ (np.exp(-(t**2)) * (length**2 + t**2)) / (4 * n)


LENGTH, SERIES = _weideman()


@numba.njit(fastmath=True, inline="always")
def voigt(z, width):
    inverse = 1 / complex(LENGTH + FWHM / width / math.sqrt(8), -z / math.sqrt(2))
    mapped, series = 2 * LENGTH * inverse - 1, 0j
    for c in SERIES:
        series = series * mapped + c
    return ((2 * series * inverse + 1 / math.sqrt(math.pi)) * inverse).real


def peer_likelihood(kernel):
    @numba.njit(parallel=True, fastmath=True)
    def total(x, peak, mean, width, continuum, rate):
        result = 0.0
        for i in numba.prange(len(x)):
            height = peak * kernel((x[i] - mean) / width, width)
            result += math.log(height + continuum * math.exp(-rate * x[i]))
        return result

    return total


PEERS = {kernel.__name__: peer_likelihood(kernel) for kernel in (gaussian, crystalball, voigt)}
NODES, WEIGHTS = special.roots_legendre(200)


def area(shape, mean, width):
    if shape == "voigt":
        heights = special.voigt_profile((NODES + 1) / 2 - mean, width, FWHM / 2)
        return width * np.sqrt(2 * np.pi) * heights @ WEIGHTS / 2
    low, high = -mean / width, (1 - mean) / width
    if shape == "gaussian" or low > -ALPHA:
        return width * np.sqrt(2 * np.pi) * (special.ndtr(high) - special.ndtr(low))
    fall = 1 - (1 - ALPHA * (low + ALPHA) / POWER) ** (1 - POWER)
    tail = np.exp(-0.5 * ALPHA**2) * POWER / ALPHA / (POWER - 1) * fall
    return width * (tail + np.sqrt(2 * np.pi) * (special.ndtr(high) - special.ndtr(-ALPHA)))


def minuit(events, shape, width):
    """Migrad and Hesse, from a start that is near the truth."""
    n = len(events)

    # Yields are in units of n, and Minuit is told the cost's precision. Otherwise rounding in
    # a sum of ten million terms spoils Minuit's numerical derivatives.
    def cost(signal, mean, sigma, background, rate):
        heights = signal / area(shape, mean, sigma), background * rate / -np.expm1(-rate)
        total = PEERS[shape](events, heights[0], mean, sigma, heights[1], rate)
        return n * (signal + background - 1) - total

    cost.errordef = Minuit.LIKELIHOOD
    fit = Minuit(cost, 0.12, 0.45 + width / 2, 1.3 * width, 0.88, 1.5)
    fit.limits["signal", "background", "sigma"] = (0, None)
    fit.errors = np.array([0.01, width / 10, width / 10, 0.01, 0.1])
    fit.precision = 1e-12
    fit.migrad().hesse()
    units = np.array([n, 1, 1, n, 1])
    return units * fit.values, units * fit.errors


def hand_written(events):
    n = len(events)
    with pm.Model() as model:
        signal, mean = pm.HalfNormal(NAMES[0], n), pm.Uniform(NAMES[1], 0.31, 0.61)
        sigma, background = pm.LogNormal(NAMES[2], -4, 1), pm.HalfNormal(NAMES[3], 2 * n)
        rate = pm.HalfNormal(NAMES[4], 5)
        peak = pt.exp(pm.logp(pm.TruncatedNormal.dist(mean, sigma, lower=0, upper=1), events))
        intensity = signal * peak + background * rate * pt.exp(-rate * events) / -pt.expm1(-rate)
        pm.Potential("events", pt.log(intensity).sum() - signal - background)
    return model


def sampled(model):
    trace = pm.sample(model=model, chains=4, cores=2, random_seed=1, quiet=True)["posterior"]
    names = [rv.name for rv in model.free_RVs]
    return tuple(np.array([float(f(trace[n].values)) for n in names]) for f in (np.mean, np.std))


def row(shape, width, n):
    events = simulate(n, shape, width)
    fit, seconds = timed(lambda seed: ours(events, shape, seed), 7)
    if n < 10**6:
        name, peer = "pm.sample", lambda _: sampled(hand_written(events))
    else:
        name, peer = "iminuit", lambda _: minuit(events, shape, width)
    (means, sds), theirs = timed(peer, 3 if n == 10**6 else 1)
    shift = max(abs(np.array([fit.mean(each) for each in NAMES]) - means) / sds)
    ratio = max(abs(np.array([fit.sd(each) for each in NAMES]) / sds - 1))
    print(
        f"| {shape}, sigma {width:g} | {n:.0e} | {seconds:.3f} | {name} {theirs:.2f} | "
        f"{theirs / seconds:.1f}x | {shift:.2f} | {ratio:.0%} | {fit.compression_error:.0e} |",
        flush=True,
    )


def fits():
    print("| Peak | Events | Ours, s | Peer, s | Sooner | Means, sd | Widths | Error, nats |")
    print("|---|---|---|---|---|---|---|---|")
    for shape, width in [
        ("gaussian", 0.02),
        ("gaussian", 2e-4),
        ("crystalball", 0.02),
        ("voigt", 0.02),
    ]:
        warm = simulate(5000, shape, width)
        ours(warm, shape), minuit(warm, shape, width)
        for n in (10**5, 10**6, 10**7)[(shape, width) != ("gaussian", 0.02) :]:
            row(shape, width, n)


def spectrum_cell(seed):
    events = bl.Events(simulate(1000 + seed, seed=seed), range=(0, 1))
    with pm.Model() as model:
        signal, mean = pm.HalfNormal("signal", 1000 + seed), pm.Uniform("mean", 0.31, 0.61)
        peak = signal * shapes.Gaussian(mean, pm.LogNormal("sigma", -4, 1))
        rest = pm.HalfNormal("background", 2000) * shapes.Exponential(pm.HalfNormal("rate", 5))
        bl.Spectrum("events", {"peak": peak, "background": rest}, observed=events)
    return model


def regression_cell(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200 + seed)
    with pm.Model() as model:
        line = pm.Normal("a", 0, 5 + seed) + pm.Normal("b", 0, 5) * x
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 2)
        pm.StudentT(
            "y", nu=nu, mu=line, sigma=sigma, observed=1 + 2 * x + rng.standard_t(4, len(x))
        )
    return model


def cells():
    print("| A cell run again | Ours, s | pm.sample, s | Sooner |\n|---|---|---|---|")
    pairs = {
        "1,000-event spectrum": (spectrum_cell, lambda s: hand_written(simulate(1000 + s, seed=s))),
        "robust regression": (regression_cell, regression_cell),
    }
    for name, (cell, peer) in pairs.items():
        bl.infer(cell(99)), sampled(peer(99))
        _, seconds = timed(lambda seed, cell=cell: bl.infer(cell(seed), seed=seed), 9)
        _, theirs = timed(lambda seed, peer=peer: sampled(peer(seed)), 3)
        print(f"| {name} | {seconds:.3f} | {theirs:.2f} | {theirs / seconds:.1f}x |", flush=True)


def starts():
    """New processes, import included; the first of each has empty caches."""
    make = "import numpy as np; x = np.load({!r}); "
    fit = "import bayeslogic as bl; bl.infer(bl.models.spectral_fit(bl.Events(x, (0, 1)), [0.46]))"
    plain = "import pymc as pm, pytensor.tensor as pt; NAMES = 'abcde'\n{}\n"
    plain += "pm.sample(model=hand_written(x), chains=4, cores=2, quiet=True)"
    # getrusage would report this process's own peak, which a child inherits.
    peak = "; print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1024)"
    print("| New process | Caches empty, s | Caches warm, s |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "events.npy")
        np.save(path, simulate(1000))
        for name, code in [
            ("pm.sample", plain.format(inspect.getsource(hand_written))),
            ("ours", fit),
        ]:
            cache = os.path.join(folder, name)
            environment = os.environ | {
                "PYTENSOR_FLAGS": f"base_compiledir={cache}",
                "NUMBA_CACHE_DIR": cache,
            }

            def run(_, code=code, environment=environment):
                command = [sys.executable, "-c", make.format(path) + code]
                return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE)

            print(f"| {name} | {timed(run)[1]:.1f} | {timed(run, 3)[1]:.1f} |", flush=True)
        np.save(path, simulate(10**7))
        print(f"Peak memory at 1e7 events: {int(run(0, fit + peak).stdout)} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["fits", "cells", "starts"]:
        {"fits": fits, "cells": cells, "starts": starts}[part]()

"""Searches for sinusoids in unevenly sampled series."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys
from .problem import Problem, Truth, in_turn

# Signal-to-noise ratios. No alias rivals a strong signal in randomly timed data.
WEAK, STRONG = (0, 7), (14, 28)


def one_signal(seed):
    """Up to 3,000 independent frequencies; half the series are nightly, with daily aliases."""
    rng = np.random.default_rng(seed)
    form = in_turn(seed, "cos and sin", "amplitude and phase", "unknown noise")
    span, count = 10 ** rng.uniform(2, 3.5), rng.integers(30, 120)
    t = np.sort(rng.uniform(0, span, count))
    if rng.random() < 0.5:
        t = np.round(t) + rng.normal(0, 10 ** rng.uniform(-2, -1), count)
    t += rng.choice([-span / 2, 0, 3 * span])
    true = 10 ** rng.uniform(-2, 0)
    y = _series(rng, t, [true], [rng.uniform(*(WEAK if rng.random() < 0.5 else (7, 20)))])
    with pm.Model() as model:
        if form == "amplitude and phase":
            wave = _by_amplitude("", pm.Deterministic("f", 1 / bl.Jeffreys("period", 1, 1e3)), t)
        else:
            wave = by_cos_and_sin(bl.Jeffreys("f", 1e-3, 1), t)
        noise = bl.Jeffreys("noise", 0.5, 5) if form == "unknown noise" else 1
        pm.Normal("y", pm.Normal("offset", 0, 3) + wave, noise, observed=y)

    def joint(f, noise=None):
        prior = log_jeffreys(f, 1e-3, 1) + (0 if noise is None else log_jeffreys(noise, 0.5, 5))
        columns = [np.full(count, 3.0), *wave_columns(f, t)]
        return prior + linear_evidence(y, columns, 1.0 if noise is None else noise)

    def truth():
        axes = [edges(1e-3, 1, span, true - 1 / span, true + 1 / span)]
        axes += [np.geomspace(0.5, 5, 7)] * (form == "unknown noise")
        return integrate(joint, *axes).truth(lambda f, *_: abs(f - true) < 1 / span)

    return Problem(model, truth, [f"abs(f - {true}) < {1 / span}"])


def two_signals(seed):
    """Interchangeable or ordered signals, of which none, one or both are strong."""
    return _several_signals(seed, spans=[150, 1000, 3000])


def three_signals(seed):
    """The same with three. The fewer are strong, the shorter is the series: the grid grows."""
    return _several_signals(seed, spans=[14, 35, 150, 2000])


def _several_signals(seed, spans):
    rng = np.random.default_rng(seed)
    form, size = in_turn(seed, "vectors", "numbered", "ordered"), len(spans) - 1
    strong = rng.integers(size + 1)
    span, count = spans[strong] * rng.uniform(0.5, 1), rng.integers(50, 110)
    t = np.sort(rng.uniform(0, span, count)) - rng.choice([0, span / 2])
    low = min(0.02, 2 / span)
    while True:
        true = np.exp(rng.uniform(np.log(2 / span), np.log(0.95), size))
        if np.all(np.diff(np.sort(true[:strong])) > 3 / span):
            break
    ratios = [rng.uniform(*(STRONG if i < strong else WEAK)) for i in range(size)]
    y = _series(rng, t, true, ratios)
    with pm.Model() as model:
        if form == "numbered":
            each = [bl.Jeffreys(f"f{i}", low, 1) for i in range(size)]
            wave = sum(_by_amplitude(i, f, t) for i, f in enumerate(each))
        else:
            f = bl.Jeffreys("f", low, 1, shape=size)
            wave = by_cos_and_sin(f, t[:, None], shape=size).sum(1)
        if form == "ordered":
            bl.Constraint("order", pt.all(f[1:] > f[:-1]))
        pm.Normal("y", wave, 1, observed=y)
    names = [f"f{i}" if form == "numbered" else f"f[{i}]" for i in range(size)]
    found = " or ".join(f"abs({name} - {true[-1]}) < {1 / span}" for name in names)

    def truth():
        log_z, error, (chance,) = signals_truth(t, y, low, size, true[:strong], true[-1], span)
        return Truth(log_z, error, [chance, 1.0 if form == "ordered" else 1 / math.factorial(size)])

    return Problem(model, truth, [found, " < ".join(names)])


def signals_truth(t, y, low, size, strong, sought, span):
    """Of ``size`` interchangeable sinusoids, with the chance that one is near ``sought``.

    Some signal lies within 1 / span of each ``strong`` frequency, so one axis covers only that
    window, and each node counts for all the labellings that it stands for.
    """
    cuts = [centre + side / span for centre in (*strong, sought) for side in (-1, 1)]
    axes = [edges(max(f - 1 / span, low), min(f + 1 / span, 1), 3, *cuts) for f in strong]
    axes += [edges(low, 1, span, *cuts)] * (size - len(strong))

    def near(centre, fs):
        return sum(abs(f - centre) < 1 / span for f in fs)

    def joint(*fs):
        columns = [column for f in fs for column in wave_columns(f, t)]
        labellings = math.perm(size, len(strong)) / math.prod(near(f, fs) for f in strong)
        prior = sum(log_jeffreys(f, low, 1) for f in fs)
        return linear_evidence(y, columns) + prior + np.log(labellings)

    return integrate(joint, *axes).truth(lambda *fs: near(sought, fs) > 0)


def wave_columns(f, t):
    phase = 2 * np.pi * f[..., None] * t
    return 3 * np.cos(phase), 3 * np.sin(phase)


def _series(rng, t, frequencies, ratios):
    amplitudes = np.sqrt(2 / len(t)) * np.array(ratios)
    phases = 2 * np.pi * (np.outer(t, frequencies) + rng.random(len(ratios)))
    return np.sin(phases) @ amplitudes + rng.normal(size=len(t))


def by_cos_and_sin(f, t, **shape):
    a, b = pm.Normal("a", 0, 3, **shape), pm.Normal("b", 0, 3, **shape)
    return a * pt.cos(2 * np.pi * f * t) + b * pt.sin(2 * np.pi * f * t)


def _by_amplitude(label, f, t):
    """The same prior: two normal components have a Rayleigh amplitude and a uniform phase."""
    amplitude = pm.Weibull(f"amplitude{label}", 2, 3 * np.sqrt(2))
    return amplitude * pt.sin(2 * np.pi * f * t + pm.Uniform(f"phase{label}", 0, 2 * np.pi))

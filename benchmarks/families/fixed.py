"""Single problems on which a search easily misses part of the mass."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys, log_normal
from .periods import by_cos_and_sin, signals_truth, wave_columns
from .problem import Problem, Truth
from .waveforms import true_anomaly

FREQUENCY = 0.7371


def aliases_data():
    rng = np.random.default_rng(1)
    t = np.sort(rng.uniform(0, 3000, 60))
    return t, 3 * np.sin(2 * np.pi * FREQUENCY * t + 1) + rng.normal(size=60)


def aliases():
    """One strong sinusoid among 3,000 independent frequencies."""
    t, y = aliases_data()
    with pm.Model() as model:
        pm.Normal("y", by_cos_and_sin(bl.Jeffreys("f", 1e-3, 1), t), 1, observed=y)
    return _one_frequency(model, t, y, 3000)


def aliases_with_offsets():
    """A sinusoid beside the offsets of 25 nights."""
    rng = np.random.default_rng(1)
    t, night = np.sort(rng.uniform(0, 1000, 150)), np.arange(150) % 25
    y = 2 * np.sin(2 * np.pi * FREQUENCY * t + 1) + rng.normal(size=25)[night]
    y += rng.normal(size=150)
    with pm.Model() as model:
        wave = by_cos_and_sin(bl.Jeffreys("f", 1e-3, 1), t)
        pm.Normal("y", wave + pm.Normal("offset", 0, 1, shape=25)[night], 1, observed=y)
    return _one_frequency(model, t, y, 1000, np.eye(25)[:, night])


def _one_frequency(model, t, y, span, others=()):
    def joint(f):
        return linear_evidence(y, [*others, *wave_columns(f, t)]) + log_jeffreys(f, 1e-3, 1)

    def truth():
        grid = integrate(joint, edges(1e-3, 1, span))
        return grid.truth(lambda f: abs(f - FREQUENCY) < 1 / span)

    return Problem(model, truth, [f"abs(f - {FREQUENCY}) < {1 / span}"])


def interchangeable_signals():
    """Two strong sinusoids. Either labelling alone gives an evidence too low by ln 2."""
    rng = np.random.default_rng(0)
    t, true = np.sort(rng.uniform(0, 1000, 80)), np.array([0.0731, 0.4371])
    y = np.sin(2 * np.pi * np.outer(t, true) + [1, 0]) @ [4, 2] + rng.normal(size=80)
    with pm.Model() as model:
        waves = by_cos_and_sin(bl.Jeffreys("f", 1e-3, 1, shape=2), t[:, None], shape=2)
        pm.Normal("y", waves.sum(1), 1, observed=y)

    def truth():
        return signals_truth(t, y, 1e-3, 2, true, true[1], 1000)._replace(probabilities=[0.5])

    return Problem(model, truth, ["f[0] < f[1]"])


def one_ambiguous_object(size=25):
    """Only the first object could be of either class."""
    rng = np.random.default_rng(0)
    y = np.r_[0.3, rng.choice([-3, 3.0], size - 1) + 0.3 * rng.normal(size=size - 1)]
    with pm.Model() as model:
        b = pm.NormalMixture("b", w=[0.5, 0.5], mu=[-3, 3], sigma=[0.1, 0.1], shape=size)
        pm.Normal("y", b, 1, observed=y)
    low, high = (log_normal(y, centre, np.hypot(1, 0.1)) - np.log(2) for centre in (-3, 3))
    truth = Truth(np.logaddexp(low, high).sum(), 0.0, [special.expit(high - low)[0]])
    return Problem(model, lambda: truth, ["b[0] > 0"])


def two_eccentric_planets():
    """The outer orbit is nearly circular, so that a ridge in its two angles wraps around.

    Twelve unknowns are too many for a grid: the truth is recorded. The mean of e2 is 0.174.
    """
    rng = np.random.default_rng(4)
    t = np.sort(rng.uniform(0, 600, 40))
    t, errors = t - t.mean(), rng.uniform(1.5, 2.5, 40)

    def velocity(period, k, e, omega, start, xp):
        cos, sin = true_anomaly(2 * np.pi * t / period + start, e, xp)
        return k * ((cos + e) * xp.cos(omega) - sin * xp.sin(omega))

    v = 3 + velocity(17.3, 9, 0.3, 1, 1, np) + velocity(143, 5, 0.15, 2, 2.5, np)
    v += np.random.default_rng(1).normal(0, np.hypot(errors, 1))
    with pm.Model() as model:
        mean, jitter = pm.Normal("gamma", 0, 20), bl.ModifiedJeffreys("jitter", 1, 50)
        for i in "12":
            period, k = bl.Jeffreys(f"P{i}", 1, 1000), bl.ModifiedJeffreys(f"K{i}", 1, 100)
            e = pm.Uniform(f"e{i}", 0, 0.8)
            mean += velocity(period, k, e, *(pm.VonMises(a + i, 0, 1e-6) for a in "wM"), pt)
        bl.Constraint("order", model["P1"] < model["P2"])
        pm.Normal("v", mean, pt.sqrt(errors**2 + jitter**2), observed=v)
    regions = ["abs(P1 - 17.3) < 0.5 and abs(P2 - 143) < 30"]
    return Problem(model, lambda: Truth(-120.565, 0.005, [1.0]), regions)


def needle_at_initval():
    """Nine tenths of the mass in a needle to which only the initial value leads."""
    with pm.Model() as model:
        x = pm.Uniform("x", 0, 1, shape=2, initval=[0.2337, 0.2337])
        needle = pm.logp(pm.Normal.dist(0.2337, 1e-5), x).sum()
        bl.Likelihood("needle", pt.softplus(np.log(9) + needle))
    return Problem(model, lambda: Truth(np.log(10), 0.0, [0.90002]), ["abs(x[0] - 0.2337) < 1e-4"])

"""Families that were written after the sampler. Nothing in it may be tuned to them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys, log_normal
from .problem import Problem, in_turn


def chirp(seed):
    """A wave whose frequency drifts. Frequency and drift have many modes, along slanted ridges."""
    rng = np.random.default_rng(seed)
    by_amplitude, count = in_turn(seed, False, True), rng.integers(50, 120)
    t = np.sort(rng.uniform(0, 1, count)) - rng.choice([0, 0.5])
    true, drift = rng.uniform(5, 35), rng.uniform(0, 20)
    y = np.sin(2 * np.pi * (true * t + drift * t**2 / 2 + rng.random()))
    y = rng.uniform(2, 14) * np.sqrt(2 / count) * y + rng.normal(size=count)
    with pm.Model() as model:
        phase = 2 * np.pi * (pm.Uniform("f", 4, 36) * t + pm.Uniform("drift", 0, 20) * t**2 / 2)
        if by_amplitude:
            size, start = pm.Weibull("size", 2, 2 * np.sqrt(2)), pm.Uniform("start", 0, 2 * np.pi)
            wave = size * pt.sin(phase + start)
        else:
            wave = pm.Normal("a", 0, 2) * pt.cos(phase) + pm.Normal("b", 0, 2) * pt.sin(phase)
        pm.Normal("y", wave, 1, observed=y)

    def joint(f, rate):
        phase = 2 * np.pi * (f[..., None] * t + rate[..., None] * t**2 / 2)
        return linear_evidence(y, [2 * np.cos(phase), 2 * np.sin(phase)]) - np.log(32 * 20)

    def truth():
        grid = integrate(joint, edges(4, 36, 48, true - 1, true + 1), edges(0, 20, 15))
        return grid.truth(lambda f, _: abs(f - true) < 1)

    return Problem(model, truth, [f"abs(f - {true}) < 1"])


def epicentre(seed):
    """Arrival times at stations that lie nearly in a line, which leave a mirror image in doubt."""
    rng = np.random.default_rng(seed)
    count, has_delays = in_turn(seed, (4, False), (6, True), (12, True))
    east, north = rng.uniform(-6, 6, count), rng.normal(0, 10 ** rng.uniform(-1.5, -0.3), count)
    noise, (x, y) = 10 ** rng.uniform(-1.3, -0.6), rng.uniform(-8, 8, 2)
    spread = noise * np.hypot(1, has_delays)
    times = rng.normal(rng.normal(0, 5) + np.hypot(east - x, north - y), spread)
    with pm.Model() as model:
        place = pm.Uniform("place", -10, 10, shape=2)
        mean = pm.Normal("origin", 0, 5) + pt.sqrt((east - place[0]) ** 2 + (north - place[1]) ** 2)
        if has_delays:
            mean += pm.Normal("delay", 0, noise, shape=count)
        pm.Normal("times", mean, noise, observed=times)

    def joint(a, b):
        left = times - np.hypot(east - a[..., None], north - b[..., None])
        weight, total = 1 / 25 + count / spread**2, left.sum(-1) / spread**2
        seen = log_normal(left, 0, spread).sum(-1) + (total**2 / weight - np.log(25 * weight)) / 2
        return seen - np.log(400)

    def truth():
        return integrate(joint, *[edges(-10, 10, 60)] * 2).truth(lambda _, b: b > 0)

    return Problem(model, truth, ["place[1] > 0"])


def red_noise(seed):
    """A hidden autoregressive series, of unknown memory and size, under white noise."""
    rng = np.random.default_rng(seed)
    count, true, size = in_turn(seed, 8, 25, 60), rng.uniform(0, 0.95), 10 ** rng.uniform(-0.5, 0.7)
    lags = abs(np.subtract.outer(*[np.arange(count)] * 2))
    y = rng.multivariate_normal(np.zeros(count), size**2 * true**lags + np.eye(count))
    with pm.Model() as model:
        rho, scale = pm.Uniform("rho", -0.5, 0.98), bl.Jeffreys("scale", 0.3, 10)
        first, step = pm.Normal.dist(0, scale), scale * pt.sqrt(1 - rho**2)
        hidden = pm.AR("hidden", rho[None], sigma=step, init_dist=first, ar_order=1, shape=count)
        pm.Normal("y", hidden, 1, observed=y)

    def joint(rho, scale):
        variances, axes = np.linalg.eigh(rho[..., None] ** lags)
        sigma = np.sqrt(1 + scale[..., None] ** 2 * variances[:, None])
        seen = log_normal((y @ axes)[:, None], 0, sigma).sum(-1)
        return seen + log_jeffreys(scale, 0.3, 10) - np.log(1.48)

    def truth():
        grid = integrate(joint, edges(-0.5, 0.98, 12, true), np.geomspace(0.3, 10, 12))
        return grid.truth(lambda rho, _: rho < true)

    return Problem(model, truth, [f"rho < {true}"])

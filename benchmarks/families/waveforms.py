"""Signals that are not sinusoids, at unknown times and periods."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys
from .problem import Problem, in_turn

TURN = 2 * np.pi


def true_anomaly(mean, e, xp):
    """Its cosine and sine. Five of Newton's steps reach rounding error for e up to 0.8."""
    anomaly = mean + e * xp.sin(mean)
    for _ in range(5):
        anomaly = anomaly - (anomaly - e * xp.sin(anomaly) - mean) / (1 - e * xp.cos(anomaly))
    radius = 1 - e * xp.cos(anomaly)
    return (xp.cos(anomaly) - e) / radius, xp.sqrt(1 - e**2) * xp.sin(anomaly) / radius


def orbit(seed):
    """Radial velocities of one eccentric planet. Given the orbit's shape, they are linear."""
    rng = np.random.default_rng(seed)
    form = in_turn(seed, "angles", "periastron time", "unknown noise")
    count, ratio = rng.integers(25, 45), rng.uniform(3, 25)
    span = rng.uniform(40, 100) if ratio < 10 else rng.uniform(100, 600)
    t = np.sort(rng.uniform(-span / 2, span / 2, count))
    true, e, (omega, start) = 1 / rng.uniform(5, 50), rng.uniform(0, 0.65), rng.uniform(0, TURN, 2)
    cos, sin = true_anomaly(TURN * true * t + start, e, np)
    y = ratio * np.sqrt(2 / count) * ((cos + e) * np.cos(omega) - sin * np.sin(omega))
    y += rng.normal(0, 5) + rng.normal(size=count)
    # A shift of the times only turns the uniform phase.
    times = t + rng.choice([0, span / 2])
    with pm.Model() as model:
        period, e = bl.Jeffreys("period", 4, 200), pm.Uniform("e", 0, 0.7)
        noise = pt.sqrt(pm.InverseGamma("variance", 3, 3)) if form == "unknown noise" else 1
        if form == "periastron time":
            omega = pm.Uniform("omega", 0, TURN)
            mean = TURN * (times - pm.Uniform("periastron", 0, period)) / period
        else:
            omega = pm.VonMises("omega", 0, 1e-6)
            mean = TURN * times / period + pm.VonMises("start", 0, 1e-6)
        cos, sin = true_anomaly(mean, e, pt)
        k = pm.Weibull("k", 2, 4 * np.sqrt(2) * noise)
        wave = k * ((cos + e) * pt.cos(omega) - sin * pt.sin(omega))
        pm.Normal("v", pm.Normal("gamma", 0, 10 * noise) + wave, noise, observed=y)
    size, tables = 2**14, {}

    def joint(f, start, e):
        key, e = e.tobytes(), e.ravel()
        if key not in tables:
            cos, sin = true_anomaly(TURN * (np.arange(size)[:, None] + 0.5) / size, e, np)
            tables[key] = 4 * (cos + e), 4 * sin
        index = np.floor((f * t + start) * size).astype(int) % size
        columns = [np.full(count, 10.0), *(table[index].swapaxes(2, 3) for table in tables[key])]
        prior = (3, 3) if form == "unknown noise" else None
        return linear_evidence(y, columns, variance_prior=prior) + log_jeffreys(f, 0.005, 0.25)

    def truth():
        frequencies = edges(0.005, 0.25, 0.3 * span, true - 1 / span, true + 1 / span)
        axes = frequencies, edges(0, 1, 4), edges(0, 0.7, 2)
        grid = integrate(lambda *at: joint(*at) - np.log(0.7), *axes)
        return grid.truth(lambda f, *_: abs(f - true) < 1 / span, lambda *at: at[2] < 0.35)

    return Problem(model, truth, [f"abs(1 / period - {true}) < {1 / span}", "e < 0.35"])


def burst(seed):
    """A flare of unknown time and width in a long light curve, at times beside a rival."""
    rng = np.random.default_rng(seed)
    is_skewed, count = in_turn(seed, False, True), rng.integers(200, 500)
    t = np.arange(count) + rng.choice([0.0, 58_000.0])

    def profile(centre, width, xp):
        u = (t - centre) / width
        return xp.exp(-xp.logaddexp(-3 * u, u)) if is_skewed else xp.exp(-(u**2) / 2)

    y, centres, ratio = rng.normal(size=count), rng.uniform(t[0], t[-1], 2), rng.uniform(0, 12)
    for centre in centres[: rng.integers(1, 3)]:
        pulse = profile(centre, rng.uniform(1, 4), np)
        y += ratio * pulse / np.linalg.norm(pulse)
    with pm.Model() as model:
        pulse = profile(pm.Uniform("time", t[0], t[-1]), bl.Jeffreys("width", 1, 10), pt)
        pm.Normal("y", pm.Normal("level", 0, 2) + pm.HalfNormal("height", 5) * pulse, 1, observed=y)

    def joint(centre, width):
        columns = [np.full(count, 2.0), 5 * profile(centre[..., None], width[..., None], np)]
        prior = log_jeffreys(width, 1, 10) - np.log(count - 1)
        return prior + linear_evidence(y, columns, is_last_positive=True)

    def truth():
        times = edges(t[0], t[-1], count / 3, centres[0] - 5, centres[0] + 5)
        grid = integrate(joint, times, np.geomspace(1, 10, 3))
        return grid.truth(lambda centre, _: abs(centre - centres[0]) < 5)

    return Problem(model, truth, [f"abs(time - {centres[0]}) < 5"])


def transits(seed):
    """Dips of known duration and unknown period, whose harmonics are rival modes."""
    rng = np.random.default_rng(seed)
    by_epoch, count = in_turn(seed, False, True), rng.integers(120, 200)
    t, true = np.sort(rng.uniform(0, 20, count)), rng.uniform(2, 8)

    def dip(f, phase, xp):
        return -xp.exp(-((xp.sin(np.pi * (f * t - phase)) / (np.pi * f * 0.15)) ** 2) / 2)

    shape = dip(1 / true, rng.random(), np)
    y = rng.uniform(2, 12) * shape / np.linalg.norm(shape) + rng.normal(size=count)
    with pm.Model() as model:
        period = bl.Jeffreys("period", 2, 8)
        phase = pm.Uniform("epoch", 0, period) / period if by_epoch else pm.Uniform("phase")
        flux = pm.Normal("level", 1, 2e-3) + pm.HalfNormal("depth", 4e-3) * dip(
            1 / period, phase, pt
        )
        pm.Normal("flux", flux, 1e-3, observed=1 + 1e-3 * y)

    def joint(f, phase):
        # The phase at the middle of the series is as uniform, and less tied to the period.
        f, phase = f[..., None], phase[..., None]
        dips = dip(*(np.float32(each) for each in (f, (phase + 10 * f) % 1)), np)
        likelihood = linear_evidence(y, [np.full(count, 2.0), 4 * dips], is_last_positive=True)
        return likelihood + log_jeffreys(f[..., 0], 1 / 8, 1 / 2) + count * np.log(1e3)

    def truth():
        frequencies = edges(1 / 8, 1 / 2, 30, 1 / true - 0.01, 1 / true + 0.01)
        grid = integrate(joint, frequencies, edges(0, 1, 12))
        return grid.truth(lambda f, _: abs(f - 1 / true) < 0.01)

    return Problem(model, truth, [f"abs(1 / period - {1 / true}) < 0.01"])


def pulsar(seed):
    """Photon times with a von Mises pulse, whose phase integrates to a Bessel function."""
    rng = np.random.default_rng(seed)
    spins_down, count = in_turn(seed, False, True), rng.integers(100, 400)
    span = rng.uniform(30, 100) if spins_down else 10 ** rng.uniform(2, 3.3)
    true, most = rng.uniform(29, 30), 8 / span**2
    slowing = rng.uniform(0, most) * spins_down
    t = rng.uniform(0, span, 100 * count) - rng.choice([0, span / 2])
    strength = rng.uniform(2, 12) * np.sqrt(2 / count)
    cycles = true * t - slowing * t**2 / 2 + rng.random()
    t = t[np.log(rng.random(len(t))) < strength * (np.cos(TURN * cycles) - 1)][:count]
    with pm.Model() as model:
        cycles = pm.Uniform("f", 29, 30) * t
        if spins_down:
            cycles -= pm.Uniform("slowing", 0, most) * t**2 / 2
        phase = pm.VonMises("phase", 0, 1e-6) if spins_down else pm.Uniform("phase", 0, TURN)
        kappa = pm.Uniform("kappa", 0, 2)
        pulse = kappa * pt.cos(TURN * cycles - phase) - pt.log(pt.i0(kappa))
        bl.Likelihood("photons", pt.sum(pulse - np.log(span)))

    def joint(f, kappa, share=0.0):
        turns = np.exp(1j * TURN * f[..., None] * t)
        drift = np.exp(-0.5j * TURN * most * np.expand_dims(share, -1) * t**2)
        power = kappa * abs(np.einsum("...n,...n->...", turns, drift, optimize=True))
        return np.log(special.i0e(power) / 2) + power - count * np.log(special.i0(kappa) * span)

    def truth():
        axes = [edges(29, 30, span, true - 1 / span, true + 1 / span), edges(0, 2, 4)]
        grid = integrate(joint, *axes, *[edges(0, 1, 4)] * spins_down)
        return grid.truth(lambda f, *_: abs(f - true) < 1 / span)

    return Problem(model, truth, [f"abs(f - {true}) < {1 / span}"])

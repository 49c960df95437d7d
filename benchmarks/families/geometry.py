"""Single modes of awkward shape: funnels, ridges, tails and skew."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys, log_normal, product
from .problem import Problem, Truth, in_turn


def funnel(seed):
    """Groups about a common mean, whose spread may be far below the noise or above it."""
    rng = np.random.default_rng(seed)
    size, is_centred = in_turn(seed, (8, True), (40, True), (198, False))
    errors, spread = rng.uniform(0.7, 1.5, size), 10 ** rng.uniform(-1, 0.6)
    y = rng.normal(rng.normal(0, 3), np.hypot(spread, errors))
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 2)
        if is_centred:
            effect = pm.Normal("effect", mu, tau, shape=size)
        else:
            effect = mu + tau * pm.Normal("z", shape=size)
        pm.Normal("y", effect, errors, observed=y)

    def joint(log_tau):
        sigma = np.hypot(np.exp(log_tau)[:, None], errors)
        weight, total = 1 / 25 + np.sum(sigma**-2, 1), np.sum(y / sigma**2, 1)
        seen = log_normal(y, 0, sigma).sum(1) + (total**2 / weight - np.log(25 * weight)) / 2
        return seen + stats.halfcauchy(scale=2).logpdf(np.exp(log_tau)) + log_tau

    def truth():
        grid = integrate(joint, edges(-16, 8, 48, np.log(spread)))
        return grid.truth(lambda log_tau: log_tau < np.log(spread))

    return Problem(model, truth, [f"tau < {spread}"])


def pooled_counts(seed):
    """Poisson rates from one gamma distribution: a funnel that no shift and scale undoes."""
    rng = np.random.default_rng(seed)
    size, true = in_turn(seed, 6, 50), 10 ** rng.uniform(0, 2)
    exposure = rng.uniform(0.5, 3, size)
    counts = rng.poisson(exposure * rng.gamma(true, rng.uniform(1, 10) / true, size))
    with pm.Model() as model:
        shape, mean = pm.LogNormal("shape", 2, 1.5), pm.LogNormal("mean", 1, 1.5)
        rate = pm.Gamma("rate", shape, shape / mean, shape=size)
        pm.Poisson("counts", rate * exposure, observed=counts)

    def joint(log_shape, log_mean):
        shape, mean = np.exp(log_shape)[..., None], np.exp(log_mean)[..., None]
        seen = stats.nbinom.logpmf(counts, shape, shape / (shape + mean * exposure)).sum(-1)
        return seen + log_normal(log_shape, 2, 1.5) + log_normal(log_mean, 1, 1.5)

    def truth():
        grid = integrate(joint, edges(-6, 11, 8, np.log(true)), edges(-6, 8, 20))
        return grid.truth(lambda log_shape, _: log_shape < np.log(true))

    return Problem(model, truth, [f"shape < {true}"])


def saturation(seed):
    """A curve that barely starts to level off, so that its plateau has a long, thin tail."""
    rng = np.random.default_rng(seed)
    is_hyperbola, x = in_turn(seed, True, False), np.linspace(0.05, 1, rng.integers(10, 40))
    true, noise = 10 ** rng.uniform(0, 1.5), 10 ** rng.uniform(-2.3, -1.3)

    def curve(knee, xp):
        return x / (knee + x) if is_hyperbola else -xp.expm1(-x / knee)

    y = true * curve(true, np) + rng.normal(0, noise, len(x))
    with pm.Model() as model:
        rise = pm.HalfNormal("plateau", 300) * curve(bl.Jeffreys("knee", 0.01, 1e4), pt)
        pm.Normal("y", rise, bl.Jeffreys("noise", 1e-3, 1), observed=y)

    def joint(log_knee, log_noise):
        columns = [300 * curve(np.exp(log_knee)[..., None], np)]
        seen = linear_evidence(y, columns, np.exp(log_noise), is_last_positive=True)
        return seen - np.log(np.log(1e6) * np.log(1e3))

    def truth():
        axes = edges(*np.log([0.01, 1e4]), 60, np.log(30)), edges(np.log(1e-3), 0, 10)
        return integrate(joint, *axes).truth(lambda log_knee, _: log_knee > np.log(30))

    return Problem(model, truth, ["knee > 30"])


def decays(seed):
    """Two exponentials, which the data hardly tell apart: curved ridges that cross."""
    rng = np.random.default_rng(seed)
    has_floor, t = in_turn(seed, False, True), np.linspace(0, 5, rng.integers(30, 100))
    true, noise = (
        rng.uniform(0.3, 1) * np.array([1, rng.uniform(1, 6)]),
        10 ** rng.uniform(-1.5, -0.7),
    )
    y = rng.uniform(0.5, 4, 2) @ np.exp(-true[:, None] * t) + rng.normal(0, noise, len(t))
    with pm.Model() as model:
        rate, size = bl.Jeffreys("rate", 0.03, 30, shape=2), pm.Normal("size", 0, 5, shape=2)
        curve = size[0] * pt.exp(-rate[0] * t) + size[1] * pt.exp(-rate[1] * t)
        pm.Normal("y", curve + pm.Normal("floor") if has_floor else curve, noise, observed=y)

    def joint(*rates):
        columns = [np.ones(len(t))] * has_floor + [5 * np.exp(-r[..., None] * t) for r in rates]
        return linear_evidence(y, columns, noise) + sum(log_jeffreys(r, 0.03, 30) for r in rates)

    def truth():
        axis = np.union1d(np.geomspace(0.03, 30, 40), true.mean())
        return integrate(joint, axis, axis).truth(lambda first, _: first < true.mean())

    return Problem(model, truth, [f"rate[0] < {true.mean()}"])


def heavy_tails(seed):
    """Cauchy priors and Student's t errors, which at times disagree."""
    rng = np.random.default_rng(seed)
    size, nu = in_turn(seed, 3, 12, 50), rng.uniform(1, 4)
    y = np.clip(rng.standard_cauchy(size) + rng.standard_t(nu, size), -30, 30)
    with pm.Model() as model:
        pm.StudentT("y", nu=nu, mu=pm.Cauchy("x", 0, 1, shape=size), sigma=1, observed=y)

    def one(i):
        # The prior is uniform in the arctangent of x.
        axis = np.arctan(np.r_[-np.inf, edges(-40, 40, 80, y[i] / 2), np.inf])
        grid = integrate(lambda a: stats.t.logpdf(y[i] - np.tan(a), nu) - np.log(np.pi), axis)
        return grid.truth(*[lambda a: np.tan(a) > y[i] / 2] * (i == farthest))

    farthest = int(np.argmax(abs(y)))
    regions = [f"x[{farthest}] > {y[farthest] / 2}"]
    return Problem(model, lambda: product(map(one, range(size))), regions)


def regression(seed):
    """Strongly correlated coefficients of unequal scales, and unknown noise."""
    rng = np.random.default_rng(seed)
    size = in_turn(seed, 2, 29, 199)
    count = size + rng.integers(5, 100)
    design = rng.normal(size=(count, size)) + rng.uniform(0, 5) * rng.normal(size=(count, 1))
    design *= 10 ** rng.uniform(-1, 1, size) / np.sqrt(size)
    y = design @ rng.normal(size=size) + rng.normal(0, 0.5, count)
    with pm.Model() as model:
        mean = pt.dot(design, pm.Normal("b", shape=size))
        pm.Normal("y", mean, pm.LogNormal("noise", 0, 1), observed=y)

    def truth():
        variances, axes = np.linalg.eigh(design @ design.T)

        def joint(log_noise):
            sigma = np.sqrt(abs(variances) + np.exp(2 * log_noise)[:, None])
            return log_normal(y @ axes, 0, sigma).sum(1) + log_normal(log_noise, 0, 1)

        return integrate(joint, edges(-7, 5, 40, np.log(0.5))).truth(lambda at: at < np.log(0.5))

    return Problem(model, truth, ["noise < 0.5"])


def skewed(seed):
    """Skew-normal errors on rotated unknowns. A normal plus a skew normal is a skew normal."""
    rng = np.random.default_rng(seed)
    size = in_turn(seed, 3, 30, 200)
    gains, alpha = 10 ** rng.uniform(0, 1.5, size), rng.uniform(2, 10)
    design = gains[:, None] * stats.ortho_group.rvs(size, random_state=rng)
    y = design @ rng.normal(size=size) + stats.skewnorm.rvs(alpha, size=size, random_state=rng)
    with pm.Model() as model:
        mean = pt.dot(design, pm.Normal("x", shape=size))
        pm.SkewNormal("y", mu=mean, sigma=1, alpha=alpha, observed=y)
    shape = alpha / np.sqrt(1 + gains**2 * (1 + alpha**2))
    return Problem(
        model, lambda: Truth(stats.skewnorm.logpdf(y, shape, 0, np.hypot(1, gains)).sum())
    )


def sparse_counts(seed):
    """Rates with few counts or none, under gamma priors that pile up at zero."""
    rng = np.random.default_rng(seed)
    size, shape = in_turn(seed, 3, 30, 200), rng.uniform(0.3, 1.5)
    counts = rng.poisson(rng.gamma(shape, 2, size))
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", shape, 0.5, shape=size), observed=counts)
    log_z = stats.nbinom(shape, 1 / 3).logpmf(counts).sum()
    chance = special.gammainc(shape + counts[0], 1.5)
    return Problem(model, lambda: Truth(log_z, 0.0, [chance]), ["rate[0] < 1"])

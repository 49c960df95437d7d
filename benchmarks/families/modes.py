"""Posteriors with separate modes, symmetries and wrapped angles."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_normal, product
from .problem import Problem, Truth, in_turn


def ambiguous_objects(seed):
    """Each object is of one of two classes, and the data leave a few of them in doubt."""
    rng = np.random.default_rng(seed)
    size, has_offset = in_turn(seed, (8, False), (25, True), (100, False))
    width, share = 10 ** rng.uniform(-1.3, -0.5), rng.uniform(0.3, 0.7)
    y = rng.choice([-3.0, 3.0], size) + rng.normal(0, 0.7, size)
    doubtful = rng.choice(size, rng.integers(1, 5), replace=False)
    y[doubtful] = rng.normal(0, 0.3, len(doubtful))
    with pm.Model() as model:
        b = pm.NormalMixture("b", np.array([1 - share, share]), [-3, 3], width, shape=size)
        pm.Normal("y", b + pm.Normal("offset", 0, 0.5) if has_offset else b, 1, observed=y)

    def classes(offset):
        seen = y - np.expand_dims(offset, -1)
        low, high = (log_normal(seen, centre, np.hypot(1, width)) for centre in (-3, 3))
        return low + np.log1p(-share), high + np.log(share)

    def chance(index):
        return lambda offset: special.softmax(classes(offset), axis=0)[1, ..., index]

    def joint(offset):
        return np.logaddexp(*classes(offset)).sum(-1)

    def truth():
        if not has_offset:
            return Truth(joint(0.0), 0.0, [chance(i)(0.0) for i in doubtful])
        grid = integrate(lambda at: joint(at) + log_normal(at, 0, 0.5), edges(-3, 3, 20))
        return grid.truth(*map(chance, doubtful))

    return Problem(model, truth, [f"b[{i}] > 0" for i in doubtful])


def unknown_signs(seed):
    """Only the square of each amplitude is measured, so there are up to 2^60 modes."""
    rng = np.random.default_rng(seed)
    size, noise = in_turn(seed, 4, 15, 60), 10 ** rng.uniform(-1.5, -0.5)
    expected = rng.normal(0, 0.5, size)
    y = rng.normal(expected) ** 2 + rng.normal(0, noise, size)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", expected, 1) ** 2, noise, observed=y)

    def one(i):
        def joint(x):
            return log_normal(x, expected[i], 1) + log_normal(y[i], x**2, noise)

        return integrate(joint, edges(-7, 7, 2000)).truth(*[lambda x: x > 0] * (i < 3))

    regions = [f"x[{i}] > 0" for i in range(3)]
    return Problem(model, lambda: product(map(one, range(size))), regions)


def separate_modes(seed):
    """Three correlated Gaussian modes of unequal mass and width."""
    rng = np.random.default_rng(seed)
    size, shares = in_turn(seed, 3, 8, 24), rng.dirichlet(np.full(3, 2))
    centres = rng.normal(0, 2, (3, size))
    centres[:, 0] = rng.permutation([-4, 0, 4])
    widths = 10 ** rng.uniform(-1, -0.6, (3, 1)) * rng.uniform(0.5, 1.5, (3, size))
    roots = stats.ortho_group.rvs(size, 3, random_state=rng) / widths[..., None]
    return _gaussian_modes(shares, centres, roots, [0, 1])


def spike(seed):
    """A narrow component within a broad one, which hides it from afar."""
    rng = np.random.default_rng(seed)
    size, share = in_turn(seed, 3, 8, 30), rng.uniform(0.1, 0.9)
    narrow = 10 ** rng.uniform(-2.5, -1)
    centres = rng.normal(0, 1, size) + np.outer([0, 1], rng.normal(0, narrow, size))
    roots = np.eye(size) / np.array([narrow, 0.7])[:, None, None]
    return _gaussian_modes(np.array([share, 1 - share]), centres, roots, [0], 3 * narrow)


def _gaussian_modes(shares, centres, roots, asked, reach=2.0):
    """Under a Normal(0, 3) prior. Regions hold x[0] within ``reach`` of each ``asked`` centre."""
    size, precisions = centres.shape[1], roots.mT @ roots
    spreads = np.linalg.inv(precisions) + 9 * np.eye(size)
    each = [stats.multivariate_normal(cov=spreads[k]).logpdf(c) for k, c in enumerate(centres)]
    heights = np.log(shares) - each + np.linalg.slogdet(roots)[1] - size / 2 * np.log(2 * np.pi)
    with pm.Model() as model:
        x = pm.Normal("x", 0, 3, shape=size)
        misfits = [pt.sum(pt.dot(roots[k], x - c) ** 2) for k, c in enumerate(centres)]
        bl.Likelihood("modes", pt.logsumexp(heights - pt.stack(misfits) / 2))

    def truth():
        covariances = np.linalg.inv(precisions + np.eye(size) / 9)
        means = (covariances @ precisions @ centres[..., None])[:, 0, 0]
        below = stats.norm(means, np.sqrt(covariances[:, 0, 0])).cdf
        chances = [shares @ (below(c + reach) - below(c - reach)) for c in centres[asked, 0]]
        return Truth(0.0, 0.0, chances)

    return Problem(model, truth, [f"abs(x[0] - {c}) < {reach}" for c in centres[asked, 0]])


def factors(seed):
    """Two gains times many sources: the data fix neither the common scale nor the sign."""
    rng = np.random.default_rng(seed)
    size, noise, expected = in_turn(seed, 2, 20), 10 ** rng.uniform(-1, -0.3), rng.uniform(0, 0.7)
    y = np.outer(rng.normal(size=size), rng.normal(expected, 1, 2)) + rng.normal(
        0, noise, (size, 2)
    )
    with pm.Model() as model:
        gain, source = pm.Normal("gain", expected, 1, shape=2), pm.Normal("source", shape=size)
        pm.Normal("y", source[:, None] * gain, noise, observed=y)

    def joint(a, b):
        gains = np.stack(np.broadcast_arrays(a, b), -1)
        prior = log_normal(gains, expected, 1).sum(-1)
        return prior + sum(linear_evidence(row, [gains], noise) for row in y)

    def truth():
        return integrate(joint, *[edges(-7, 7, 28)] * 2).truth(lambda a, b: a > 0)

    return Problem(model, truth, ["gain[0] > 0"])


def shell(seed):
    """Only the length of a vector is measured, which leaves a thin spherical shell."""
    rng = np.random.default_rng(seed)
    size, noise = in_turn(seed, 3, 6, 30), 10 ** rng.uniform(-2, -0.7)
    expected = rng.normal(0, 1 / np.sqrt(size), size)
    y = np.linalg.norm(rng.normal(expected))
    with pm.Model() as model:
        pm.Normal("y", pt.sqrt(pt.sum(pm.Normal("x", expected, 1) ** 2)), noise, observed=y)
    offset = np.linalg.norm(expected)

    def joint(r, angle):
        sphere = np.log(2) + (size - 1) / 2 * np.log(np.pi) - special.gammaln((size - 1) / 2)
        volume = sphere + (size - 1) * np.log(r) + (size - 2) * np.log(np.sin(angle))
        prior = r * offset * np.cos(angle) - (r**2 + offset**2 + size * np.log(2 * np.pi)) / 2
        return volume + prior + log_normal(y, r, noise)

    def truth():
        grid = integrate(joint, edges(max(0, y - 8 * noise), y + 8 * noise, 4), edges(0, np.pi, 4))
        return grid.truth(lambda r, angle: angle < np.pi / 2)

    return Problem(model, truth, [lambda x: x @ expected > 0])


def polarisation(seed):
    """Angles that are measured modulo pi, with modes that often straddle the prior's cut."""
    rng = np.random.default_rng(seed)
    size, is_circular = in_turn(seed, (3, True), (3, False), (12, True))
    noise, pull = 10 ** rng.uniform(-1.5, -0.5), rng.uniform(0.1, 1) * is_circular
    true = rng.normal(0, 0.3, size)
    q, u = rng.normal([np.cos(2 * true), np.sin(2 * true)], noise)
    with pm.Model() as model:
        if is_circular:
            angle = pm.VonMises("angle", 0, pull, shape=size)
        else:
            angle = pm.Uniform("angle", 0, 2 * np.pi, shape=size)
        pm.Normal("q", pt.cos(2 * angle), noise, observed=q)
        pm.Normal("u", pt.sin(2 * angle), noise, observed=u)

    def one(i):
        def joint(a):
            seen = log_normal(q[i], np.cos(2 * a), noise) + log_normal(u[i], np.sin(2 * a), noise)
            return seen + pull * np.cos(a) - np.log(2 * np.pi * special.i0(pull))

        chances = [lambda a: np.cos(a) > 0, lambda a: np.sin(a) > 0] * (i == 0)
        return integrate(joint, edges(-np.pi, np.pi, 200)).truth(*chances)

    regions = ["cos(angle[0]) > 0", "sin(angle[0]) > 0"]
    return Problem(model, lambda: product(map(one, range(size))), regions)


def phase_loop(seed):
    """Differences of phase around a loop: a ridge that wraps in every angle at once."""
    rng = np.random.default_rng(seed)
    size, is_circular = in_turn(seed, (3, True), (3, False), (8, True))
    kappa, weak, anchor = 10 ** rng.uniform(0.5, 2.3), rng.uniform(0, 2), rng.uniform(-3, 3)
    true = rng.uniform(-np.pi, np.pi, size)
    y = rng.vonmises(true - np.roll(true, 1), kappa)
    with pm.Model() as model:
        if is_circular:
            phase = pm.VonMises("phase", 0, 1e-6, shape=size)
        else:
            phase = pm.Uniform("phase", -np.pi, np.pi, shape=size)
        pm.VonMises("y", phase - phase[np.arange(size) - 1], kappa, observed=y)
        pm.VonMises("anchor", phase[0], weak, observed=anchor)

    def truth():
        # The errors around the loop add up to the sum of y, and convolve as a Fourier series.
        k = np.arange(-200, 201)
        series = (special.ive(k, kappa) / special.i0e(kappa)) ** size @ np.cos(k * y.sum())
        near = 2 * stats.vonmises(weak).cdf(np.pi / 2) - 1
        return Truth(np.log(series) - (size + 1) * np.log(2 * np.pi), 1e-6, [near])

    return Problem(model, truth, [f"cos(phase[0] - {anchor}) > 0"])

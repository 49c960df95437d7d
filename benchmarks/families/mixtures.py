"""Components that overlap or can swap their labels."""

import functools
import itertools
import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

import bayeslogic as bl

from .integrals import edges, integrate, linear_evidence, log_jeffreys, log_normal
from .problem import Problem, Truth, in_turn


def mixture(seed):
    """Unknown weights, means and variances. Few points, so every allocation can be summed."""
    rng = np.random.default_rng(seed)
    size, count = in_turn(seed, (2, 18), (3, 12), (4, 10))
    y = rng.choice(rng.normal(0, 4, rng.integers(1, size + 1)), count) + rng.normal(0, 0.7, count)
    with pm.Model() as model:
        sigma = pt.sqrt(pm.InverseGamma("variance", 2, 1, shape=size))
        weights, means = pm.Dirichlet("w", np.ones(size)), pm.Normal("mean", 0, 6 * sigma)
        pm.NormalMixture("y", weights, means, sigma, observed=y)

    def truth():
        members = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
        n = members.sum(1)
        misfit = members @ y**2 - (members @ y) ** 2 / (n + 1 / 36)
        group = special.gammaln(n + 1) + special.gammaln(2 + n / 2) - np.log1p(36 * n) / 2
        group -= (2 + n / 2) * np.log1p(misfit / 2) + n / 2 * np.log(2 * np.pi)
        masks = np.zeros((size, 1), int)
        for point in range(count):
            masks = (masks[:, None] + (np.eye(size, dtype=int)[..., None] << point)).reshape(
                size, -1
            )
        log_z = (
            special.logsumexp(group[masks].sum(0)) + math.lgamma(size) - math.lgamma(count + size)
        )
        return Truth(log_z, 0.0, [1 / math.factorial(size)])

    return Problem(model, truth, [" < ".join(f"mean[{i}]" for i in range(size))])


def clusters(seed):
    """Three clusters of known width. Unequal known weights make the labellings unequal modes."""
    rng = np.random.default_rng(seed)
    is_ordered, count = in_turn(seed, False, True), rng.integers(20, 60)
    weights = np.full(3, 1 / 3) if is_ordered else rng.dirichlet(np.full(3, 40))
    y = rng.choice(rng.uniform(-6, 6, 3), count, p=weights) + rng.normal(size=count)
    with pm.Model() as model:
        order = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 0, 1]}
        means = pm.Normal("mean", 0, 4, shape=3, **(order if is_ordered else {}))
        pm.NormalMixture("y", weights, means, 1, observed=y)
    cut = y.mean()

    def joint(*means):
        total = sum(log_normal(mean, 0, 4) for mean in means)
        for few in np.array_split(y, count // 4):
            terms = [
                [w * np.exp(log_normal(x, mean, 1)) for w, mean in zip(weights, means, strict=True)]
                for x in few
            ]
            total = total + np.log(math.prod(map(sum, terms)) + 1e-300)
        return total

    def truth():
        axis = np.r_[-20, edges(-8, 8, 6, cut), 20]
        middle = functools.partial(_is_middle_below, cut) if is_ordered else lambda a, b, c: b < cut
        return integrate(joint, axis, axis, axis).truth(middle)

    return Problem(model, truth, [f"mean[1] < {cut}"])


def _is_middle_below(cut, *means):
    return sum(mean < cut for mean in means) >= 2


def blended_lines(seed):
    """A doublet of unknown width, or a triplet of known width, on a sloping baseline."""
    rng = np.random.default_rng(seed)
    size, is_lorentzian = in_turn(seed, (2, False), (3, False), (2, True))
    x = np.linspace(-5, 5, rng.integers(50, 120))

    def line(position, width, xp):
        u = (x - position) / width
        return 1 / (1 + u**2) if is_lorentzian else xp.exp(-(u**2) / 2)

    true = rng.uniform(-1, 1) + rng.uniform(0.2, 1.6) * (np.arange(size) - (size - 1) / 2)
    # Lines that are expected to differ in height are nearly, but not quite, interchangeable.
    expected = 4 + rng.choice([0, 1.0]) * np.arange(size)
    y = rng.uniform(1, 7, size) @ line(true[:, None], 0.6, np) + rng.normal(1 + 0.1 * x)
    with pm.Model() as model:
        position = pm.Uniform("position", -3, 3, shape=size)
        width = bl.Jeffreys("width", 0.3, 1.5) if size == 2 else 0.6
        lines = pm.Normal("height", expected, 3) @ line(position[:, None], width, pt)
        pm.Normal("y", pm.Normal("level", 0, 3) + pm.Normal("slope") * x + lines, 1, observed=y)

    def joint(*at):
        width, prior = (at[2][..., None], log_jeffreys(at[2], 0.3, 1.5)) if size == 2 else (0.6, 0)
        columns = [np.full(len(x), 3.0), x, *(3 * line(p[..., None], width, np) for p in at[:size])]
        means = [0, 0, *expected / 3]
        return linear_evidence(y, columns, means=means) + prior - size * np.log(6)

    def truth():
        axes = [edges(-3, 3, 5, true.mean())] * size + [np.geomspace(0.3, 1.5, 4)] * (size == 2)
        return integrate(joint, *axes).truth(lambda first, *_: first < true.mean())

    return Problem(model, truth, [f"position[0] < {true.mean()}"])


def spike_and_slab(seed):
    """Regression on correlated columns, each coefficient either tiny or large."""
    rng = np.random.default_rng(seed)
    size, spike = in_turn(seed, 4, 10), 10 ** rng.uniform(-2.5, -1)
    design = rng.normal(size=(30, size)) + rng.uniform(0, 2) * rng.normal(size=(30, 1))
    y = design @ (rng.normal(0, 0.7, size) * (rng.random(size) < 0.5)) + rng.normal(size=30)
    with pm.Model() as model:
        b = pm.NormalMixture("b", [0.5, 0.5], 0, np.array([spike, 1]), shape=size)
        pm.Normal("y", pt.dot(design, b), 1, observed=y)

    def truth():
        scales = np.array(list(itertools.product([spike, 1], repeat=size)))
        logs = linear_evidence(y, [s[:, None] * c for s, c in zip(scales.T, design.T, strict=True)])
        covariance = np.linalg.inv(design.T @ design + np.eye(size) / scales[:, None] ** 2)
        mean, sd = covariance[:, 0] @ design.T @ y, np.sqrt(covariance[:, 0, 0])
        small = special.ndtr((3 * spike - mean) / sd) - special.ndtr((-3 * spike - mean) / sd)
        return Truth(special.logsumexp(logs) - size * np.log(2), 0, [special.softmax(logs) @ small])

    return Problem(model, truth, [f"abs(b[0]) < {3 * spike}"])

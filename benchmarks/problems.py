"""Models whose evidence is known, for the tests and the benchmarks. Each returns (model, ln Z).

Those that take a folder read public data sets, which are not part of the project.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import integrate, special, stats

import bayeslogic as bl

ordered = pm.distributions.transforms.ordered


def conjugate_data(size):
    rng = np.random.default_rng(0)
    design = rng.standard_normal((size + 5, size)) / np.sqrt(size) * 3
    return design, design @ rng.standard_normal(size) + rng.standard_normal(size + 5)


def conjugate(size=3):
    """Correlated Gaussian data on independent Gaussian unknowns."""
    design, y = conjugate_data(size)
    with pm.Model() as model:
        pm.Normal("y", pt.dot(design, pm.Normal("x", 0, 1, shape=size)), 1, observed=y)
    covariance = design @ design.T + np.eye(size + 5)
    return model, stats.multivariate_normal(cov=covariance).logpdf(y)


def needle(centre=0.5, width=0.03):
    """Nine tenths of the mass in a few millionths of a five-dimensional cube."""
    with pm.Model() as model:
        x = pm.Uniform("x", 0, 1, shape=5)
        spike = pm.logp(pm.Normal.dist(centre, width), x).sum()
        bl.Likelihood("needle", pt.softplus(np.log(9) + spike))
    return model, np.log(10)


def two_modes(size=4, share=0.2, width=0.1):
    """Separated modes of unequal weight and width."""
    with pm.Model() as model:
        x = pm.Uniform("x", -10, 10, shape=size)
        a, b = (pm.logp(pm.Normal.dist(*p), x).sum() for p in [(-3.0, width), (4.0, 0.5)])
        bl.Likelihood("modes", pt.logaddexp(np.log(share) + a, np.log1p(-share) + b))
    return model, -size * np.log(20)


def shelf(size=4):
    """A spike on a wide shelf that has no summit of its own, with half the mass each."""
    with pm.Model() as model:
        x = pm.Uniform("x", -10, 10, shape=size)
        a, b = (pm.logp(pm.Normal.dist(1.0, width), x).sum() for width in (0.003, 0.7))
        bl.Likelihood("shelf", pt.logaddexp(a, b))
    return model, np.log(2) - size * np.log(20)


def mostly_impossible():
    """The likelihood is zero on 99.9% of the prior."""
    with pm.Model() as model:
        x = pm.Uniform("x", 0, 1, shape=3)
        bl.Likelihood("box", pt.switch(pt.all((x > 0.2) & (x < 0.3)), 0.0, -np.inf))
    return model, np.log(1e-3)


def rosenbrock(size=10):
    """A thin, curved valley. Each link of the chain is integrated in turn, on a grid."""
    with pm.Model() as model:
        x = pm.Uniform("x", -5, 5, shape=size)
        bl.Likelihood("valley", -pt.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
    grid = np.linspace(-5, 5, 2001)[:-1] + 0.0025
    link = np.exp(-100 * (grid[:, None] - grid**2) ** 2 - (1 - grid) ** 2) / len(grid)
    return model, np.log(np.linalg.multi_dot([link] * (size - 1) + [np.ones(len(grid))]).mean())


def funnel(size=8, noise=12.0, spread=6.0, seed=1):
    """A centred hierarchical model; given the spread, its evidence is Gaussian."""
    rng = np.random.default_rng(seed)
    y = 4 + np.hypot(spread, noise) * rng.standard_normal(size)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("effect", mu, tau, shape=size), noise, observed=y)
    taus = np.geomspace(1e-5, 1e4, 1500)
    logs = [
        stats.multivariate_normal(cov=25 + (t**2 + noise**2) * np.eye(size)).logpdf(y) for t in taus
    ]
    logs = logs + stats.halfcauchy(scale=5).logpdf(taus) + np.log(taus)
    return model, special.logsumexp(logs) + np.log(np.log(taus[1] / taus[0]))


def pooled_rates():
    """A funnel that no change of location and scale undoes. Its density has no maximum, and far
    down its neck the Beta's log density is all rounding error."""
    hits, _, joint = _pooled_rates_on_a_grid()
    with pm.Model() as model:
        mean, weight = pm.Uniform("mean"), pt.exp(pm.Exponential("log_weight", 0.5))
        rate = pm.Beta("rate", mean * weight + 1, (1 - mean) * weight + 1, shape=len(hits))
        pm.Binomial("hits", 45, rate, observed=hits)
    return model, special.logsumexp(joint) - np.log(400 * 20)


def pooled_rates_mean():
    """The posterior mean of ``log_weight``."""
    _, logs, joint = _pooled_rates_on_a_grid()
    return np.sum(logs * special.softmax(joint))


def _pooled_rates_on_a_grid():
    rng = np.random.default_rng(4)
    hits = rng.binomial(45, rng.beta(4, 10, 18))
    means, logs = (np.arange(400) + 0.5) / 400, (np.arange(400)[:, None] + 0.5) / 20
    a, b = means * np.exp(logs) + 1, (1 - means) * np.exp(logs) + 1
    joint = sum(stats.betabinom.logpmf(k, 45, a, b) for k in hits) + np.log(0.5) - 0.5 * logs
    return hits, logs, joint


def exchangeable(count=2, is_ordered=False):
    """Interchangeable positions of well-separated clusters: ``count``! equal modes."""
    rng = np.random.default_rng(2)
    clusters = 6.0 * np.arange(count)[:, None] + 0.3 * rng.standard_normal((count, 10))
    with pm.Model() as model:
        options = {"transform": ordered, "initval": np.arange(count)} if is_ordered else {}
        means = pm.Normal("means", 5, 10, shape=count, **options)
        pm.NormalMixture("y", np.full(count, 1 / count), means, 0.3, observed=clusters.ravel())
    one = stats.multivariate_normal(np.full(10, 5), 100 + 0.09 * np.eye(10)).logpdf(clusters).sum()
    return model, one - clusters.size * np.log(count) + special.gammaln(count + 1)


def counts(size=5):
    """Skewed posteriors: Poisson rates with few counts."""
    observed = np.arange(size) % 4
    with pm.Model() as model:
        pm.Poisson("n", pm.Gamma("rate", 0.7, 0.3, shape=size), observed=observed)
    return model, stats.nbinom(0.7, 0.3 / 1.3).logpmf(observed).sum()


def proportions():
    observed = np.array([12, 0, 3, 40, 1])
    with pm.Model() as model:
        pm.Multinomial("n", 56, pm.Dirichlet("p", np.full(5, 0.8)), observed=observed)
    return model, stats.dirichlet_multinomial(np.full(5, 0.8), 56).logpmf(observed)


def angles():
    """Three directions whose posteriors straddle the cut at pi."""
    y, kappa = np.array([3.1, -3.0, 2.9]), 20.0
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", 1.0, 0.5, shape=3), kappa, observed=y)

    def joint(angle, seen):
        return stats.vonmises(0.5, 1.0).pdf(angle) * stats.vonmises(kappa, angle).pdf(seen)

    return model, sum(np.log(integrate.quad(joint, -np.pi, np.pi, (seen,))[0]) for seen in y)


def radiata(folder, column="x"):
    """Williams's radiata pine (1959), with the priors of Friel and Wyse (2012)."""
    table = pd.read_csv(folder / "evidence" / "radiata_friel_wyse.csv")
    x = (table[column] - table[column].mean()).to_numpy()
    with pm.Model() as model:
        t = pm.Gamma("t", 3, 180_000)
        a, b = pm.Normal("a", 3000, tau=0.06 * t), pm.Normal("b", 185, tau=6 * t)
        pm.Normal("y", a + b * x, tau=t, observed=table["y"].to_numpy(float))
    return model, {"x": -310.128286, "z": -301.704602}[column]


def pima_data(folder, with_age=False):
    table = pd.read_csv(folder / "evidence" / "pima.csv")
    x = table[["npreg", "glu", "bmi", "ped", *["age"] * with_age]]
    return np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()]), table[
        "diabetes"
    ].to_numpy()


def pima(folder, with_age=False):
    """Logistic regression on the NIDDK's Pima diabetes data."""
    x, y = pima_data(folder, with_age)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pt.dot(x, pm.Normal("b", 0, 10, shape=x.shape[1])), observed=y)
    return model, -259.8576 if with_age else -257.2326


def turtles_data(folder):
    table = pd.read_csv(folder / "evidence" / "turtles.csv")
    return table["x"].to_numpy(), table["y"].to_numpy(), table["clutch"].to_numpy() - 1


def turtles(folder, with_clutches=True):
    """Probit regression on the survival of turtles (Janzen et al. 2000), written centred."""
    x, y, clutch = turtles_data(folder)
    with pm.Model() as model:
        a = pm.Normal("a", 0, np.sqrt(10), shape=2)
        level = a[0] + a[1] * x
        if with_clutches:
            share = pm.Uniform("share")
            level += pm.Normal("effect", 0, pt.sqrt(share / (1 - share)), shape=31)[clutch]
        pm.Bernoulli("y", pm.math.invprobit(level), observed=y)
    return model, -156.7197 if with_clutches else -156.4786


def galaxies_data(folder):
    return pd.read_csv(folder / "evidence" / "galaxies.csv").iloc[:, 1].to_numpy() / 1000


def galaxies(folder, count=3, own_variances=False):
    """Unordered normal mixtures for the velocities of 82 galaxies (Postman et al. 1986)."""
    with pm.Model() as model:
        means = pm.Normal("means", 20, 10, shape=count)
        variance = pm.InverseGamma("variance", 3, 20, shape=(count,) * own_variances)
        weights = pm.Dirichlet("weights", np.ones(count))
        pm.NormalMixture("y", weights, means, pt.sqrt(variance), observed=galaxies_data(folder))
    return model, -226.76 if own_variances else {2: -239.764, 3: -226.810}[count]

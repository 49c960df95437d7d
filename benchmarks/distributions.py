"""Every distribution that PyMC exports, beside the same law written with SciPy alone.

Each has one parameter ``t``, which lies between 0.5 and 1.5.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg, special, stats

import bayeslogic as bl
from bayeslogic.distributions import BoundedLogNormal

BASE_CLASSES = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
COVARIANCE = np.array([[1.0, 0.4], [0.4, 2.0]])
PATH = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
LAPLACIAN = np.diag(PATH.sum(axis=0)) - PATH
CUTS = np.array([-0.5, 0.7, 1.6])


class Case(NamedTuple):
    declare: Callable
    """From ``t`` to a function of the variable's name and options."""
    law: Callable | None = None
    """From ``t`` to an object like SciPy's frozen distributions; None if there is no such law."""


class Law(NamedTuple):
    draw: Callable
    log_density: Callable | None = None

    def rvs(self, size, random_state):
        return self.draw(size, random_state)

    def logpdf(self, x):
        return self.log_density(x)


def log_density(law, x):
    return law.logpdf(x) if not hasattr(law, "logpmf") else law.logpmf(x)


def table(p, first=0):
    return stats.rv_discrete(values=(first + np.arange(len(p)), np.asarray(p) / np.sum(p)))()


def mapped(law, forward, backward, log_slope):
    """The law of ``forward(x)``; ``log_slope`` is that of ``backward``."""
    return Law(
        lambda n, rng: forward(law.rvs(n, random_state=rng)),
        lambda y: log_density(law, backward(y)) + log_slope(y),
    )


def zero_sum(scale):
    """Two independent normals, in a basis of the plane on which three numbers add up to zero."""
    plane = linalg.helmert(3)
    return mapped(
        normal(scale**2 * np.eye(2)), lambda x: x @ plane, lambda y: plane @ y, lambda y: 0
    )


def mixture(weights, *laws):
    def draw(n, rng):
        chosen = rng.choice(len(laws), n, p=weights)
        return np.choose(chosen, [law.rvs(n, random_state=rng) for law in laws])

    def density(x):
        logs = np.log(weights) + [log_density(law, x) for law in laws]
        # On a point mass, the densities of the others count for nothing.
        is_atom = np.array([hasattr(law, "pmf") for law in laws]) & (logs > -np.inf)
        return special.logsumexp(logs[is_atom] if is_atom.any() else logs)

    return Law(draw, density)


def hurdle(psi, law):
    def draw(n, rng):
        return (rng.random(n) < psi) * law.ppf(rng.uniform(law.cdf(0), 1, n))

    beyond = np.log(psi) - law.logsf(0)
    return Law(draw, lambda x: beyond + log_density(law, x) if x else np.log(1 - psi))


def censored(law, lower, upper):
    def density(x):
        return law.logcdf(x) if x <= lower else law.logsf(x) if x >= upper else law.logpdf(x)

    return Law(lambda n, rng: law.rvs(n, random_state=rng).clip(lower, upper), density)


def truncated(law, lower, upper):
    ends = law.cdf([lower - hasattr(law, "pmf"), upper])
    return Law(
        lambda n, rng: law.ppf(rng.uniform(*ends, n)),
        lambda x: log_density(law, x) - np.log(ends[1] - ends[0]),
    )


def normal(covariance, mean=0.0):
    means = np.broadcast_to(mean, len(covariance))
    return stats.multivariate_normal(means, covariance, allow_singular=True)


def autoregression(rho, drift=0.0, sigma=1.0):
    """Three values. The first is a unit normal, and each other is rho times the last, and noise."""
    effects = np.linalg.inv(np.eye(3) - rho * np.eye(3, k=-1))
    return normal(effects * [1, sigma**2, sigma**2] @ effects.T, effects @ [0, drift, drift])


def walk(first, step):
    def draw(n, rng):
        return np.cumsum(np.stack([k.rvs(n, random_state=rng) for k in (first, step)], 1), 1)

    return Law(draw, lambda x: first.logpdf(x[0]) + step.logpdf(x[1] - x[0]))


def garch(omega):
    def following(x, scale):
        return np.sqrt(omega + 0.3 * x**2 + 0.4 * scale**2)

    def draw(n, rng):
        scale, series = 1.0, []
        for _ in range(3):
            series.append(scale * rng.standard_normal(n))
            scale = following(series[-1], scale)
        return np.stack(series, axis=1)

    def density(x):
        scales = [1.0, second := following(x[0], 1.0), following(x[1], second)]
        return stats.norm.logpdf(x, 0, scales).sum()

    return Law(draw, density)


def ordinal(link, eta):
    return np.diff([0, *link.cdf(CUTS - eta), 1])


def dirichlet_multinomial(total, alpha):
    return Law(
        lambda n, rng: rng.multinomial(total, rng.dirichlet(alpha, n)),
        stats.dirichlet_multinomial(alpha, total).logpmf,
    )


def stick_breaking(alpha):
    def weights(v):
        return np.stack([v[:, 0], (1 - v[:, 0]) * v[:, 1], (1 - v).prod(axis=1)], axis=1)

    law = stats.beta(1, alpha)
    return Law(
        lambda n, rng: weights(law.rvs((n, 2), random_state=rng)),
        lambda w: law.logpdf([w[0], w[1] / (1 - w[0])]).sum() - np.log(1 - w[0]),
    )


def correlation_root(eta, size):
    """The correlations of a Wishart matrix follow the LKJ law."""

    def draw(n, rng):
        roots = np.linalg.cholesky(stats.wishart(2 * eta + size - 1, np.eye(size)).rvs(n, rng))
        return roots / np.linalg.norm(roots, axis=-1, keepdims=True)

    def density(root):
        # Each partial correlation has a beta law, and is an element over what its row has left.
        total = 0.0
        for i, j in zip(*np.tril_indices(size, -1), strict=True):
            left, shape = np.sqrt(1 - np.sum(root[i, :j] ** 2)), eta + (size - 2 - j) / 2
            total += stats.beta(shape, shape, -left, 2 * left).logpdf(root[i, j])
        return total

    return Law(draw, density)


def covariance_root(eta):
    roots, scale = correlation_root(eta, 2), stats.expon()

    def draw(n, rng):
        return (roots.rvs(n, rng) * scale.rvs((n, 2, 1), random_state=rng))[:, [0, 1, 1], [0, 0, 1]]

    def density(packed):
        second = np.hypot(*packed[1:])
        root = np.array([[1, 0], packed[1:] / second])
        return (
            roots.logpdf(root)
            + scale.logpdf([packed[0], second]).sum()
            + np.log(root[1, 1] / second)
        )

    return Law(draw, density)


def intrinsic(sigma):
    """PyMC defines this density without its constant, although that depends on sigma."""
    precision = LAPLACIAN / sigma**2 + 1 / 0.9**2
    law = normal(np.linalg.inv(precision))
    return Law(lambda n, rng: law.rvs(n, rng), lambda x: -x @ precision @ x / 2)


def kumaraswamy(a, b):
    return mapped(
        stats.beta(1, b), lambda x: x ** (1 / a), lambda y: y**a, lambda y: np.log(a * y ** (a - 1))
    )


def discrete_weibull(q, beta):
    return table(-np.diff(q ** (np.arange(400.0) ** beta)))


def _custom(kind):
    return Case(
        lambda t: (
            lambda name, **options: kind(
                name, t, logp=lambda x, t: pm.logp(pm.Logistic.dist(t), x), **options
            )
        ),
        lambda t: stats.logistic(t),
    )


def _of(kind, law, **parameters):
    """A case whose parameters are numbers, or functions of ``t``."""

    def declare(t):
        return partial(kind, **{k: v(t) if callable(v) else v for k, v in parameters.items()})

    return Case(declare, law)


def it(t):
    return t


def half(t):
    return t / 2


def unit(t):
    return pm.Normal.dist()


def unit_pair(t):
    return pm.MvNormal.dist(np.zeros(2), np.eye(2))


def scaled(t):
    return t * COVARIANCE


def concentrations(t):
    return t * np.array([2.0, 3.0, 4.0])


def shares(t):
    return t * np.array([0.2, 0.3, -0.5]) + np.array([0, 0, 1.0])


ZERO = table([1])
CASES = {
    "AR": _of(
        pm.AR, lambda t: autoregression(t / 2), rho=lambda t: [t / 2], init_dist=unit, steps=2
    ),
    "AsymmetricLaplace": _of(
        pm.AsymmetricLaplace, lambda t: stats.laplace_asymmetric(1.5, t, 0.5), kappa=1.5, mu=it, b=2
    ),
    "Bernoulli": _of(pm.Bernoulli, lambda t: stats.bernoulli(t / 2), p=half),
    "Beta": _of(pm.Beta, lambda t: stats.beta(t, 2), alpha=it, beta=2),
    "BetaBinomial": _of(pm.BetaBinomial, lambda t: stats.betabinom(7, t, 2), n=7, alpha=it, beta=2),
    "Binomial": _of(pm.Binomial, lambda t: stats.binom(7, t / 2), n=7, p=half),
    "CAR": _of(
        pm.CAR,
        lambda t: normal(np.linalg.inv(t * (LAPLACIAN + PATH / 2))),
        mu=np.zeros(3),
        W=PATH,
        alpha=0.5,
        tau=it,
    ),
    "Categorical": _of(pm.Categorical, lambda t: table(shares(t)), p=shares),
    "Cauchy": _of(pm.Cauchy, lambda t: stats.cauchy(t, 2), alpha=it, beta=2),
    "Censored": _of(
        pm.Censored,
        lambda t: censored(stats.norm(t), 0.5, 2),
        dist=pm.Normal.dist,
        lower=0.5,
        upper=2,
    ),
    "ChiSquared": _of(pm.ChiSquared, lambda t: stats.chi2(3 * t), nu=lambda t: 3 * t),
    "CustomDist": _custom(pm.CustomDist),
    "CustomDist, from dist": Case(
        lambda t: (
            lambda name, **options: pm.CustomDist(
                name, t, dist=lambda t, size: pt.exp(pm.Normal.dist(t, size=size)), **options
            )
        ),
        lambda t: stats.lognorm(1, scale=np.exp(t)),
    ),
    "DensityDist": _custom(pm.DensityDist),
    "DiracDelta": _of(pm.DiracDelta, lambda t: table([1], 2), c=2),
    "DiracDelta, real": _of(pm.DiracDelta, lambda t: table([1], 2), c=2.0),
    "Dirichlet": _of(pm.Dirichlet, lambda t: stats.dirichlet(concentrations(t)), a=concentrations),
    "DirichletMultinomial": _of(
        pm.DirichletMultinomial,
        lambda t: dirichlet_multinomial(5, concentrations(t)),
        n=5,
        a=concentrations,
    ),
    "DiscreteUniform": _of(pm.DiscreteUniform, lambda t: stats.randint(-2, 5), lower=-2, upper=4),
    "DiscreteWeibull": _of(
        pm.DiscreteWeibull, lambda t: discrete_weibull(t / 2, 1.2), q=half, beta=1.2
    ),
    "EulerMaruyama": _of(
        partial(pm.EulerMaruyama, sde_fn=lambda x, rate: (-rate * x, 2.0)),
        lambda t: autoregression(1 - t / 4),
        dt=0.25,
        sde_pars=lambda t: (t,),
        init_dist=unit,
        steps=2,
    ),
    "ExGaussian": _of(
        pm.ExGaussian, lambda t: stats.exponnorm(2 * t, 0.3, 0.5), mu=0.3, sigma=0.5, nu=it
    ),
    "Exponential": _of(pm.Exponential, lambda t: stats.expon(scale=1 / t), lam=it),
    "Flat": _of(pm.Flat, None),
    "GARCH11": _of(pm.GARCH11, garch, omega=it, alpha_1=0.3, beta_1=0.4, initial_vol=1.0, steps=2),
    "Gamma": _of(pm.Gamma, lambda t: stats.gamma(t, scale=0.5), alpha=it, beta=2),
    "GaussianRandomWalk": _of(
        pm.GaussianRandomWalk,
        lambda t: autoregression(1, 0.2, t),
        mu=0.2,
        sigma=it,
        init_dist=unit,
        steps=2,
    ),
    "Geometric": _of(pm.Geometric, lambda t: stats.geom(t / 2), p=half),
    "Gumbel": _of(pm.Gumbel, lambda t: stats.gumbel_r(0.3, t), mu=0.3, beta=it),
    "HalfCauchy": _of(pm.HalfCauchy, lambda t: stats.halfcauchy(scale=t), beta=it),
    "HalfFlat": _of(pm.HalfFlat, None),
    "HalfNormal": _of(pm.HalfNormal, lambda t: stats.halfnorm(scale=t), sigma=it),
    "HalfStudentT": _of(
        pm.HalfStudentT, lambda t: truncated(stats.t(4, scale=t), 0, np.inf), nu=4, sigma=it
    ),
    "HurdleGamma": _of(
        pm.HurdleGamma,
        lambda t: hurdle(0.6, stats.gamma(2, scale=1 / t)),
        psi=0.6,
        alpha=2,
        beta=it,
    ),
    "HurdleLogNormal": _of(
        pm.HurdleLogNormal, lambda t: hurdle(0.6, stats.lognorm(t)), psi=0.6, sigma=it
    ),
    "HurdleNegativeBinomial": _of(
        pm.HurdleNegativeBinomial,
        lambda t: hurdle(0.6, stats.nbinom(3, t / 2)),
        psi=0.6,
        n=3,
        p=half,
    ),
    "HurdlePoisson": _of(pm.HurdlePoisson, lambda t: hurdle(0.6, stats.poisson(t)), psi=0.6, mu=it),
    "HyperGeometric": _of(pm.HyperGeometric, lambda t: stats.hypergeom(20, 7, 6), N=20, k=7, n=6),
    "ICAR": _of(
        pm.ICAR,
        intrinsic,
        W=PATH,
        sigma=it,
        zero_sum_stdev=0.3,
    ),
    "Interpolated": _of(
        pm.Interpolated,
        lambda t: stats.triang(1 / 3, 0, 3),
        x_points=np.array([0.0, 1, 3]),
        pdf_points=np.array([0.0, 5, 0]),
    ),
    "InverseGamma": _of(pm.InverseGamma, lambda t: stats.invgamma(3, scale=t), alpha=3, beta=it),
    "KroneckerNormal": _of(
        pm.KroneckerNormal,
        lambda t: normal(np.kron(scaled(t), COVARIANCE)),
        mu=np.zeros(4),
        covs=lambda t: [scaled(t), COVARIANCE],
    ),
    "Kumaraswamy": _of(pm.Kumaraswamy, lambda t: kumaraswamy(2, t), a=2, b=it),
    "LKJCholeskyCov": _of(
        pm.LKJCholeskyCov,
        lambda t: covariance_root(2 * t),
        n=2,
        eta=lambda t: 2 * t,
        sd_dist=lambda t: pm.Exponential.dist(1, shape=2),
        compute_corr=False,
    ),
    "LKJCorr": _of(pm.LKJCorr, lambda t: correlation_root(2 * t, 3), n=3, eta=lambda t: 2 * t),
    "Laplace": _of(pm.Laplace, lambda t: stats.laplace(0.3, t), mu=0.3, b=it),
    "LogNormal": _of(pm.LogNormal, lambda t: stats.lognorm(t, scale=np.exp(0.3)), mu=0.3, sigma=it),
    "Logistic": _of(pm.Logistic, lambda t: stats.logistic(0.3, t), mu=0.3, s=it),
    "LogitNormal": _of(
        pm.LogitNormal, lambda t: stats.johnsonsb(-0.3 / t, 1 / t), mu=0.3, sigma=it
    ),
    "Lognormal": _of(pm.Lognormal, lambda t: stats.lognorm(t, scale=np.exp(0.3)), mu=0.3, sigma=it),
    "MatrixNormal": _of(
        pm.MatrixNormal,
        lambda t: stats.matrix_normal(None, scaled(t), COVARIANCE),
        mu=np.zeros((2, 2)),
        rowcov=scaled,
        colcov=COVARIANCE,
    ),
    "Mixture": _of(
        pm.Mixture,
        lambda t: mixture([0.3, 0.7], stats.expon(scale=1 / t), stats.gamma(4)),
        w=[0.3, 0.7],
        comp_dists=lambda t: [pm.Exponential.dist(t), pm.Gamma.dist(4, 1)],
    ),
    "Mixture, with a point mass": _of(
        pm.Mixture,
        lambda t: mixture([0.3, 0.7], ZERO, stats.norm(0, t)),
        w=[0.3, 0.7],
        comp_dists=lambda t: [pm.DiracDelta.dist(0.0), pm.Normal.dist(0, t)],
    ),
    "Moyal": _of(pm.Moyal, lambda t: stats.moyal(0.3, t), mu=0.3, sigma=it),
    "Multinomial": _of(pm.Multinomial, lambda t: stats.multinomial(5, shares(t)), n=5, p=shares),
    "MvGaussianRandomWalk": _of(
        pm.MvGaussianRandomWalk,
        lambda t: walk(normal(np.eye(2)), normal(scaled(t))),
        mu=np.zeros(2),
        cov=scaled,
        init_dist=unit_pair,
        steps=1,
    ),
    "MvNormal": _of(pm.MvNormal, lambda t: normal(scaled(t)), mu=np.zeros(2), cov=scaled),
    "MvStudentT": _of(
        pm.MvStudentT,
        lambda t: stats.multivariate_t(None, scaled(t), 5),
        nu=5,
        mu=np.zeros(2),
        scale=scaled,
    ),
    "MvStudentTRandomWalk": _of(
        pm.MvStudentTRandomWalk,
        lambda t: walk(normal(np.eye(2)), stats.multivariate_t(None, scaled(t), 5)),
        nu=5,
        mu=np.zeros(2),
        scale=scaled,
        init_dist=unit_pair,
        steps=1,
    ),
    "NegativeBinomial": _of(pm.NegativeBinomial, lambda t: stats.nbinom(3, t / 2), n=3, p=half),
    "Normal": _of(pm.Normal, lambda t: stats.norm(0.3, t), mu=0.3, sigma=it),
    "NormalMixture": _of(
        pm.NormalMixture,
        lambda t: mixture([0.3, 0.7], stats.norm(-1, t), stats.norm(2, t)),
        w=[0.3, 0.7],
        mu=[-1, 2],
        sigma=it,
    ),
    "OrderedLogistic": _of(
        pm.OrderedLogistic, lambda t: table(ordinal(stats.logistic, t)), eta=it, cutpoints=CUTS
    ),
    "OrderedMultinomial": _of(
        pm.OrderedMultinomial,
        lambda t: stats.multinomial(5, ordinal(stats.logistic, t)),
        eta=it,
        cutpoints=CUTS,
        n=5,
    ),
    "OrderedProbit": _of(
        pm.OrderedProbit, lambda t: table(ordinal(stats.norm, t)), eta=it, cutpoints=CUTS
    ),
    "Pareto": _of(
        pm.Pareto, lambda t: stats.pareto(3 * t, scale=0.5), alpha=lambda t: 3 * t, m=0.5
    ),
    "Poisson": _of(pm.Poisson, lambda t: stats.poisson(3 * t), mu=lambda t: 3 * t),
    "PolyaGamma": _of(pm.PolyaGamma, None, h=it),
    "RandomWalk": _of(
        pm.RandomWalk,
        lambda t: walk(stats.norm(), stats.logistic(0, t)),
        init_dist=unit,
        innovation_dist=lambda t: pm.Logistic.dist(0, t),
        steps=1,
    ),
    "Rice": _of(pm.Rice, lambda t: stats.rice(2 * t, scale=0.5), nu=it, sigma=0.5),
    "Simulator": Case(
        lambda t: (
            lambda name, **options: pm.Simulator(
                name, lambda rng, t, size: rng.normal(t, 1, size), t, **options
            )
        )
    ),
    "SkewNormal": _of(
        pm.SkewNormal, lambda t: stats.skewnorm(2, 0.3, t), alpha=2, mu=0.3, sigma=it
    ),
    "SkewStudentT": _of(
        pm.SkewStudentT, lambda t: stats.jf_skew_t(3, 2, 0.3, t), a=3, b=2, mu=0.3, sigma=it
    ),
    "StickBreakingWeights": _of(
        pm.StickBreakingWeights, lambda t: stick_breaking(2 * t), alpha=lambda t: 2 * t, K=2
    ),
    "StudentT": _of(pm.StudentT, lambda t: stats.t(4, 0.3, t), nu=4, mu=0.3, sigma=it),
    "Triangular": _of(pm.Triangular, lambda t: stats.triang(t / 3, 0, 3), lower=0, c=it, upper=3),
    "Truncated": _of(
        pm.Truncated,
        lambda t: truncated(stats.logistic(t), 0, 3),
        dist=pm.Logistic.dist,
        lower=0,
        upper=3,
    ),
    "Truncated, discrete": _of(
        pm.Truncated,
        lambda t: truncated(stats.poisson(t), 1, 4),
        dist=pm.Poisson.dist,
        lower=1,
        upper=4,
    ),
    "TruncatedNormal": _of(
        pm.TruncatedNormal, lambda t: stats.truncnorm(-t, 3 - t, t), mu=it, lower=0, upper=3
    ),
    "Uniform": _of(pm.Uniform, lambda t: stats.uniform(-3, 5 + t), lower=-3, upper=lambda t: 2 + t),
    "VonMises": _of(pm.VonMises, lambda t: stats.vonmises_line(t), mu=0, kappa=it),
    "Wald": _of(pm.Wald, lambda t: stats.invgauss(t / 2, scale=2), mu=it, lam=2),
    "Weibull": _of(pm.Weibull, lambda t: stats.weibull_min(2, scale=t), alpha=2, beta=it),
    "Wishart": _of(
        pm.Wishart, lambda t: stats.wishart(4, scaled(t) / 4), nu=4, V=lambda t: scaled(t) / 4
    ),
    "WishartBartlett": _of(
        pm.WishartBartlett, lambda t: stats.wishart(4, COVARIANCE / 4), nu=4, S=COVARIANCE / 4
    ),
    "ZeroInflatedBinomial": _of(
        pm.ZeroInflatedBinomial,
        lambda t: mixture([0.4, 0.6], ZERO, stats.binom(7, t / 2)),
        psi=0.6,
        n=7,
        p=half,
    ),
    "ZeroInflatedNegativeBinomial": _of(
        pm.ZeroInflatedNegativeBinomial,
        lambda t: mixture([0.4, 0.6], ZERO, stats.nbinom(3, t / 2)),
        psi=0.6,
        n=3,
        p=half,
    ),
    "ZeroInflatedPoisson": _of(
        pm.ZeroInflatedPoisson,
        lambda t: mixture([0.4, 0.6], ZERO, stats.poisson(t)),
        psi=0.6,
        mu=it,
    ),
    "ZeroSumNormal": _of(pm.ZeroSumNormal, zero_sum, sigma=it, shape=3),
    "bl.Jeffreys": Case(
        lambda t: lambda name, **options: bl.Jeffreys(name, 0.1, 5 + t, **options),
        lambda t: stats.loguniform(0.1, 5 + t),
    ),
    "bl.BoundedLogNormal": Case(
        lambda t: lambda name, **options: BoundedLogNormal(name, 0.1, 5, 2.0, t, **options),
        lambda t: truncated(stats.lognorm(t, scale=2), 0.1, 5),
    ),
}

"""Unlike models, of the kinds in PyMC's example gallery, each with simulated data.

A function declares its model as a user would. It may return the log of what its prior, as PyMC
writes it, integrates to; that is otherwise zero.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import sparse, special

ORDERED = pm.distributions.transforms.ordered
MODELS = {}


def example(declare):
    MODELS[declare.__name__] = declare
    return declare


def build(name):
    """The model, and the log of its prior's integral."""
    with pm.Model() as model:
        log_total = MODELS[name](np.random.default_rng(list(MODELS).index(name)))
    return model, log_total or 0.0


@example
def unscaled_regression(rng):
    year = rng.uniform(1990, 2020, 80)
    mean = pm.Normal("intercept", 0, 1e5) + pm.Normal("slope", 0, 100) * year
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 100), observed=rng.normal(20 * year - 9000, 50))


@example
def varying_intercepts(rng):
    county, floor = rng.integers(40, size=400), rng.integers(2, size=400)
    y = rng.normal(rng.normal(1.5, 0.3, 40)[county] - 0.7 * floor, 0.7)
    pm.modelcontext(None).add_coord("county", range(40))
    level = pm.Normal("level", pm.Normal("mu", 0, 10), pm.Exponential("tau", 1), dims="county")
    mean = level[pm.Data("index", county)] + pm.Normal("floor", 0, 10) * floor
    pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=y)


@example
def correlated_effects(rng):
    group, x = rng.integers(8, size=160), rng.normal(size=160)
    effects = rng.multivariate_normal([1, -1], [[1, 0.3], [0.3, 0.5]], 8)[group]
    root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    own = pm.Normal("mu", 0, 3, shape=2) + pm.Normal("z", shape=(8, 2)) @ root.T
    y = rng.normal(effects[:, 0] + effects[:, 1] * x, 1.5)
    pm.Normal("y", own[group, 0] + own[group, 1] * x, pm.HalfNormal("sigma", 2), observed=y)


@example
def covariance_matrix(rng):
    root, _, _ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.Exponential.dist(1, shape=3))
    y = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3))
    pm.MvNormal("y", pm.Normal("mu", 0, 2, shape=3), chol=root, observed=y)


@example
def batting_averages(rng):
    mean, size = (
        pm.Uniform("mean"),
        pm.Deterministic("size", pt.exp(pm.Exponential("log_size", 0.5))),
    )
    rate = pm.Beta("rate", mean * size + 1, (1 - mean) * size + 1, shape=18)
    pm.Binomial("hits", 45, rate, observed=rng.binomial(45, rng.beta(4, 10, 18)))


@example
def football_league(rng):
    home, away = np.nonzero(1 - np.eye(6))
    attack = pm.ZeroSumNormal("attack", 0.5, shape=6)
    defence = pm.ZeroSumNormal("defence", 0.5, shape=6)
    rate = pt.exp(pm.Normal("base", 1, 1) + attack[home] - defence[away])
    pm.Poisson("goals", rate, observed=rng.poisson(3 * np.exp(0.2 * (home - away))))


@example
def overdispersed_counts(rng):
    x = rng.normal(size=(300, 3))
    y = rng.poisson(rng.gamma(3, np.exp(1 + x @ [0.5, -0.3, 0]) / 3)) * (rng.random(300) < 0.7)
    mean = pt.exp(pm.Normal("a", 0, 3) + x @ pm.Normal("b", shape=3))
    alpha = pm.Gamma("alpha", 2, 0.5)
    pm.ZeroInflatedNegativeBinomial("y", psi=pm.Beta("psi", 2, 2), mu=mean, alpha=alpha, observed=y)


@example
def ordinal_ratings(rng):
    x = rng.normal(size=150)
    cuts = pm.Normal("cuts", 0, 2, shape=3, transform=ORDERED, initval=[-1, 0, 1])
    y = np.searchsorted([-1, 0.3, 1.5], x + rng.logistic(size=150))
    pm.OrderedLogistic("y", pm.Normal("b") * x, cuts, observed=y, compute_p=False)
    return -np.log(6)


@example
def softmax_regression(rng):
    x = rng.normal(size=(120, 2))
    y = (x @ [[0, 2, -1], [0, 0.5, 1]] + rng.gumbel(size=(120, 3))).argmax(axis=1)
    logits = pt.concatenate([pt.zeros((120, 1)), x @ pm.Normal("w", 0, 3, shape=(2, 2))], axis=1)
    pm.Categorical("y", logit_p=logits, observed=y)


@example
def dirichlet_multinomial(rng):
    counts = np.array([rng.multinomial(50, p) for p in rng.dirichlet([4, 2, 1, 1], 12)])
    a = pm.Dirichlet("shares", np.ones(4)) * pm.LogNormal("concentration", 1, 1)
    pm.DirichletMultinomial("counts", 50, a, observed=counts)


@example
def gaussian_mixture(rng):
    y = rng.normal(rng.choice([-4, 0, 5], 200, p=[0.3, 0.5, 0.2]), 1)
    means = pm.Normal("means", 0, 5, shape=3, transform=ORDERED, initval=[-4, 0, 5])
    widths = pm.LogNormal("widths", 0, 0.5, shape=3)
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(3)), means, widths, observed=y)
    return -np.log(6)


@example
def censored_survival(rng):
    treated = rng.integers(2, size=100)
    times = np.minimum(5 * np.exp(0.5 * treated) * rng.weibull(1.5, 100), 8)
    scale = pt.exp(pm.Normal("a", 1, 2) + pm.Normal("b") * treated)
    pm.Censored("t", pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale), None, 8, observed=times)


@example
def truncated_regression(rng):
    x = rng.uniform(-10, 10, 150)
    y = rng.normal(x, 2)
    x, y = x[abs(y) < 5], y[abs(y) < 5]
    normal = pm.Normal.dist(pm.Normal("a") + pm.Normal("b") * x, pm.HalfNormal("sigma", 2))
    pm.Truncated("y", normal, lower=-5, upper=5, observed=y)


@example
def missing_values(rng):
    x = rng.normal(2, 1, 40)
    y, x[::7] = rng.normal(1 + 2 * x, 0.5), np.nan
    filled = pm.Normal("x", pm.Normal("centre", 0, 5), 1, observed=x)
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * filled
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)


@example
def autoregression(rng):
    y = np.zeros(200)
    for t in range(2, 200):
        y[t] = 0.6 * y[t - 1] - 0.3 * y[t - 2] + rng.normal()
    rho, start = pm.Normal("rho", 0, 0.5, shape=2), pm.Normal.dist(0, 5)
    pm.AR("y", rho, sigma=pm.HalfNormal("sigma", 2), init_dist=start, observed=y)


@example
def stochastic_volatility(rng):
    y = rng.normal(0, np.exp(np.cumsum(rng.normal(0, 0.3, 60))))
    step = pm.LogNormal("step", np.log(0.3), 0.3)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(), shape=60)
    pm.StudentT("y", nu=8, sigma=pt.exp(level), observed=y)


@example
def garch(rng):
    y = rng.standard_t(5, 120)
    alpha, beta = pm.Uniform("alpha", 0, 0.5), pm.Uniform("beta", 0, 0.5)
    pm.GARCH11("y", pm.HalfNormal("omega", 2), alpha, beta, 1.0, observed=y)


@example
def predator_and_prey(rng):
    def step(prey, predators, a, b):
        return prey * (1 + 0.1 * a * (1 - predators)), predators * (1 + 0.1 * b * (prey - 1))

    path = [(1.5, 0.7)]
    for _ in range(40):
        path.append(step(*path[-1], 1.0, 0.8))
    rates = [pm.LogNormal(name, 0, 0.2) for name in "ab"]
    start = [pt.as_tensor(np.float64(each)) for each in path[0]]
    solved = pytensor.scan(step, None, start, rates, n_steps=40, return_updates=False)
    y = rng.normal(np.array(path[1:]).T, 0.1)
    pm.Normal("y", pt.stack(solved), pm.HalfNormal("sigma", 0.5), observed=y)


@example
def marginal_gp(rng):
    x = rng.uniform(size=(30, 1))
    kernel = pm.HalfNormal("eta", 2) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 3, 8))
    y = rng.normal(np.sin(6 * x[:, 0]), 0.2)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma=pm.HalfNormal("sigma"))


@example
def latent_gp(rng):
    x = np.linspace(0, 1, 15)[:, None]
    kernel = pm.gp.cov.Matern32(1, pm.LogNormal("length", -1, 0.3))
    f = pm.gp.Latent(cov_func=kernel).prior("f", x)
    pm.Poisson("y", pt.exp(1 + f), observed=rng.poisson(np.exp(1 + np.sin(5 * x[:, 0]))))


@example
def hilbert_space_gp(rng):
    x = np.linspace(0, 5, 100)[:, None]
    kernel = pm.gp.cov.ExpQuad(1, pm.LogNormal("length", 0, 0.2))
    f = pm.gp.HSGP(m=[15], c=1.5, cov_func=kernel).prior("f", x)
    pm.Bernoulli("y", logit_p=2 * f, observed=rng.random(100) < special.expit(2 * np.sin(x[:, 0])))


@example
def sparse_design(rng):
    design = sparse.random(80, 12, 0.25, "csr", rng=rng)
    weights = pm.Laplace("weights", 0, 1, shape=12)
    mean = pytensor.sparse.structured_dot(pytensor.sparse.as_sparse(design), weights[:, None])[:, 0]
    y = rng.normal(design @ rng.laplace(size=12), 0.4)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)


@example
def item_response(rng):
    y = rng.random((25, 8)) < special.expit(rng.normal(size=(25, 1)) - rng.normal(size=8))
    gap = pm.Normal("ability", shape=(25, 1)) - pm.Normal("difficulty", 0, 2, shape=8)
    pm.Bernoulli("y", logit_p=pm.LogNormal("slope", 0, 0.4, shape=8) * gap, observed=y)


@example
def quantile_regression(rng):
    x = rng.uniform(0, 10, 150)
    line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    y = rng.normal(1 + x, 1 + 0.2 * x)
    pm.AsymmetricLaplace("y", mu=line, b=pm.HalfNormal("rate", 2), q=0.9, observed=y)


@example
def extreme_values(rng):
    def logp(y, location, scale, shape):
        base = 1 + shape * (y - location) / scale
        inside = -pt.log(scale) - (1 + 1 / shape) * pt.log(base) - base ** (-1 / shape)
        return pt.switch(base > 0, inside, -np.inf)

    parameters = pm.Normal("location", 4, 1), pm.HalfNormal("scale"), pm.Uniform("shape", 0.01, 0.6)
    y = 4 + 0.5 * (rng.exponential(size=80) ** -0.2 - 1) / 0.2
    pm.CustomDist("y", *parameters, logp=logp, observed=y)


@example
def prior_from_a_table(rng):
    grid = np.linspace(-3, 3, 60)
    a = pm.Interpolated("a", grid, np.exp(-(grid**2)) + 0.3 * np.exp(-((grid - 1) ** 2)))
    mean = a + pm.Normal("b") * np.arange(20) / 10
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3), observed=rng.normal(0.5, 1, 20))


@example
def change_point(rng):
    year = pm.DiscreteUniform("year", 0, 59)
    rate = pt.switch(np.arange(60) < year, pm.Exponential("early", 1), pm.Exponential("late", 1))
    pm.Poisson("y", rate, observed=rng.poisson(np.where(np.arange(60) < 25, 3, 1)))


@example
def outlier_labels(rng):
    x = np.linspace(-1, 1, 20)
    y = rng.normal(1 + 2 * x, 0.3) + 3 * (np.arange(20) % 7 == 3)
    is_outlier = pm.Bernoulli("is_outlier", pm.Beta("share", 1, 6), shape=20)
    line = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.Normal("y", line, pt.switch(is_outlier, 3.0, 0.3), observed=y)


@example
def named_dimensions(rng):
    import pymc.dims as pmd
    import xarray as xr

    pm.modelcontext(None).add_coords({"site": range(4), "day": range(10)})
    y = xr.DataArray(rng.normal(np.arange(4.0)[:, None], 1, (4, 10)), dims=["site", "day"])
    level = pmd.Normal("level", 0, 5, dims="site")
    pmd.Normal("y", level, pmd.HalfNormal("sigma", 2), observed=y, dims=("site", "day"))

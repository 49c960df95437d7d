"""Results built from known distributions, with no engine behind them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import stats

from bayeslogic.beliefs.belief import Variable
from bayeslogic.beliefs.draws import Draws
from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.results.comparison import Comparison
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.posterior import Posterior
from bayeslogic.results.spectra import StoredSpectrum


def posterior_of(values, variables=None, **kwargs):
    """Draws of shape (chain, draw, *shape), with plain descriptions unless others are given."""
    plain = {
        name: Variable(each.shape[2:], discrete=each.dtype.kind != "f", prior="Some(prior)")
        for name, each in values.items()
    }
    return Posterior(Draws(values), plain | (variables or {}), method="nuts", seed=1, **kwargs)


def mixed(length=1000, **kwargs):
    """x ~ N(0, 1), v ~ N((0, 1, 2), 1), rain ~ Bernoulli(0.3), model ~ (0.7, 0.3): independent."""
    rng, size = np.random.default_rng(0), (4, length)
    values = {
        "x": rng.normal(size=size),
        "v": rng.normal([0, 1, 2], size=(*size, 3)),
        "rain": rng.binomial(1, 0.3, size),
        "model": rng.binomial(1, 0.3, size),
    }
    variables = {
        "v": Variable((3,), ("site",), {"site": ["a", "b", "c"]}, prior="Normal(0, 10)"),
        "model": Variable(states=("M1", "M2"), discrete=True, prior="Categorical(0.5, 0.5)"),
    }
    return posterior_of(values, variables, **kwargs)


def comparison(log_z=(-3.0, -4.0), prior=(0.5, 0.5), length=1000, **kwargs):
    """In model a, x ~ N(0, 1); in b, x ~ N(4, 1). Only a has `extra`."""
    noise = np.random.default_rng(0).normal(size=(3, 4, length))
    posteriors = {
        "a": posterior_of({"x": noise[0], "extra": noise[1]}),
        "b": posterior_of({"x": noise[2] + 4}),
    }
    priors = {"x": "Uniform(-10, 10)"}
    evidences = {
        name: Evidence(z, error, "bridge", seed=1, priors=priors, max_log_likelihood=z + penalty)
        for name, z, error, penalty in zip("ab", log_z, (0.03, 0.04), (5, 2), strict=True)
    }
    return Comparison(evidences, dict(zip("ab", prior, strict=True)), posteriors, seed=1, **kwargs)


def spectrum(kind="events", edges=None, p_value=0.4, samples=50, exclude=None):
    """300 events of N(5, 0.4) on 1000 flat ones, from 0 to 10."""
    rng = np.random.default_rng(0)
    edges = np.linspace(0, 10, 41) if edges is None else edges
    values = np.append(rng.normal(5, 0.4, 300), rng.uniform(0, 10, 1000))
    axis = {"label": "Energy", "unit": "keV", "exclude": exclude}
    data = binned = Counts(*np.histogram(values, edges), **axis)
    shapes = [stats.norm(5, 0.4), stats.uniform(0, 10)]
    yields = rng.normal([300, 1000], [20, 35], (samples, 2))
    x = np.linspace(0, 10, 401)
    bins = {"lower": binned.lower, "upper": binned.upper, "observed": binned.counts}
    expected = yields @ [shape.cdf(binned.upper) - shape.cdf(binned.lower) for shape in shapes]
    if kind == "events":
        data = Events(values, (0, 10), **axis)
    if kind == "measurements":
        at = (binned.lower + binned.upper) / 2
        expected = yields @ [shape.pdf(at) for shape in shapes]
        data = Measurements(at, rng.normal(expected.mean(axis=0), 15), 15, (0, 10), **axis)
        bins = {"lower": at, "upper": at, "observed": data.y, "sigma": data.sigma}
    density = yields[:, :, None] * [shape.pdf(x) for shape in shapes]
    prediction = xr.Dataset(
        {name: ("bin", each) for name, each in bins.items()}
        | {"density": (("sample", "component", "x"), density)}
        | {"expected": (("sample", "bin"), expected)},
        {"component": ["signal", "background"], "x": x},
        {"kind": kind, "p_value": p_value, "deviance": 41.5, "dof": 38},
    )
    return StoredSpectrum(data, prediction)


@dataclass
class GaussianSource:
    """mu ~ N(0, width), seen as 3 +- noise."""

    width: float
    noise: float
    earlier: Posterior | None = None

    def prior_draws(self, n):
        return {"mu": np.random.default_rng(1).normal(0, self.width, n)}

    def log_density(self, name, values, grid):
        return stats.norm.logpdf(grid, 0, self.width)

    def log_likelihood(self, values):
        return stats.norm.logpdf(3, values["mu"], self.noise)

    def posterior(self):
        variance = 1 / (self.width**-2 + self.noise**-2)
        draws = np.random.default_rng(2).normal(3 * variance / self.noise**2, variance**0.5, 4000)
        return posterior_of({"mu": draws.reshape(4, -1)}, source=self)


class StarSource:
    """M1 predicts 100 and M2 200, at equal priors; 120 +- 40 is measured."""

    earlier = None

    def prior_draws(self, n):
        return {"model": np.arange(n) % 2}

    def log_density(self, name, values, grid):
        if name == "model":
            return np.full(grid.shape, np.log(0.5))
        return stats.norm.logpdf(grid, 100 + 100 * values["model"], 40)

    def posterior(self):
        variables = {"model": Variable(states=("M1", "M2"), discrete=True, prior="Categorical")}
        draws = np.random.default_rng(0).permutation(np.arange(4000) < 532).astype(int)
        observed = {"distance": np.array(120.0)}
        return posterior_of({"model": draws[None]}, variables, source=self, observed=observed)

"""Box and Cox's coordinates, and NUTS in them."""

import numpy as np
import pytest
from densities import NumPyDensity
from scipy import special, stats

from bayeslogic.sampling import nuts
from bayeslogic.sampling.modes import Mode
from bayeslogic.sampling.tuning import WARP_REACH
from bayeslogic.sampling.warp import Warp


def test_a_gaussian_in_the_exponentials_is_straightened():
    precision = np.linalg.inv(1e-3 * np.array([[1, -0.999, 0], [-0.999, 1, 0], [0, 0, 1]]))
    powers = np.array([1, 2, 0.001])

    def likelihood(x):
        pulls = (y := np.expm1(powers * x) / powers) @ precision
        return -np.sum(y * pulls, axis=1) / 2, -pulls * np.exp(powers * x)

    density = NumPyDensity(likelihood, 3, width=1e3)
    mode = Mode(np.zeros(3), 0.0, np.linalg.cholesky(np.linalg.inv(precision)))
    warp = Warp.at(density, mode, np.random.default_rng(0))
    # The ridge's curvature depends only on the sum of its two powers.
    first, second, third = warp.strength / WARP_REACH / mode.widths
    assert [first + second, third] == pytest.approx([3, 0], abs=0.05)


def test_nuts_samples_the_same_density_through_a_strong_warp():
    density = NumPyDensity(lambda x: ((3 * x - np.exp(x))[:, 0], 3 - np.exp(x)), 1, width=1e3)
    warp = Warp(np.array([0.5]), np.array([0.7]), np.array([0.8]))
    settings = nuts.Settings(np.ones(1), np.eye(1), warp, warmup=100)
    chains = nuts.sample(density.gradients, settings, 500, np.random.default_rng(0))
    x, sd = chains.flat[:, 0], np.sqrt(special.polygamma(1, 3))
    assert x.mean() == pytest.approx(special.psi(3), abs=4.5 * sd / np.sqrt(500))
    assert stats.kstest(x[::5], stats.loggamma(3).cdf).pvalue > 1e-3
    assert chains.stats["logp"].ravel() == pytest.approx(density.values(chains.flat)[:, :2].sum(1))

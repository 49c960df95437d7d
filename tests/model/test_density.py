"""The compiled density equals PyMC's, and its caches never confuse two models."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

from bayeslogic.backend import kernels
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density


def assert_matches_pymc(model):
    density = Density(Blueprint.of(model))
    x = np.random.default_rng(0).normal(0, 0.5, density.size)
    row = density.gradients(x[None])[0]
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    point = {
        value.name: x[where].reshape(()) if not value.ndim else x[where]
        for value, where in zip(values, density.slices.values(), strict=True)
    }
    assert row[:2].sum() == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point), rel=1e-6)
    steps = 1e-5 * np.eye(density.size)
    above, below = (density.gradients(x + each)[:, :2].sum(axis=1) for each in (steps, -steps))
    np.testing.assert_allclose(row[2:], (above - below) / 2e-5, rtol=1e-4, atol=1e-5)
    return density


def regression(n=20, mu=0, sigma=3, nu=4, power=2, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, n))
    with pm.Model() as model:
        a, b = pm.Normal("a", mu, sigma), pm.HalfNormal("b", sigma)
        pm.StudentT("y", nu=nu, mu=a * x + b**power, sigma=b, observed=y)
    return model


def test_other_data_and_prior_numbers_compile_nothing():
    first = assert_matches_pymc(regression())
    count = kernels.compilations
    for options in [
        {"n": 333, "seed": 1},
        {"mu": 1, "sigma": 1},
        {"mu": -0.1, "sigma": 1e5, "nu": 2.5},
    ]:
        other = assert_matches_pymc(regression(**options))
        assert other.gradients.address == first.gradients.address
    assert kernels.compilations == count


def test_an_exponent_is_part_of_the_key():
    assert_matches_pymc(regression())
    assert_matches_pymc(regression(power=3))


@pytest.mark.parametrize(
    "declare",
    [
        lambda k: pm.Normal("x", shape=k),
        lambda k: pm.Normal("x", transform=transforms.Interval(0, k), initval=1),
        lambda k: pm.CustomDist("x", logp=lambda x: -k * pt.cosh(x)),
        lambda k: pm.Potential(
            "p",
            pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.array(k * x))(pm.Normal("x")),
        ),
    ],
    ids=["shape", "transform", "custom density", "custom function"],
)
def test_models_that_differ_in_one_detail(declare):
    for k in (2, 3):
        with pm.Model() as model:
            declare(k)
        assert_matches_pymc(model)


def test_set_data_does_not_reach_a_density_already_made():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), 1, observed=pm.Data("data", [1.0, 2.0]))
        blueprint = Blueprint.of(model)
        pm.set_data({"data": [5.0, 5.0, 5.0]})
    at_zero = Density(blueprint).gradients(np.zeros((1, 1)))[0]
    assert at_zero[2] == pytest.approx(3)
    assert_matches_pymc(model)

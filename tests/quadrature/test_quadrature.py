import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from answers import answer
from pytensor import wrap_py
from scipy import integrate as scipy_integrate
from scipy import special, stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.beliefs.grid import Grid
from bayeslogic.inference.by_quadrature import attempt, integrate
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.quadrature.adaptive import quadrature


def fit(declare):
    with pm.Model() as model:
        declare()
    return answer(integrate, model)


def bulk(value):
    return pytest.approx(value, abs=1e-6)


def tail(value):
    return pytest.approx(value, rel=0.01, abs=0)


def agrees(result, name, truth):
    """Moments, and probabilities and quantiles from the bulk to both far tails."""
    assert (result.mean(name) - truth.mean()) / truth.std() == bulk(0)
    assert result.sd(name) / truth.std() == bulk(1)
    for p in (0.05, 0.37):
        assert result.prob(f"{name} < {float(truth.ppf(p))!r}") == bulk(p)
        assert truth.sf(result.lower_limit(name, p)) == bulk(p)
    assert result.prob(f"{name} < {float(truth.ppf(1e-9))!r}") == tail(1e-9)
    assert result.prob(f"{name} > {float(truth.isf(1e-9))!r}") == tail(1e-9)
    assert truth.sf(result.upper_limit(name, 1 - 1e-9)) == tail(1e-9)
    assert stats.kstest(result.draws(name), truth.cdf).pvalue > 1e-4


ONE = {
    "conjugate": (
        lambda: pm.Normal("y", pm.Normal("x"), 1, observed=5),
        stats.norm(2.5, 0.5**0.5),
        stats.norm.logpdf(5, 0, 2**0.5),
    ),
    "far outside the prior": (
        lambda: pm.Normal("y", pm.Normal("x"), 1, observed=300),
        stats.norm(150, 0.5**0.5),
        stats.norm.logpdf(300, 0, 2**0.5),
    ),
    "needle": (
        lambda: pm.Normal("y", pm.Uniform("x", 0, 1), 1e-7, observed=0.8123),
        stats.norm(0.8123, 1e-7),
        0,
    ),
    "flat, in coulombs": (
        lambda: pm.Normal("y", pm.Flat("x"), 1e-21, observed=1.6e-19),
        stats.norm(1.6e-19, 1e-21),
        0,
    ),
    "no counts": (lambda: pm.Poisson("n", pm.HalfFlat("x"), observed=0), stats.expon(), 0),
    "skewed": (lambda: pm.LogNormal("x", -40, 3), stats.lognorm(3, scale=np.exp(-40)), 0),
    "long tails": (lambda: pm.StudentT("x", nu=4), stats.t(4), 0),
    "cut": (
        lambda: bl.Constraint("cut", pm.Normal("x") > 0.7),
        stats.truncnorm(0.7, np.inf),
        stats.norm.logsf(0.7),
    ),
}


@pytest.mark.parametrize("case", ONE)
def test_one_unknown(case):
    declare, truth, log_z = ONE[case]
    result = fit(declare)
    assert result.log_z == bulk(log_z)
    agrees(result, "x", truth)


@pytest.mark.parametrize("gap", [0.5, 1e-2, 1e-4, 1e-8])
def test_correlated(gap):
    rho = 1 - gap
    result = fit(lambda: pm.Normal("y", rho * pm.Normal("x"), np.sqrt(1 - rho**2)))
    assert result.log_z == bulk(0)
    agrees(result, "y", stats.norm())
    assert result.prob("x > 0", given="y > 0") == bulk(0.5 + np.arcsin(rho) / np.pi)
    assert result.prob(f"x - y > {np.sqrt(2 * gap)}") == bulk(stats.norm.sf(1))


def test_straight_line_far_from_the_origin():
    years = 2000 + np.arange(20.0)

    def declare():
        line = pm.Uniform("offset", -1e4, 1e4) + pm.Uniform("slope", -10, 10) * years
        pm.Normal("y", line, 1, observed=0.5 * years - 300)

    agrees(fit(declare), "slope", stats.norm(0.5, 1 / np.sqrt(20 * years.var())))


@pytest.mark.parametrize(("centre", "spread"), [(2e30, 1e27), (3.0, 1e-5), (1e-19, 1e-20)])
def test_mean_and_scatter_under_improper_priors(centre, spread):
    y = centre + spread * np.arange(12.0)
    result = fit(lambda: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y))
    agrees(result, "mu", stats.t(10, y.mean(), y.std() / np.sqrt(10)))


def test_propositions_of_any_shape():
    def declare():
        x, y = pm.Normal("x"), pm.Normal("y")
        pm.Deterministic("r2", x**2 + y**2)
        pm.Deterministic("positive", x > 0.3)

    result, normal = fit(declare), stats.norm()
    assert result.mean("r2") == bulk(2)
    assert result.upper_limit("r2", 0.9) == pytest.approx(stats.chi2(2).ppf(0.9), abs=1e-5)
    assert result.prob("r2 > 40") == tail(np.exp(-20))
    assert result.prob("positive") == bulk(normal.sf(0.3))
    assert result.prob(lambda x, y: np.hypot(x, y) < 1) == bulk(1 - np.exp(-0.5))
    assert result.prob("x > 1 or y > 2") == bulk(1 - normal.cdf(1) * normal.cdf(2))
    assert result.prob("x > 5.5", given="x > 5") == tail(normal.sf(5.5) / normal.sf(5))
    box = result.prob("1.1 < x < 1.1002 and abs(y - 0.77) < 1e-4")
    assert box == tail(normal.pdf(1.1) * normal.pdf(0.77) * 4e-8)
    assert repr(result.prob("x > 30")).startswith("below")
    for condition in ("x > 1 and x < 0", "x > 7.5"):
        with pytest.raises(bl.ContradictionError):
            result.prob("y > 0", given=condition)
    low, high = result.interval("x", 0.9, kind="hdi")
    assert (low, high) == pytest.approx(normal.interval(0.9), abs=1e-3)


@pytest.mark.parametrize(
    ("condition", "volume"),
    [
        (lambda x, y: x < 0.3 * y + 1, stats.norm.cdf(1 / np.hypot(1, 0.3))),
        (lambda x, y: x**2 + y**2 < 2, 1 - np.exp(-1)),
        (lambda x, y: abs(x - 1.1 * y) < 0.01, 2 * stats.norm.cdf(0.01 / np.hypot(1, 1.1)) - 1),
    ],
)
def test_hard_cuts(condition, volume):
    result = fit(lambda: bl.Constraint("cut", condition(pm.Normal("x"), pm.Normal("y"))))
    assert result.log_z == bulk(np.log(volume))


def test_narrow_modes_of_unequal_weight():
    def declare():
        x = pm.Normal("x", 0.5, 1, shape=2)
        pm.Normal("y", x**2, 1e-5, observed=[1.0, 4.0])

    result = fit(declare)
    assert result.prob("x[0] > 0 and x[1] < 0") == bulk(special.expit(1) * special.expit(-2))


def test_strongest_of_many_lines():
    channels = np.arange(1.0, 1001)
    lines = sum(a * np.exp(-((channels - c) ** 2) / 8) for a, c in [(20, 500), (21, 123.4)])
    signal = np.random.default_rng(0).normal(lines)

    def declare():
        line = 21 * pt.exp(-((channels - pm.Uniform("position", 1, 1000)) ** 2) / 8)
        pm.Normal("y", line, 1, observed=signal)

    fine = np.arange(1, 1000, 0.02)
    logs = [-0.5 * np.sum((signal - 21 * np.exp(-((channels - c) ** 2) / 8)) ** 2) for c in fine]
    assert fit(declare).prob("position < 300") == bulk(special.softmax(logs)[fine < 300].sum())


def test_angle_near_the_seam():
    result = fit(lambda: pm.VonMises("x", 3, 4))
    assert result.log_z == bulk(0)
    assert result.prob("x < 0") == bulk(
        stats.vonmises(4, 3).sf(np.pi) + stats.vonmises(4, 3).cdf(0)
    )


def test_simplex():
    result = fit(lambda: pm.Dirichlet("w", [2, 2, 3]))
    assert result.log_z == bulk(0)
    agrees(result, "w[2]", stats.beta(3, 4))


def test_with_discrete_unknowns_even_of_tiny_probability():
    def declare():
        real = pm.Bernoulli("real", 0.5)
        pm.Normal("y", real * pm.Normal("x"), 1, observed=20)

    result = fit(declare)
    assert np.log(result.odds("real")) == bulk(100 - np.log(2) / 2)
    assert result.prob("x > 1", given="not real") == bulk(stats.norm.sf(1))


def test_moments_that_do_not_exist():
    result = fit(lambda: pm.Cauchy("x", 0, 1))
    assert np.isnan(result.mean("x"))
    assert result.sd("x") == np.inf
    assert result.prob("x > 1e8") == tail(stats.cauchy.sf(1e8))


def test_ratio_has_quantiles_but_no_mean():
    result = fit(lambda: pm.Deterministic("ratio", pm.Normal("a") / pm.HalfNormal("b")))
    assert np.isnan(result.mean("ratio"))
    assert stats.cauchy.cdf(result.upper_limit("ratio", 0.9)) == bulk(0.9)


def test_three_that_add_up_to_zero():
    agrees(fit(lambda: pm.ZeroSumNormal("x", shape=3)), "x[0]", stats.norm(0, np.sqrt(2 / 3)))


def test_ordered_pair():
    result = fit(lambda: pm.Normal("x", [0, 1], 1, transform=pm.distributions.transforms.ordered))
    assert result.log_z == bulk(stats.norm.logcdf(0.5**0.5))


def test_improper_posterior_is_refused():
    with pytest.raises(bl.ConvergenceError, match="improper"):
        fit(lambda: pm.Normal("y", 0, pm.HalfFlat("sigma"), observed=1))


def test_mistyped_probability_is_refused():
    def declare():
        pm.Bernoulli("b", pt.switch(pm.Bernoulli("a", 0.5), 1.2, 0.5))
        pm.Normal("x")

    with pytest.raises(bl.ModelError, match="'b' has an invalid parameter"):
        fit(declare)


def test_an_operation_that_raises_far_out_is_a_refusal():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(x):
        return np.array(math.exp(x))

    with pytest.raises(bl.ModelError, match="OverflowError: math range error"):
        fit(lambda: pm.Normal("y", black_box(pm.Normal("x")), observed=1))


def test_what_suits():
    with pm.Model() as three:
        pm.Normal("x", shape=3)
    with pm.Model() as costly:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=np.zeros(100_000))
    assert attempt(Blueprint.of(models.hubble_constant()), seed=0)
    assert not attempt(Blueprint.of(three), seed=0)
    assert not attempt(Blueprint.of(costly), seed=0)
    with pytest.raises(bl.TooLargeError, match="one or two"):
        answer(integrate, three)


def test_stored_arrays_give_the_same_answers():
    result = answer(integrate, models.frequency())
    expected = result.prob("frequency > 0.15", given="next"), result.interval("frequency")
    result.belief = Grid.from_dataset(result.belief.to_dataset(), result.belief.draws())
    assert (result.prob("frequency > 0.15", given="next"), result.interval("frequency")) == expected


def test_engine_on_a_plain_function():
    def banana(points, states):
        x, y = points.T
        return -(x**2) / 2 - 50 * (y - x**2) ** 2, points

    edges = [np.linspace(-12, 12, 5), np.linspace(-5, 150, 5)]
    found = quadrature(banana, edges)
    assert found.log_total == bulk(np.log(2 * np.pi / 10))
    assert found.means == bulk([0, 1])
    with pytest.raises(bl.ConvergenceError, match="within 5,000 evaluations"):
        quadrature(banana, edges, budget=5000)


def test_coulomb_charge():
    def moment(power):
        def integrand(r):
            slope = 8.9875517862e9 * 1e-7 / r**2
            return stats.norm.pdf(r, 0.1, 0.005) / slope * (0.018 / slope) ** power

        return scipy_integrate.quad(integrand, 0.05, 0.15, epsabs=0)[0]

    result = answer(integrate, models.coulomb_charge())
    assert result.log_z == bulk(np.log(moment(0) / 2e-5))
    assert result.mean("charge") / (moment(1) / moment(0)) == bulk(1)


def test_two_detectors_give_a_band():
    baseline = np.array([3e6, 1e6, 1e6])
    result = answer(integrate, models.source_direction([[0, 0, 0], baseline], [4e-3]))
    crossing = np.linalg.norm(baseline) / 299_792_458
    # On a sphere, the cosine of the angle to any axis is uniform.
    assert result.log_z == bulk(-np.log(2 * crossing))
    x, y, z = baseline / 299_792_458
    lead = f"cos(latitude) * ({x} * cos(longitude) + {y} * sin(longitude)) + {z} * sin(latitude)"
    assert result.prob(f"{lead} < -4.1e-3") == bulk(stats.norm.sf(0.5**0.5))


def test_three_detectors_give_two_patches():
    result = answer(integrate, models.source_direction())
    assert result.prob("latitude > 0") == bulk(0.5)
    assert result.prob("abs(latitude) < 0.4") < 1e-9

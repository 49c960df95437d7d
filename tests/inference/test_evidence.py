"""The evidence, against closed forms and published values."""

import numpy as np
import problems
import pymc as pm
import pytensor.tensor as pt
import pytest
from families import FIXED
from pymc.distributions import transforms
from scipy import stats

import bayeslogic as bl
from bayeslogic.sampling import tuning


def assert_right(result, truth, truth_error=1e-5):
    assert result.error <= 0.01
    assert abs(result.log_z - truth) < 4 * np.hypot(result.error, truth_error)


def normal_mean(y=5.0, size=(), sigma=1.0, **options):
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("mu", 0, sigma, shape=size, **options), 1, observed=np.full(size, y)
        )
    return model


@pytest.mark.parametrize(
    "problem",
    [
        problems.needle,
        lambda: problems.needle(centre=0.23),
        problems.two_modes,
        problems.shelf,
        lambda: problems.shelf(30),
        problems.pooled_rates,
        problems.mostly_impossible,
        problems.funnel,
        lambda: problems.funnel(noise=0.01),
        problems.angles,
        problems.proportions,
        lambda: problems.exchangeable(3),
        lambda: problems.conjugate(200),
        problems.rosenbrock,
    ],
)
def test_hard_problems(problem):
    model, truth = problem()
    assert_right(bl.evidence(model, seed=1), truth)


@pytest.mark.parametrize(
    ("problem", "options", "truth_error"),
    [
        (problems.radiata, {"column": "x"}, 0),
        (problems.radiata, {"column": "z"}, 0),
        (problems.pima, {}, 0.001),
        (problems.pima, {"with_age": True}, 0.001),
        (problems.turtles, {"with_clutches": False}, 0.001),
        (problems.turtles, {}, 0.001),
        (problems.galaxies, {"count": 2}, 0.004),
        (problems.galaxies, {"count": 3}, 0.005),
        (problems.galaxies, {"own_variances": True}, 0.03),
    ],
)
def test_public_data(public_data, problem, options, truth_error):
    model, truth = problem(public_data, **options)
    assert_right(bl.evidence(model, seed=2), truth, truth_error)


def test_stated_errors_match_the_scatter():
    pulls = []
    for model, truth in (problems.two_modes(), problems.funnel(), problems.rosenbrock(5)):
        results = [bl.evidence(model, seed=seed) for seed in range(15)]
        pulls += [(each.log_z - truth) / each.error for each in results]
    assert 0.6 < np.sqrt(np.mean(np.square(pulls))) < 1.3


@pytest.mark.parametrize("method", ["auto", "quadrature", "importance", "bridge"])
def test_every_engine_agrees(method):
    result = bl.evidence(normal_mean(), method=method, seed=3)
    assert_right(result, -7.51551)
    assert method in ("auto", result.method)


def test_bridge_weighs_separated_modes():
    model, truth = problems.two_modes()
    assert_right(bl.evidence(model, method="bridge", seed=1), truth)


def test_precision_is_met_and_seed_repeats():
    model, truth = problems.proportions()
    first, second = (bl.evidence(model, precision=0.002, seed=5) for _ in range(2))
    assert first.log_z == second.log_z
    assert first.error <= 0.002
    assert_right(first, truth)


@pytest.mark.parametrize("options", [{}, {"initval": np.full(3, 2.0)}])
def test_initval_changes_nothing(options):
    assert_right(bl.evidence(normal_mean(0.0, (3,), **options), seed=1), -3.79654)


@pytest.mark.parametrize("start", [0.0, 1e-300, -40.0])
def test_an_initval_does_not_move_a_quadrature(start):
    with normal_mean(initval=start):
        pm.Bernoulli("idle", 0.5, initval=1)
        assert_right(bl.evidence(method="quadrature"), -7.51551)


def test_ordering_is_divided_out():
    model, truth = problems.exchangeable(2, is_ordered=True)
    assert_right(bl.evidence(model, seed=1), truth)
    assert_right(bl.evidence(problems.exchangeable(2)[0], seed=1), truth)


@pytest.mark.parametrize("means", [[0, 0, 0], [0, 1]])
def test_ordered_prior_with_data_that_say_nothing(means):
    with pm.Model():
        x = pm.Normal("x", means, 1, transform=transforms.ordered, initval=np.arange(len(means)))
        bl.Likelihood("nothing", 1e-12 * x.sum())
        assert_right(bl.evidence(seed=1), 0)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Dirichlet("x", np.ones((2, 3))),
        lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.HalfNormal.dist(shape=2)),
        lambda: pm.VonMises("x", 0, 2),
        lambda: pm.TruncatedNormal("x", 0, 1, lower=40),
        lambda: pm.Normal("x", transform=transforms.ordered, shape=3, initval=[0, 1, 2]),
    ],
)
def test_no_data_is_certain(declare):
    with pm.Model():
        declare()
        assert bl.evidence().log_z == 0


def constrained():
    x = pm.Normal("x")
    bl.Constraint("positive", x > 0)
    return x


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.HalfNormal("x"),
        lambda: pm.Normal("x", transform=transforms.log, initval=1.0),
        lambda: pm.Truncated("x", pm.Normal.dist(), lower=0),
        lambda: pm.CustomDist("x", logp=lambda x: pt.switch(x > 0, -(x**2) / 2, -np.inf)),
        constrained,
    ],
)
def test_cut_priors_are_normalised(declare):
    with pm.Model():
        pm.Normal("y", declare(), 1, observed=1.0)
        assert_right(bl.evidence(seed=1), -1.09647)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Flat("level"),
        lambda: pm.HalfFlat("level"),
        lambda: pm.CustomDist("level", logp=lambda x: -0.5 * pt.log1p(x**2)),
    ],
)
def test_improper_prior_is_named(declare):
    with pm.Model():
        pm.Normal("y", declare(), 1, observed=30.0)
        with pytest.raises(bl.ModelError, match=r"proper prior.*'level'"):
            bl.evidence()
        assert bl.infer(seed=1).mean("level") == pytest.approx(30, abs=0.1)


def test_bare_potential_is_ambiguous_only_beside_data():
    with pm.Model():
        x = pm.Normal("x")
        pm.Potential("term", pm.logp(pm.Normal.dist(x, 1), 5.0))
        assert_right(bl.evidence(), -7.51551)
        pm.Normal("y", x, 1, observed=1.0)
        with pytest.raises(bl.ModelError, match=r"'term'.*bl.Likelihood.*bl.Constraint"):
            bl.evidence()


def test_ten_times_wider_prior_costs_ln_10():
    def log_z(width):
        with pm.Model():
            pm.Normal("y", pm.Uniform("x", -width, width), 1, observed=1.0)
            return bl.evidence().log_z

    assert log_z(100) - log_z(1000) == pytest.approx(2.3026, abs=1e-4)


@pytest.mark.parametrize(
    ("declare", "law"),
    [
        (lambda: bl.Jeffreys("x", 0.1, 100), stats.loguniform(0.1, 100)),
        (lambda: bl.ModifiedJeffreys("x", 2, 50), stats.loguniform(2, 52, loc=-2)),
    ],
)
def test_scale_priors(declare, law):
    with pm.Model():
        x = declare()
        bl.Likelihood("nothing", 1e-12 * x)
        fit = bl.infer()
    assert fit.log_z == pytest.approx(0, abs=1e-6)
    assert fit.upper_limit("x", 0.3) == pytest.approx(law.ppf(0.3), rel=1e-5)
    assert stats.kstest(pm.draw(x, 500, random_seed=1, mode="FAST_COMPILE"), law.cdf).pvalue > 0.001


def test_chains_that_do_not_mix_are_refused_with_the_partial_result(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SWEEPS", 4)
    with pytest.raises(bl.ConvergenceError, match=r"do not mix.*'x\[\d\]'") as refusal:
        bl.evidence(problems.rosenbrock()[0], seed=1)
    assert isinstance(refusal.value.partial, bl.Evidence)


@pytest.mark.parametrize("name", [name for name in FIXED if name != "two_eccentric_planets"])
def test_all_the_mass_is_found(name):
    problem = FIXED[name]()
    truth, fit = problem.truth(), bl.infer(problem.model, seed=1)
    assert_right(bl.evidence(problem.model, seed=1), truth.log_z, truth.error)
    for region, p in zip(problem.regions, truth.probabilities, strict=True):
        assert fit.prob(region) == pytest.approx(p, abs=4.5 * np.sqrt(abs(p - p * p) / 2000) + 1e-3)


@pytest.mark.parametrize("options", [{"precision": 0}, {"method": "brigde"}, {"seed": -1}])
def test_bad_arguments(options):
    with pytest.raises(bl.InputError, match=next(iter(options))):
        bl.evidence(normal_mean(), **options)

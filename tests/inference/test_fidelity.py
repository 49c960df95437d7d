"""Every engine computes the density that the model states, or refuses."""

import conformance
import numpy as np
import problems
import pymc as pm
import pytensor.tensor as pt
import pytest
from distributions import CASES, log_density
from scipy import integrate, special, stats

import bayeslogic as bl
from bayeslogic.backend import rules
from bayeslogic.inference import mixed
from bayeslogic.model import coordinates, structure
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.reference import Reference
from bayeslogic.sampling import nuts
from bayeslogic.sampling.population import Population


def assert_right(result, truth):
    assert abs(result.log_z - truth) < 4.5 * result.error + 1e-6


def assert_mean(fit, name, truth):
    assert np.all(abs(fit.mean(name) - truth) < 4.5 * fit.sd(name) / np.sqrt(2000))


EFFECTS = np.array([0.5, -0.3, 0.8])


def signed_scale():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.Normal("tau", 0.5, 1), shape=3)
        pm.Normal("y", effects, 1, observed=EFFECTS)
    return model


def scale_moment(power):
    def density(tau):
        return stats.norm.pdf(tau, 0.5) * stats.norm.pdf(EFFECTS, 0, np.hypot(1, tau)).prod()

    return integrate.quad(lambda tau: tau**power * density(tau), 0, 12)[0]


def test_a_scale_is_never_negative_and_the_cut_prior_is_normalised():
    fit = bl.infer(signed_scale(), seed=1)
    assert fit.draws("tau").min() > 0
    assert_mean(fit, "tau", scale_moment(1) / scale_moment(0))
    assert_right(bl.evidence(signed_scale(), seed=1), np.log(scale_moment(0) / special.ndtr(0.5)))


def test_a_drifted_reparametrisation_is_caught_and_another_route_taken(monkeypatch):
    plain = coordinates._unless
    monkeypatch.setattr(coordinates, "_unless", lambda mask, at, scale: plain(mask, at, abs(scale)))
    monkeypatch.setattr(structure, "_families", {})
    with pm.Model():
        effects = pm.Normal("effects", 0, pm.Normal("tau", 0.5, 1), shape=3)
        pm.Normal("y", effects, 0.01, observed=10 * EFFECTS)
        assert bl.infer(seed=1).draws("tau").min() > 0


@pytest.mark.parametrize("method", ["exact", "quadrature"])
def test_a_drifted_evaluator_is_caught(monkeypatch, method):
    read = rules.Lookup.read
    monkeypatch.setattr(rules.Lookup, "read", lambda self, table: read(self, table[:, ::-1]))
    with pm.Model():
        mean = pt.as_tensor([0.0, 3.0])[pm.Bernoulli("h", 0.5)]
        pm.Normal("y", mean + (pm.Normal("mu") if method == "quadrature" else 0), observed=1.0)
        with pytest.raises(bl.ModelError, match="PyMC's log density"):
            bl.infer(method=method)


def test_a_drifted_sum_is_caught(monkeypatch):
    by_block = mixed._by_block
    monkeypatch.setattr(mixed, "_by_block", lambda logs, *rest: by_block(1.01 * logs, *rest))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") + pm.Bernoulli("h", 0.5, shape=3), observed=EFFECTS)
    with pytest.raises(bl.ModelError, match="PyMC's log density"):
        mixed.Marginal(Blueprint.of(model), {}).check_weights({"mu": np.zeros(3)})


def test_the_reference_is_what_pymc_compiles():
    with pm.Model() as model:
        tau = pm.Normal("tau", 0.5, 1)
        x = pm.Normal("x", 0, tau, shape=2)
        k = pm.Categorical("k", [0.2, 0.8])
        pm.Binomial("n", 5, logit_p=x[k], observed=4)
        pm.NormalMixture("y", [0.3, 0.7], x, pt.log(1 + pt.exp(x[0])), observed=EFFECTS)
        bl.Constraint("near", x[0] < 900)
    rng, logp = np.random.default_rng(0), model.compile_logp(mode="FAST_RUN")
    values = {
        "tau": rng.normal(1, 1, 60),
        "x": rng.normal(size=(60, 2)) * 10 ** rng.uniform(0, 2.7, (60, 1)),
        "k": rng.integers(2, size=60),
    }
    theirs = [logp({name: each[i] for name, each in values.items()}) for i in range(60)]
    assert 10 < np.isfinite(theirs).sum() < 55
    np.testing.assert_allclose(Reference(Blueprint.of(model)).parts(values)[:, 1], theirs, 1e-6)


def test_quadrature_does_not_overflow():
    with pm.Model():
        x = pm.Uniform("x", 0, 2000)
        pm.Normal("y", pm.Deterministic("soft", pt.log(1 + pt.exp(x))), 20, observed=720.0)
        fit = bl.infer()
    assert fit.method == "quadrature"
    assert [fit.mean("x"), fit.sd("x"), fit.mean("soft")] == pytest.approx([720, 20, 720])


@pytest.mark.parametrize("method", ["quadrature", "nuts"])
def test_a_posterior_that_an_overflow_cuts_off_is_refused(method):
    def model(y):
        with pm.Model() as made:
            pm.Normal("y", pt.log(pt.cosh(pm.Uniform("x", 0, 2000))), 20, observed=y)
        return made

    with pytest.raises(bl.ModelError, match="'y' overflows"):
        bl.infer(model(720.0), method=method, seed=1)
    assert_mean(bl.infer(model(500.0), method=method, seed=1), "x", 500 + np.log(2))


def test_elimination_does_not_round_a_probability_to_one():
    with pm.Model():
        pm.Binomial("y", 5, logit_p=pt.switch(pm.Bernoulli("h", 0.5), 40.0, -12.0), observed=4)
        fit = bl.infer()
    logs = 4 * special.log_expit([40, -12]) + special.log_expit([-40, 12])
    assert fit.odds("h") == pytest.approx(np.exp(logs[0] - logs[1]))


def spike(slab):
    return [pm.DiracDelta.dist(0.0), slab]


@pytest.mark.parametrize(
    ("declare", "atom", "weight", "slab"),
    [
        (
            lambda: pm.Mixture("s", [0.5, 0.5], spike(pm.Normal.dist(0, 3))),
            0,
            0.5,
            stats.norm(0, 3),
        ),
        (lambda: pm.HurdleGamma("s", 0.7, 2, 1), 0, 0.3, stats.gamma(2)),
        (lambda: pm.Censored("s", pm.Normal.dist(1), 1, None), 1, 0.5, stats.halfnorm(1)),
    ],
)
@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_point_masses_are_weighed(declare, atom, weight, slab):
    with pm.Model():
        pm.Normal("y", declare(), 1, observed=0.0)
        fit, result = bl.infer(), bl.evidence()
    masses = weight * stats.norm.pdf(atom), (1 - weight) * slab.expect(stats.norm.pdf)
    assert list(fit.variables) == list(fit.idata["posterior"].data_vars) == ["s"]
    assert fit.prob(f"s == {atom}") == pytest.approx(masses[0] / sum(masses), abs=1e-5)
    assert_right(result, np.log(sum(masses)))


def test_point_masses_are_weighed_among_many_unknowns():
    y = np.array([0.0, 2.0, 5.0])
    with pm.Model():
        s = pm.Mixture("s", [0.5, 0.5], spike(pm.Normal.dist(0, 3)), shape=3)
        pm.Normal("y", s, 1, observed=y)
        fit, result = bl.infer(seed=1), bl.evidence(seed=1)
    null, slab = stats.norm.pdf(y) / 2, stats.norm.pdf(y, 0, np.sqrt(10)) / 2
    assert (fit.draws("s") == 0).reshape(-1, 3).mean(0) == pytest.approx(
        null / (null + slab), abs=0.05
    )
    assert_right(result, np.log(null + slab).sum())


def test_point_masses_under_a_constraint():
    with pm.Model():
        s = pm.Mixture("s", [0.5, 0.5], spike(pm.Normal.dist(0, 3)))
        bl.Constraint("positive", s >= 0)
        pm.Normal("y", s, 1, observed=0.0)
        assert_right(bl.evidence(), np.log(stats.norm.pdf(0, 0, [1, 10**0.5]) @ [2 / 3, 1 / 3]))


def test_a_point_mass_that_is_an_invalid_parameter_is_refused():
    with pm.Model():
        scale = pm.Censored("scale", pm.Normal.dist(), 0, None)
        pm.Normal("y", pm.Normal("x", 0, scale), observed=0.0)
        with pytest.raises(bl.ModelError, match="'x' has an invalid parameter where scale = 0"):
            bl.infer()


def test_data_on_a_point_mass_are_weighed_or_refused():
    def model(slab):
        with pm.Model() as made:
            share = pm.Beta("share", 1, 1)
            pm.Mixture("y", [share, 1 - share], spike(slab), observed=[0, 0, 0, 0.1])
        return made

    assert bl.infer(model(pm.Gamma.dist(2, 10))).mean("share") == pytest.approx(4 / 6)
    with pytest.raises(bl.ModelError, match="'y' lie on a point mass"):
        bl.infer(model(pm.Normal.dist(0, 0.1)))


def test_a_count_whose_rate_can_be_negative():
    with pm.Model():
        pm.Normal("y", pm.Poisson("n", pm.Normal("rate", 0.5, 1)), 1, observed=0.5)
        result = bl.evidence(seed=1)
    n, law = np.arange(60), stats.truncnorm(-0.5, np.inf, 0.5)
    truth = law.expect(lambda rate: stats.poisson.pmf(n, rate) @ stats.norm.pdf(0.5, n))
    assert_right(result, np.log(truth))


def test_point_masses_that_cannot_be_weighed_are_refused():
    with pm.Model():
        s = pm.CustomDist("s", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0, 1))
        pm.Normal("y", s, observed=0.0)
        with pytest.raises(bl.ModelError, match="'s' has point masses"):
            bl.infer()


def test_counts_are_listed_past_their_prior():
    with pm.Model():
        n = pm.Poisson("n", 130, shape=3)
        pm.Normal("y", pm.Normal("gain", 1, 0.01) * n, 20, observed=[130.0] * 3)
        result = bl.evidence(seed=1)
    gain, weights = special.roots_hermitenorm(21)
    n = np.arange(400)[:, None]
    each = (stats.poisson.pmf(n, 130) * stats.norm.pdf(130, (1 + gain / 100) * n, 20)).sum(axis=0)
    assert_right(result, np.log(weights @ each**3 / weights.sum()))


def test_counts_are_listed_as_far_as_the_data_pull_them():
    with pm.Model():
        pm.Normal("y", pm.Geometric("n", 0.3) + pm.Normal("offset", 0, 3), 4, observed=200.0)
        fit = bl.infer(seed=1)
    n = np.arange(1, 400)
    assert fit.method != "gibbs"
    assert_mean(fit, "n", n @ special.softmax(stats.geom.logpmf(n, 0.3) - (n - 200) ** 2 / 50))


@pytest.mark.filterwarnings("ignore:Data in y", "ignore:invalid value encountered in cast")
def test_missing_counts_are_drawn_and_not_summed():
    y = np.random.default_rng(3).poisson(3, 400).astype(float)
    y[::4] = np.nan
    with pm.Model():
        pm.Poisson("y", pm.Exponential("rate", 1), observed=y)
        result, fit = bl.evidence(), bl.infer(seed=1)
    seen = y[~np.isnan(y)]
    shape, rate = seen.sum() + 1, len(seen) + 1
    assert result.method == "quadrature"
    assert_right(
        result, special.gammaln(shape) - shape * np.log(rate) - special.gammaln(seen + 1).sum()
    )
    assert_mean(fit, "y_unobserved", shape / rate)
    assert fit.mean("y")[1] == y[1]


@pytest.mark.filterwarnings("ignore:Data in y", "ignore:invalid value encountered in cast")
def test_missing_counts_whose_rate_depends_on_a_discrete_unknown():
    y, places = np.random.default_rng(3).poisson([3] * 12 + [1] * 18).astype(float), np.arange(30)
    y[[5, 13, 22]] = np.nan
    with pm.Model():
        is_early = pm.DiscreteUniform("change", 0, 29) >= places
        rate = pt.switch(is_early, pm.Exponential("early", 1), pm.Exponential("late", 1))
        pm.Poisson("y", rate, observed=y)
        result = bl.evidence(seed=1, method="importance")

    def log_z(part):
        seen = part[~np.isnan(part)]
        shape = seen.sum() + 1
        return (
            special.gammaln(shape) - shape * np.log1p(len(seen)) - special.gammaln(seen + 1).sum()
        )

    each = [log_z(y[: k + 1]) + log_z(y[k + 1 :]) for k in places]
    assert_right(result, special.logsumexp(each) - np.log(30))


@pytest.mark.filterwarnings("ignore:Data in y", "ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    ("declare", "law"),
    [
        (lambda t, y: pm.ZeroInflatedPoisson("y", 0.6, t, observed=y), "ZeroInflatedPoisson"),
        (lambda t, y: pm.HurdleGamma("y", 0.6, 2, t, observed=y), "HurdleGamma"),
    ],
)
def test_missing_data_of_a_compound_distribution(declare, law):
    y = np.array([0, np.nan, 2, 1, np.nan, np.nan])
    with pm.Model():
        declare(pm.Uniform("t", 0.5, 1.5), y)
        result, fit = bl.evidence(), bl.infer(seed=1)
    t, weights = conformance.gauss(np.linspace(0.5, 1.5, 3))
    logs = [sum(log_density(CASES[law].law(each), k) for k in (0, 2, 1)) for each in t]
    truth = conformance.weighed(t, np.log(weights) + logs)
    assert_right(result, truth.log_z)
    assert_mean(fit, "t", truth.mean)
    assert 0.3 < (fit.draws("y_unobserved") == 0).mean() < 0.75
    assert list(fit.mean("y")[[0, 2, 3]]) == [0, 2, 1]


@pytest.mark.parametrize("method", ["quadrature", "nuts"])
def test_nan_in_a_checked_parameter_is_refused(method):
    with pm.Model():
        pm.Poisson("y", 3 + 1e-9 * pt.sqrt(pm.Normal("x")), observed=3)
        with pytest.raises(bl.ModelError, match="'y' is NaN at x = -"):
            bl.infer(method=method, seed=1)


def test_an_index_outside_its_table_in_a_deterministic_is_refused():
    with pm.Model():
        x = pm.Uniform("x", 0, 4)
        pm.Deterministic("entry", pt.arange(3.0)[x.astype("int64")])
        with pytest.raises(bl.ModelError, match=r"inside its table.*entry"):
            bl.infer(seed=1)


def test_a_proper_tail_that_is_longer_than_floats_hold():
    with pm.Model():
        pm.Binomial("y", 10, pm.Beta("p", 0.1, 0.1), observed=10)
        assert_right(bl.evidence(seed=1), stats.betabinom.logpmf(10, 10, 0.1, 0.1))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("verb", [bl.infer, bl.evidence])
def test_nan_beside_the_posterior_is_refused(verb, size):
    def model(edge, constrained=False):
        with pm.Model() as made:
            x = pm.Normal("x", shape=size)[0]
            bl.Likelihood("root", 1e-12 * pt.sqrt(edge - x))
            if constrained:
                bl.Constraint("below", x < edge)
        return made

    with pytest.raises(bl.ModelError, match="'root' is NaN at x ="):
        verb(model(0.5), seed=1)
    assert_right(bl.evidence(model(7.5), seed=1), 0)
    assert_right(bl.evidence(model(0.5, constrained=True), seed=1), 0)


@pytest.mark.parametrize("method", ["quadrature", "nuts"])
def test_nan_in_one_state_is_refused(method):
    with pm.Model():
        h, x = pm.Bernoulli("h", 0.5), pm.Normal("x")
        pm.Normal("y", pt.sqrt(pt.exp(x) * (1 - 2 * h)), observed=1.0)
        with pytest.raises(bl.ModelError, match=r"'y' is NaN at .*h = 1"):
            bl.infer(method=method, seed=1)


@pytest.mark.parametrize("size", [1, 5])
def test_a_nan_parameter_in_one_state_is_refused(size):
    with pm.Model():
        h, x = pm.Bernoulli("h", 0.5, shape=size), pm.Normal("x")
        pm.Normal("y", 0, pt.sqrt(pt.exp(x) * (1 - 2 * h)), observed=np.ones(size))
        with pytest.raises(bl.ModelError, match="'y' is NaN at"):
            bl.infer(method="nuts", seed=1)


def weighted_count(mean_of):
    weights = np.random.default_rng(0).normal(1, 1e-4, 30)
    with pm.Model() as model:
        pm.Normal("y", mean_of(pm.Bernoulli("on", 0.5, shape=30) @ weights), 5, observed=20.0)
    return model


def test_states_too_entangled_to_sum_are_stepped_through():
    fit, n = bl.infer(weighted_count(lambda n: n), seed=1, effective_draws=200), np.arange(31)
    p = special.softmax(stats.binom.logpmf(n, 30, 0.5) + stats.norm.logpdf(20, n, 5))
    assert fit.method == "gibbs"
    assert fit.mean("on").sum() == pytest.approx(p @ n, abs=4.5 * 2.5 / np.sqrt(200))
    with pytest.raises(bl.ModelError, match="'y' is NaN at"):
        bl.infer(weighted_count(lambda n: 9 * pt.sqrt(n - 14.0)), seed=1)


def test_groups_numbered_from_one_are_refused():
    group = np.arange(30) % 3 + 1
    with pm.Model():
        pm.Normal("y", pm.Normal("a", 0, 10, shape=3)[group], 1, observed=10.0 * group)
        with pytest.raises(bl.ModelError, match="'a' has length 3 and is given the index 3"):
            bl.infer()


@pytest.mark.parametrize("method", ["quadrature", "nuts"])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_an_unknown_index_outside_its_table_is_refused(method, is_discrete):
    with pm.Model():
        x = pm.Uniform("x", 0, 4)
        index = pm.DiscreteUniform("k", 0, 3) if is_discrete else pt.floor(x).astype("int64")
        pm.Normal("y", (x * np.ones(3))[index], 3, observed=1.0)
        with pytest.raises(bl.ModelError, match="index in 'y' lies outside its table"):
            bl.infer(method=method, seed=1)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (
            lambda mu: pm.Normal(
                "y", mu, observed=pm.Minibatch(np.ones(50), batch_size=5), total_size=50
            ),
            "Minibatch",
        ),
        (
            lambda mu: pm.Normal("y", mu + pm.Normal.dist(), observed=EFFECTS),
            "not part of the model",
        ),
        (lambda mu: bl.Likelihood("y", mu.sum() * pm.Normal.dist()), "not part of the model"),
        (
            lambda mu: pm.CustomDist("y", mu, random=lambda mu, rng, size: mu, observed=EFFECTS),
            "log density",
        ),
    ],
)
def test_a_model_without_one_density_is_refused(declare, words):
    with pm.Model():
        declare(pm.Normal("mu", shape=3).sum())
        with pytest.raises(bl.ModelError, match=f"'y'.*{words}|{words}.*'y'"):
            bl.infer()


@pytest.mark.parametrize("earlier_bound", [None, -1.0, 0.0])
def test_new_data_are_judged_under_their_constraints(earlier_bound):
    def model(bound, y, noise):
        with pm.Model() as made:
            mu = pm.Normal("mu")
            pm.Normal("y", mu, noise, observed=y)
            if bound is not None:
                bl.Constraint("above", mu > bound)
        return made

    before = bl.infer(model(earlier_bound, -3.0, 1.0))
    law = stats.truncnorm(1.5 * np.sqrt(2), np.inf, -1.5, np.sqrt(0.5))
    truth = np.log(law.expect(lambda mu: stats.norm.pdf(1.0, mu, 2.0)))
    assert_right(bl.evidence(model(0.0, 1.0, 2.0), prior=before), truth)


def test_a_weight_that_comes_again_counts_once():
    def model(y):
        with pm.Model() as made:
            mu = pm.Normal("mu")
            bl.Constraint("tighter", -(mu**2) / 2)
            pm.Normal("y", mu, observed=y)
        return made

    assert bl.infer(model(1.0), prior=bl.infer(model(2.0))).sd("mu") == pytest.approx(0.5)


def test_a_prior_that_lacks_its_constant_is_normalised_and_such_data_are_refused():
    path = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
    covariance = np.linalg.inv(np.diag(path.sum(axis=0)) - path / 2) + np.eye(3)
    with pm.Model():
        pm.Normal("y", pm.CAR("x", np.zeros(3), path, 0.5, 1.0), observed=np.zeros(3))
        assert_right(bl.evidence(seed=1), stats.multivariate_normal.logpdf([0] * 3, cov=covariance))
    with pm.Model():
        pm.CAR("x", np.zeros(3), path, 0.5, pm.HalfNormal("tau"), observed=np.ones(3))
        with pytest.raises(bl.ModelError, match=r"constants.*'x' is a CAR"):
            bl.evidence()


def test_a_correlation_matrix():
    y = np.random.default_rng(3).normal(size=(25, 2)) @ [[1, 0.5], [0, 0.8]]
    with pm.Model():
        pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("root", n=2, eta=2), observed=y)
        result = bl.evidence()

    def likelihood(r):
        return stats.multivariate_normal.pdf(y, cov=[[1, r], [r, 1]]).prod() * np.exp(65)

    assert_right(result, np.log(stats.beta(2, 2, -1, 2).expect(likelihood)) - 65)


@pytest.mark.parametrize("precision", [0.01, 1e-7])
def test_quadrature_estimates_its_error_and_meets_the_precision(precision):
    with pm.Model():
        x = pm.Laplace("x", 0.3, 1)
        bl.Constraint("positive", x > 0)
        pm.Normal("y", x, 1, observed=1.0)
        result = bl.evidence(precision=precision)
    law = stats.laplace(0.3)
    pieces = [law.expect(stats.norm(1).pdf, *ends, epsabs=1e-13) for ends in ((0, 0.3), (0.3, 12))]
    assert abs(result.log_z - np.log(sum(pieces) / law.sf(0))) < result.error <= precision


def three_means():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3), observed=EFFECTS)
    return model


def refuse(*arguments, **options):
    raise bl.ConvergenceError("the chains disagree")


def test_what_nuts_cannot_sample_goes_to_the_global_sampler(monkeypatch):
    monkeypatch.setattr(nuts, "converge", refuse)
    fit = bl.infer(three_means(), seed=1)
    assert (fit.method, fit.checks["r_hat"] < 1.01) == ("importance", True)
    assert_mean(fit, "mu", EFFECTS / 2)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_chains_that_would_miss_mass_are_no_fallback(method, monkeypatch):
    monkeypatch.setattr(Population, "advance", refuse)
    for problem in (problems.shelf, problems.two_modes):
        with pytest.raises(bl.ConvergenceError, match="chains disagree"):
            bl.infer(problem()[0], method=method, seed=1)


def test_a_precision_beyond_sampling_is_refused():
    with three_means() as model:
        bl.Constraint("ordered", model["mu"][0] < model["mu"][1])
    with pytest.raises(bl.TooLargeError, match="precision"):
        bl.evidence(model, precision=1e-7, seed=1)


def test_an_improper_posterior_is_not_handed_to_a_sampler():
    with pm.Model():
        x = pm.Flat("x")
        bl.Likelihood("peak on a plateau", pt.log(1e-9 + pt.exp(-(x**2))))
        with pytest.raises(bl.ConvergenceError, match="improper"):
            bl.infer(seed=1)

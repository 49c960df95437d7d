import itertools
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from answers import answer
from scipy import special, stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.backend.interpret import checks_as_zero_density, interpreted
from bayeslogic.beliefs.tables import Tables
from bayeslogic.inference.exact import eliminate

approx = lambda value: pytest.approx(value, rel=1e-9, abs=0)  # noqa: E731


def exact(model):
    return answer(eliminate, model)


def brute_force(model, supports):
    """Every joint state and its log weight, by PyMC's own evaluation."""
    values = [model.rvs_to_values[model[name]] for name in supports]
    logp = interpreted(values, checks_as_zero_density([model.logp()]))
    lists = [
        [np.reshape(s, shape) for s in itertools.product(states, repeat=int(np.prod(shape)))]
        for states, shape in supports.values()
    ]
    points = [dict(zip(supports, each, strict=True)) for each in itertools.product(*lists)]
    return points, np.array([logp(*point.values())[0] for point in points])


def chain(n):
    with pm.Model() as model:
        x = pm.Bernoulli("x0", 0.3)
        for i in range(1, n):
            x = pm.Bernoulli(f"x{i}", pt.switch(x, 0.9, 0.05))
    return model


def test_star():
    fit = exact(models.star_distance())
    likelihoods = stats.norm.pdf(120, [100, 200], 40)
    assert fit.odds("model == 'M1'") == approx(likelihoods[0] / likelihoods[1])
    assert fit.log_z == approx(np.log(likelihoods.mean()))


def test_no_unknowns():
    with pm.Model() as model:
        pm.Normal("y", 0, 2, observed=[1.0, 3.0])
    assert exact(model).log_z == approx(stats.norm.logpdf([1, 3], 0, 2).sum())


TABLE = np.arange(1.0, 19).reshape(3, 2, 3) / 10
MEANS = {
    "lookup": lambda k, z: pt.as_tensor(TABLE)[k, z[0], 1],
    "separated indices": lambda k, z: pt.as_tensor(TABLE)[k, :, z],
    "inner index": lambda k, z: pt.as_tensor(TABLE)[:, z, k],
    "neighbours": lambda k, z: z[1:] - 2 * z[:-1],
    "join": lambda k, z: pt.concatenate([z[::-1], pt.stack([k, k * z[0]])]),
    "chosen element": lambda k, z: z[k],
    "set": lambda k, z: pt.set_subtensor(z[1], k),
    "scatter": lambda k, z: pt.inc_subtensor(pt.zeros(2)[np.array([0, 1, 0])], z),
    "write at unknown": lambda k, z: pt.set_subtensor(z[k], 5),
    "dot": lambda k, z: TABLE[:, 0] @ z + k,
    "cumsum": lambda k, z: pt.cumsum(z),
    "unknown slice": lambda k, z: z[:k].sum(),
    "unknown mask": lambda k, z: pt.as_tensor(TABLE[0, 0])[z > 0].sum(),
    "fixed mask": lambda k, z: z[np.array([True, False, True])],
    "reshape": lambda k, z: pt.outer(z, z[:2]).reshape((2, 3)).max(axis=0),
    "softmax": lambda k, z: pt.special.softmax(1.0 * z, axis=0) * pt.logsumexp(z + 0.1 * k),
    "true plus true": lambda k, z: (z > 0).sum() + (k > 0) * 1.5,
    "argmax": lambda k, z: pt.argmax(z),
}


@pytest.mark.parametrize("kind", MEANS)
def test_agrees_with_brute_force(kind):
    with pm.Model() as model:
        k = pm.Categorical("k", [0.2, 0.5, 0.3])
        z = pm.Bernoulli("z", pt.as_tensor([0.2, 0.5, 0.9])[k] * np.array([1, 0.5, 0.8]))
        mean = pm.Deterministic("mean", MEANS[kind](k, z))
        mean_at = interpreted([k, z], [mean])
        shape = mean_at(1, np.ones(3, int))[0].shape
        pm.Normal("y", mean, 0.7, observed=np.random.default_rng(0).normal(1, 1, shape))
    points, logs = brute_force(model, {"k": (range(3), ()), "z": (range(2), (3,))})
    p, fit = special.softmax(logs), exact(model)
    means = [mean_at(*point.values())[0] for point in points]
    assert fit.log_z == pytest.approx(special.logsumexp(logs))
    assert fit.mean("z") == pytest.approx(p @ [point["z"] for point in points])
    assert fit.mean("mean") == pytest.approx(np.tensordot(p, means, 1))


def test_compound_distributions_agree_with_brute_force():
    with pm.Model() as model:
        n = pm.DiscreteUniform("n", 1, 4)
        k = pm.BetaBinomial("k", n=n, alpha=2, beta=3)
        t = pm.Truncated("t", pm.Poisson.dist(1.0 + k), lower=1, upper=3)
        pm.NormalMixture("y", [0.3, 0.7], pt.stack([k, t]), 1.0, observed=[0.5, 2.0])
        pm.MvNormal("v", pt.stack([n, k]), np.array([[1, 0.5], [0.5, 2]]), observed=[2.0, 1.0])
        pm.Categorical(
            "c", pt.as_tensor(special.softmax(TABLE[:, 0] ** 2, 1))[t - 1], observed=[0, 2]
        )
    supports = {"n": (range(1, 5), ()), "k": (range(5), ()), "t": (range(1, 4), ())}
    assert exact(model).log_z == pytest.approx(special.logsumexp(brute_force(model, supports)[1]))


def test_long_chain_and_long_propositions():
    fit = exact(chain(60))
    step = np.array([[0.95, 0.05], [0.1, 0.9]])
    assert fit.prob("x59", given="x0") == approx(np.linalg.matrix_power(step, 59)[1, 1])
    any_of = " or ".join(f"x{i}" for i in range(60))
    assert fit.prob(f"not ({any_of})") == approx(0.7 * 0.95**59)
    assert fit.prob("x0", given=any_of) == approx(0.3 / (1 - 0.7 * 0.95**59))
    count = fit.prob(" + ".join(f"x{i}" for i in range(60)) + " == 0")
    assert 0 < count.error < 1e-3
    assert abs(count - 0.7 * 0.95**59) < 4 * count.error


def test_hidden_markov_vector_does_not_underflow():
    y = np.random.default_rng(0).normal(3, 3, 500)
    step = np.log([[0.9, 0.1], [0.2, 0.8]])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=500)
        bl.Constraint("links", pt.as_tensor(step)[z[:-1], z[1:]].sum())
        pm.Normal("y", z, 1, observed=y)
    emitted = stats.norm.logpdf(y[:, None], [0, 1]) + np.log(0.5)
    forward = emitted[0]
    for row in emitted[1:]:
        forward = special.logsumexp(forward[:, None] + step, axis=0) + row
    fit = exact(model)
    assert fit.log_z == approx(special.logsumexp(forward))
    assert fit.log_z < -2000
    assert fit.mean("z[499]") == approx(special.softmax(forward)[1])
    assert np.abs(fit.draws("z").mean(axis=0) - fit.mean("z")).max() < 5 * 0.5 / np.sqrt(4000)


def test_lattice_written_as_one_scaled_sum():
    side = 8
    with pm.Model() as model:
        spin = 2 * pm.Bernoulli("up", 0.5, shape=(side, side)) - 1
        energy = -(spin[1:] * spin[:-1]).sum() - (spin[:, 1:] * spin[:, :-1]).sum()
        bl.Likelihood("boltzmann", -energy / 3)
    rows = np.array(list(itertools.product([-1, 1], repeat=side)))
    within = np.exp((rows[:, 1:] * rows[:, :-1]).sum(axis=1) / 3)
    total = within @ np.linalg.matrix_power(np.exp(rows @ rows.T / 3) * within, side - 1)
    assert exact(model).log_z == approx(np.log(total.sum()) - side**2 * np.log(2))


def test_conditioning_on_something_of_probability_below_the_smallest_float():
    with pm.Model() as model:
        a = pm.Bernoulli("a", 0.5)
        pm.Bernoulli("b", pt.switch(a, 0.25, 0.5))
        bl.Likelihood("data", -2000.0 * a)
    assert exact(model).prob("b", given="a") == approx(0.25)


def fifty():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=50)
        total = pm.Deterministic("total", z.sum())
        pm.Deterministic("root", pt.sqrt(total))
        pm.Deterministic("some", z.any())
        pm.Normal("y", total, 2, observed=25)
    return model


def test_sum_of_fifty_is_exact_before_and_after_saving():
    k = np.arange(51)
    weights = stats.binom.pmf(k, 50, 0.3) * stats.norm.pdf(25, k, 2)
    p, fit = weights / weights.sum(), exact(fifty())
    assert fit.log_z == approx(np.log(weights.sum()))
    stored = Tables.from_dataset(fit.belief.to_dataset(), fit.belief.draws())
    for each in (fit, replace(fit, belief=stored)):
        assert each.mean("root") == approx(p @ np.sqrt(k))
        assert each.prob("total > 40") == approx(p[41:].sum())
        assert each.prob("not some") == approx(p[0])
        assert each.prob("z[3]", given="total == 10") == approx(0.2)
        assert each.upper_limit("total", 0.9) == np.searchsorted(p.cumsum(), 0.9)
    assert (fit.draws("z").sum(axis=1) == fit.draws("total")).all()


def test_sum_of_scalars():
    with pm.Model() as model:
        pm.Deterministic("total", sum(pm.Bernoulli(f"x{i}", 0.3) for i in range(50)))
    assert exact(model).prob("total == 40") == approx(stats.binom.pmf(40, 50, 0.3))


def test_deterministic_with_too_many_values_is_drawn():
    weights = np.random.default_rng(0).random(40)
    with pm.Model() as model:
        pm.Deterministic("mass", (weights * pm.Bernoulli("z", 0.5, shape=40)).sum())
    above = exact(model).prob(f"mass > {weights.sum() / 2}")
    assert 0 < above.error < 1e-3
    assert abs(above - 0.5) < 4 * above.error


@pytest.mark.parametrize(("rate", "seen"), [(3, 2), (3, 6000), (1e5, 50_000)])
def test_unbounded_count(rate, seen):
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("n", rate), 0.5, observed=seen)
    fit = exact(model)
    assert fit.mean("n") == approx(seen + rate / 2)
    assert fit.log_z == approx(stats.poisson.logpmf(seen, rate / 2))


def test_far_component_of_a_prior_is_found():
    with pm.Model() as model:
        pm.Poisson("n", pt.switch(pm.Bernoulli("bright", 0.01), 900, 2))
    assert exact(model).mean("n") == approx(0.01 * 900 + 0.99 * 2)


def test_geometric_pulled_far_from_its_prior():
    with pm.Model() as model:
        pm.Normal("y", pm.Geometric("n", 0.5, shape=2), 3, observed=[700, 1])
    assert exact(model).mean("n[0]") == approx(700 - 9 * np.log(2))


def test_invalid_parameter_in_a_table():
    with pm.Model() as model:
        pm.Bernoulli("b", pt.as_tensor([0.5, 1.2])[pm.Bernoulli("a", 0.5, shape=3)])
    with pytest.raises(bl.ModelError, match=r"'b' has an invalid parameter where a\[0\] = 1"):
        exact(model)


def test_invalid_parameter_in_an_impossible_state_is_harmless():
    with pm.Model() as model:
        n = pm.DiscreteUniform("n", 1, 3)
        k = pm.Binomial("k", n, 0.5)
        pm.Bernoulli("b", k / n)
    assert exact(model).prob("b") == approx(0.5)


def test_index_outside_its_table():
    with pm.Model() as model:
        pm.Normal("y", pt.as_tensor([1.0, 2.0])[pm.Binomial("k", 2, 0.5)], observed=0)
    with pytest.raises(bl.ModelError, match="where k = 2: the rule is an index"):
        exact(model)


def test_undefined_likelihood():
    with pm.Model() as model:
        bl.Likelihood("data", pt.log(pm.Bernoulli("a", 0.5) - 0.5))
    with pytest.raises(bl.ModelError, match=r"'data'.*a = 0"):
        exact(model)


def test_unnamed_randomness_is_refused():
    with pm.Model() as model:
        pm.Deterministic("d", pm.Bernoulli("a", 0.5) + pm.Normal.dist())
    with pytest.raises(bl.ModelError, match="not part of the model"):
        exact(model)


def test_dense_models_are_refused():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=60)
        bl.Likelihood("pairs", 0.01 * z[:, None] * z)
    with pm.Model() as weighted:
        z = pm.Bernoulli("z", 0.5, shape=60)
        pm.Normal("y", (np.random.default_rng(0).random(60) * z).sum(), observed=3)
    with pm.Model() as long:
        pm.DiscreteUniform("k", 0, 10**12)
    for each in (model, weighted, long):
        with pytest.raises(bl.TooLargeError):
            exact(each)


def test_a_result_says_which_variables_are_known_only_by_draws():
    weights = np.random.default_rng(0).random(40)
    with pm.Model() as model:
        pm.Deterministic("total", (weights * pm.Bernoulli("z", 0.3, shape=40)).sum())
    fit = bl.infer(model, seed=1)
    assert fit.method == "exact, partly sampled"
    assert "independent draws (seed 1): total." in repr(fit)
    assert fit.mean("z[0]") == approx(0.3)
    assert fit.mean("total") == pytest.approx(0.3 * weights.sum(), abs=0.015)
    with pytest.raises(bl.InputError, match="further out than"):
        fit.upper_limit("total", prob=1 - 1e-9)

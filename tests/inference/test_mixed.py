import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayeslogic as bl
from bayeslogic.backend.program import Program
from bayeslogic.inference.mixed import Marginal
from bayeslogic.inference.truncation import first_reach
from bayeslogic.model.blueprint import Blueprint

Y = np.array([-1.2, 0.3, 2.5, 3.1, 0.1])


def sum_out(blueprint):
    return Marginal(blueprint, first_reach(blueprint))


def density(blueprint, names=None, gradient=False):
    """The sum of some of a blueprint's terms, as a function of its unknowns in order."""
    values = {name: rv.type() for name, rv in blueprint.free.items()}
    terms = blueprint.log_terms(values, {})
    total = sum(terms[name].sum() for name in names or terms)
    outputs = pt.grad(total, list(values.values())) if gradient else [total]
    program = Program(blueprint.shared)

    def evaluate(at):
        given = {value: np.asarray(at[name])[None] for name, value in values.items()}
        results, [is_faulty] = program.rows(outputs, given)
        return [-np.inf if is_faulty else result[0] for result in results]

    return evaluate


def change_point():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 1, 4)
        rate = pm.Gamma("rate", 2, 1, shape=2)
        mean = pm.Deterministic("mean", pt.switch(np.arange(5) < k, rate[0], rate[1]))
        pm.Poisson("y", mean, observed=pm.Data("counts", [4, 5, 0, 1, 0]))
    return model, {"rate": np.array([3.0, 0.7])}, {"k": (range(1, 5), ())}


def mixture():
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(3))
        mu = pm.Normal("mu", 0, 3, shape=3)
        pm.Normal("y", mu[pm.Categorical("z", w, shape=5)], 1, observed=Y)
    at = {"w": np.array([0.2, 0.3, 0.5]), "mu": np.array([-1.0, 0.5, 3.0])}
    return model, at, {"z": (range(3), (5,))}


def outliers_or_not():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        dirty = pm.Bernoulli("dirty", 0.4)
        bad = pm.Bernoulli("bad", 0.3 * dirty, shape=3)
        pm.Normal("y", mu, pt.switch(bad[np.array([2, 0, 1, 1, 0])], 4, 1), observed=Y)
        pm.Normal("other", mu, 2, observed=1.0)
    return model, {"mu": 0.4}, {"dirty": (range(2), ()), "bad": (range(2), (3,))}


def spike_and_slab():
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.3, shape=3)
        beta = pm.Normal("beta", 0, pt.switch(on, 2, 0.1))
        child = pm.Normal("child", beta.sum(), 1)
        bl.Constraint("not all", on.sum() < 3)
        pm.Normal("y", np.vander(Y, 3) @ beta + child, 1, observed=Y)
    return model, {"beta": np.array([0.1, 0.9, -0.2]), "child": 0.2}, {"on": (range(2), (3,))}


def moving_bounds():
    with pm.Model() as model:
        k = pm.Bernoulli("k", 0.3)
        x = pm.Uniform("x", 0, pt.switch(k, 5.0, 1.0))
        t = pm.TruncatedNormal("t", k, 1, lower=0)
        pm.Normal("y", x + t, 1, observed=Y)
    return model, {"x": 2.0, "t": 0.5}, {"k": (range(2), ())}


def hidden_markov():
    with pm.Model() as model:
        stay = pm.Beta("stay", 2, 2)
        z = [pm.Bernoulli("z0", 0.3)]
        for i in range(1, 7):
            z.append(pm.Bernoulli(f"z{i}", pt.switch(z[-1], stay, 0.2)))
        pm.Normal("y", 3 * pt.stack(z[2:]), 2, observed=Y)
    return model, {"stay": 0.8}, {f"z{i}": (range(2), ()) for i in range(7)}


def thinned():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Binomial("seen", pm.Poisson("n", rate), 0.4, observed=3)
    return model, {"rate": 2.5}, {"n": (range(60), ())}


@pytest.mark.parametrize(
    "problem",
    [change_point, mixture, outliers_or_not, spike_and_slab, moving_bounds, hidden_markov, thinned],
)
def test_agrees_with_brute_force(problem):
    model, at, supports = problem()
    original = Blueprint.of(model)
    marginal = sum_out(original)
    assert list(marginal.blueprint.free) == list(at)
    lists = [
        [np.reshape(s, shape) for s in itertools.product(states, repeat=int(np.prod(shape)))]
        for states, shape in supports.values()
    ]
    points = [at | dict(zip(supports, each, strict=True)) for each in itertools.product(*lists)]
    for roles in (lambda b: [*b.free, *b.constraints], lambda b: None):
        joint, summed = (density(b, roles(b)) for b in (original, marginal.blueprint))
        logs = np.array([joint(point)[0] for point in points])
        assert summed(at)[0] == pytest.approx(special.logsumexp(logs), abs=1e-6)

    step = {name: value + 1e-6 * (name != "w") for name, value in at.items()}
    gradients = density(marginal.blueprint, gradient=True)(at)
    slope = sum((g * (step[name] - at[name])).sum() for name, g in zip(at, gradients, strict=True))
    assert slope == pytest.approx(summed(step)[0] - summed(at)[0], rel=1e-3)

    n, p = 2000, special.softmax(logs)
    values = {name: np.broadcast_to(value, (n, *np.shape(value))) for name, value in at.items()}
    drawn = marginal.restore(values, np.random.default_rng(0))
    assert set(drawn) == {*original.free, *original.deterministics}
    listed = np.array([np.hstack([point[name] for name in supports]) for point in points])
    sample = np.column_stack([drawn[name] for name in supports])
    products, seen = (each[:, :, None] * each[:, None] for each in (listed, sample))
    mean = np.tensordot(p, products, 1)
    error = np.sqrt(np.tensordot(p, (products - mean) ** 2, 1) / n)
    assert (abs(seen.mean(axis=0) - mean) <= 5 * error + 1 / n).all()


def test_an_indicator_for_each_of_many_points():
    y = np.random.default_rng(0).normal(0, 2, 3000)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, 1 + 3 * pm.Bernoulli("bad", 0.25, shape=y.size), observed=y)
    expected = np.log(0.75 * stats.norm.pdf(y, 0.5) + 0.25 * stats.norm.pdf(y, 0.5, 4)).sum()
    summed = density(sum_out(Blueprint.of(model)).blueprint)({"mu": 0.5})[0]
    assert summed == pytest.approx(expected + stats.norm.logpdf(0.5))


def test_entangled_unknowns_are_refused():
    with pm.Model() as model:
        beta = pm.Normal("beta", shape=30)
        pm.Normal("y", (beta * pm.Bernoulli("on", 0.5, shape=30)).sum(), observed=1)
    with pytest.raises(bl.TooLargeError, match="entangled"):
        sum_out(Blueprint.of(model))


def test_mistyped_probability_is_refused():
    with pm.Model() as model:
        b = pm.Bernoulli("b", pt.switch(pm.Bernoulli("a", 0.5), 1.2, 0.5))
        pm.Normal("y", pm.Normal("mu") + b, observed=1)
    with pytest.raises(bl.ModelError, match="'b' has an invalid parameter where a = 1"):
        sum_out(Blueprint.of(model))

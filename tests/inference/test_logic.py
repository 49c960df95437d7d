"""The classic problems and the rules of probability, through the public interface."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeslogic as bl
from bayeslogic import models


def test_worked_answers():
    assert bl.infer(models.diagnostic_test()).prob("sick") == pytest.approx(0.045389, abs=5e-7)
    assert bl.infer(models.star_distance()).odds("model == 'M1'") == pytest.approx(6.5208, abs=5e-5)
    twice = models.diagnostic_test(0.001, 0.99, 0.05, results="++")
    assert bl.infer(twice).prob("sick") == pytest.approx(0.281832, abs=5e-7)
    assert bl.infer(models.hypotheses()).odds("hypothesis == 'accelerating'") == pytest.approx(8)
    roads = bl.infer(models.wet_roads())
    assert roads.prob("wet") == pytest.approx(0.097)
    assert roads.prob("rain", given="wet") == pytest.approx(0.09 / 0.097)


def test_rule_of_succession():
    fit = bl.infer(models.frequency())
    assert fit.method == "quadrature"
    assert fit.prob("next") == pytest.approx(57 / 402)
    assert fit.interval("frequency") == pytest.approx(stats.beta(57, 345).interval(0.9))


def test_contradiction_names_its_terms_and_no_others():
    with pm.Model() as model:
        a, b, c = (pm.Bernoulli(name, 0.5) for name in "ABC")
        bl.Constraint("A or B", a | b)
        bl.Constraint("certainly C", c)
        bl.Constraint("not A", pt.eq(a, 0))
        pm.Bernoulli("B seen", 1.0 * b, observed=0)
    with pytest.raises(bl.ContradictionError) as refusal:
        bl.infer(model)
    assert all(name in str(refusal.value) for name in ("'A or B'", "'not A'", "'B seen'"))
    assert "certainly C" not in str(refusal.value)


def test_impossible_condition():
    with pytest.raises(bl.ContradictionError, match="rain and not rain"):
        bl.infer(models.wet_roads()).prob("wet", given="rain and not rain")


def test_probability_above_one():
    with pm.Model() as model:
        pm.Bernoulli("seen", pt.switch(pm.Bernoulli("h", 0.5), 1.2, 0.3), observed=1)
    with pytest.raises(bl.ModelError, match="'seen' has an invalid parameter where h = 1"):
        bl.infer(model)


def test_an_unseen_proposition_is_not_a_confident_zero():
    with pm.Model() as model:
        pm.Bernoulli("z", 0.5, shape=40)
    assert repr(bl.infer(model).prob(lambda z: z.sum(axis=-1) == 40)).startswith("below 1/")


def test_all_significant_digits_are_shown():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mass", 1e5, 2e5), 0.005, observed=125000.015)
    assert "125000.015" in str(bl.infer(model).summary())


@st.composite
def networks(draw):
    """A random network of propositions, and its joint probabilities by direct multiplication."""
    n, rng = draw(st.integers(3, 7)), np.random.default_rng(draw(st.integers(0, 2**32)))
    states = np.array(list(itertools.product([0, 1], repeat=n)))
    joint, nodes = np.ones(len(states)), []
    with pm.Model() as model:
        for i in range(n):
            parents = rng.permutation(i)[: rng.integers(4)]
            table = rng.uniform(0.02, 0.98, (2,) * len(parents))
            nodes.append(pm.Bernoulli(f"x{i}", pt.as_tensor(table)[*(nodes[j] for j in parents)]))
            p = table[*states[:, parents].T]
            joint *= np.where(states[:, i], p, 1 - p)
        pm.Bernoulli("seen", pt.switch(nodes[-1], 0.9, 0.2), observed=1)
    joint *= np.where(states[:, -1], 0.9, 0.2)
    return model, states == 1, joint / joint.sum(), rng.permutation(n)[:3]


@settings(max_examples=25)
@given(networks())
def test_rules_of_probability(network):
    model, x, joint, (i, j, k) = network
    prob = bl.infer(model).prob
    a, b, c = f"(x{i} or not x{j})", f"(x{j} != x{k})", f"(x{i} or x{k})"
    a_holds, c_holds = x[:, i] | ~x[:, j], x[:, i] | x[:, k]
    both, same = prob(f"{a} and {b}", c), pytest.approx
    assert prob(a, c) == same(joint[a_holds & c_holds].sum() / joint[c_holds].sum())
    assert prob(a, c) + prob(f"not {a}", c) == same(1)
    assert both == same(prob(a, f"{b} and {c}") * prob(b, c))
    assert prob(f"{a} or {b}", c) == same(prob(a, c) + prob(b, c) - both)
    assert prob(a, b) == same(prob(b, a) * prob(a) / prob(b))


@pytest.mark.parametrize(
    ("position", "prior", "odds"),
    [
        (37, "jeffreys", 10.937),
        (37, "uniform", 0.99928),
        ((1, 44), "jeffreys", 1.0653),
        ((1, 44), "uniform", 0.0731),
    ],
)
def test_the_64_channel_line(public_data, position, prior, odds):
    signal = pd.read_csv(public_data / "other" / "spectral_line.csv")["T_mK"]
    none = bl.evidence(models.spectral_line(signal, None)).log_z
    line = bl.evidence(models.spectral_line(signal, position, prior=prior)).log_z
    assert none == pytest.approx(-87.373482, abs=1e-6)
    assert np.exp(line - none) == pytest.approx(odds, rel=5e-5, abs=5e-5)


def test_hubbles_table(public_data):
    table = pd.read_csv(public_data / "other" / "hubble1929.csv")
    for model in (models.hubble_constant(), models.hubble_constant(table.distance, table.velocity)):
        fit = bl.infer(model)
        assert fit.mean("H0") == pytest.approx(423.94, abs=0.005)
        truth = stats.t(23, 423.94, 42.15)
        assert fit.prob("400 < H0 < 500") == pytest.approx(
            truth.cdf(500) - truth.cdf(400), abs=1e-4
        )


def test_quadrature_and_summing_out_agree():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 1, 7)
        rate = pm.Gamma("rate", 2, 0.5)
        pm.Poisson("y", pt.switch(np.arange(8) < k, rate, 1.0), observed=[4, 3, 5, 2, 1, 0, 2, 1])
    exact, sampled = (bl.infer(model, method=method, seed=1) for method in ("quadrature", "nuts"))
    for proposition in ("k == 4", "rate > 3 and k < 4"):
        estimate = sampled.prob(proposition)
        assert abs(estimate - exact.prob(proposition)) < 4 * estimate.error


@pytest.mark.parametrize("factory", [models.star_distance, models.hubble_constant])
def test_saved_results_stay_exact(factory, tmp_path):
    fit = bl.infer(factory())
    proposition = "H0 > 700" if "H0" in fit.variables else "model == 'M1'"
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").prob(proposition) == fit.prob(proposition) > 0

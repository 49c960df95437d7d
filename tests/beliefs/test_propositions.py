import math

import numpy as np
import pytest
from handmade import mixed, posterior_of
from hypothesis import given
from hypothesis import strategies as st

import bayeslogic as bl

FIT = mixed(length=250)
x, v, rain, model = (FIT.draws(name) for name in ("x", "v", "rain", "model"))


@pytest.mark.parametrize(
    ("proposition", "truth"),
    [
        ("-1 < x < 1", abs(x) < 1),
        ("rain and not x > 0", (rain == 1) & (x <= 0)),
        ("v[0] + v[-1] > 2 * v['b']", v[:, 0] + v[:, 2] > 2 * v[:, 1]),
        ("model == 'M1' or rain", (model == 0) | (rain == 1)),
        ("model in ('M2',)", model == 1),
        (lambda x, rain: x > 0 and not rain, (x > 0) & (rain == 0)),
        (lambda x: math.sqrt(abs(x)) < 1, abs(x) < 1),
        (lambda x, rain: ~(x > 0) & (rain == 1), (x <= 0) & (rain == 1)),
        (lambda v: v[0] > v[1], v[:, 0] > v[:, 1]),
        (lambda v: v[:, 0] > v[:, 1], v[:, 0] > v[:, 1]),
        (lambda v: v.sum(axis=1) > 3, v.sum(axis=1) > 3),
        (lambda v: (v > 0).all(), (v > 0).all(axis=1)),
        (lambda x, v: x > v.min(), x > v.min(axis=1)),
        (lambda x, rain: x >= np.max([x, rain]), x >= rain),
        (lambda model: model == "M2", model == 1),
        (lambda x, cut=1: x > cut, x > 1),
        (lambda **all: all["x"] > 1, x > 1),
    ],
)
def test_meaning(proposition, truth):
    assert FIT.prob(proposition) == truth.mean()


def test_as_many_draws_as_elements_are_not_confused():
    values = np.random.default_rng(0).normal(size=(1, 50, 50))
    assert posterior_of({"w": values}).prob(lambda w: w[0] > 0) == np.mean(values[0, :, 0] > 0)


@pytest.mark.parametrize("proposition", [lambda x: x > 1, lambda x: math.exp(x) > math.e])
def test_functions_on_many_draws(proposition):
    fit = mixed(length=6000)
    assert fit.prob(proposition) == np.mean(fit.draws("x") > 1)


@pytest.mark.parametrize(
    ("proposition", "words"),
    [
        ("y > 0", "no variable 'y'"),
        ("model == 'm1'", "Choose from: M1, M2"),
        ("model in ('M1', 'M3')", "Choose from: M1, M2"),
        ("x == 'M1'", "is a number"),
        ("v > 0", "one element at a time"),
        ("v[3] > 0", "0 to 2"),
        ("v['d'] > 0", "a, b, c"),
        ("x", "not true or false"),
        ("1 < 2", "no variable"),
        ("sqrt(x) > 1", "NaN"),
        ("__import__('os')", "__import__"),
        (True, "Put it in quotes"),
        (lambda y: y > 0, "no variable 'y'"),
        (lambda model: model == "m1", "Choose from: M1, M2"),
        (lambda model: model == 0, "Choose from: M1, M2"),
        (lambda x: x, "not one True or False"),
        (lambda v: v > 0, "not one True or False"),
        (lambda x: x > x.mean(), "mixes draws"),
        (lambda v: v[:, 0] > v[:, 0].mean(), "one draw"),
        (lambda x: math.sqrt(x) > 1, "ValueError"),
    ],
)
def test_refusals(proposition, words):
    with pytest.raises(bl.InputError, match=words):
        FIT.prob(proposition)


def test_a_statement_need_only_make_sense_where_its_condition_holds():
    assert FIT.prob("sqrt(x) > 1", given="x > 0") == np.mean(x[x > 0] > 1)


def test_impossible_condition_is_named():
    with pytest.raises(bl.ContradictionError, match=r"No draw, of 1000, .*'rain and not rain'"):
        FIT.odds("x > 0", given="rain and not rain")


CLAIMS = st.recursive(
    st.sampled_from(["rain", "x > 0.3", "v[1] < 1", "model == 'M1'"]),
    lambda inner: st.one_of(
        st.builds("not ({})".format, inner),
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
    max_leaves=4,
)


@given(CLAIMS, CLAIMS)
def test_sum_and_product_rules(a, b):
    p, both = FIT.prob, f"({a}) and ({b})"
    assert p(a) + p(f"not ({a})") == pytest.approx(1)
    assert p(f"({a}) or ({b})") == pytest.approx(p(a) + p(b) - p(both))
    if p(b) > 0:
        assert p(both) == pytest.approx(p(a, given=b) * p(b))

"""Simulated data follow the model."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models, shapes

TRUTH = {"peak1_yield": 200, "peak1_position": 5, "peak1_width": 1e-3, "background_yield": 100}


def line(data):
    return models.spectral_fit(data, [5], background="flat")


def test_events_are_a_poisson_number_in_random_order():
    model = line(bl.Events([], range=(0, 10), exclude=(6, 8), label="mass", unit="GeV"))
    sets = [bl.simulate(model, TRUTH, seed=seed) for seed in range(400)]
    lengths = np.array([len(each) for each in sets])
    assert lengths.mean() == pytest.approx(280, abs=4 * np.sqrt(280 / 400))
    assert lengths.var() == pytest.approx(280, rel=4 * np.sqrt(2 / 400))
    first = np.concatenate([each.values[:50] for each in sets])

    def cdf(x):
        return (200 * stats.norm.cdf(x, 5, 1e-3) + 10 * (x - np.clip(x - 6, 0, 2))) / 280

    assert stats.kstest(first, cdf).pvalue > 1e-3
    assert (sets[0].unit, sets[0].intervals.tolist()) == ("GeV", [[0, 6], [8, 10]])
    assert bl.simulate(model, TRUTH, seed=0).difference(sets[0]) is None


def test_counts_and_measurements_keep_their_layout():
    like = bl.Counts([0, 0, 0, 0], [0, 4, 6, 7, 10], exclude=(6, 7), live_time=3.0)
    counts = bl.simulate(line(like), TRUTH | {"background_yield": 1e10}, seed=1)
    assert abs(counts.counts - [4e9, 2e9, 3e9]).max() < 4 * np.sqrt(4e9)
    assert (counts.live_time, like.counts.sum()) == (3.0, 0)
    like = bl.Measurements(np.linspace(0, 10, 4000), np.zeros(4000))
    points = bl.simulate(line(like), TRUTH | {"peak1_yield": 0, "noise": 2}, seed=1)
    assert stats.kstest(points.y, stats.norm(10, 2).cdf).pvalue > 1e-3
    assert points.sigma is None


def test_what_is_left_out_comes_from_the_normalised_prior():
    with pm.Model() as model:
        mean, x = pm.Normal("mean", 0, 1), pm.Data("x", np.ones(2))
        pair = pm.Normal("pair", mean, 1, shape=2, transform=pm.distributions.transforms.ordered)
        bl.Constraint("small", pair[1] < mean + 1)
        pm.Normal("y", pair * x, 1e-9, observed=np.zeros(2))
    y = np.array([bl.simulate(model, {"mean": 50}, seed=seed) for seed in range(300)])
    assert (y[:, 0] < y[:, 1]).all()
    larger = stats.kstest(y[:, 1] - 50, lambda z: (stats.norm.cdf(z) / stats.norm.cdf(1)) ** 2)
    assert larger.pvalue > 1e-3
    pm.set_data({"x": np.full(2, 3.0)}, model=model)
    assert bl.simulate(model, {"pair": [1, 2]}) == pytest.approx([3, 6])


def test_changed_data_reach_a_spectrum():
    with pm.Model() as model:
        size = pm.Data("time", 1.0) * pm.HalfNormal("rate")
        bl.Spectrum("s", {"a": size * shapes.Uniform()}, observed=bl.Counts([0]))
    bl.simulate(model, {"rate": 1e6})
    pm.set_data({"time": 2.0}, model=model)
    assert bl.simulate(model, {"rate": 1e6}, seed=1).counts == pytest.approx([2e6], rel=0.01)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"peak1_yeild": 1}, "Did you mean 'peak1_yield'"),
        ({"peak1_yield": [1, 2]}, "one finite number"),
        ({"peak1_yield": np.nan}, "one finite number"),
        ({"peak1_width": -1}, "not valid"),
        ({"background_yield": -100}, "negative"),
        ({"peak1_yield": 1e12}, "at most"),
    ],
)
def test_refusal(values, message):
    with pytest.raises(bl.BayesLogicError, match=message):
        bl.simulate(line(bl.Events([], range=(0, 10))), TRUTH | values)


def test_what_cannot_be_drawn_is_named():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mean"), 1, observed=0.0)
    with pytest.raises(bl.ModelError, match="'mean' cannot be drawn"):
        bl.simulate(model)
    with model:
        bl.Likelihood("extra", -(model["mean"] ** 2))
    with pytest.raises(bl.ModelError, match="'extra' is a Potential"):
        bl.simulate(model, {"mean": 0})

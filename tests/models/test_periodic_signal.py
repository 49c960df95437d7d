import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from families.integrals import edges, integrate, log_jeffreys
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor.compile.mode import Mode
from scipy import stats

import bayeslogic as bl
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.wording import Wording
from bayeslogic.models import periodic_signal

T = np.sort(np.random.default_rng(0).uniform(0, 30, 40))
NOISE = np.random.default_rng(1).normal(size=40)
DATA = bl.Measurements(T, NOISE, 1.0)


def cosine(period, phase):
    return np.cos(2 * np.pi * (T - T.mean()) / period + phase)


def priors(model):
    return Wording(Blueprint.of(model)).priors()


def drawn(graphs, count=20):
    return pm.draw(graphs, count, random_seed=0, mode=Mode("py", None))


def two_instruments(t, y, sigma):
    return {"a": bl.Measurements(t[::2], y[::2], sigma), "b": bl.Measurements(t[1::2], y[1::2])}


def test_the_odds_of_a_weak_sinusoid_match_a_grid():
    y = 100 + 0.8 * cosine(5, 1) + NOISE
    centred, spread, count = y - y.mean(), y.std(), len(y)

    def none(noise, wave_sum=0.0, misfit=centred @ centred):
        ratio = (10 * spread / noise) ** 2
        misfit = (misfit - wave_sum**2 / (count + 1 / ratio)) / noise**2
        constant = count * np.log(2 * np.pi * noise**2) + np.log1p(count * ratio)
        return log_jeffreys(noise, 1e-9 * spread, 10 * spread) - (misfit + constant) / 2

    def one(period, phase, amplitude, noise):
        unit = cosine(period[..., None], phase[..., None])
        misfit = centred @ centred - 2 * amplitude * (unit @ centred)
        misfit = misfit + amplitude**2 * (unit**2).sum(-1)
        prior = log_jeffreys(period, 3, 10) + stats.halfcauchy.logpdf(amplitude, scale=noise)
        return none(noise, amplitude * unit.sum(-1), misfit) + prior - np.log(2 * np.pi)

    noises = edges(0.4, 2.5, 4)
    grid = integrate(one, edges(3, 10, 10), edges(-np.pi, np.pi, 4), edges(0, 3, 3), noises)
    data = bl.Measurements(T, y)
    odds = bl.compare({n: periodic_signal(data, int(n), periods=(3, 10)) for n in "01"}, seed=0)
    assert odds.evidences["0"].log_z == pytest.approx(integrate(none, noises).log_z, abs=0.002)
    assert odds.evidences["1"].log_z == pytest.approx(grid.log_z, abs=4 * odds.evidences["1"].error)


@settings(max_examples=8)
@given(
    st.sampled_from([(0, "sinusoid", "none"), (1, "sinusoid", "none"), (2, "orbit", "quadratic")]),
    st.sampled_from([0.7, None]),
    *[st.floats(-9, 9).map(lambda power: 10**power)] * 2,
    *[st.floats(-2.5e6, 2.5e6)] * 2,
)
def test_units_and_origins_leave_the_evidence_alone(form, sigma, day, unit, origin, zero):
    """The evidence is the mean likelihood of prior draws, and each of those stays the same."""

    def likelihoods(t, y, sigma):
        model = periodic_signal(two_instruments(t, y, sigma), form[0], form[1], trend=form[2])
        return drawn(pm.logp(model["y"], model.rvs_to_values[model["y"]], warn_rvs=False).sum())

    y = 2 * cosine(5, 1) + NOISE
    moved = likelihoods(day * (T + origin), unit * (y + zero), sigma and unit * sigma)
    assert moved + len(T) * np.log(unit) == pytest.approx(likelihoods(T, y, sigma), rel=1e-5)


@pytest.mark.parametrize("sigma", [1.0, None])
def test_the_priors_of_a_signal_do_not_look_at_it(sigma):
    quiet, loud = (
        priors(periodic_signal(bl.Measurements(T, NOISE + size * cosine(3, 1), sigma), 1, "orbit"))
        for size in (0, 50)
    )
    assert {name for name in quiet if quiet[name] != loud[name]} == {
        "offset",
        "jitter" if sigma else "noise",
    }
    assert quiet["signal1_amplitude"] == f"HalfCauchy({'1' if sigma else 'noise'})"


def test_default_periods_start_at_nyquists_limit_and_ignore_close_pairs():
    even, pairs = np.arange(51.0), np.r_[0:101:10, 1e-6 + np.r_[0:100:10]]
    found = [priors(periodic_signal(bl.Measurements(t, np.sin(t)))) for t in (even, pairs)]
    assert found[0]["signal1_period"] == "Jeffreys(lower=2, upper=100)"
    assert found[1]["signal1_period"] == "Jeffreys(lower=0.01, upper=200)"


def test_a_signal_with_its_own_prior_keeps_its_number_and_the_others_are_sorted():
    own = {"signal2_period": 1000.0, "eccentricity": pm.Beta.dist(50, 50), "amplitude": 3}
    model = periodic_signal(DATA, 3, "orbit", priors=own)
    first, known, last = drawn([model[f"signal{i}_period"] for i in "123"])
    assert np.all(first < last)
    assert np.all(known == 1000)
    words = priors(model)
    assert words["signal2_eccentricity"] == words["unsorted_eccentricity"] == "Beta(50, 50)"
    assert {words[f"signal{i}_amplitude"] for i in "123"} == {"fixed at 3"}
    assert "offset" in priors(periodic_signal(DATA, 0, "orbit", priors={"eccentricity": 0.1}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": (T, NOISE)}, "but got tuple"),
        ({"data": {}}, "but got dict"),
        ({"data": {1: DATA}}, "name is text"),
        ({"data": {u: bl.Measurements(T, NOISE, unit=u) for u in "sd"}}, "one unit"),
        ({"data": bl.Measurements([1, 1, 2, 2], [1, 2, 3, 4])}, "3 different times"),
        ({"data": bl.Measurements(T, 3 + 2 * T), "trend": "linear"}, "no scatter"),
        ({"signals": 1.5}, "whole number"),
        ({"kind": "orbits"}, "Did you mean 'orbit'"),
        ({"trend": True}, "Choose from: none, linear"),
        ({"periods": (0, 5)}, "positive"),
        ({"periods": (5, 2)}, "low < high"),
        ({"priors": {"eccentricity": 0.1}}, "no parameter 'eccentricity'"),
        ({"priors": {"signal2_period": 4.0}}, "no parameter 'signal2_period'"),
        ({"priors": {"period": -1}, "signals": 2}, "must be positive"),
        ({"priors": {"eccentricity": (0, 1.2)}, "kind": "orbit"}, "from 0 to below 1"),
        ({"priors": {"eccentricity": pm.Normal.dist(0, 0.1)}, "kind": "orbit"}, "gives others"),
        ({"priors": {"period": lambda name: 1 / pm.Uniform("f")}, "signals": 2}, "one plain"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(bl.InputError, match=message):
        periodic_signal(**{"data": DATA} | arguments)


def test_too_many_signals_are_refused():
    with pytest.raises(bl.TooLargeError, match="10 signals"):
        periodic_signal(DATA, 11)


TRUE = {"1_period": 4.1, "1_amplitude": 6, "2_period": 9.7, "2_amplitude": 9, "2_phase": 1}


@pytest.fixture(scope="module")
def fit():
    """The first phase lies on the cut at pi, and must stay an angle in a copy of the model."""
    y = 6 * cosine(4.1, np.pi) + 9 * cosine(9.7, 1) + 0.5 * T + 70 * (np.arange(40) % 2) + NOISE
    model = periodic_signal(two_instruments(T, y, 0.8), 2, periods=(3, 12), trend="linear")
    return bl.infer(model.copy(), seed=0)


def test_two_signals_are_recovered_in_order_of_period(fit):
    true = {f"signal{name}": value for name, value in TRUE.items()} | {"slope": 0.5}
    for name, value in true.items():
        assert fit.mean(name) == pytest.approx(value, abs=4 * fit.sd(name))
        assert fit.sd(name) < 0.1 * value
    assert 0.02 < fit.prob("signal1_phase > 0") < 0.98
    assert abs(fit.mean("signal1_phase")) == pytest.approx(np.pi, abs=0.15)
    summary = str(fit.summary())
    assert "unsorted" not in summary and "several modes" not in summary
    assert summary.count("Jeffreys(lower=3, upper=12)") == 2


def test_the_plot_folds_each_signal_alone_and_survives_saving(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    live, loaded = fit.plot(), bl.load(tmp_path / "fit.nc").plot("periods")
    for figure in (live, loaded):
        figure.draw_without_rendering()
    for folded, period in zip(loaded.axes[2::3], (4.1, 9.7), strict=True):
        curve, *points, _ = folded.lines
        x, y = np.hstack([line.get_data() for line in points]).astype(float)
        assert len(x) == len(T)
        assert np.std(y - np.interp(x, *curve.get_data())) < 1.2
        assert np.ptp(curve.get_ydata()) == pytest.approx(12 if period < 5 else 18, abs=1.5)
    assert [axes.get_title() for axes in live.axes] == [axes.get_title() for axes in loaded.axes]
    assert loaded.axes[0].get_xscale() == "log"
    assert "signal2_period" in [axes.get_title().split()[0] for axes in fit.plot("marginals").axes]
    plt.close("all")


def test_without_a_signal_there_is_no_plot_of_periods():
    with pytest.raises(bl.InputError, match="with a signal"):
        bl.infer(periodic_signal(DATA, 0)).plot("periods")

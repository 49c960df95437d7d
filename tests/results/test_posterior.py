import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from handmade import mixed, posterior_of, spectrum
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import bayeslogic as bl
from bayeslogic.beliefs.belief import Variable
from bayeslogic.digits import measured

FIT = mixed(checks={"ess": 3900.2, "r_hat": 1.001, "tree_depth": 4})


def stratified(distribution, size=4000):
    draws = distribution.ppf((np.arange(size) + 0.5) / size)
    return np.random.default_rng(0).permutation(draws).reshape(4, -1)


def test_moments_intervals_and_limits_match_the_distribution():
    fit = posterior_of({"rate": stratified(stats.expon())})
    assert type(fit.mean("rate")) is float
    assert (fit.mean("rate"), fit.sd("rate")) == pytest.approx((1, 1), abs=0.01)
    assert fit.interval("rate", prob=0.8) == pytest.approx((0.10536, 2.30259), abs=0.005)
    assert fit.interval("rate", prob=0.9, kind="hdi") == pytest.approx((0, 2.30259), abs=0.005)
    assert fit.upper_limit("rate", prob=0.9) == pytest.approx(2.30259, abs=0.005)
    assert fit.lower_limit("rate", prob=0.9) == pytest.approx(0.10536, abs=0.005)


def test_elements_by_position_and_label():
    assert FIT.mean("v") == pytest.approx([0, 1, 2], abs=0.07)
    assert FIT.mean("v[2]") == FIT.mean("v[-1]") == FIT.mean("v['c']") == FIT.mean("v")[2]
    assert FIT.interval("v[1]", kind="hdi")[0] == FIT.interval("v", kind="hdi")[0][1]
    assert FIT.draws("v").shape == (4000, 3)
    assert FIT.probabilities("model")["M1"] == FIT.prob("model == 'M1'")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: FIT.mean("rian"), "Did you mean 'rain'"),
        (lambda: FIT.mean("v[3]"), "0 to 2"),
        (lambda: FIT.mean("v['d']"), "a, b, c"),
        (lambda: FIT.mean("v[0:2]"), "whole number"),
        (lambda: FIT.mean("x[0]"), "fewer indices"),
        (lambda: FIT.mean("model"), "names, not numbers"),
        (lambda: FIT.probabilities("x"), "discrete"),
        (lambda: FIT.interval("x", prob=90), "fraction"),
        (lambda: FIT.interval("x", prob=1), "strictly"),
        (lambda: FIT.interval("x", kind="hpd"), "eti, hdi"),
        (lambda: FIT.interval("x", prob=0.9999), "4000 draws resolve"),
        (lambda: FIT.upper_limit("x", prob=1 - 3e-7), "4000 draws resolve"),
        (lambda: FIT.signal_probability(), "Spectrum"),
    ],
)
def test_refusals(ask, words):
    with pytest.raises(bl.InputError, match=words):
        ask()


@pytest.mark.parametrize("condition", [None, "x > -0.5"])
def test_error_of_a_probability_is_its_scatter_in_correlated_chains(condition):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, np.sqrt(1 - 0.9**2), (150, 4, 1100))
    chains = signal.lfilter([1], [1, -0.9], noise)[..., 100:]
    truth = stats.norm.sf(0.5) / (stats.norm.sf(-0.5) if condition else 1)
    answers = [posterior_of({"x": x}).prob("x > 0.5", given=condition) for x in chains]
    assert 0.8 < np.sqrt(np.mean([((p - truth) / p.error) ** 2 for p in answers])) < 1.25


def test_what_no_draw_satisfies_is_not_a_confident_zero():
    assert FIT.prob("x > 9") == 0
    assert repr(FIT.prob("x > 9")) == f"{FIT.odds('x > 9')}" == "below 1/4000"
    assert repr(FIT.prob("x < 9")) == "above 1 - 1/4000"
    assert repr(FIT.odds("x < 9")) == "above 4000"


def test_estimates_are_floats_that_survive_other_processes():
    p, odds = FIT.prob("rain"), pickle.loads(pickle.dumps(FIT.odds("rain")))
    assert odds == pytest.approx(p / (1 - p))
    assert odds.error == pytest.approx(p.error / (1 - p) ** 2)
    assert json.loads(json.dumps(p)) == p


@given(st.integers(-25, 15), st.floats(1, 10), st.floats(-1e9, 1e9))
def test_digits_shown_resolve_the_error_at_any_scale(power, mantissa, ratio):
    error = mantissa * 10.0**power
    value, shown_error = map(float, measured(ratio * error, error).split(" ± "))
    assert abs(value - ratio * error) <= 0.051 * error
    assert shown_error == pytest.approx(error, rel=0.051)


def test_summary_keeps_the_digits_that_matter():
    fit = posterior_of({"mass": stratified(stats.norm(125000.015, 0.005))})
    assert "125000.0150  0.0050" in str(fit.summary())


def test_summary_shows_priors_states_and_checks():
    text = repr(FIT)
    for words in ("Normal(0, 10)", "model == 'M2'", "v['b']", "R-hat 1.001", "tree depth 4"):
        assert words in text
    record = json.loads(json.dumps(FIT.summary().to_dict(), allow_nan=False))
    assert record["parameters"]["x"]["sd"] == FIT.sd("x") == FIT.summary().table.loc["x", "sd"]
    assert record["parameters"]["model"]["probabilities"]["M1"] == FIT.prob("model == 'M1'")
    assert record["priors"]["v"] == "Normal(0, 10)"


def test_long_vectors_are_abridged_only_for_display():
    summary = posterior_of({"w": np.random.default_rng(0).normal(size=(1, 200, 500))}).summary()
    assert len(str(summary).splitlines()) < 20
    assert "w[499]" in str(summary)
    assert len(summary.table) == 500


def test_constant_and_infinite_variables_are_summarised():
    fit = posterior_of({"one": np.ones((1, 200)), "far": np.full((1, 200), np.inf)})
    parameters = fit.summary().to_dict()["parameters"]
    assert (parameters["one"]["sd"], parameters["far"]["mean"]) == (0, None)


def test_separate_modes_are_pointed_out():
    x, rain = FIT.belief.draws()["x"], FIT.belief.draws()["rain"]
    fit = posterior_of({"two": x + 20 * rain, "one": x, "wide": stratified(stats.cauchy())})
    assert "several modes in two," in str(fit)


def test_users_text_is_escaped_in_html():
    variables = {"<b>x": Variable(prior="<script>")}
    html = posterior_of({"<b>x": np.ones((1, 200))}, variables)._repr_html_()
    assert "<script>" not in html
    assert "&lt;b&gt;x" in html


@pytest.mark.parametrize(
    ("p_value", "words"), [(0.4, "describes"), (0.005, "doubtful"), (0.0, "does not describe")]
)
def test_goodness_of_fit_comes_first(p_value, words):
    fit = mixed(spectra={"s": spectrum(p_value=p_value)})
    assert words in str(fit.summary()).splitlines()[0]


def test_signal_probability_of_events_and_bins():
    fit = mixed(spectra={"e": spectrum(samples=2000), "c": spectrum("counts", samples=2000)})
    peak = stats.norm(5, 0.4)
    rate = 300 * peak.pdf(fit.spectra["e"].data.values)
    assert fit.signal_probability(spectrum="e") == pytest.approx(rate / (rate + 100), abs=0.003)
    count = 300 * np.diff(peak.cdf(np.linspace(0, 10, 41)))
    assert fit.signal_probability("background", "c") == pytest.approx(25 / (count + 25), abs=0.003)
    with pytest.raises(bl.InputError, match="several spectra"):
        fit.signal_probability()
    with pytest.raises(bl.InputError, match="Did you mean 'signal'"):
        fit.signal_probability("signl", "e")


def test_idata_has_labels_and_suits_arviz():
    import arviz_stats

    assert list(FIT.idata["posterior"]["site"].values) == ["a", "b", "c"]
    assert arviz_stats.summary(FIT.idata, var_names="x").loc["x", "ess_bulk"] > 3000


def test_results_load_no_plotting_or_arviz():
    code = "import sys, bayeslogic.results.comparison; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "bayeslogic.results.posterior" in loaded
    assert not {"matplotlib", "arviz", "arviz_stats", "pymc"} & set(loaded.split())

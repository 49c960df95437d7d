"""A spectrum as an observed variable: in copies of its model, and in PyMC's and ArviZ's tools."""

import arviz as az
import cloudpickle
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from graphs import log_likelihood, pointwise
from scipy import stats

import bayeslogic as bl
from bayeslogic import shapes
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.lifting import Lifting

RNG = np.random.default_rng(0)
EDGES = np.linspace(0, 10, 21)
EVENTS = bl.Events(np.append(RNG.normal(4, 0.5, 100), RNG.uniform(0, 10, 300)), range=(0, 10))
COUNTS = bl.Counts(np.histogram(EVENTS.values, EDGES))
POINTS = bl.Measurements(EDGES, 100 * stats.norm.pdf(EDGES, 4, 0.5) + RNG.normal(30, 3, 21), 3)
KINDS = pytest.mark.parametrize("data", [EVENTS, COUNTS, POINTS], ids=lambda data: data.item)
# PyMC's tools give the same numbers without waiting for a compiler.
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
TRUTH = {"n": 100.0, "b": 300.0, "mean": 4.0}


def line(data):
    with pm.Model() as model:
        peak = shapes.Gaussian(pm.Uniform("mean", 3, 5), pm.Data("width", 0.5))
        flat = pm.HalfNormal("b", 500) * shapes.Uniform()
        parts = {"signal": pm.HalfNormal("n", 500) * peak, "background": flat}
        bl.Spectrum("s", parts, observed=data)
    return model


def terms(data, values, n, b, mean, width=0.5):
    """The log likelihood of each event, bin or point, by SciPy."""
    peak = stats.truncnorm(-mean / width, (10 - mean) / width, mean, width)
    if isinstance(data, bl.Counts):
        return stats.poisson.logpmf(values, n * np.diff(peak.cdf(EDGES)) + b / 20)
    if isinstance(data, bl.Measurements):
        return stats.norm.logpdf(values, n * peak.pdf(EDGES) + b / 10, 3)
    places = np.log((n * peak.pdf(values) + b / 10) / (n + b))
    return places + stats.poisson.logpmf(len(values), n + b) / len(values)


def assert_likelihood(model, expected, **unknowns):
    np.testing.assert_allclose(pointwise(model, **unknowns), expected, rtol=1e-10)
    assert log_likelihood(model, **unknowns) == pytest.approx(np.sum(expected), rel=1e-10)


@KINDS
@pytest.mark.parametrize(
    "copied", [lambda m: m, pm.Model.copy, lambda m: cloudpickle.loads(cloudpickle.dumps(m))]
)
def test_a_copy_has_the_likelihood_of_its_original(data, copied):
    assert_likelihood(copied(line(data)), terms(data, data.observations, **TRUTH), **TRUTH)


@KINDS
def test_interventions_and_new_settings_reach_the_likelihood(data):
    model = pm.do(line(data), {"n": 70.0})
    pm.set_data({"width": 0.8}, model=model)
    assert_likelihood(model, terms(data, data.observations, 70, 250, 4.2, 0.8), b=250, mean=4.2)


@pytest.mark.parametrize("data", [EVENTS, COUNTS, bl.Events([], range=(0, 10))])
def test_an_intervention_cannot_make_the_density_negative(data):
    model = pm.do(line(data), {"n": -200.0})
    assert pointwise(model, **TRUTH).sum() == log_likelihood(model, **TRUTH) == -np.inf


def test_billions_of_counts_keep_their_digits():
    model = line(bl.Counts([3_000_000_000], [0, 10]))
    assert_likelihood(model, [-0.5 * np.log(2 * np.pi * 3e9)], n=1e9, b=2e9, mean=4)


def test_no_events_keep_their_chance():
    assert_likelihood(line(bl.Events([], range=(0, 10))), [-400], **TRUTH)


@KINDS
def test_other_values_can_be_observed(data):
    values = 10 - data.values if data is EVENTS else data.observations[::-1]
    model = pm.observe(line(data), {"s": values})
    assert_likelihood(model, terms(data, values, **TRUTH), **TRUTH)
    with pytest.raises(bl.DataError, match="same data"):
        bl.compare({"old": line(data), "new": model})
    structures = {Lifting(Blueprint.of(m)).fingerprint().digest for m in (line(data).copy(), model)}
    assert len(structures) == 1


def test_values_that_cannot_be_the_data_are_refused():
    with pytest.raises(bl.DataError, match="must lie in the range"):
        bl.infer(pm.observe(line(EVENTS), {"s": EVENTS.values + 1}))
    with pytest.raises(bl.DataError, match="zero or more"):
        pm.observe(line(COUNTS), {"s": -COUNTS.observations}).logp()
    with pytest.raises(ValueError, match="shape"):
        pm.observe(line(EVENTS), {"s": EVENTS.values[1:]})
    with line(POINTS) as model:
        changing = pm.observe(model, {"s": pm.Data("y", POINTS.y)})
    with pytest.raises(bl.ModelError, match="fixed numbers"):
        bl.infer(changing)


def test_new_values_are_not_paired_with_points_that_were_sorted():
    model = line(bl.Measurements(POINTS.x[::-1], POINTS.y[::-1], 3))
    assert_likelihood(model.copy(), terms(POINTS, POINTS.y, **TRUTH), **TRUTH)
    with pytest.raises(bl.DataError, match="out of order"):
        bl.infer(pm.observe(model, {"s": POINTS.y[::-1] + 1}))


def test_compare_sees_the_data_of_a_copy():
    fewer = line(bl.Events(EVENTS.values[:30], range=(0, 10)))
    for copied in (fewer.copy(), pm.do(fewer, {"b": 30.0})):
        with pytest.raises(bl.DataError, match="30 against 400"):
            bl.compare({"a": copied, "b": line(EVENTS)})


def test_a_copy_is_fitted_judged_and_simulated():
    fit = bl.infer(model := line(EVENTS).copy(), seed=1)
    assert fit.compression_error is not None and "The model describes" in repr(fit)
    signal = fit.mean("n") * stats.norm.pdf(EVENTS.values, fit.mean("mean"), 0.5)
    shares = signal / (signal + fit.mean("b") / 10)
    np.testing.assert_allclose(fit.signal_probability(), shares, atol=0.02)
    plt.close(fit.plot())
    moved = pm.do(model, {"mean": 7.0, "b": 0.0})
    assert bl.simulate(moved, {"n": 1e4}, seed=1).values.mean() == pytest.approx(7, abs=0.02)


def test_the_data_of_a_copy_cannot_be_counted_twice():
    model = line(EVENTS).copy()
    with pytest.raises(bl.InputError, match="counted twice"):
        bl.infer(model, prior=bl.infer(model, seed=1))


def test_formulas_and_detectors_follow_an_intervention():
    def blurred(rate, blur, edge):
        with pm.Model() as model:
            rate, blur, edge = rate("rate"), blur("blur"), edge("edge")
            shape = shapes.Function(lambda x: pt.exp(-rate * x))
            parts = {"a": 400 * shape, "b": 50 * shapes.Smeared(shapes.Gaussian(4, 0.3), blur)}
            bl.Spectrum("s", parts, observed=COUNTS, efficiency=lambda x: pt.sigmoid(x - edge))
        return model

    free = cloudpickle.loads(cloudpickle.dumps(blurred(*[pm.HalfNormal] * 3)))
    fixed = blurred(lambda _: 0.2, lambda _: 0.4, lambda _: 1.0)
    assert_likelihood(pm.do(free, {"rate": 0.2, "blur": 0.4}), pointwise(fixed), edge=1.0)


def flat(declare=pm.Gamma):
    """The posterior of b is a gamma distribution."""
    with pm.Model() as model:
        b = declare("b", 2.0, 0.01)
        bl.Spectrum("s", {"a": getattr(b, "values", b) * shapes.Uniform()}, observed=COUNTS)
    return model


def test_a_spectrum_may_use_variables_with_dims():
    fit = bl.infer(flat(pmd.Gamma))
    assert fit.spectra["s"].predict()["expected"].sum("bin").mean() == pytest.approx(398, abs=10)


def test_only_a_deterministic_may_use_the_variable():
    with flat() as model:
        pm.Deterministic("excess", model["s"].sum() - model["b"])
        assert bl.infer().mean("excess") == pytest.approx(400 - 402 / 1.01, abs=1e-3)
        pm.Normal("echo", model["s"][0], 1, observed=3)
        with pytest.raises(bl.ModelError, match="Only a Deterministic"):
            bl.infer()


def test_sequential_monte_carlo_gives_the_evidence_with_its_constants():
    trace = pm.sample_smc(500, model=flat(), chains=1, random_seed=1, progressbar=False, **QUICK)
    exact = stats.nbinom.logpmf(400, 2, 0.01 / 1.01)
    exact += stats.multinomial.logpmf(COUNTS.counts, 400, np.full(20, 0.05))
    found = np.ravel(trace["sample_stats"]["log_marginal_likelihood"].values)[-1]
    assert found == pytest.approx(exact, abs=0.5)
    assert trace["posterior"]["b"].mean() == pytest.approx(402 / 1.01, abs=5)


def posterior_at(draws, **values):
    return az.from_dict({"posterior": {k: np.full((1, draws), v) for k, v in values.items()}})


@KINDS
def test_predictions_have_the_distribution_of_the_data(data):
    drawn = pm.sample_posterior_predictive(
        posterior_at(100, **TRUTH), line(data), random_seed=1, progressbar=False, **QUICK
    )["posterior_predictive"]["s"]
    assert drawn.sizes == {"chain": 1, "draw": 100, f"s_{data.item}": len(data)}
    rows, peak = drawn.values[0], stats.norm(4, 0.5)
    if data is EVENTS:
        pulls = stats.norm.ppf(0.25 * peak.cdf(rows) + 0.075 * rows)
    elif data is COUNTS:
        expected = 100 * np.diff(peak.cdf(EDGES)) + 15
        pulls = (rows - expected) / np.sqrt(expected)
    else:
        pulls = (rows - 100 * peak.pdf(EDGES) - 30) / 3
    assert [pulls.mean(), pulls.std()] == pytest.approx([0, 1], abs=4 / np.sqrt(pulls.size))


def test_prior_predictions_follow_the_prior_and_the_seed():
    first, again = (pm.sample_prior_predictive(200, flat(), random_seed=1) for _ in range(2))
    totals = first["prior_predictive"]["s"].sum("s_bin").values
    assert np.array_equal(first["prior_predictive"]["s"], again["prior_predictive"]["s"])
    b = first["prior"]["b"].values
    assert np.mean((totals - b) ** 2 / b) == pytest.approx(1, abs=0.4)


def test_leaving_out_a_bin_has_its_closed_form():
    model = flat()
    idata = bl.infer(model, seed=1).idata
    pm.compute_log_likelihood(idata, model=model, progressbar=False, **QUICK)
    n = COUNTS.counts
    exact = stats.nbinom.logpmf(n, 402 - n, 0.96 / 1.01)
    usual = n < 30
    found = az.loo(idata, pointwise=True).elpd_i.values
    np.testing.assert_allclose(found[usual], exact[usual], atol=0.05)


@KINDS
def test_arviz_plots_the_predictions(data):
    fit = bl.infer(model := line(data).copy(), seed=1)
    idata = fit.idata.isel(draw=slice(10), missing_dims="ignore")
    pm.sample_posterior_predictive(
        idata, model, extend_inferencedata=True, random_seed=1, progressbar=False, **QUICK
    )
    assert np.array_equal(idata["observed_data"]["s"], data.observations)
    plot = az.plot_ppc_rootogram if data is COUNTS else az.plot_ppc_interval
    figure = (
        (az.plot_ppc_dist(idata, num_samples=5) if data is EVENTS else plot(idata))
        .viz["figure"]
        .item()
    )
    assert figure.axes[0].has_data()
    plt.close(figure)

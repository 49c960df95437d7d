"""Sampled posteriors: against closed forms, and the refusals."""

import json

import arviz as az
import numpy as np
import problems
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import sparse, stats

import bayeslogic as bl
from bayeslogic import progress


def assert_moments(fit, name, mean, sd):
    error = np.asarray(sd) / np.sqrt(2000)
    assert np.all(abs(fit.mean(name) - mean) < 4 * error)
    assert np.all(abs(fit.sd(name) - sd) < 5 * error)


def three_means(scale=1.0, offset=0.0):
    with pm.Model(coords={"axis": list("xyz")}) as model:
        mu = pm.Normal("mu", offset, scale, dims="axis")
        pm.Deterministic("total", mu.sum())
        pm.Normal("y", mu, scale, observed=offset + scale * np.array([1.0, 2.0, 3.0]))
    return model


@pytest.mark.parametrize(
    ("scale", "offset"), [(1.0, 0.0), (1e-19, 0.0), (1e9, 0.0), (0.005, 125e3)]
)
def test_nuts_in_any_units(scale, offset):
    fit = bl.infer(three_means(scale, offset), seed=1)
    assert fit.method == "nuts"
    assert_moments(fit, "mu", offset + scale * np.array([0.5, 1, 1.5]), scale / np.sqrt(2))
    assert_moments(fit, "total", 3 * offset + 3 * scale, scale * np.sqrt(1.5))


def test_effective_draws_and_seeds():
    model = three_means()
    fit = bl.infer(model)
    assert az.ess(fit.idata)["mu"].min() >= 2000
    assert az.ess(bl.infer(model, effective_draws=9000).idata)["mu"].min() >= 9000
    assert list(fit.idata["posterior"]["axis"].values) == list("xyz")
    np.testing.assert_array_equal(fit.draws("mu"), bl.infer(model, seed=fit.seed).draws("mu"))
    assert not np.array_equal(fit.draws("mu"), bl.infer(model, seed=fit.seed + 1).draws("mu"))


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_each_mode_gets_its_weight(method):
    fit = bl.infer(problems.two_modes(share=0.2)[0], method=method, seed=1)
    assert fit.prob("x[0] < 0") == pytest.approx(0.2, abs=0.025)
    assert fit.checks["ess"] >= 2000


def test_a_spike_does_not_hide_its_shelf():
    fit = bl.infer(problems.shelf()[0], seed=1)
    assert fit.prob("abs(x[0] - 1) < 0.015 and abs(x[1] - 1) < 0.015") == pytest.approx(
        0.5, abs=0.04
    )


def test_hard_walls():
    fit = bl.infer(problems.mostly_impossible()[0], seed=1)
    assert_moments(fit, "x", 0.25, 0.1 / np.sqrt(12))


def test_eight_schools_written_centred(public_data):
    data = json.loads((public_data / "other" / "eight_schools.json").read_text())
    with pm.Model():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("effect", mu, tau, shape=8), data["sigma"], observed=data["y"])
        fit = bl.infer(seed=1)
    assert_moments(fit, "mu", 4.411, 3.31)
    assert fit.mean("tau") == pytest.approx(3.602, abs=4 * 3.2 / np.sqrt(2000))


def test_a_likelihood_with_no_gradient():
    @pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dscalar])
    def black_box(x):
        return np.asarray(-0.5 * np.sum((x - 2) ** 2))

    with pm.Model():
        bl.Likelihood("box", black_box(pm.Normal("x", shape=3)))
        assert_moments(bl.infer(seed=1), "x", 1, np.sqrt(0.5))


def test_unidentified_unknowns_are_refused():
    with pm.Model():
        pm.Normal("y", pm.Flat("x", shape=3).sum(), 1, observed=1.0)
        with pytest.raises(bl.ConvergenceError, match="pinned down"):
            bl.infer(seed=1)


@pytest.mark.parametrize(
    ("sigma", "y", "error", "words"),
    [
        (-1.0, 1.0, bl.ModelError, r"'y' is not valid.*sigma > 0"),
        (1.0, -1.0, bl.ContradictionError, "'y' can hold"),
    ],
)
def test_impossible_models_say_why(sigma, y, error, words):
    with pm.Model():
        pm.LogNormal("y", pm.Normal("x", shape=3), sigma, observed=np.full(3, y))
        with pytest.raises(error, match=words):
            bl.infer()


def test_an_interrupt_gives_no_result_and_spoils_nothing():
    def interrupt(stage, fraction):
        if stage == "Sampling":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
        bl.infer(three_means(), effective_draws=200_000)
    assert bl.infer(three_means()).checks["r_hat"] < 1.01


def test_priors_are_shown_as_they_were_written():
    with pm.Model():
        scale = pm.Gamma("scale", alpha=2, beta=4)
        pm.Normal("x", 125000.5, scale)
        pm.Deterministic("known", pt.constant(2.5))
        variables = bl.infer().variables
    assert {name: each.prior for name, each in variables.items()} == {
        "scale": "Gamma(alpha=2, beta=4)",
        "x": "Normal(mu=125000.5, sigma=scale)",
        "known": "fixed at 2.5",
    }


def test_not_a_model():
    with pytest.raises(bl.InputError, match=r"pm.Model, but got function"):
        bl.infer(three_means)


def test_missing_data_are_imputed():
    with pm.Model(), pytest.warns(pm.exceptions.ImputationWarning):
        model = pm.modelcontext(None)
        pm.Normal("y", pm.Normal("mu"), 1, observed=[2.0, np.nan])
    fit = bl.infer(model)
    assert fit.prob("y[1] > 0") == pytest.approx(stats.norm(1, np.sqrt(1.5)).sf(0), abs=1e-5)


def test_a_shelf_in_many_dimensions():
    fit = bl.infer(problems.shelf(30)[0], seed=1)
    on_spike = fit.prob("abs(x[0] - 1) < 0.015 and abs(x[1] - 1) < 0.015")
    assert on_spike == pytest.approx(0.5, abs=0.04)


def test_rounding_errors_far_down_a_funnel_are_not_a_mode():
    model, _ = problems.pooled_rates()
    means = [bl.infer(model, seed=seed).mean("log_weight") for seed in range(3)]
    assert means == pytest.approx([problems.pooled_rates_mean()] * 3, abs=0.07)


def test_a_posterior_that_reaches_the_noise_is_refused():
    with pm.Model() as model:
        x = pm.Normal("x", shape=3)
        huge = 1e13 * (2 + pt.sqr(x[0]))
        bl.Likelihood("noisy", pt.gammaln(huge + 1) - pt.gammaln(huge) - pt.log(huge))
    with pytest.raises(bl.ConvergenceError):
        bl.infer(model, seed=1)


def test_a_sparse_design_is_part_of_the_model():
    for scale in (1.0, 2.0):
        design = sparse.csr_matrix(scale * np.eye(3))
        with pm.Model() as model:
            mu = pm.Normal("mu", shape=3)
            pm.Normal("y", pytensor.sparse.dot(design, mu), 1, observed=[1.0, 2.0, 3.0])
        precision = 1 + scale**2
        assert_moments(
            bl.infer(model, seed=1), "mu", scale * np.arange(1, 4) / precision, precision**-0.5
        )


@pytest.mark.filterwarnings("ignore:The `pymc.dims` module is experimental")
def test_a_model_with_named_dimensions():
    import pymc.dims as pmd

    y = xr.DataArray([[1.0, 2.0, 3.0]], dims=["day", "axis"])
    with pm.Model(coords={"axis": list("xyz"), "day": [0]}) as model:
        mu = pmd.Normal("mu", 0, pmd.Data("spread", xr.DataArray(1.0)), dims="axis")
        pmd.HalfNormal("positive", 2), pmd.Uniform("bounded", 1, 3)
        pmd.Dirichlet("shares", xr.DataArray([1.0, 1, 2], dims="axis"), core_dims="axis")
        pmd.Deterministic("total", mu.sum("axis"))
        pmd.Normal("y", mu, 1, observed=y, dims=("axis", "day"))
    fit = bl.infer(model, seed=1)
    assert_moments(fit, "total", 3, 1.5**0.5)
    assert_moments(fit, "positive", stats.halfnorm(0, 2).mean(), stats.halfnorm(0, 2).std())
    assert_moments(fit, "bounded", 2, 3**-0.5)
    assert fit.mean("shares['z']") == pytest.approx(0.5, abs=0.02)
    truth = stats.norm(0, 2**0.5).logpdf(y).sum()
    assert bl.evidence(model, seed=1).log_z == pytest.approx(truth, abs=0.04)

"""An angle's figures must not depend on where the circle is cut."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models


def angles(mu, kappa):
    with pm.Model() as model:
        pm.VonMises("x", mu, kappa)
    return model


@pytest.mark.parametrize(("mu", "kappa"), [(3, 4), (-3.1, 400), (2, 0.5), (0.3, 9)])
def test_quadrature(mu, kappa):
    fit, truth = bl.infer(angles(mu, kappa), seed=1), stats.vonmises(kappa)
    assert fit.method == "quadrature"
    assert fit.mean("x") == pytest.approx(mu, abs=1e-5)
    assert fit.sd("x") == pytest.approx(np.sqrt(truth.expect(np.square)), rel=1e-3)
    assert fit.interval("x") == pytest.approx(mu + truth.ppf([0.05, 0.95]), abs=1e-4)
    assert fit.interval("x", kind="hdi") == pytest.approx(fit.interval("x"), abs=0.01)
    assert fit.upper_limit("x", 0.99) == pytest.approx(mu + truth.ppf(0.99), abs=1e-4)


@pytest.fixture(scope="module", params=[[3.0, -3.1], [3.0, -3.1, 0.0]], ids=["grid", "draws"])
def fit(request):
    return bl.infer(angles(request.param, 9), seed=1)


def test_each_element_has_its_own_cut(fit):
    truth = stats.vonmises(9)
    mu = np.array([3.0, -3.1, 0.0])[: len(fit.mean("x"))]
    table = fit.summary().table
    assert table["mean"].to_numpy() == pytest.approx(mu, abs=0.04)
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(truth.expect(np.square)), rel=0.08)
    assert table["lower"].to_numpy() == pytest.approx(mu + truth.ppf(0.05), abs=0.07)
    assert fit.idata["posterior"]["x"].mean(["chain", "draw"]).values == pytest.approx(mu, abs=0.04)
    assert "may pass ±π" in repr(fit)


def test_propositions_and_files_keep_the_models_own_values(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = bl.load(tmp_path / "fit.nc")
    assert again.summary().table.to_numpy() == pytest.approx(fit.summary().table.to_numpy())
    for each in (fit, again):
        assert each.prob("x[0] < 0") == pytest.approx(stats.vonmises(9).sf(np.pi - 3), abs=0.04)
        with pytest.raises(bl.InputError, match="arc across π"):
            each.prob("2.5 < x[0] < 3.5")


def test_plots_show_one_peak():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("x", 3, 1), 20, observed=-3.1)
    fit = bl.infer(model, seed=1)
    low, high = fit.plot().axes[0].get_xlim()
    assert high - low < 3
    for curve in fit.plot("update").axes[0].lines:
        x, y = curve.get_data()
        assert abs(x[y.argmax()] - fit.mean("x")) < 0.25
        assert abs(np.diff(y)).max() < 0.15


def test_a_source_behind_the_seam_of_the_sky():
    places = 3e6 * np.vstack([np.zeros(3), np.eye(3)])
    fit = bl.infer(models.source_direction(places, [3e6 / 299_792_458, 0, 0]), seed=1)
    assert abs(fit.mean("longitude")) == pytest.approx(np.pi, abs=0.01)
    assert fit.sd("longitude") < 0.02

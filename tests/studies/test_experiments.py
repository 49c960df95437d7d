"""Expected limits, the chance of a discovery and calibration, against closed forms."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from cluster import RANGE, line
from scipy import stats

import bayeslogic as bl
from bayeslogic.studies import fitting
from bayeslogic.threads import limited_to


@pytest.fixture(autouse=True)
def _in_this_process():
    with limited_to(1):
        yield
    plt.close("all")


def gauge(reading, noise=1.0, spread=10.0):
    with pm.Model() as model:
        pm.Normal("reading", pm.Normal("signal", 0, spread), noise, observed=reading)
    return model


def zero(reading):
    with pm.Model() as model:
        pm.Normal("reading", 0, 1, observed=reading)
    return model


def die(roll, chances=(0.5, 0.3, 0.2)):
    with pm.Model() as model:
        face = pm.Categorical("face", chances)
        pm.Normal("roll", face, 0.7, observed=roll)
    return model


def test_the_bands_are_those_of_the_exact_limits():
    found = bl.expected_limits(gauge, 0.0, "signal", {}, at=[1, 3], simulations=20, seed=1)
    for noise, row in found.table.iterrows():
        shrink = 100 / (100 + noise**2)
        law = stats.norm(stats.norm.ppf(0.9) * noise * np.sqrt(shrink), shrink * noise)
        assert stats.kstest(found.fits.loc[noise, "limit"], law.cdf).pvalue > 0.01
        for column, q in {"lower_68": 0.1587, "median": 0.5, "upper_68": 0.8413}.items():
            assert law.cdf(row[column]) == pytest.approx(q, abs=3 * np.sqrt(q * (1 - q) / 20))
    assert "90% upper limit on signal" in repr(found)
    assert len(found.plot().axes[0].collections) == 2


def test_the_chance_of_a_discovery_is_the_exact_one():
    rivals = {"signal": gauge, "none": zero}
    found = bl.discovery_chance(
        rivals, 0.0, "signal", [0, 3.3], {}, odds=20, simulations=15, seed=1
    )
    needed = np.sqrt(2 * (np.log(20) + np.log(101) / 2) * 101 / 100)
    for strength, row in found.table.iterrows():
        exact = stats.norm.sf(needed - strength) + stats.norm.cdf(-needed - strength)
        assert stats.binomtest(round(15 * row["chance"]), 15, exact).pvalue > 0.005
        assert row["lower"] <= row["chance"] <= row["upper"]
    assert found.plot().axes[0].get_xlabel() == "true signal"


def test_many_refusals_give_no_bands():
    def fussy(reading):
        return gauge(reading if reading <= 0 else {}["positive"])

    with pytest.raises(bl.ConvergenceError, match="could not be fitted") as refusal:
        bl.expected_limits(fussy, 0.0, "signal", {}, simulations=10, seed=1)
    assert refusal.value.partial["error"].notna().any()


@pytest.mark.parametrize("factory", [gauge, die])
def test_a_right_posterior_has_uniform_ranks(factory):
    found = bl.calibrate(factory, 0.0, simulations=25, seed=1)
    assert found.p_value > 0.01 and not found.refused and "No fault" in repr(found)
    assert len(found.plot().axes) == 1


def test_a_posterior_that_is_too_narrow_is_caught(monkeypatch):
    def overconfident(model, **options):
        return bl.infer(gauge(model.rvs_to_values[model["reading"]].data, 0.25), **options)

    monkeypatch.setattr(fitting, "infer", overconfident)
    found = bl.calibrate(gauge, 0.0, simulations=25, seed=1)
    assert found.p_value < 0.001 and "not calibrated" in repr(found)


def test_right_odds_are_calibrated_and_wrong_ones_are_caught(monkeypatch):
    rivals = {"low": die, "high": partial(die, chances=(0.1, 0.2, 0.7))}
    found = bl.calibrate(rivals, 0.0, simulations=40, seed=1)
    assert found.p_value > 0.01 and found.table["datasets"].sum() == 40
    assert found.plot().axes[0].get_xlabel() == "probability given to the model"
    monkeypatch.setattr(fitting, "compare", partial(bl.compare, prior={"low": 50, "high": 1}))
    assert bl.calibrate(rivals, 0.0, simulations=20, seed=1).p_value < 0.001


def test_priors_that_follow_the_data_cannot_be_calibrated():
    with pytest.raises(bl.ModelError, match="priors change with the data"):
        bl.calibrate(line, bl.Events([], RANGE))

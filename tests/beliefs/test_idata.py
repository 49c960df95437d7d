"""``fit.idata`` has the groups, dimensions and labels that ``pm.sample`` gives, saved or not."""

import datetime

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr

import bayeslogic as bl

DAYS = pd.date_range("2024-03-29", periods=4)
TIMES = {
    "pandas": DAYS,
    "numpy": DAYS.values.astype("M8[D]"),
    "python": list(DAYS.to_pydatetime()),
    "dates": list(DAYS.date),
    "across a change of clocks": DAYS.tz_localize("Europe/Paris"),
    "ancient": [datetime.date(1054, 7, day) for day in range(4, 8)],
    "durations": DAYS - DAYS[0],
    "numpy durations": np.arange(4).astype("m8[s]"),
}


def daily(days):
    with pm.Model(coords={"day": days, "site": ["a", "b"]}) as model:
        level = pm.Normal("level", dims="day") * pm.Data("gain", [1.0, 2, 3, 4], dims="day")
        seen = pm.Data("seen", np.arange(8.0).reshape(2, 4), dims=("site", "day"))
        pm.Normal("y", level, pm.Data("noise", 2.0), observed=seen, dims=("site", "day"))
    return model


def reloaded(fit, folder):
    fit.save(folder / "fit.nc")
    return bl.load(folder / "fit.nc")


def test_the_groups_are_those_of_pymc(tmp_path):
    fit = bl.infer(model := daily(DAYS), method="nuts", seed=1)
    theirs = pm.sample(
        20,
        tune=20,
        chains=1,
        model=model,
        nuts_sampler="pymc",
        quiet=True,
        compute_convergence_checks=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    pm.set_data({"gain": np.zeros(4)}, model=model)
    loaded = reloaded(fit, tmp_path)
    with az.from_netcdf(tmp_path / "fit.nc") as opened:
        for ours in (fit.idata, loaded.idata, opened):
            for name in ("observed_data", "constant_data"):
                xr.testing.assert_equal(ours[name].to_dataset(), theirs[name].to_dataset())
            shared = {"lp", "tree_depth", "acceptance_rate", "diverging", "energy", "n_steps"}
            assert shared <= set(ours["sample_stats"]) & set(theirs["sample_stats"])
            assert np.array_equal(ours["sample_stats"]["lp"], ours["sample_stats"]["logp"])


@pytest.mark.parametrize("kind", TIMES)
def test_times_stay_times(kind, tmp_path):
    fit = bl.infer(daily(days := TIMES[kind]), method="nuts", seed=1)
    loaded = reloaded(fit, tmp_path)
    assert loaded.idata.identical(fit.idata)
    wanted = np.datetime64(days[2]) if type(days[2]) is datetime.date else days[2]
    assert loaded.idata["observed_data"]["y"].sel(site="b", day=wanted) == 6
    level = loaded.idata["posterior"]["level"].sel(day=wanted).mean()
    assert level == pytest.approx(fit.mean("level[2]"))
    assert repr(loaded) == repr(fit)


def test_observed_dims_in_another_order_keep_their_data():
    y = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], dims=("a", "b"))
    with pm.Model(coords={"a": [0, 1], "b": [0, 1]}):
        x = pmd.as_xtensor(np.ones((2, 2)), dims=("b", "a"))
        pmd.Normal("y", pmd.Normal("mu") * x, 1, observed=y, dims=("a", "b"))
        found = bl.infer().idata["observed_data"]["y"]
    assert found.sel(a=0, b=1) == 2


def test_a_spectrum_is_observed_data_but_is_stored_once(tmp_path):
    events = bl.Events(np.linspace(0, 1, 50), range=(0, 1))
    fit = bl.infer(bl.models.spectral_fit(events, background="flat"))
    for each in (fit, reloaded(fit, tmp_path)):
        seen = each.idata["observed_data"]["spectrum"]
        assert seen.dims == ("spectrum_event",) and np.array_equal(seen, events.values)
    with az.from_netcdf(tmp_path / "fit.nc") as opened:
        assert "observed_data" not in opened.children

"""Fits of public data, against independent calculations and certified values."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayeslogic as bl
from bayeslogic import models, shapes
from bayeslogic.backend import kernels
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.plots.marginals import choose
from bayeslogic.spectrum.rounding import histogram


def dimuons(public_data, range):
    return bl.read_events(public_data / "hep/dimuon.csv", column="M", where="Q1 != Q2", range=range)


def verdict(fit):
    return fit.summary().to_dict()["spectra"]["spectrum"]["verdict"]


def assert_agrees(fit, expected, sigmas=0.5):
    """With best fits and their errors, which a posterior's mean may miss by a part of the error."""
    for name, (best, error) in expected.items():
        assert fit.mean(name) == pytest.approx(best, abs=sigmas * error), name
        assert fit.sd(name) == pytest.approx(error, rel=0.3), name


def test_one_gaussian_does_not_describe_the_j_psi(public_data):
    counts = histogram(dimuons(public_data, (2.8, 3.4)), 60)
    fit = bl.infer(models.spectral_fit(counts, [3.1], background="linear"), seed=1)
    assert_agrees(fit, {"peak1_position": (3.0926, 0.0005), "peak1_yield": (7714, 100)})
    assert fit.mean("peak1_width") == pytest.approx(0.0339, abs=0.0003)
    assert verdict(fit) == "rejected"
    assert "does not describe" in repr(fit)


def test_the_z_is_a_voigt(public_data):
    events = bl.read_events(public_data / "hep/z_mumu.csv", column="M", range=(70, 110))
    model = models.spectral_fit(events, [91], "voigt", "linear", {"peak1_fwhm": 2.4955})
    # The reference counts the whole line, 9149 +- 110, and a yield is the part in the range.
    inside = integrate.quad(lambda x: special.voigt_profile(x - 90.79, 1.29, 2.4955 / 2), 70, 110)[
        0
    ]
    expected = {
        "position": (90.790, 0.029),
        "width": (1.29, 0.04),
        "yield": (9149 * inside, 110 * inside),
    }
    assert_agrees(bl.infer(model, seed=1), {f"peak1_{k}": v for k, v in expected.items()})


def upsilons(events):
    resolution = {"peak2_width": 2, "peak3_width": 3}

    def scaled(number):
        model = pm.modelcontext(None)
        return model["peak1_width"] * model[f"peak{number}_position"] / model["peak1_position"]

    priors = {name: lambda _, n=number: scaled(n) for name, number in resolution.items()}
    return models.spectral_fit(events, [9.5, 10.0, 10.4], background="linear", priors=priors)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_three_upsilons(public_data, seed):
    fit = bl.infer(upsilons(dimuons(public_data, (8.5, 11.5))), seed=seed)
    positions = (9.448, 0.004), (9.968, 0.015), (10.335, 0.023)
    yields = (1466, 61), (391, 43), (265, 41)
    for i in range(3):
        assert_agrees(fit, {f"peak{i + 1}_position": positions[i], f"peak{i + 1}_yield": yields[i]})


def test_caesium_and_cobalt_in_kelp(public_data):
    pytest.importorskip("SpecUtils")
    kelp, compilations = bl.read_counts(public_data / "gamma/kelp_hpge.Spe"), []
    for energy, size, error in [(661.66, 527, 63), (1173.25, 2383, 98), (1332.51, 2306, 76)]:
        window = kelp.restrict((energy - 6, energy + 6))
        fit = bl.infer(models.spectral_fit(window, [round(energy)], background="linear"), seed=1)
        assert_agrees(fit, {"peak1_yield": (size, error)}, sigmas=1)
        assert fit.mean("peak1_position") == pytest.approx(energy, abs=fit.sd("peak1_position"))
        assert verdict(fit) == "adequate"
        compilations.append(kernels.compilations)
    assert compilations[0] == compilations[-1]


def higgs(public_data, strength):
    table = pd.read_csv(public_data / "hep/higgs_4l_templates.csv")
    edges = np.append(table.lo_GeV, table.hi_GeV.iloc[-1])
    masses = bl.read_events(public_data / "hep/higgs_4l_events.csv", column="M").values
    with pm.Model() as model:
        parts = {
            n: table[n].sum() * shapes.Template(table[n], edges) for n in ("zz", "dy", "ttbar")
        }
        parts["higgs"] = strength() * table.hzz.sum() * shapes.Template(table.hzz, edges)
        bl.Spectrum("spectrum", parts, observed=bl.Counts(np.histogram(masses, edges)))
    return model


def test_the_higgs_templates(public_data):
    strengths = {"free": lambda: pm.Uniform("mu", 0, 5), "one": lambda: 1, "none": lambda: 0}
    odds = bl.compare({name: higgs(public_data, mu) for name, mu in strengths.items()}, seed=1)
    assert odds.evidences["none"].log_z == pytest.approx(-65.23411, abs=1e-5)
    assert odds.odds("one", "none") == pytest.approx(209.31, abs=0.01)
    assert odds.odds("free", "none") == pytest.approx(42.75, abs=0.01)
    fit = odds.posteriors["free"]
    assert [fit.mean("mu"), fit.sd("mu")] == pytest.approx([1.036, 0.412], abs=0.001)


def gauss1(public_data):
    y, x = np.loadtxt(public_data / "other/Gauss1.dat", skiprows=60, unpack=True)
    return models.spectral_fit(bl.Measurements(x, y), [65, 180])


def test_nist_gauss1(public_data):
    fit = bl.infer(gauss1(public_data), seed=1)
    certified = {
        "background_rate": (1.0497276517e-02, 1.1406289017e-04),
        "peak1_position": (6.7481111276e01, 1.0460593412e-01),
        "peak1_width": np.array([2.3129773360e01, 1.7439951146e-01]) / np.sqrt(2),
        "peak2_position": (1.7899805021e02, 1.2436988217e-01),
        "peak2_width": np.array([1.8389389025e01, 2.0134312832e-01]) / np.sqrt(2),
    }
    assert_agrees(fit, certified, sigmas=0.15)
    assert fit.mean("noise") == pytest.approx(2.3318, rel=0.01)
    assert verdict(fit) == "adequate"


def test_many_narrow_lines_are_all_found():
    rng = np.random.default_rng(0)
    like, places = bl.Counts(np.zeros(2048)), np.linspace(100, 1900, 8) + rng.uniform(-50, 50, 8)
    truth = {"peaks_yield": 10 ** rng.uniform(2.7, 4.5, 8), "peaks_position": places}
    truth |= {"peaks_width": rng.uniform(1, 3, 8), "background_rate": 1e-3, "background_yield": 2e5}
    rough = places.round(-2)
    data = bl.simulate(models.spectral_fit(like, rough), truth, seed=1)
    fit = bl.infer(models.spectral_fit(data, rough), seed=1)
    for name, true in truth.items():
        assert np.abs((fit.mean(name) - true) / fit.sd(name)).max() < 4, name
    assert fit.mean("peak3_position") == pytest.approx(places[2], abs=1)


@pytest.mark.parametrize(("channels", "peaks"), [(8000, [(0, 8000)]), (200, [70, 100, 130, 160])])
def test_the_search_has_starts_that_pymc_does_not_see(channels, peaks):
    model = models.spectral_fit(bl.Counts(50 + 500 * (abs(np.arange(channels) - 70) < 2)), peaks)
    assert all(value is None for value in model.rvs_to_initial_values.values())
    [places] = (v for name, v in Blueprint.of(model).initvals.items() if "position" in name)
    assert places.flat[0] == pytest.approx(70, abs=1)


def test_many_peaks_are_listed_once_each_with_its_own_prior():
    x, places = np.arange(100), [20, 40, 60, 80]
    counts = np.random.default_rng(0).poisson(
        20 + sum(stats.norm.pdf(x, p, 2) * 900 for p in places)
    )
    priors = {"peak2_yield": (0, 5000), "peak3_width": 2.03}
    model = models.spectral_fit(bl.Counts(counts), places, background="flat", priors=priors)
    fit = bl.infer(model, seed=1)
    names = [f"peak{i}_{role}" for i in range(1, 5) for role in ("yield", "position", "width")]
    assert sorted(fit.summary().table.index) == sorted([*names, "background_yield"])
    rows = {line.split()[0]: line for line in repr(fit).splitlines() if line.startswith("peak")}
    assert sorted(rows) == sorted(names)
    assert rows["peak2_position"].endswith("Uniform(lower=30, upper=50)")
    assert rows["peak3_width"].split() == ["peak3_width", "2.03", "fixed"]
    assert "peak3_width" not in choose(fit, None, 100)
    assert fit.mean("peaks_yield['peak4_yield']") == pytest.approx(fit.mean("peak4_yield"))


def test_the_window_of_each_of_ten_peaks_is_printed():
    x, places = np.arange(220), np.arange(20, 220, 20)
    counts = np.random.default_rng(0).poisson(
        20 + 900 * stats.norm.pdf(x[:, None], places, 2).sum(1)
    )
    fit = bl.infer(models.spectral_fit(bl.Counts(counts), places, background="flat"), seed=1)
    assert "values>" not in repr(fit)
    for place in places[1:-1]:
        assert f"Uniform(lower={place - 10}, upper={place + 10})" in repr(fit)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_vector_gives_way_only_to_its_own_elements(factor):
    with pm.Model(coords={"part": ["a", "b"]}):
        shares = pm.Dirichlet("shares", [2, 3], dims="part")
        for i, name in enumerate("ab"):
            pm.Deterministic(name, pm.Data(f"factor_{name}", float(factor)) * shares[i])
        fit = bl.infer(seed=1)
    assert ("shares['a']" in fit.summary().table.index) == (factor != 1)
    assert "[2, 3]" in repr(fit)

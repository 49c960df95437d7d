"""Scans and the count of peaks, against the general engines and against each other."""

import json
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.peaks import chains, peak_model, rjmcmc
from bayeslogic.spectrum.candidates import Profile

X = np.arange(60)
WEAK = bl.Counts(np.random.default_rng(3).poisson(60 - X / 3 + 170 * stats.norm.pdf(X, 35, 2.5)))


def problem_of(data, background, *numbers):
    model = Blueprint.of(models.spectral_fit(data, [data.range], background=background))
    return peak_model.problem_of(data, background, model, *numbers)


@pytest.mark.parametrize(("width_spread", "refits"), [(None, False), (0.4, False), (0.4, True)])
def test_without_data_the_moves_keep_the_prior(width_spread, refits):
    problem = problem_of(WEAK, "exponential", 2.0, width_spread)
    profile, rng = Profile.of(WEAK), np.random.default_rng(0)
    moves, chain = chains._moves(problem, profile), chains._first(problem, profile)
    moves = chains._refitting(problem, moves, chain.others) if refits else moves
    moves, betas = moves._replace(finest=-2.0), np.zeros(4000)
    counts, peaks, *_ = rjmcmc.record(problem, moves, chain, deepcopy(chain), 100, betas, rng)
    assert np.bincount(counts)[:5] / 4000 == pytest.approx(stats.poisson.pmf(range(5), 2), abs=0.04)
    every = np.vstack([own[:count] for own, count in zip(peaks, counts, strict=True)])
    for row in range(3):
        share = np.mean(every[:, row] < peak_model.quantile(problem, row, 0.3))
        assert share == pytest.approx(0.3, abs=0.05)


@pytest.fixture(scope="module")
def scan():
    return bl.scan(WEAK, steps=6, background="linear", seed=1)


@pytest.fixture(scope="module")
def peaks():
    return bl.find_peaks(WEAK, background="linear", expected=0.02, precision=0.01, seed=1)


def test_three_routes_to_the_odds_of_a_line_agree(scan, peaks):
    line, none = (models.spectral_fit(WEAK, p, background="linear") for p in ([(-0.5, 59.5)], []))
    direct = bl.compare({"line": line, "none": none}, seed=1).log_odds("line", "none")
    assert scan.log_odds == pytest.approx(direct, abs=4 * np.hypot(scan.log_odds.error, 0.015))
    zero, one = peaks.probabilities[:2]
    error = np.hypot(peaks.errors[0] / zero, peaks.errors[1] / one)
    assert error < 0.15
    assert np.log(one / zero / 0.02) == pytest.approx(direct, abs=4 * error)


def test_a_scan_closes_in_on_the_line(scan):
    assert scan.best.lower - 2 < 35 < scan.best.upper + 2
    assert scan.table.probability.max() <= 0.25
    assert scan.best.log_odds > scan.log_odds + 1


@pytest.mark.parametrize("name", ["scan", "peaks"])
def test_results_are_shown_and_saved(name, request, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path / "result.nc")
    again = bl.load(tmp_path / "result.nc")
    assert json.dumps(again.summary().to_dict()) == json.dumps(result.summary().to_dict())
    assert again._repr_html_() == result._repr_html_()
    assert again.plot().axes
    plt.close("all")


@pytest.mark.parametrize("background", ["exponential", "powerlaw", "flat", "quadratic"])
@pytest.mark.parametrize("kind", ["counts", "measurements"])
def test_the_chains_have_the_curves_of_spectral_fit(kind, background):
    edges = np.geomspace(1, 9, 30)
    data = (
        bl.Counts(np.ones(29), edges) if kind == "counts" else bl.Measurements(edges, edges, 1e-9)
    )
    truth = {
        "peak1_yield": 4e13,
        "peak1_position": 1.5,
        "peak1_width": 0.4,
        "background_yield": 9e13,
    }
    own, others = {
        "exponential": ({"rate": -0.3}, [-0.3 * 8]),
        "powerlaw": ({"index": 2.5}, [1.5 * np.log(9)]),
        "flat": ({}, []),
        "quadratic": ({"weights": [0.2, 0.1, 0.7]}, [2, 1, 7])
        if kind == "counts"
        else ({"tilt1": 2e13, "tilt2": -1e13}, [2e13, -1e13]),
    }[background]
    truth |= {f"background_{name}": each for name, each in own.items()}
    seen = bl.simulate(models.spectral_fit(data, [2], background=background), truth, seed=1)
    axis = problem_of(data, background, 1.0, None).axis
    ours = sum(peak_model.curves(axis, np.array([[4e13, 1.5, 0.4]]), np.array([9e13, *others])))
    assert ours == pytest.approx(seen.counts if kind == "counts" else seen.y, rel=1e-4)


def test_three_upsilons(public_data):
    path = public_data / "hep/dimuon.csv"
    found = bl.find_peaks(
        bl.read_events(path, column="M", where="Q1 != Q2", range=(8.5, 11.5)), seed=1
    )
    assert found.table.position.tolist() == pytest.approx([9.448, 9.968, 10.335], abs=0.03)


def test_background_alone_has_no_peak():
    rng = np.random.default_rng(0)
    sets = [bl.Events(rng.exponential(2, 1500), range=(0, 4)) for _ in range(8)]
    assert [bl.find_peaks(each, bins=64, seed=1).count for each in sets] == [0] * 8


def test_a_dip_and_a_peak_in_unknown_noise():
    x = np.linspace(0, 10, 200)
    y = 0.3 * x - 1 + stats.norm.pdf(x, 3, 0.2) - stats.norm.pdf(x, 7, 0.2)
    data = bl.Measurements(x, np.random.default_rng(0).normal(y, 0.2))
    table = bl.find_peaks(data, background="linear", seed=1).table
    for name, truth in {"position": [3, 7], "yield": [1, -1]}.items():
        assert (abs(table[name] - truth) < 4 * table[f"{name}_sd"]).all()


def test_a_line_one_channel_wide_is_not_missed():
    counts = np.random.default_rng(0).poisson(100, 2000)
    counts[1234] = 175
    found = bl.find_peaks(bl.Counts(counts), background="flat", seed=1)
    assert found.table.position.tolist() == pytest.approx([1234], abs=0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.find_peaks(X), "must be Events"),
        (lambda: bl.find_peaks(WEAK, background="lineer"), "Did you mean 'linear'"),
        (lambda: bl.find_peaks(WEAK, background="powerlaw"), "above zero"),
        (lambda: bl.find_peaks(WEAK, bins=20), "is for Events"),
        (lambda: bl.find_peaks(bl.Counts(np.ones(40_000))), "at most 32,768"),
        (lambda: bl.scan(WEAK, (100, 200)), "outside the data"),
        (lambda: bl.scan(WEAK, priors={"peak1_position": 3}), "sets peak1_position itself"),
    ],
)
def test_refusal(call, message):
    with pytest.raises(bl.BayesLogicError, match=message):
        call()

"""The goodness of fit: its calibration, its figures, and its place at the head of each verdict."""

import json
import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayeslogic as bl
from bayeslogic import cli, models, shapes
from bayeslogic.spectrum import goodness

REPEATS, DRAWS = 300, 100


def assert_uniform(p_values):
    for size in (0.01, 0.1, 0.5, 0.9):
        low, high = stats.binom.interval(1 - 1e-5, len(p_values), size)
        assert low <= np.sum(np.array(p_values) < size) <= high


def falling_counts(truth, rng):
    """The p-value of an exponential with flat priors, whose posterior is listed on a grid."""
    rates, t = np.linspace(-10, 25, 1200), np.linspace(0, 1, len(truth))
    shares = special.softmax(-rates[:, None] * t, axis=1)
    for counts in rng.poisson(truth, (REPEATS, len(truth))):
        drawn = shares[rng.choice(len(rates), DRAWS, p=special.softmax(np.log(shares) @ counts))]
        expected = rng.gamma(counts.sum() + 1, size=(DRAWS, 1)) * drawn
        yield goodness.of_counts(counts, expected)["p_value"]


@pytest.mark.parametrize(("total", "bins"), [(12, 15), (100, 100), (400, 5), (2000, 100)])
def test_counts_from_the_model_have_uniform_p_values(total, bins):
    truth = total * special.softmax(-3 * np.linspace(0, 1, bins))
    assert_uniform([*falling_counts(truth, np.random.default_rng(1))])


def test_a_broad_misfit_does_not_drown_among_many_bins():
    truth = 50 + 9 * np.exp(-0.5 * ((np.arange(2000) - 700) / 40) ** 2)
    found = goodness.of_counts(np.random.default_rng(1).poisson(truth), np.full((2, 2000), 50.4))
    assert stats.chi2.sf(found["deviance"], found["dof"]) > 1e-3 > found["p_value"]
    assert "bins merged by" in found["statistic"]


@pytest.mark.parametrize("points", [14, 100])
@pytest.mark.parametrize("is_noise_fitted", [False, True])
def test_measurements_from_the_model_have_uniform_p_values(is_noise_fitted, points):
    rng, x = np.random.default_rng(2), np.linspace(-1, 1, points)
    basis = np.linalg.qr(np.vander(x, 2))[0]

    def p_value(bend):
        y = rng.normal(bend * x**2)
        squares = np.sum((y - basis @ basis.T @ y) ** 2)
        sigma = np.sqrt(squares / rng.chisquare(points - 2, (DRAWS, 1))) if is_noise_fitted else 1.0
        expected = (basis.T @ y + sigma * rng.normal(size=(DRAWS, 2))) @ basis.T
        return goodness.of_measurements(y, *np.broadcast_arrays(expected, sigma))["p_value"]

    assert_uniform([p_value(0) for _ in range(REPEATS)])
    assert p_value(30) < 0.02


def fit_of(result, name="spectrum"):
    return result.summary().to_dict()["spectra"][name]


def test_one_model_has_one_p_value_whatever_the_seed_or_the_verb():
    rng = np.random.default_rng(5)
    parts = rng.exponential(40, 2600) + 100, rng.normal(125, 1.5, 150), rng.normal(142, 1.2, 55)
    model = models.spectral_fit(bl.Events(np.concatenate(parts), (100, 160)), [125])
    fits = [fit_of(verb(model, seed=seed)) for seed in (1, 2) for verb in (bl.infer, bl.evidence)]
    p_values = [fit["p_value"] for fit in fits]
    assert 1e-5 < min(p_values) <= max(p_values) < min(0.2, 1.4 * min(p_values))


def flat(data):
    return models.spectral_fit(data, background="flat")


@pytest.mark.parametrize(("bend", "words"), [(0, "describes"), (30, "does not describe")])
def test_the_goodness_leads_every_verdict(bend, words, tmp_path, capsys):
    counts = np.random.default_rng(1).poisson(100 + bend * (-1) ** np.arange(60))
    data, path = bl.Counts(counts), tmp_path / "counts.csv"
    rivals = {"a": flat(data), "b": flat(data)}
    results = [bl.infer(flat(data), seed=1), bl.evidence(flat(data)), bl.compare(rivals, seed=1)]
    priors = {"peak1_width": 5, "peak1_yield": 100}
    results.append(bl.scan(data, steps=4, background="flat", priors=priors, seed=1))
    if not bend:
        results.append(bl.find_peaks(data, background="flat", seed=1))
    for result in results:
        first = result.summary().verdict.splitlines()[0]
        assert f"{words} the spectrum (p " in first
        assert repr(result).startswith(first) and repr(result).count(first) == 1
        assert result.summary().alarms == [first] * bool(bend)
    path.write_text("channel,counts\n" + "".join(f"{i},{n}\n" for i, n in enumerate(counts)))
    command = ["fit", str(path), "--kind", "counts", "--background", "flat", "--peak", "30"]
    command += ["--fix", "peak1_width=5", "--fix", "peak1_yield=100", "--json"]
    assert cli.main([*command, "--out", str(tmp_path / "out")]) == 0
    record = json.loads(capsys.readouterr().out)
    own = record["models"]["peaks"]["spectra"]["spectrum"]
    assert own["p_value"] == record["spectra"]["spectrum"]["p_value"]
    assert words in (tmp_path / "out/report.html").read_text().partition("<img")[0]


def test_each_spectrum_is_charged_its_own_share_of_the_parameters():
    rng, sizes = np.random.default_rng(0), {"short": 36, "long": 76}
    with pm.Model():
        for name, bins in sizes.items():
            size, rate = pm.HalfNormal(f"{name}_n", 1e4), pm.Normal(f"{name}_rate", 0, 1)
            data = bl.Counts(rng.poisson(60, bins))
            bl.Spectrum(name, {"background": size * shapes.Exponential(rate)}, observed=data)
        posterior = bl.infer(seed=1)
    for name, bins in sizes.items():
        fit = fit_of(posterior, name)
        assert fit["dof"] == bins - 2
        assert fit["p_value"] == pytest.approx(stats.chi2.sf(fit["deviance"], bins - 2), abs=0.02)


@pytest.mark.parametrize("counts", [[410, 380], [0] * 30])
def test_a_fit_without_degrees_of_freedom_is_not_judged(counts, tmp_path):
    posterior = bl.infer(models.spectral_fit(bl.Counts(counts)), seed=1)
    assert [fit_of(posterior)[key] for key in ("verdict", "p_value")] == ["untested", None]
    assert "describe" not in repr(posterior)
    posterior.save(tmp_path / "fit.nc")
    assert repr(bl.load(tmp_path / "fit.nc")) == repr(posterior)


def test_a_misfit_that_the_noise_swallows_is_shown_by_the_statistic_that_found_it():
    x = np.linspace(0, 10, 200)
    data = bl.Measurements(x, np.random.default_rng(0).normal(np.sin(x), 0.5))
    verdict = bl.infer(flat(data), seed=1).summary().verdict
    value, dof = re.search(r"does not describe.*chi-square (\S+) for (\d+)", verdict).groups()
    assert stats.chi2.sf(float(value), int(dof)) < 1e-3


@pytest.mark.parametrize(
    ("range", "is_flagged"), [((40, 140), True), ((200, 300), True), ((60, 120), False)]
)
def test_a_range_that_passes_the_data_is_pointed_out(range, is_flagged):
    values = np.append(np.random.default_rng(0).uniform(60.5, 119.5, 500), [60.25, 119.75])
    verdict = bl.infer(flat(bl.Events(values, range)), seed=1).summary().verdict
    assert ("span only 60.25 to 119.75" in verdict) == ("span only" in verdict) == is_flagged


def test_channels_under_a_threshold_are_pointed_out():
    counts = np.random.default_rng(0).poisson(50, 60) * (np.arange(60) >= 4)
    assert "span only 3.5 to 59.5" in bl.evidence(flat(bl.Counts(counts))).summary().verdict


def test_a_result_of_format_1_keeps_its_goodness():
    verdict = bl.load(Path(__file__).parents[1] / "format_1/draws.nc").summary().verdict
    assert "(p = 0.4; deviance 41.5 for 38 degrees of freedom)" in verdict.splitlines()[0]


def test_the_span_of_a_file_that_lies_outside_the_range_is_given(tmp_path):
    np.savetxt(tmp_path / "a.csv", [80.5, 60.25, 119.75, 99], header="M", comments="")
    events = bl.read_events(tmp_path / "a.csv", "M", range=(200, 300))
    assert (len(events), events.dropped) == (0, 4)
    assert "span only 60.25 to 119.75" in bl.infer(flat(events), seed=1).summary().verdict
    assert bl.read_events(tmp_path / "a.csv", "M", range=(60, 90)).values.tolist() == [80.5, 60.25]


@pytest.mark.parametrize(
    ("counts", "opening"),
    [
        (np.random.default_rng(0).poisson(50, 60), "The most probable model, 'a', describes"),
        (np.arange(20, 80), "Even the most probable model, 'a', does not describe"),
        ([50], "The most probable model, 'a', cannot be tested"),
    ],
)
def test_an_average_leads_with_the_goodness_of_its_best_model(counts, opening, tmp_path):
    data = bl.Counts(counts, np.arange(len(counts) + 1))
    odds = bl.compare({"b": flat(data), "a": flat(data)}, prior={"a": 0.9, "b": 0.1}, seed=1)
    odds.save(tmp_path / "odds.nc")
    odds.average().save(tmp_path / "average.nc")
    loaded = bl.load(tmp_path / "average.nc"), bl.load(tmp_path / "odds.nc").average()
    for summary in (each.summary() for each in (odds.average(), *loaded)):
        assert summary.verdict.startswith(opening)
        assert summary.verdict.splitlines()[0] == odds.summary().verdict.splitlines()[0]
        assert summary.alarms == odds.summary().alarms
        assert summary.to_dict() == odds.average().summary().to_dict()

"""Rounded events have the likelihood of intervals, so rounding leaves the answers as they were."""

from functools import cache
from math import lgamma

import dask.array as da
import numpy as np
import pymc as pm
import pytest
from graphs import log_likelihood, pointwise
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayeslogic as bl
from bayeslogic import models, shapes
from bayeslogic.backend import kernels
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.spectrum.rounding import histogram

RANGE = 10, 110


def exact(background=20_000, signal=0, width=1.0):
    rng = np.random.default_rng(0)
    values = np.append(rng.uniform(5, 115, background), rng.normal(47.3, width, signal))
    return rng.permutation(values)


def rounded(values, *steps, origin=0.0):
    """The events take turns among the steps."""
    step = np.resize(steps, len(values))
    return origin + step * np.round((values - origin) / step)


def calibrated(values):
    channels = np.round((np.sqrt(0.7**2 + 4e-3 * values) - 0.7) / 2e-3)
    return (0.7 * channels + 1e-3 * channels**2).round(3)


ROUNDINGS = {
    "whole numbers, also on the ends": np.round,
    "wider than the line": lambda x: rounded(x, 2.0, origin=1),
    "downwards": lambda x: np.floor(x) + 0.5,
    "after the cut": lambda x: np.round(x[(x > RANGE[0]) & (x < RANGE[1])]),
    "two gains": lambda x: rounded(x, 1.0, 1.003),
    "unequal gains that share values": lambda x: rounded(x, 1.0, 1.0, 1.25),
    "single precision": lambda x: rounded(x, 0.7).astype(np.float32),
    "three digits": lambda x: [float(f"{each:.3g}") for each in x],
    "a curved calibration": calibrated,
    "logarithmic": lambda x: np.exp(rounded(np.log(x), 0.02)),
    "one stray": lambda x: np.append(np.round(x[1:]), 77.3),
    "fine": lambda x: x.round(3),
}


def fitted(values, peaks, **options):
    return models.spectral_fit(bl.Events(values, RANGE, **options), peaks, background="flat")


def log_odds(values, peak):
    pair = {"line": fitted(values, [peak]), "none": fitted(values, [])}
    return bl.compare(pair, precision=0.05, seed=1).log_odds("line", "none")


@cache
def before_rounding():
    return log_odds(exact(), RANGE), bl.infer(fitted(exact(signal=3000), [47]), seed=1)


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_makes_no_line_and_keeps_the_width_of_one(name):
    odds, before = before_rounding()
    assert odds < -1
    assert log_odds(ROUNDINGS[name](exact()), RANGE) == pytest.approx(odds, abs=0.7)
    after = bl.infer(fitted(ROUNDINGS[name](exact(signal=3000)), [47]), seed=1)
    assert "The model describes" in repr(after)
    for unknown in ("peak1_width", "peak1_position", "peak1_yield"):
        # An estimate from less information differs by the root of the variance that it gains.
        lost = np.sqrt(max(after.sd(unknown) ** 2 - before.sd(unknown) ** 2, 0))
        allowed = 4 * max(lost, before.sd(unknown) / 8)
        assert after.mean(unknown) == pytest.approx(before.mean(unknown), abs=allowed)


def line(events, background=True):
    with pm.Model() as model:
        parts = {"signal": 3000 * shapes.Gaussian(47.3, pm.HalfNormal("width", 3))}
        parts |= {"background": 2e4 * shapes.Uniform()} if background else {}
        bl.Spectrum("s", parts, observed=events)
    return model


def of_intervals(values, step, low, high, width=0.8):
    """The log likelihood of the events whose cells lie between low and high."""

    def between(a, b):
        return 3000 * (stats.norm.cdf(b, 47.3, width) - stats.norm.cdf(a, 47.3, width)) + 200 * (
            b - a
        )

    is_seen = (values > low) & (values < high)
    means = between(values - step / 2, values + step / 2) / step
    return np.log(means[is_seen]).sum() - between(low, high) - lgamma(is_seen.sum() + 1)


@settings(max_examples=25)
@given(step=st.floats(0.01, 8), origin=st.floats(0, 1), is_stated=st.booleans())
def test_the_likelihood_is_that_of_the_whole_cells(step, origin, is_stated):
    values = rounded(exact(3000, 1000), step, origin=origin)
    model = line(bl.Events(values, RANGE, step=step if is_stated else None))
    edges = origin + step * (np.arange(-1, 120 / step) + 0.5)
    edges = edges[(edges > RANGE[0] - step / 100) & (edges < RANGE[1] + step / 100)]
    truth = of_intervals(values, step, *np.clip(edges[[0, -1]], *RANGE))
    assert log_likelihood(model, width=0.8) == pytest.approx(truth, abs=1e-2)
    terms = pointwise(model, width=0.8)
    assert terms.sum() == pytest.approx(log_likelihood(model, width=0.8))
    assert len(terms) == np.sum((values >= RANGE[0]) & (values <= RANGE[1]))


def test_fine_rounding_is_compressed_and_other_steps_compile_nothing():
    values = exact(300_000, 30_000, width=0.05)
    bl.infer(fitted(values.round(1), [47]), seed=1)
    count = kernels.compilations
    fit = bl.infer(model := fitted(values.round(2), [47]), seed=1)
    assert kernels.compilations == count and fit.compression_error < 1e-3
    assert fit.mean("peak1_width") == pytest.approx(0.05, abs=4 * fit.sd("peak1_width"))
    target = Target.of(Blueprint.of(model))
    means = {rv.name: fit.mean(rv.name) for rv in model.free_RVs}
    target.compressed.refine(
        point := target.density.locate({k: np.array([v]) for k, v in means.items()})
    )
    assert target.density.gradients(point)[0, 1] == pytest.approx(
        log_likelihood(model, **means), abs=1e-3
    )
    [compression] = target.compressed.compressions.values()
    assert len(compression.working()[compression.inputs.weights]) < 300


@pytest.mark.parametrize("stored", [np.float32, lambda x: x.round(6)])
def test_rounding_far_below_any_feature_leaves_the_events_points(stored):
    values = exact(20_000, 3000)
    found = log_likelihood(line(bl.Events(stored(values), RANGE)), width=1)
    assert found == pytest.approx(log_likelihood(line(bl.Events(values, RANGE)), width=1), abs=1e-3)


def test_bins_do_not_beat_against_a_fine_lattice():
    counts = histogram(bl.Events(exact(2_000_000).round(3), RANGE), 30_000)
    expected = np.diff(counts.edges) * 2e6 / 110
    assert np.mean((counts.counts - expected) ** 2 / expected) == pytest.approx(1, abs=0.05)


def test_a_row_of_true_lines_is_not_taken_for_wrong_cells():
    lines = np.random.default_rng(1).normal(np.arange(20, 105, 7).repeat(5000), 0.8)
    values = np.append(exact(), lines).round()
    told, found = (line(bl.Events(values, RANGE, step=step)) for step in (1, None))
    assert log_likelihood(found, width=1) == pytest.approx(log_likelihood(told, width=1))


@pytest.mark.parametrize("steps", [(1.0, 1.01), (1.0, 1.0, 1.25), (1.0, 0.83, 0.9)])
def test_a_histogram_of_several_gains_does_not_widen_a_strong_line(steps):
    events = bl.Events(rounded(exact(220_000, 100_000), *steps), RANGE, exclude=(70, 80))
    counts = histogram(events, 200)
    shares = stats.norm.cdf(counts.upper, 47.3) - stats.norm.cdf(counts.lower, 47.3)
    expected = 1e5 * shares + 2000 * (counts.upper - counts.lower)
    assert np.max(abs(counts.counts - expected) / np.sqrt(expected)) < 4


def test_resampled_events_stay_points():
    values = np.random.default_rng(1).choice(exact(2000), 2000)
    told, found = (line(bl.Events(values, RANGE, step=step)) for step in (0, None))
    assert log_likelihood(found, width=1) == log_likelihood(told, width=1)


def test_an_outlier_with_no_background_is_unlikely_but_possible():
    values = np.append(exact(0, 3000), 100).round(1)
    with_it, without = (line(bl.Events(v, RANGE), background=False) for v in (values, values[:-1]))
    cost = log_likelihood(with_it, width=1) - log_likelihood(without, width=1)
    assert cost == pytest.approx(stats.norm.logpdf(100, 47.3, 1), abs=1.5)


def test_cells_that_cannot_be_told_are_refused_until_the_steps_are_stated():
    values = rounded(exact(), 1.0, 2.0)
    for unclear in (values, np.append(exact(500), [50.0] * 40)):
        with pytest.raises(bl.DataError, match=r"would be taken for a line.*step="):
            fitted(unclear, [47])
    events = bl.Events(values, (9, 111), step=np.resize([1.0, 2.0], len(values)))
    steps = np.resize([1.0, 2.0], len(values))[(values >= 9) & (values <= 111)]
    terms = pointwise(line(events), width=0.8)
    gain = terms[events.values == 47] - terms[events.values == 81][0]
    share = np.diff(stats.norm.cdf([46.5, 47.5], 47.3, 0.8))
    assert gain == pytest.approx(np.log1p(3000 * share[0] / (2e4 / 102)))
    assert np.array_equal(events.restrict((20, 50)).steps, steps[abs(events.values - 35) <= 15])


@pytest.mark.parametrize("step", [-1, np.nan, "1", [1.0], [1.0, 0.0]])
def test_a_bad_step_is_refused(step):
    with pytest.raises(bl.DataError, match="step"):
        bl.Events([1, 2], step=step)


@pytest.mark.parametrize("step", [1, None])
def test_a_step_that_leaves_no_whole_cell_is_refused(step):
    with pytest.raises(bl.DataError, match="Widen the range"):
        line(bl.Events([1, 2] * 10, step=step))


def test_models_of_different_steps_are_not_compared():
    values = exact(300).round()
    with pytest.raises(bl.DataError, match="steps"):
        bl.compare({"a": fitted(values, [], step=1), "b": fitted(values, [], step=0)})


def test_streamed_events_have_the_same_cells():
    values = rounded(exact(), 1.0, 1.003)
    held, streamed = (line(bl.Events(v, RANGE)) for v in (values, da.from_array(values, 7000)))
    assert log_likelihood(streamed, width=1) == pytest.approx(log_likelihood(held, width=1))


def test_simulated_events_are_rounded_like_the_data():
    model = line(bl.Events(rounded(exact(), 2.0, origin=1), RANGE))
    values = bl.simulate(model, {"width": 1.0}, seed=1).values
    np.testing.assert_allclose(values % 2, 1)


@pytest.mark.parametrize("name", ["whole numbers, also on the ends", "two gains"])
def test_the_search_for_peaks_finds_only_the_line(name):
    events = bl.Events(ROUNDINGS[name](exact(signal=3000)), RANGE)
    found = bl.find_peaks(events, background="flat", seed=1)
    assert found.count == 1
    assert found.table["width"].item() == pytest.approx(1, abs=0.12)


def test_a_saved_fit_keeps_its_step(tmp_path):
    fit = bl.infer(fitted(exact(signal=3000).round(), [47], step=1), seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert loaded.spectra["spectrum"].data.step == 1 and repr(loaded) == repr(fit)
    np.testing.assert_array_equal(loaded.signal_probability(), fit.signal_probability())


def test_an_event_is_signal_by_the_shares_of_its_whole_cell():
    fit = bl.infer(fitted(rounded(exact(signal=3000), 2.0, origin=1), [47]), seed=1)
    values = fit.spectra["spectrum"].data.values
    peak = stats.norm(fit.mean("peak1_position"), fit.mean("peak1_width"))
    signal = fit.mean("peak1_yield") * (peak.cdf(values + 1) - peak.cdf(values - 1))
    shares = signal / (signal + fit.mean("background_yield") / 50)
    np.testing.assert_allclose(fit.signal_probability(), shares, atol=0.01)

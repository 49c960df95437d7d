"""Compressed events, against the likelihood of every event computed with SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.backend import kernels
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.spectrum.moments import ORDER, Moments


def simulated(n, width=0.02, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(0.45, width, int(share * n))
    return np.append(signal, stats.truncexpon(2, scale=0.5).rvs(n - len(signal), random_state=rng))


def line(values, span=(0, 1), peak=0.46):
    return models.spectral_fit(bl.Events(values, range=span), peaks=[peak])


def exact_log_likelihood(x, p):
    mean, sigma, rate = p["peak1_position"], p["peak1_width"], p["background_rate"]
    peak = stats.norm.pdf(x, mean, sigma) / np.diff(stats.norm.cdf([0, 1], mean, sigma))
    continuum = rate * np.exp(-rate * x) / -np.expm1(-rate)
    intensity = p["peak1_yield"] * peak + p["background_yield"] * continuum
    total = p["peak1_yield"] + p["background_yield"]
    return np.log(intensity).sum() - total - np.log(np.arange(1, len(x) + 1)).sum()


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(0, 300),
    spread=st.sampled_from([1.0, 1e-2, 1e-9]),
    digits=st.sampled_from([1, 15]),
)
def test_rules_sum_polynomials_as_the_events_do(seed, n, spread, digits):
    rng = np.random.default_rng(seed)
    events = np.clip(rng.normal(0.3, spread, n), -1, 1).round(digits)
    edges, cut = np.array([-1, -0.2, 0.31, 1]), rng.integers(n + 1)
    moments = Moments.of(events[:cut], edges) + Moments.of(events[cut:], edges)
    points, weights = moments.rules(edges[:-1], edges[1:])
    assert (weights >= 0).all()
    for power in range(2 * ORDER):
        assert np.sum(weights * points**power) == pytest.approx(np.sum(events**power), abs=1e-6)


@pytest.mark.parametrize(
    "events",
    [
        simulated(1_000_000),
        simulated(200_000, width=2e-5, share=0.01),
        simulated(200_000).round(6),
        simulated(20_000, share=0),
    ],
    ids=["plain", "narrow", "rounded", "no peak"],
)
def test_error_at_the_posterior(events):
    model = line(events)
    fit = bl.infer(model, seed=1)
    assert fit.compression_error < 1e-3
    target = Target.of(Blueprint.of(model))
    draws = {name: fit.draws(name)[::500] for name in target.blueprint.free}
    points = target.density.locate(draws)
    exact = [
        exact_log_likelihood(events, {k: v[i] for k, v in draws.items()})
        for i in range(len(points))
    ]
    target.compressed.refine(points)
    np.testing.assert_allclose(target.density.gradients(points)[:, 1], exact, rtol=0, atol=1e-3)


def test_an_unrefined_rule_fails_the_check():
    target = Target.of(Blueprint.of(line(simulated(200_000, width=0.005))))
    values = [2e4, 0.45, 0.005, 18e4, 2.0]
    point = target.density.locate(
        dict(zip(target.blueprint.free, np.array(values)[:, None], strict=True))
    )
    assert target.compressed.errors(point)[0] > 1
    assert target.compressed.refine(point)
    assert target.compressed.errors(point)[0] < 1e-3


@pytest.mark.parametrize("digits", [3, 15])
def test_switching_it_off_changes_nothing(digits):
    model = line(simulated(5000).round(digits))
    on, off = bl.infer(model, seed=1), bl.infer(model, seed=2, compress=False)
    assert off.compression_error is None
    for name in on.variables:
        assert abs(on.mean(name) - off.mean(name)) < 4 * on.sd(name) * np.sqrt(2 / 2000)


def test_units_change_neither_yields_nor_odds_and_compile_nothing():
    events = simulated(3000, share=0.03)
    plain = bl.evidence(line(events), seed=1)
    count = kernels.compilations
    for scale, shift in [(1e9, 0), (1e-19, 0), (1, 1e6)]:
        model = line(scale * events + shift, (shift, scale + shift), 0.46 * scale + shift)
        other = bl.evidence(model, seed=2)
        difference = other.log_z + len(events) * np.log(scale) - plain.log_z
        assert abs(difference) < 4 * np.hypot(plain.error, other.error)
    assert kernels.compilations == count


def hidden_line(kind):
    """Six sigmas, in a 20,000th of the range. The odds come from a model told where to look."""
    rng = np.random.default_rng(3)
    values = np.append(simulated(400_000, share=0), rng.normal(0.52, 5e-5, 70))
    if kind == "events":
        return bl.Events(values, range=(0, 1))
    if kind == "measurements":
        x = np.linspace(0, 1, 60_000)
        return bl.Measurements(x, rng.normal(9 + 3.2 * np.exp(-((x - 0.52) ** 2) / 5e-9)), 1.0)
    return bl.Counts(*np.histogram(values, 12_000, (0, 1)))


@pytest.mark.parametrize("kind", ["events", "counts", "measurements"])
def test_a_faint_and_very_narrow_line_is_found_in_a_wide_window(kind):
    data = hidden_line(kind)
    told = bl.evidence(models.spectral_fit(data, [(0.5195, 0.5205)]), seed=0)
    for seed in range(3):
        found = bl.evidence(models.spectral_fit(data, [(0.3, 0.6)]), seed=seed)
        assert found.log_z == pytest.approx(told.log_z - np.log(300), abs=0.06)


@pytest.mark.parametrize("level", [0.3, 2e3, 3e9, 2e10])
def test_compressed_bins_give_the_likelihood_of_all(level):
    channels = np.arange(5004.0)
    edges = 3 + 0.5 * channels + 2e-6 * channels**2
    rng = np.random.default_rng(1)

    def expected(p):
        shares = [
            np.diff(stats.norm.cdf(edges, p["peak1_position"], p["peak1_width"])),
            -np.diff(np.exp(-p["background_rate"] * edges)),
        ]
        yields = p["peak1_yield"], p["background_yield"]
        return sum(size * each / each.sum() for size, each in zip(yields, shares, strict=True))

    truth = {"peak1_position": 900, "peak1_width": 4, "background_rate": 1e-3}
    truth |= {"peak1_yield": 100 * level**0.5 + 20 * level, "background_yield": 5000 * level}
    counts = rng.poisson(expected(truth))
    model = models.spectral_fit(bl.Counts(counts, edges), [950])
    fit, target = bl.infer(model, seed=1), Target.of(Blueprint.of(model))
    assert fit.compression_error < 1e-3
    assert all(abs(fit.mean(name) - value) < 4 * fit.sd(name) for name, value in truth.items())

    means = {rv.name: np.array([fit.mean(rv.name)]) for rv in model.free_RVs}
    point = target.density.locate(means)
    target.compressed.refine(point)
    [compression] = target.compressed.compressions.values()
    if level == 2e3:
        assert len(compression.working()[compression.inputs.edges]) < 1000
    exact = stats.poisson.logpmf(counts, expected(means)).sum()
    if level > 1e6:
        # That loses digits with billions in a bin, and Stirling's formula loses none.
        exact = -np.sum(special.kl_div(counts, expected(means)) + np.log(2 * np.pi * counts) / 2)
    assert target.density.gradients(point)[0, 1] == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("digits", "level", "is_stated"),
    [(15, 0, True), (15, 1e9, False), (1, 0, False), (-1, 5, True)],
)
def test_compressed_measurements_give_the_likelihood_of_all(digits, level, is_stated):
    rng = np.random.default_rng(1)
    x = np.append(rng.uniform(0, 120, 9000), rng.uniform(150, 200, 3001)).round(digits)
    sigma = 10 ** rng.uniform(-1, 1, len(x)) if is_stated else 0.7
    y = rng.normal(level + 90 * stats.norm.pdf(x, 61, 9), sigma)
    data = bl.Measurements(x, y, sigma if is_stated else None, range=(0, 200))
    model = models.spectral_fit(data, [60], background="flat")
    fit, target = bl.infer(model, seed=1), Target.of(Blueprint.of(model))
    assert fit.compression_error < 1e-3
    assert fit.mean("peak1_width") == pytest.approx(9, abs=4 * fit.sd("peak1_width"))

    p = {rv.name: np.array([fit.mean(rv.name)]) for rv in model.free_RVs}
    target.compressed.refine(point := target.density.locate(p))
    [compression] = target.compressed.compressions.values()
    assert len(compression.working()[compression.inputs.x]) < 1000
    peak = stats.norm(p["peak1_position"], p["peak1_width"])
    mean = (
        p["peak1_yield"] * peak.pdf(x) / np.diff(peak.cdf([0, 200])) + p["background_yield"] / 200
    )
    exact = stats.norm.logpdf(y, mean, p.get("noise", sigma)).sum()
    assert target.density.gradients(point)[0, 1] == pytest.approx(exact, abs=1e-3)


@given(seed=st.integers(0, 10**6), spread=st.sampled_from([1.0, 1e-3, 1e-7]))
def test_a_pass_over_some_cells_gives_them_the_same_moments(seed, spread):
    rng = np.random.default_rng(seed)
    events = np.clip(0.5 + spread * rng.standard_normal(500), 0, 1)
    edges = np.unique([0, 1, *np.clip(0.5 + spread * rng.standard_normal(40), 0, 1)])
    wanted = rng.random(len(edges) - 1) < 0.3
    some, every = Moments.of(events, edges, wanted)[wanted], Moments.of(events, edges)[wanted]
    assert np.array_equal(some.sums, every.sums)


@pytest.mark.parametrize("rate", [1e-6, 8.0])
def test_the_histogram_rewards_no_narrow_peak_and_hides_no_large_one(rate):
    values = stats.truncexpon(rate, scale=1 / rate).rvs(10**6, random_state=1)
    binned = Target.of(Blueprint.of(line(values))).finer().binned

    def gains(size):
        peak = {"peak1_yield": size, "peak1_position": np.linspace(0.4, 0.41, 200)}
        rest = {"peak1_width": 2e-4, "background_yield": 1e6, "background_rate": rate}
        unknowns = {name: np.broadcast_to(each, 200) for name, each in (peak | rest).items()}
        return binned.gradients(binned.locate(unknowns))[:, 1]

    nothing = gains(1e-6)
    assert max((gains(size) - nothing).max() for size in (10.0, 30.0, 100.0)) < 5
    assert (gains(2e4) - nothing).max() < -1000

"""The default priors ignore what says nothing about a peak, and impossible ones are refused."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslogic as bl
from bayeslogic import models, shapes
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.values import log_parts, values_at

X = np.linspace(0, 100, 120)
DEGREES = {"flat": 0, "linear": 1, "quadratic": 2, "cubic": 3}


def dip(x=X, depth=3.0):
    return np.random.default_rng(3).normal(-depth * np.exp(-((x - 40) ** 2) / 18))


def log_joint(model, **values):
    blueprint = Blueprint.of(model)
    assert set(values) == set(blueprint.free)
    rows = {name: np.array([value], dtype=float) for name, value in values.items()}
    return sum(values_at(blueprint, log_parts(blueprint), rows))[0]


def quartiles(model, name):
    return values_at(Blueprint.of(model), [pm.icdf(model[name], np.array([0.25, 0.75]))], {})[0][0]


@pytest.mark.parametrize("sigma", [1.0, None])
@pytest.mark.parametrize("background", DEGREES)
def test_the_joint_density_follows_units_origins_and_any_polynomial_that_is_absorbed(
    background, sigma
):
    degree = DEGREES[background]
    rng = np.random.default_rng(degree)
    x = np.sort(np.append(rng.uniform(0, 100, 80), [0, 50, 50, 100]))
    areas = rng.normal(0, 30, degree + 1)
    basis = [stats.beta.pdf(x, k + 1, degree + 1 - k, scale=100) for k in range(degree + 1)]

    def density(x_unit, origin, y_unit, added):
        y, total = y_unit * (dip(x) + added @ basis), (areas + added).sum()
        data = bl.Measurements(x_unit * x + origin, y, sigma and y_unit * sigma)
        tilts = -np.cumsum(areas + added - total / (degree + 1))[:-1]
        sizes = {"peak1_yield": -15, "background_yield": total}
        sizes |= {f"background_tilt{i}": tilt for i, tilt in enumerate(tilts, 1)}
        values = {name: size * x_unit * y_unit for name, size in sizes.items()}
        values |= {"peak1_position": 41 * x_unit + origin, "peak1_width": 3 * x_unit}
        values |= {} if sigma else {"noise": 1.1 * y_unit}
        model = models.spectral_fit(data, [40 * x_unit + origin], background=background)
        x_powers, y_powers = len(sizes) + 2, len(sizes) + len(x) + (not sigma)
        return log_joint(model, **values) + x_powers * np.log(x_unit) + y_powers * np.log(y_unit)

    plain = density(1, 0, 1, 0 * areas)
    for _ in range(3):
        x_unit, y_unit = 10 ** rng.uniform(-9, 9, 2)
        added = rng.normal(size=degree + 1) * 10 ** rng.uniform(2, 8)
        moved = density(x_unit, x_unit * rng.normal(0, 1e3), y_unit, added)
        assert moved == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("kind", ["events", "counts"])
def test_the_joint_density_of_counts_follows_the_unit_and_the_origin(kind):
    events = np.random.default_rng(0).uniform(0, 10, 300)

    def density(unit, origin):
        edges, values = unit * np.linspace(0, 10, 31) + origin, unit * events + origin
        data = bl.Events(values, edges[[0, -1]])
        data = data if kind == "events" else bl.Counts(np.histogram(values, edges))
        place = {"peak1_position": 5.2 * unit + origin, "peak1_width": 0.3 * unit}
        sizes = {"peak1_yield": 9, "background_yield": 290, "background_rate": 0.02 / unit}
        found = log_joint(models.spectral_fit(data, [5 * unit + origin]), **place, **sizes)
        return found + np.log(unit) * (1 + 300 * (kind == "events"))

    assert [density(1e-9, 0), density(1e6, -3e10)] == pytest.approx([density(1, 0)] * 2, abs=1e-6)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1.0, 1e-12), (None, 0.1)])
@pytest.mark.parametrize("background", ["exponential", "linear", "powerlaw"])
def test_the_prior_of_a_yield_sees_neither_the_peak_nor_a_smooth_curve(
    background, sigma, tolerance
):
    x = np.linspace(10, 100, 1000)
    curves = [dip(x, 0), dip(x, 5), dip(x, -1e3), dip(x) + 1e6 * np.exp(-x / 30), dip(x) + 1e8 / x]
    fits = [
        models.spectral_fit(bl.Measurements(x, y, sigma), [40], background=background)
        for y in curves
    ]
    scales = [quartiles(model, "peak1_yield")[1] for model in fits]
    assert scales == pytest.approx([10 * 90 / np.sqrt(1000)] * 5, rel=tolerance)


@pytest.mark.parametrize("sigma", [1.0, None])
def test_a_level_and_a_slope_move_neither_the_odds_nor_the_dip(sigma):
    def compared(level, slope):
        data = bl.Measurements(X, dip() + level + slope * X, sigma)
        rivals = {"dip": [40], "none": []}
        fits = {k: models.spectral_fit(data, v, background="linear") for k, v in rivals.items()}
        odds = bl.compare(fits, precision=0.03, seed=1)
        return odds.log_odds("dip", "none"), odds.posteriors["dip"]

    (odds, fit), (moved_odds, moved) = compared(0, 0), compared(1.42e9, -3e4)
    assert odds > 5
    assert moved_odds == pytest.approx(odds, abs=5 * np.hypot(odds.error, moved_odds.error))
    for name in ["peak1_yield", "peak1_position", "peak1_width"] + ["noise"] * (not sigma):
        assert moved.mean(name) == pytest.approx(fit.mean(name), abs=0.2 * fit.sd(name))


@pytest.mark.parametrize(("height", "place"), [(1e3, 45), (1e7, 45), (1e7, (39.5, 41))])
def test_a_peak_far_above_the_noise_is_found(height, place):
    data = bl.Measurements(X, dip(depth=-height))
    fit = bl.infer(models.spectral_fit(data, [place], background="linear"), seed=1)
    area = height * 3 * np.sqrt(2 * np.pi)
    assert fit.mean("peak1_yield") == pytest.approx(area, abs=4 * fit.sd("peak1_yield"))
    assert fit.mean("noise") == pytest.approx(1, abs=0.3)


def test_the_default_noise_of_a_spectrum_reaches_below_a_large_level():
    y = np.random.default_rng(0).normal(0, 0.5, len(X))
    with pm.Model():
        level = 1.42e11 * shapes.Uniform()
        bl.Spectrum("s", {"level": level}, observed=bl.Measurements(X, y + 1.42e9))
        fit = bl.infer(seed=1)
    variance = stats.invgamma(len(y) / 2, scale=y @ y / 2)
    assert fit.interval("s_noise") == pytest.approx(np.sqrt(variance.interval(0.9)), rel=1e-2)


def test_find_peaks_has_the_priors_of_spectral_fit_at_any_level():
    sets = [bl.Measurements(X, dip(depth=1.5) + added) for added in (0, 1e7 - 3e3 * X)]
    plain, moved = (bl.find_peaks(data, background="linear", seed=1) for data in sets)
    assert 0.05 < plain.probabilities[0] < 0.95
    error = np.hypot(plain.errors[0], moved.errors[0])
    assert moved.probabilities[0] == pytest.approx(plain.probabilities[0], abs=5 * error)
    fit = bl.infer(models.spectral_fit(sets[1], [40], background="linear"), seed=1)
    assert moved.priors["yield"] == fit.variables["peak1_yield"].prior
    assert moved.priors["noise"] == fit.variables["noise"].prior


@pytest.mark.parametrize("height", [1e3, 1e5, 1e7])
def test_find_peaks_counts_one_tall_peak_in_unknown_noise(height):
    found = bl.find_peaks(bl.Measurements(X, dip(depth=-height)), background="linear", seed=1)
    assert found.table.position.tolist() == pytest.approx([40], abs=0.01)


@pytest.mark.parametrize(
    ("factory", "name"),
    [
        (lambda n: models.counting_experiment(n, background=4.0), "signal"),
        (lambda n: models.on_off(n, n_off=12, t_off=3), "signal_rate"),
    ],
)
def test_the_prior_of_a_counted_signal_sees_only_a_count_that_is_beyond_doubt(factory, name):
    assert len({quartiles(factory(n), name)[1] for n in (0, 4, 12, 25)}) == 1
    assert quartiles(factory(5000), name)[1] > 6000


COUNTS = bl.Counts(np.arange(40))


@pytest.mark.parametrize(
    ("name", "prior", "options"),
    [
        ("peak1_width", 0, {}),
        ("peak1_width", -0.03, {}),
        ("peak1_width", (-2, -1), {}),
        ("peak1_width", pm.Normal.dist(-9, 0.1), {}),
        ("peak1_width", lambda _: -pm.modelcontext(None)["peak1_position"], {}),
        ("peak1_position", (1, 1), {}),
        ("peak1_position", pm.Uniform.dist(1, 1), {}),
        ("peak1_position", lambda name: pm.Normal(name, 20, -1), {}),
        ("peak1_position", pm.Normal.dist(shape=2), {}),
        ("peak1_alpha", 0, {"shape": "crystalball"}),
        ("peak1_alpha", -1, {"shape": "tailedgaussian"}),
        ("peak1_fwhm", 0, {"shape": "breitwigner"}),
        ("peak1_yield", 0, {"background": "none"}),
        ("background_yield", -5, {}),
        ("background_slope", 1.5, {"background": "linear"}),
        ("background_weights", 0.5, {"background": "cubic"}),
        ("noise", 0, {"data": bl.Measurements(X, dip())}),
    ],
)
def test_an_impossible_value_or_prior_is_refused_by_name(name, prior, options):
    with pytest.raises(bl.InputError, match=repr(name)):
        models.spectral_fit(**{"data": COUNTS, **options}, peaks=[20], priors={name: prior})


@pytest.mark.parametrize(
    ("name", "prior", "options"),
    [
        ("peak1_width", pm.Normal.dist(0, 1), {}),
        ("peak1_width", pm.HalfFlat.dist(), {}),
        ("peak1_yield", -3, {}),
        ("peak1_alpha", -1, {"shape": "crystalball"}),
        ("peak1_fwhm", 0, {"shape": "voigt"}),
        ("background_weights", pm.Dirichlet.dist([2, 2, 2]), {"background": "quadratic"}),
    ],
)
def test_an_unusual_value_or_prior_is_taken(name, prior, options):
    assert name in models.spectral_fit(COUNTS, [20], priors={name: prior}, **options).named_vars

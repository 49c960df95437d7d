"""The likelihood of a spectrum, with and without a detector, against NumPy and SciPy."""

from itertools import pairwise
from math import lgamma

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from graphs import log_likelihood, value
from scipy import integrate, special, stats

import bayeslogic as bl
from bayeslogic import models, shapes
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.lifting import Lifting
from bayeslogic.models.spectral_fit import SHAPES
from bayeslogic.spectrum.prediction import Prediction
from bayeslogic.spectrum.spectrum import spectra_of

EDGES = np.linspace(0, 10, 21)
EVENTS = bl.Events([0.5, 2.2, 3.9, 4.0, 4.3, 7.7, 10.0], range=(0, 10))
COUNTS = bl.Counts(np.arange(20) % 7, EDGES)


def model_of(data, line=None, **detector):
    with pm.Model() as model:
        signal = pm.Normal("n", 0, 100) * (line or shapes.Gaussian(4, 0.3))
        components = {"signal": signal, "background": pm.Normal("b", 0, 100) * shapes.Uniform()}
        bl.Spectrum("s", components, observed=data, **detector)
    return model


def unbinned(density, data=EVENTS, points=(4,)):
    total = sum(
        integrate.quad(density, a, b, points=np.clip(points, a, b), epsabs=0, limit=200)[0]
        for a, b in data.intervals
    )
    return np.log(density(data.values)).sum() - total - lgamma(len(data) + 1)


def binned(density, points=(4,)):
    bins = pairwise(EDGES)
    return np.array(
        [integrate.quad(density, a, b, points=np.clip(points, a, b))[0] for a, b in bins]
    )


def plain(x, width=0.3):
    return 5 * np.exp(-0.5 * ((x - 4) / width) ** 2) / (width * np.sqrt(2 * np.pi)) + 2


def test_the_three_likelihoods_keep_their_constants():
    assert log_likelihood(model_of(EVENTS), n=5, b=20) == pytest.approx(unbinned(plain))
    truth = stats.poisson.logpmf(COUNTS.counts, binned(plain)).sum()
    assert log_likelihood(model_of(COUNTS), n=5, b=20) == pytest.approx(truth)
    points = bl.Measurements(EDGES, np.sin(EDGES), 0.5 + EDGES)
    truth = stats.norm.logpdf(points.y, plain(EDGES), points.sigma).sum()
    assert log_likelihood(model_of(points), n=5, b=20) == pytest.approx(truth)


def test_three_billion_counts():
    data = bl.Counts([3_000_000_000], [0, 10])
    found = log_likelihood(model_of(data), n=0, b=3e9 + np.sqrt(3e9))
    assert found == pytest.approx(-0.5 * np.log(2 * np.pi * 3e9) - 0.5, abs=1e-4)


def test_an_empty_bin_costs_its_expectation_even_if_that_is_zero():
    with pm.Model() as model:
        n = pm.HalfFlat("n")
        template = shapes.Template([0, 1, 3], [0, 1, 2, 3])
        bl.Spectrum("s", {"a": n * template}, observed=bl.Counts([0, 0, 2], [0, 1, 2, 3]))
    assert log_likelihood(model, n=4) == pytest.approx(-1 + stats.poisson.logpmf(2, 3))
    assert value(pt.grad(Blueprint.of(model).likelihoods["s"], n), {n: 4}) == pytest.approx(
        2 / 4 - 1
    )


@pytest.mark.parametrize("data", [EVENTS, COUNTS, bl.Events([], range=(0, 10))])
@pytest.mark.parametrize(("n", "b"), [(-5, 20), (1, -2), (-1, -1)])
def test_a_negative_density_is_impossible(data, n, b):
    assert log_likelihood(model_of(data), n=n, b=b) == -np.inf


def test_an_event_that_cannot_be_is_impossible():
    with pm.Model() as model:
        part = pm.HalfNormal("n") * shapes.Template([1], [0, 5])
        bl.Spectrum("s", {"a": part}, observed=EVENTS)
    assert log_likelihood(model, n=7) == -np.inf
    assert log_likelihood(model_of(EVENTS, efficiency=lambda x: x > 1), n=5, b=20) == -np.inf


def test_no_events_give_the_classic_limit():
    with pm.Model() as model:
        line = pm.Uniform("n", 0, 1000) * shapes.Gaussian(4, 0.3)
        bl.Spectrum("s", {"signal": line}, observed=bl.Events([], range=(0, 10)))
    assert bl.infer(model).upper_limit("n", prob=0.9) == pytest.approx(2.3026, abs=1e-4)


def test_two_events_never_get_a_negative_line():
    fit = bl.infer(models.spectral_fit(bl.Events([0.1, 0.2], range=(0, 1)), background="linear"))
    assert fit.mean("background_slope") < 0
    assert fit.spectra["spectrum"].predict()["density"].min() >= 0


def test_sidebands_tell_of_the_whole_range():
    events = bl.Events(np.linspace(0, 0.39, 100), range=(0, 1), exclude=(0.4, 0.6))
    with pm.Model() as model:
        n = pm.HalfFlat("n")
        bl.Spectrum("s", {"background": n * shapes.Exponential(1)}, observed=events)
    slope = pt.grad(Blueprint.of(model).likelihoods["s"], n)
    slopes = [value(slope, {n: each}) for each in (123.7965, 123.7975)]
    assert slopes[0] > 0 > slopes[1]


@pytest.mark.parametrize("shape", [name for name in SHAPES if "relativistic" not in name])
@pytest.mark.parametrize("data", [EVENTS, COUNTS])
@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1, 1e6)])
def test_units_and_origin_do_not_matter(shape, data, scale, shift):
    densities = []
    for a, b in ((1, 0), (scale, shift)):
        if isinstance(data, bl.Events):
            moved, events = bl.Events(a * data.values + b, range=(b, 10 * a + b)), len(data)
        else:
            moved, events = bl.Counts(data.counts, a * EDGES + b), 0
        model = models.spectral_fit(moved, [4 * a + b], shape)
        units = {"position": (4.1 * a + b, a), "width": (0.4 * a, a), "fwhm": (0.3 * a, a)}
        units["rate"] = 0.2 / a, 1 / a
        known = {rv: units.get(rv.name.split("_")[1], (1.7, 1)) for rv in model.free_RVs}
        priors = [value(pm.logp(rv, x)) + np.log(unit) for rv, (x, unit) in known.items()]
        given = {rv.name: x for rv, (x, _) in known.items()}
        densities.append(sum(priors) + log_likelihood(model, **given) + events * np.log(a))
    assert densities[1] == pytest.approx(densities[0], abs=1e-6)


CURVE = [0, 3.7, 4.1, 10], [0.1, 0.9, 0.4, 0.5]


@pytest.mark.parametrize("width", [0.3, 1e-4])
@pytest.mark.parametrize(
    ("efficiency", "truth"),
    [
        (0.25, lambda x: 0.25),
        (CURVE, lambda x: np.interp(x, *CURVE)),
        (lambda x: pt.sigmoid((x - 3.7) / 0.2), lambda x: special.expit((x - 3.7) / 0.2)),
    ],
)
def test_efficiency(efficiency, truth, width):
    def density(x):
        return truth(x) * plain(x, width)

    line, points = shapes.Gaussian(4, width), (3.7, 3.999, 4, 4.001, 4.1)
    for data in (EVENTS, EVENTS.restrict(exclude=(5, 6))):
        found = log_likelihood(model_of(data, line, efficiency=efficiency), n=5, b=20)
        assert found == pytest.approx(unbinned(density, data, points), abs=1e-7)
    found = log_likelihood(model_of(COUNTS, line, efficiency=efficiency), n=5, b=20)
    assert found == pytest.approx(
        stats.poisson.logpmf(COUNTS.counts, binned(density, points)).sum()
    )


@pytest.mark.parametrize("resolution", [4, lambda x: 4.0])
def test_three_smeared_by_four_is_five(resolution):
    wide = bl.Events([-3.0, 8.0], range=(-60, 60))
    model = model_of(wide, shapes.Gaussian(0, 3), resolution=resolution)
    truth = unbinned(lambda x: 5 * stats.norm.pdf(x, 0, 5) + 1 / 120, wide)
    assert log_likelihood(model, n=5, b=1) == pytest.approx(truth, abs=1e-8)
    events = bl.simulate(model, {"n": 40_000, "b": 0}, seed=1).values
    assert [events.mean(), events.std()] == pytest.approx([0, 5], abs=4 * 5 / 200)


def test_response():
    true_edges = np.array([-1.0, 3.0, 4.1, 6.0, 12.0])
    matrix = np.random.default_rng(0).uniform(0, 0.1, (20, 4))
    model = model_of(COUNTS, response=(matrix, true_edges))
    contents = 5 * np.diff(stats.norm.cdf(true_edges, 4, 0.3)) + 2 * np.diff(true_edges)
    truth = stats.poisson.logpmf(COUNTS.counts, matrix @ contents).sum()
    assert log_likelihood(model, n=5, b=26) == pytest.approx(truth)
    curves = predicted(model, n=np.full(50, 5.0), b=np.full(50, 26.0))
    areas = np.trapezoid(curves["density"][0], curves["x"]).sum()
    assert areas == pytest.approx((matrix @ contents).sum())


@pytest.mark.parametrize("sigma", [0.5, None])
def test_measurements_are_predicted_with_their_noise(sigma):
    model = model_of(bl.Measurements(EDGES, plain(EDGES) + np.sin(9 * EDGES), sigma))
    draws = {"n": 5.0, "b": 20.0} | ({} if sigma else {"s_noise": 0.5})
    found = predicted(model, **{name: np.full(50, each) for name, each in draws.items()})
    assert found.attrs["deviance"] == pytest.approx(np.sum(np.sin(9 * EDGES) ** 2) / 0.25)


def predicted(model, **draws):
    blueprint = Blueprint.of(model)
    chains = {name: each[None] for name, each in draws.items()}
    return Prediction(spectra_of(blueprint)["s"], blueprint, chains).predict()


def test_an_integral_that_fails_only_under_the_posterior_is_refused():
    with pm.Model() as model:
        wave = pm.HalfNormal("wave", 3)
        shape = shapes.Function(lambda x: 1.1 + pt.sin(wave * x))
        bl.Spectrum("s", {"a": 7 * shape}, observed=EVENTS)
    assert predicted(model, wave=np.full(20, 3.0)).attrs["kind"] == "events"
    with pytest.raises(bl.ModelError, match="under the posterior"):
        predicted(model, wave=np.full(20, 300.0))


@pytest.mark.parametrize(
    "method", ["quadrature", pytest.param("importance", marks=pytest.mark.slow)]
)
def test_the_evidence_checks_the_integrals_too(method):
    with pm.Model() as model:
        # The prior's draws keep the wave slow, and a measurement of it does not.
        wave = pm.HalfNormal("wave", 3)
        pm.Normal("seen", wave, 0.001, observed=300)
        shape = shapes.Function(lambda x: 1.1 + pt.sin(wave * x))
        bl.Spectrum("s", {"a": 7 * shape}, observed=EVENTS)
    with pytest.raises(bl.ModelError, match="under the posterior"):
        bl.evidence(model, method=method, precision=0.1, seed=1)


def test_a_template_with_errors_has_the_evidence_of_its_closed_form():
    with pm.Model() as model:
        template = shapes.Template([8.0, 3.0], [0, 1, 2], errors=[2.0, 1.5], name="true")
        part = template.contents.sum() * template
        bl.Spectrum("s", {"a": part}, observed=bl.Counts([13, 1], [0, 1, 2]))
    entries, means = np.array([16, 4]), np.array([8, 3])
    truth = stats.nbinom.logpmf([13, 1], entries, entries / (entries + means)).sum()
    found = bl.evidence(model, seed=1, precision=0.01)
    assert found.log_z == pytest.approx(truth, abs=4 * found.error + 1e-6)


@pytest.mark.parametrize(
    ("filled", "unseen"), [([20, 60, 20], 0.5), ([1] * 9 + [91], 9.5), ([1] * 60, 20)]
)
def test_the_empty_bins_of_a_template_hold_what_its_sample_may_have_missed(filled, unseen):
    with pm.Model() as model:
        counts = np.pad(filled, (0, 100 - len(filled)))
        template = shapes.Template(counts, np.arange(101), errors="poisson", name="true")
    contents = value(template.contents, {model["true"]: np.ones(100)})
    assert contents[len(filled) :].sum() == pytest.approx(unseen)


def test_two_spectra_share_a_parameter():
    with pm.Model() as model:
        rate = pm.Uniform("rate", 0, 200)
        for name, data, time in (("first", EVENTS, 1.0), ("second", COUNTS, 3.0)):
            bl.Spectrum(name, {"flat": rate * time * shapes.Uniform()}, observed=data)
    total = len(EVENTS) + COUNTS.counts.sum()
    assert bl.infer(model).mean("rate") == pytest.approx((total + 1) / 4)
    assert {k: type(v) for k, v in bl.simulate(model).items()} == {
        "first": bl.Events,
        "second": bl.Counts,
    }


def test_many_lines_have_the_likelihood_of_their_sum():
    places = np.array([1.0, 3.0, 4.0, 6.0, 9.9])
    model = models.spectral_fit(COUNTS, places, background="flat", priors={"peak2_width": 0.5})
    widths, sizes = np.array([0.1, 0.5, 0.2, 1.0, 0.3]), np.arange(1.0, 6)
    cumulative = stats.norm.cdf(EDGES[:, None], places, widths)
    expected = np.diff(cumulative, axis=0) @ (sizes / np.ptp(cumulative, axis=0)) + 1
    found = log_likelihood(
        model,
        peaks_yield=sizes,
        peaks_position=places,
        peaks_width=np.delete(widths, 1),
        background_yield=20,
    )
    assert found == pytest.approx(stats.poisson.logpmf(COUNTS.counts, expected).sum())
    assert {"peak5_yield", "peak2_width"} <= set(model.named_vars)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: model_of(EVENTS, shapes.Template(np.arange(n), np.linspace(0, 10, n + 1))),
        lambda n: model_of(COUNTS, efficiency=(np.linspace(0, 10, n), np.linspace(0.2, 0.9, n))),
        lambda n: model_of(COUNTS, response=(np.ones((20, n)), np.linspace(0, 10, n + 1))),
        lambda n: models.spectral_fit(bl.Counts(np.arange(40 * n)), [9, 50, 90, 200, 300]),
    ],
)
def test_other_numbers_give_the_same_compiled_structure(make):
    first, second = (Lifting(Blueprint.of(make(n))).fingerprint().digest for n in (11, 23))
    assert first == second


@pytest.mark.parametrize(
    ("data", "detector", "message"),
    [
        (EVENTS, {"efficiency": ([1, 10], [1, 1])}, "must cover the range"),
        (EVENTS, {"efficiency": ([0, 10], [1, -1])}, "row 1"),
        (EVENTS, {"efficiency": 0}, "must be positive"),
        (EVENTS, {"resolution": -1}, "must be positive"),
        (EVENTS, {"response": np.eye(3)}, "is for Counts"),
        (COUNTS, {"response": np.eye(3)}, r"shape is \(3, 3\)"),
        (COUNTS, {"response": -np.eye(20)}, "non-negative"),
    ],
)
def test_refusal(data, detector, message):
    with pytest.raises(bl.InputError, match=message):
        model_of(data, **detector)

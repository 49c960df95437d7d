"""One contract for every shape, against densities written down independently."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from graphs import value
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayeslogic as bl
from bayeslogic import shapes
from bayeslogic.backend.batches import OnBatches
from bayeslogic.backend.interpret import evaluate
from bayeslogic.backend.kernels import Kernels
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.shapes import Span
from bayeslogic.shapes.lines import Lines
from bayeslogic.spectrum.compression import PointCompression
from bayeslogic.spectrum.rounding import histogram
from bayeslogic.spectrum.spectrum import spectra_of

RANGE = (1.0, 9.0)
EDGES = np.array([1.0, 1.3, 2.9, 3.6, 3.95, 4.0, 4.4, 6.0, 8.2, 9.0])
X = np.array([1.0, 1.7, 3.1, 3.71, 4.02, 4.33, 5.2, 7.7, 9.0])
STEPS = np.array([0.0, 2.0, 3.5, 4.1, 7.0, 10.0])
CONTENTS = np.array([2.0, 5.0, 4.5, 0.5, 3.0])


class Case(NamedTuple):
    make: Callable
    parameters: tuple
    truth: Callable
    extremes: tuple = ()


def crystal(x, m, s, alpha, n):
    z = np.sign(alpha) * (x - m) / s
    return stats.crystalball.pdf(z, abs(alpha), n) / stats.crystalball.pdf(0, abs(alpha), n)


def double(x, m, s, a, n, b, k):
    return np.where(x < m, crystal(x, m, s, a, n), crystal(x, m, s, -b, k))


def tailed(x, m, s, a, b):
    z = (x - m) / s
    return np.exp(np.select([z < -a, z > b], [a * a / 2 + a * z, b * b / 2 - b * z], -z * z / 2))


def stairs(x):
    return (CONTENTS / np.diff(STEPS))[np.searchsorted(STEPS, x, side="right") - 1]


def smeared_stairs(x, s):
    return -np.diff(special.ndtr((np.asarray(x)[..., None] - STEPS) / s)) @ stairs(STEPS[:-1])


def smeared_line(x, m, w, a):
    """A Gaussian line, seen with a resolution of a * sqrt(true x)."""
    z, weights = special.roots_hermitenorm(24)
    t = m + w * z
    return stats.norm.pdf(np.asarray(x)[..., None], t, a * np.sqrt(t)) @ weights


PEAKS = ((4, 1e-6), (4, 1e4), (-60, 1), (9, 0.01), (500, 0.5))
CASES = {
    "Gaussian": Case(shapes.Gaussian, (4, 0.4), stats.norm.pdf, PEAKS),
    "CrystalBall": Case(
        shapes.CrystalBall,
        (4, 0.4, 1.2, 3),
        crystal,
        ((4, 1e-5, 1, 1), (4, 1, 30, 1e4), (4, 1, 1e-3, 0.01), (-40, 1, 1, 2), (90, 1, 5, 900)),
    ),
    "CrystalBall above": Case(shapes.CrystalBall, (4, 0.4, -0.7, 2), crystal),
    "DoubleCrystalBall": Case(
        shapes.DoubleCrystalBall,
        (4, 0.4, 1.2, 3, 0.8, 5),
        double,
        tuple((*p, 1, 1, 2, 300) for p in PEAKS),
    ),
    "TailedGaussian": Case(
        shapes.TailedGaussian, (4, 0.4, 1.2, 2.0), tailed, tuple((*p, 0.1, 9) for p in PEAKS)
    ),
    "Step": Case(shapes.Step, (4, 0.6), stats.norm.sf, PEAKS),
    "Voigt": Case(
        shapes.Voigt,
        (4, 0.3, 0.5),
        lambda x, m, s, w: special.voigt_profile(x - m, s, w / 2),
        ((4, 1e-6, 1), (4, 1, 0), (4, 1e3, 1e-3), (-60, 1, 1)),
    ),
    "BreitWigner": Case(
        shapes.BreitWigner, (4, 0.3), lambda x, m, w: stats.cauchy.pdf(x, m, w / 2), PEAKS
    ),
    "RelativisticBreitWigner": Case(
        shapes.RelativisticBreitWigner,
        (4, 0.3),
        lambda x, m, w: stats.rel_breitwigner.pdf(x, m / w, scale=w),
        ((4, 1e-6), (4, 1e4), (0.01, 1), (500, 0.5)),
    ),
    "Uniform": Case(shapes.Uniform, (), np.ones_like),
    "Exponential": Case(
        shapes.Exponential, (0.6,), lambda x, r: np.exp(-r * x), ((0,), (-900,), (900,), (1e-9,))
    ),
    "Exponential, nearly flat": Case(shapes.Exponential, (-0.04,), lambda x, r: np.exp(-r * x)),
    "PowerLaw": Case(
        shapes.PowerLaw, (2.7,), lambda x, k: x**-k, ((0,), (1,), (1 + 1e-9,), (-900,), (900,))
    ),
    "PowerLaw at one": Case(shapes.PowerLaw, (1.0,), lambda x, k: x**-k),
    "Polynomial": Case(
        lambda *c: shapes.Polynomial(c),
        (1.0, 0.2, 2.0),
        lambda x, a, b, c: a * (9 - x) ** 2 + 2 * b * (9 - x) * (x - 1) + c * (x - 1) ** 2,
        ((1e-20, 1e-9, 1e-20), (1e9, 0, 1)),
    ),
    "Template": Case(lambda: shapes.Template(CONTENTS, STEPS), (), stairs),
    "Distribution": Case(
        lambda a, b: shapes.Distribution(pm.Gamma.dist(a, b)),
        (6.0, 1.5),
        lambda x, a, b: stats.gamma.pdf(x, a, scale=1 / b),
        ((1e6, 2.5e5), (0.1, 900), (3000, 1)),
    ),
    "Function": Case(
        lambda m, w: shapes.Function(lambda x: x / ((x**2 - m**2) ** 2 + w**2)),
        (4, 1.1),
        lambda x, m, w: x / ((x**2 - m**2) ** 2 + w**2),
        ((4, 1e-5), (400, 1)),
    ),
    "Smeared": Case(
        lambda m, w, a: shapes.Smeared(shapes.Gaussian(m, w), lambda x: a * pt.sqrt(x)),
        (4, 0.03, 0.4),
        smeared_line,
        ((4, 1e-6, 0.1), (4, 1, 1e-5), (9.3, 1e-3, 0.1)),
    ),
    "Smeared template": Case(
        lambda s: shapes.Smeared(shapes.Template(CONTENTS, STEPS), s), (0.5,), smeared_stairs
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def true_areas(case, edges):
    def area(a, b):
        inner = [x for x in STEPS if a < x < b]
        return integrate.quad(
            case.truth, a, b, case.parameters, points=inner, epsabs=0, epsrel=1e-10, limit=200
        )[0]

    return np.array([area(*ends) for ends in pairwise(edges)])


def score(case):
    """A number that depends on the densities and on the bins, and its inputs."""
    inputs = [pt.dscalar() for _ in case.parameters]
    shape = case.make(*inputs)
    logs, shares = shape.log_density(X, RANGE), shape.probabilities(EDGES, RANGE)
    return pt.exp(logs).sum() + (shares * np.arange(len(EDGES) - 1)).sum(), inputs


def test_every_shape_has_a_case():
    assert set(shapes.__all__) - {"Component", "Shape", "Span"} <= set(CASES)


@each_case
def test_density_and_bins(case):
    shape, areas = case.make(*case.parameters), true_areas(case, EDGES)
    density = np.exp(value(shape.log_density(X, RANGE)))
    assert density == pytest.approx(case.truth(X, *case.parameters) / areas.sum(), rel=1e-7)
    shares = value(shape.probabilities(EDGES, RANGE))
    assert shares == pytest.approx(areas / areas.sum(), rel=1e-7, abs=1e-16)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.parameters])
def test_gradient_and_extremes(name):
    case = CASES[name]
    total, inputs = score(case)
    slopes = pt.stack(pt.grad(total, inputs))

    def at(graph, point):
        return value(graph, dict(zip(inputs, point, strict=True)))

    point, steps = np.array(case.parameters), 1e-6 * np.eye(len(inputs))
    differences = [(at(total, point + h) - at(total, point - h)) / 2e-6 for h in steps]
    assert at(slopes, point) == pytest.approx(differences, rel=1e-5, abs=1e-7)
    shares = case.make(*inputs).probabilities(EDGES, RANGE)
    for extreme in case.extremes:
        assert at(shares, extreme).min() >= 0, extreme
        assert at(shares, extreme).sum() == pytest.approx(1, abs=1e-7), extreme
        assert np.isfinite([at(total, extreme), *at(slopes, extreme)]).all(), extreme


def test_compiled_gradients():
    """The shapes that have operations of our own. Fits compile the others."""
    mean, width = inputs = pt.dscalars("mean", "width")
    span, x = shapes.Span.of(RANGE), pt.as_tensor(X)
    parts = [
        shapes.Voigt(mean, width, 0.5).kernel(x, span),
        shapes.RelativisticBreitWigner(mean, width).areas(x, span),
    ]
    slopes = pt.stack(pt.grad(sum(each[2:5].sum() for each in parts), inputs))
    compiled = pytensor.function(inputs, slopes, mode="NUMBA")(4.0, 0.3)
    assert compiled == pytest.approx(value(slopes, {mean: 4.0, width: 0.3}), rel=1e-8)


def simulated(case, size):
    with pm.Model() as model:
        components = {"only": size * case.make(*case.parameters), "floor": 1 * shapes.Uniform()}
        bl.Spectrum("s", components, observed=bl.Events([], range=RANGE))
    return components, bl.simulate(model, seed=3)


@each_case
def test_simulation_and_compression(case):
    components, events = simulated(case, 30_000)
    areas = true_areas(case, EDGES)
    expected = 30_000 * areas / areas.sum() + np.diff(EDGES) / 8
    deviance = 2 * special.kl_div(np.histogram(events.values, EDGES)[0], expected).sum()
    assert stats.chi2.sf(deviance, len(areas)) > 1e-3

    with pm.Model() as model:
        bl.Spectrum("s", components, observed=events)
    blueprint = Blueprint.of(model)
    spectrum, logs = spectra_of(blueprint)["s"], blueprint.auxiliaries["s"]
    compression = PointCompression(events, spectrum.inputs, spectrum.intensity.breaks)
    while compression.refine(lambda input_values, _: value(logs, input_values)[None], 1e-4):
        pass
    rule = compression.working()
    points, weights = rule[spectrum.inputs.points], rule[spectrum.inputs.weights]
    truth = np.log(30_000 * case.truth(events.values, *case.parameters) / areas.sum() + 1 / 8).sum()
    assert len(points) < 2000
    assert weights @ value(logs, {spectrum.inputs.points: points}) == pytest.approx(truth, abs=1e-3)


def test_far_tails_and_far_ranges():
    assert value(shapes.Gaussian(0, 1).log_density([40], (40, 41))) == pytest.approx(3.68950, 1e-5)
    normal = shapes.Distribution(pm.Normal.dist(0, 1))
    assert value(normal.log_density([40], (40, 41))) == pytest.approx(3.68950, 1e-5)
    assert value(shapes.Exponential(0).log_density([3], (0, 10))) == pytest.approx(-np.log(10))
    far = value(shapes.Exponential(1).log_density([1e6 + 2], (1e6, 1e6 + 10)))
    assert far == pytest.approx(-2 - np.log1p(-np.exp(-10)), rel=1e-12)


def test_crystal_ball_at_the_limits_of_its_power():
    span, n = shapes.Span.of((-5, 5)), pt.dscalar()
    shape = shapes.CrystalBall(0, 1, 1, n)
    height = shape.kernel(pt.as_tensor([-3.0]), span)
    assert value(height, {n: 1000}) == pytest.approx(0.0822491, rel=1e-6)
    area = shape.areas(pt.as_tensor([-5.0, -1.0]), span)
    for power in (1 - 1e-9, 1, 1 + 1e-9):
        assert value(area, {n: power}) == pytest.approx(0.976173, rel=1e-6)
    mean = pt.dscalar()
    logs = shapes.CrystalBall(mean, 1, 1, 2).log_density([-1.0], (-5, 5))
    slopes = [value(pt.grad(logs.sum(), mean), {mean: m}) for m in (-1e-9, 0, 1e-9)]
    assert slopes == pytest.approx([slopes[0]] * 3, rel=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        lambda x, m, w: pt.exp(-0.5 * ((x - m) / w) ** 2) / w,
        lambda x, m, w: pt.exp(-0.5 * ((x / m - 1) * m / w) ** 2) / w,
        lambda x, m, w: pt.exp(-0.5 * ((pt.log(x) - np.log(m)) * m / w) ** 2) / w,
        lambda x, m, w: pt.sum(pt.exp(-0.5 * ((np.array([m, m + 0.1]) - x) / w) ** 2)) / w / 2,
    ],
)
@pytest.mark.parametrize("width", [1e-2, 1e-6])
def test_a_function_finds_its_narrow_feature(line, width):
    shape = shapes.Function(lambda x: 1 + 8 * line(x, np.pi, width) / np.sqrt(2 * np.pi))
    assert value(shape.probabilities([3, 4], RANGE)) == pytest.approx(9 / 16, rel=1e-5)


def test_a_feature_that_the_formula_hides_is_refused_until_it_is_named():
    def hidden(x):
        return 1 + 1e3 * pt.exp(-(((x + pt.sin(x) - 3.3) / 1e-3) ** 2))

    def add(shape):
        with pm.Model():
            bl.Spectrum("s", {"a": 5 * shape}, observed=bl.Events([2.0], range=(1, 5)))

    with pytest.raises(bl.ModelError, match="features="):
        add(shapes.Function(hidden))
    add(shapes.Function(hidden, features=[4.1413]))
    with pytest.raises(bl.ModelError, match="cells="):
        add(shapes.Function(lambda x: 1.1 + pt.sin(700 * x)))
    add(shapes.Function(lambda x: 1.1 + pt.sin(700 * x), cells=900))


def test_a_distribution_may_end_inside_the_range():
    rate = pt.dscalar()
    shape = shapes.Distribution(pm.Gamma.dist(2 * rate, rate))
    share = shape.probabilities([-1, 1], (-1, 3))[0]
    law = stats.gamma(1.6, scale=1 / 0.8)
    assert value(share, {rate: 0.8}) == pytest.approx(law.cdf(1) / law.cdf(3), rel=1e-8)
    assert np.isfinite(value(pt.grad(share, rate), {rate: 0.8}))


@pytest.mark.parametrize("width", [1e-5, 0.02, 3.0])
@pytest.mark.parametrize("mean", [1.0, 4.0, 9.2])
def test_numerical_smearing_matches_the_voigt(mean, width):
    shape = shapes.Smeared(shapes.BreitWigner(mean, width), lambda x: 0.2)
    case = CASES["Voigt"]._replace(parameters=(mean, 0.2, width))
    areas = true_areas(case, EDGES)
    assert value(shape.probabilities(EDGES, RANGE)) == pytest.approx(areas / areas.sum(), rel=1e-5)
    density = np.exp(value(shape.log_density(X, RANGE)))
    assert density == pytest.approx(case.truth(X, mean, 0.2, width) / areas.sum(), rel=1e-5)


@settings(max_examples=25)
@given(st.floats(-40, 50), st.floats(-4, 2), st.booleans(), st.booleans(), st.booleans())
def test_lines_taken_together_equal_their_sum(mean, log_sigma, binned, is_sorted, has_tail):
    table = pt.tensor(shape=(3, 2))
    x = EDGES if binned else X if is_sorted else X[::-1]
    kind, tail = (shapes.TailedGaussian, [0.8]) if has_tail else (shapes.Gaussian, [])
    columns = [table[1], table[2], *(pt.full(2, each) for each in tail)]
    parameters = dict(zip(["mean", "sigma", "alpha_low"], columns, strict=False))
    together = Lines(kind, table[0], parameters, Span.of(RANGE)).added(pt.as_tensor(x), binned)
    lines = [(size, kind(m, s, *tail)) for size, m, s in (table[:, 0], table[:, 1])]
    apart = sum(
        size * (line.probabilities(x, RANGE) if binned else pt.exp(line.log_density(x, RANGE)))
        for size, line in lines
    )
    point = {table: np.array([[3.0, 2.0], [mean, 4.2], [10**log_sigma, 0.3]])}
    totals = [(each * (1 + np.arange(len(x) - binned))).sum() for each in (together, apart)]
    ours, theirs = OnBatches([together, apart], [table], [])(point[table][None])
    assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-18)
    kernels = Kernels([pt.constant(0.0), totals[0]], [table])
    [[_, total, *slopes]] = kernels.bound(True, {}, {})(point[table].reshape(1, -1))
    truth, true_slopes = evaluate([totals[1], pt.grad(totals[1], table)], point)
    assert total == pytest.approx(truth, rel=1e-6)
    if 1 <= mean <= 9 or log_sigma > -1:
        assert slopes == pytest.approx(true_slopes.ravel(), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shapes.BreitWigner(1, -2), "fwhm must be positive"),
        (lambda: shapes.Template([1, -2], [0, 1, 2]), "row 1"),
        (lambda: shapes.Template([1, 2], [0, 1]), "3 numbers"),
        (lambda: shapes.Template([1, 2], [0, 2, 1]), "increasing"),
        (lambda: shapes.Template([0, 0], [0, 1, 2]), "positive content"),
        (lambda: shapes.Template([1, 2], [0, 1, 2], errors="poisson"), "give them a name"),
        (lambda: shapes.Template([1, 2], [0, 1, 2]).check_range(5, 6), "Check its units"),
        (lambda: shapes.PowerLaw(2).check_range(0, 6), "above zero"),
        (lambda: shapes.Distribution(pm.Poisson.dist(3)), "continuous"),
        (lambda: shapes.Distribution(pm.Gamma), r"\.dist\(\)"),
        (lambda: shapes.Function(lambda x: 1 if x > 0 else 2), "PyTensor variable"),
        (lambda: shapes.Smeared(shapes.Uniform(), 0), "resolution must be positive"),
    ],
)
def test_refusal(make, message):
    with pytest.raises(bl.InputError, match=message):
        make()


@pytest.mark.slow
def test_pymc_samples_the_shapes_that_have_operations_of_our_own():
    places, rng = [1.0, 3.0, 5.0, 7.0], np.random.default_rng(0)
    lines = [rng.normal(at, 0.1, 100) for at in [*places, 9.0]]
    events = bl.Events(np.concatenate([*lines, 10 * rng.random(100) ** 0.5]), range=(0, 10))
    with pm.Model() as model:
        size, shift = pm.HalfNormal("size", 300), pm.Normal("shift", 0, 0.05)
        parts = {str(at): size * shapes.Gaussian(at + shift, 0.1) for at in places}
        parts["voigt"] = size * shapes.Voigt(9 + shift, 0.1, 0.01)
        parts["function"] = size * shapes.Function(lambda x: x + pt.exp(shift))
        parts["smeared"] = 1e-3 * shapes.Smeared(shapes.Gaussian(shift + 5, 1), lambda x: 0.5)
        bl.Spectrum("s", parts, observed=histogram(events, 100))
    trace = pm.sample(200, tune=200, chains=1, model=model, random_seed=1, progressbar=False)
    drawn = trace["posterior"]
    assert float(drawn["size"].mean()) == pytest.approx(100, abs=2)
    assert float(drawn["size"].std()) == pytest.approx(100 / np.sqrt(600), rel=0.35)
    assert float(drawn["shift"].mean()) == pytest.approx(0, abs=0.015)

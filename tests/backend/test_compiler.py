"""Our own machine code gives the values and gradients that PyTensor does."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from llvmlite import binding
from pytensor.compile.mode import Mode
from scipy import special

import bayeslogic as bl
from bayeslogic import models, shapes
from bayeslogic.backend import kernels
from bayeslogic.backend.compiler import machine_code
from bayeslogic.backend.compiler.expressions import Unsupported
from bayeslogic.backend.interpret import evaluate
from bayeslogic.backend.native import Bound
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.shapes.faddeeva import faddeeva

ZERO = pt.constant(0.0)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["this processor", "four lanes and no extensions"])
def processor(request, monkeypatch):
    if request.param != "this processor":
        triple = machine_code._host()[0]
        monkeypatch.setattr(machine_code, "_host", lambda: (triple, "", ""))
        monkeypatch.setattr(kernels, "_code", {})


def compiled(total, unknowns, data=None):
    """A function of points, which gives rows of the value and the gradient."""
    direct = kernels.Direct([ZERO, total], unknowns)
    size = sum(int(np.prod(each.type.shape)) for each in unknowns)
    bound = Bound(direct.kernel(gradient=True), direct.block(data or {}), 2 + size)
    return lambda points: bound(np.reshape(points, (-1, size)))[:, 1:]


def elementwise(function, *columns):
    """The values and slopes in the first argument: inside a loop, and outside any."""
    x, pick = pt.tensor(shape=(len(columns), 9)), np.arange(9) == 8
    points = np.repeat(np.transpose(columns), 9, axis=1)
    looped = pt.switch(pick, function(*(x[i] for i in range(len(columns)))), 0).sum()
    return [compiled(total, [x])(points)[:, [0, 9]] for total in (looped, function(*x[:, 8]))]


RNG = np.random.default_rng(0)
SPECIAL = [0, 1, -1, 2, -3, 0.5, np.inf, -np.inf, np.nan, 1e-305, 709.7, -706, 1e300, -1e300]
WIDE = RNG.choice([-1, 1], 300) * 10 ** RNG.uniform(-20, 3, 300)
NUMBERS = np.concatenate([SPECIAL, RNG.normal(0, 2, 300), WIDE])
UNARY = {
    pt.exp: np.exp,
    pt.expm1: np.expm1,
    pt.log: np.log,
    pt.log1p: np.log1p,
    pt.log10: np.log10,
    pt.sqrt: np.sqrt,
    pt.sigmoid: special.expit,
    pt.softplus: lambda x: np.logaddexp(0, x),
    pt.tanh: np.tanh,
    pt.arctan: np.arctan,
    pt.arcsinh: np.arcsinh,
    pt.erf: special.erf,
    pt.erfc: special.erfc,
    pt.erfcx: special.erfcx,
    pt.erfinv: special.erfinv,
    pt.gammaln: special.gammaln,
    pt.i0: special.i0,
    pt.abs: np.abs,
    pt.sign: np.sign,
    pt.floor: np.floor,
    pt.round: np.round,
}


@pytest.mark.parametrize("function", UNARY, ids=lambda each: UNARY[each].__name__)
def test_functions_of_one_number(function, processor):
    x, truth = pt.vector(), UNARY[function](NUMBERS)
    [slopes] = evaluate([pt.grad(function(x).sum(), x)], {x: NUMBERS})
    usual = (abs(NUMBERS) < 20) & (abs(NUMBERS) > 1e-300) & np.isfinite(truth + slopes)
    # Those with exp(x**2) in them magnify the rounding of the square.
    tolerance = 4e-13 if function in (pt.erfc, pt.erfcx) else 1e-14
    for found in elementwise(function, NUMBERS):
        np.testing.assert_allclose(found[:, 0], truth, rtol=tolerance, atol=1e-300)
        np.testing.assert_allclose(found[usual, 1], slopes[usual], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize(("ours", "truth"), [(pt.sin, np.sin), (pt.cos, np.cos)])
def test_sines_are_as_good_as_their_arguments(ours, truth, processor):
    x = np.concatenate([NUMBERS, 10 ** np.linspace(3, 20, 300)])
    for found in elementwise(ours, x):
        assert np.array_equal(np.isnan(found[:, 0]), ~np.isfinite(x))
        allowed = np.minimum(3e-16 + 4 * np.spacing(abs(x)), 2)
        assert not np.any(abs(found[:, 0] - truth(x)) > allowed)


@pytest.mark.parametrize(
    ("ours", "truth"),
    [
        (pt.pow, np.power),
        (pt.mod, np.mod),
        (pt.maximum, np.maximum),
        (pt.minimum, np.minimum),
        (pt.arctan2, np.arctan2),
        (pt.logaddexp, np.logaddexp),
        (pt.special.xlogy, lambda x, y: np.where(x == 0, 0, x * np.log(y))),
    ],
)
def test_functions_of_two_numbers(ours, truth):
    x, y = (each.ravel() for each in np.meshgrid(*[[*SPECIAL[:9], *NUMBERS[20:40]]] * 2))
    for found in elementwise(ours, x, y):
        np.testing.assert_allclose(found[:, 0], truth(x, y), rtol=1e-13, atol=1e-15)


def test_whole_numbers_divide_as_in_numpy_and_never_trap():
    x, y = (each.ravel() for each in np.meshgrid(*[[-(2.0**63), -7, -2, -1, 0, 1, 2, 6, 7]] * 2))
    for ours, truth in [(pt.int_div, np.floor_divide), (pt.mod, np.mod)]:
        for found in elementwise(lambda a, b, f=ours: f(a.astype(int), b.astype(int)) * 1.0, x, y):
            np.testing.assert_array_equal(found[:, 0], truth(x.astype(int), y.astype(int)))


def test_the_faddeeva_function():
    x, y = WIDE, abs(WIDE[::-1])
    truth = special.wofz(x + 1j * y)
    slope = 2j / np.sqrt(np.pi) - 2 * (x + 1j * y) * truth
    for part, take in enumerate((np.real, np.imag)):
        for found in elementwise(lambda a, b, part=part: faddeeva(a, b)[part], x, y):
            np.testing.assert_allclose(found, np.c_[take(truth), take(slope)], atol=2e-14)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: pt.log(1 - pt.sigmoid(x)),
        lambda x: pt.log1p(-pt.sigmoid(x)),
        lambda x: pt.log(pt.sigmoid(x)),
        lambda x: pt.log(1 / (1 + pt.exp(-x))),
        lambda x: pt.log(pt.exp(x) / (1 + pt.exp(x))),
        lambda x: pt.log(1 + pt.exp(x)),
        lambda x: pt.log(pt.exp(x)),
        lambda x: pt.log(1 - pt.exp(-abs(x))),
        lambda x: pt.exp(-abs(x)) - 1,
        lambda x: pt.log(1 + abs(x)),
        lambda x: pt.log(pt.erfc(x)),
        lambda x: pt.log(1 - pt.erf(x)),
        lambda x: pt.log(pt.exp(x) + pt.exp(2 * x)),
        lambda x: pt.log(pt.exp(x[:, None] * np.arange(1.0, 4)).sum(axis=1)),
        lambda x: pt.log(pt.special.softmax(x[:, None] * np.arange(3.0), axis=1))[:, 1],
    ],
)
def test_formulas_keep_the_digits_that_pytensors_rewrites_keep(formula):
    x = pt.tensor(shape=(1,))
    total, mode = formula(x).sum(), Mode("py", "fast_run").excluding("fusion", "inplace")
    theirs, ours = pytensor.function([x], total, mode), compiled(total, [x])
    for at in (-800.0, -40.0, -1e-12, 0.3, 40.0, 800.0):
        step = 1e-5 * abs(at)
        value, slope = ours([at])[0]
        assert value == pytest.approx(theirs([at]), rel=1e-7, abs=1e-300)
        rise = theirs([at + step]) - theirs([at - step])
        assert 2 * step * slope == pytest.approx(rise, rel=1e-4, abs=1e-15 * (1 + abs(value)))


def test_a_branch_that_is_not_taken_adds_nothing_to_the_gradient():
    x, scale = pt.tensor(shape=(11,)), pt.dscalar()
    roots = pt.sqrt(scale * x)
    total = pt.switch(x > 0, roots, x).sum() + pt.switch(x[::-1] > 0, roots[::-1], 0).sum()
    total += pt.switch(scale < 0, pt.log(-scale * x).sum(), 0)
    at = np.arange(-5.0, 6)
    [[value, *slopes, by_scale]] = compiled(total, [x, scale])([*at, 4.0])
    assert value == pytest.approx(4 * np.sqrt(at[6:]).sum() - 15)
    assert slopes == pytest.approx([1] * 6 + [*2 / np.sqrt(at[6:])])
    assert by_scale == pytest.approx(np.sqrt(at[6:]).sum() / 2)


def steps(rng, n, groups):
    """Ways to make a matrix of n rows and 3 columns out of two others."""
    row, column, rows = rng.integers(3), rng.normal(size=3), np.arange(3)
    return [
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: a - b[::-1, ::-1],
        lambda a, b: a / (1.5 + pt.tanh(b)),
        lambda a, b: pt.sin(a) * column,
        lambda a, b: pt.softplus(a) ** pt.sigmoid(b),
        lambda a, b: pt.switch(a > b + 0.1, pt.erf(a), b**2),
        lambda a, b: pt.maximum(a, 0.1 - b),
        lambda a, b: pt.clip(a, -0.3, 0.4 + pt.exp(b.sum() / 50)),
        lambda a, b: a + b.sum(axis=0),
        lambda a, b: a * b.mean(axis=1, keepdims=True),
        lambda a, b: a + (b + column).max(axis=1, keepdims=True),
        lambda a, b: a * pt.cos(b).prod(axis=1)[:, None],
        lambda a, b: a + pt.logsumexp(b, axis=1, keepdims=True),
        lambda a, b: a + pt.special.softmax(b, axis=1),
        lambda a, b: a + pt.cumsum(b, axis=row % 2) / 3,
        lambda a, b: a @ (b.T @ a) / 30,
        lambda a, b: a + (b @ column)[:, None],
        lambda a, b: a[groups] + b[:, [2, 0, -1]],
        lambda a, b: a + b[pt.arange(n), groups % 3][:, None],
        lambda a, b: pt.inc_subtensor(a[groups], b),
        lambda a, b: pt.set_subtensor(a[1:, row], b[:-1, 0]),
        lambda a, b: pt.inc_subtensor(a[::2], b[::2]),
        lambda a, b: pt.inc_subtensor(a[groups > 1], b[groups > 1]),
        lambda a, b: pt.concatenate([a[-2:], b[:-2]]),
        lambda a, b: pt.stack([a[:, 0], b[:, row], a[:, 1] * b[:, 2]], axis=1),
        lambda a, b: a + b.T.reshape((-1, 3)),
        lambda a, b: a + pt.sort(b + column + pt.arange(n)[:, None] / 7, axis=row % 2),
        lambda a, b: a + pt.searchsorted(np.sort(column), b, side=("left", "right")[row % 2]),
        lambda a, b: a * pt.argmax(b + column, axis=1)[:, None],
        lambda a, b: a * pt.any(b > 1.1, axis=0) + pt.all(b > -2.1),
        lambda a, b: a + pt.diag(b.T @ b)[rows[::-1]] / 30,
    ]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    vector, matrix, scale = unknowns = [pt.tensor(shape=each) for each in [(3,), (3, 3), ()]]
    table, groups = pt.tensor(shape=(None, 3)), pt.lvector()
    pool, ways = [table + vector, table @ matrix * scale], steps(rng, table.shape[0], groups)
    # Each way is among the first steps of some seed.
    for way in [seed % len(ways), *rng.integers(len(ways), size=4)]:
        pool.append(ways[way](pool[-1], pool[rng.integers(len(pool) - 1)]))
    total = pt.sum(pool[-1] * pt.cos(table)) + pt.sum(pool[2])
    inputs, graphs = (
        [*unknowns, table, groups],
        [total, *pt.grad(total, unknowns, disconnected_inputs="ignore")],
    )
    theirs = pytensor.function(inputs, graphs, Mode("py", None), on_unused_input="ignore")
    for n in (0, 1, 2, 8, 21):
        point = [rng.normal(size=each.type.shape) for each in unknowns]
        data = {table: rng.normal(size=(n, 3)), groups: rng.integers(-n, n + (not n), n)}
        ours = compiled(total, unknowns, data)
        wanted = np.concatenate([np.ravel(each) for each in theirs(*point, *data.values())])
        flat = np.concatenate([np.ravel(each) for each in point])
        np.testing.assert_allclose(ours(flat)[0], wanted, rtol=1e-9, atol=1e-11)
        for odd in (np.inf, np.nan):
            point[0][0] = flat[0] = odd
            found, wanted = ours(flat)[0, 0], theirs(*point, *data.values())[0]
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11)


def test_a_product_with_zeros_has_a_gradient():
    x = pt.tensor(shape=(6,))
    found = compiled(x.prod(), [x])([[2, 3, 0, 1, 1, 5], [0, 3, 0, 1, 1, 5]])
    assert found.tolist() == [[0, 0, 0, 30, 0, 0, 0], [0] * 7]


def test_data_that_do_not_fit_give_nan_and_no_index_reaches_other_memory():
    x, a, b, index = pt.tensor(shape=(3,)), pt.vector(), pt.vector(), pt.lvector()
    assert np.isnan(
        compiled((x[0] * a + b).sum(), [x], {a: np.ones(99), b: np.ones(2)})([1] * 3)
    ).all()
    found = compiled(pt.exp(x)[index].sum(), [x], {index: np.array([2**40, -(2**40)])})([0.0] * 3)
    assert found.tolist() == [[2, 2, 0, 0]]


@pytest.mark.parametrize("formula", [lambda x: x[x > 0], lambda x: pt.arange(x[0]), pt.cumprod])
def test_what_it_has_no_rule_for_is_left_to_pytensor(formula):
    x = pt.tensor(shape=(3,))
    with pytest.raises(Unsupported):
        compiled(formula(x).sum(), [x])


def direct_of(model):
    return Density(Blueprint.of(model))._structure.kernels._direct


@pytest.mark.parametrize("peaks", [1, 4])
@pytest.mark.parametrize("shape", models.spectral_fit.__globals__["SHAPES"])
def test_every_stock_shape_takes_the_direct_path(shape, peaks):
    data = bl.Counts(np.full(50, 9)) if peaks == 4 else bl.Events(RNG.uniform(1, 9, 99), (1, 9))
    model = models.spectral_fit(data.restrict((1, 9)), list(2.0 + np.arange(peaks)), shape)
    assert "@kernel" in direct_of(model).text(gradient=True, lanes=4)


def test_correlated_errors_and_missing_counts_take_the_direct_path():
    covariance, y = np.eye(3) + 0.5, np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0])
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        x = pm.Normal("x", shape=3)
        pm.MvNormal("v", x, covariance, observed=[1.0, 2.0, 4.0])
        pm.Normal("y", x[0] * np.arange(4), observed=y * 1.0)
    assert direct_of(model).text(gradient=True, lanes=4)
    [row] = Density(Blueprint.of(model)).gradients(np.zeros((1, 4)))
    assert row[2:5] == pytest.approx(np.linalg.solve(covariance, [1, 2, 4]) + np.array([18, 0, 0]))


def smeared():
    with pm.Model() as model:
        line = shapes.CrystalBall(pm.Normal("mean", 5), 0.3, 1, pm.HalfNormal("n"))
        parts = {
            "line": pm.HalfNormal("size") * line,
            "rest": 9 * shapes.Template([1, 2], [0, 4, 9]),
        }
        data = bl.Events(np.linspace(1, 8, 30), (1, 8))
        bl.Spectrum("s", parts, observed=data, resolution=0.2, efficiency=pt.sigmoid)
        pm.Normal("y", pm.Normal("steps", shape=9).cumsum(), observed=np.ones(9))
        pm.NegativeBinomial("k", mu=3, alpha=pm.Exponential("alpha", shape=2), observed=[1, 2])
    return model


@pytest.mark.parametrize(
    "triple", ["arm64-apple-macosx14.0", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"]
)
def test_other_processors_and_systems_take_the_same_text(triple):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = binding.parse_assembly(direct_of(smeared()).text(gradient=True, lanes=4))
    module.triple = triple
    assembly = machine_code.machine(triple).emit_assembly(module)
    assert ("mulpd" if "x86" in triple else "fmla") in assembly


def test_the_same_graph_gives_the_same_text_in_any_process():
    script = "import test_compiler as t; print(t.direct_of(t.smeared()).text(True, 4), end='')"
    folder = __file__.removesuffix("test_compiler.py")
    elsewhere = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert direct_of(smeared()).text(True, 4) == elsewhere

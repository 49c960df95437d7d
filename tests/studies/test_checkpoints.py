"""A checkpoint resumes only the models that filled it, and can always be read."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import Op
from scipy.interpolate import interp1d
from scipy.stats import norm

import bayeslogic as bl
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.studies import fingerprints
from bayeslogic.threads import limited_to

# Version 0.1.0 wrote it, for coin on [0, 3, 8] with seed 4. It is never to be made anew.
FORMAT_1 = Path(__file__).parents[1] / "format_1" / "study.db"


@pytest.fixture(autouse=True)
def _in_this_process():
    with limited_to(1):
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def coin(heads, a=1):
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("bias", a, a), observed=heads)
    return model


def through(function):
    return through_op(pytensor.wrap_py([pt.dscalar], [pt.dscalar])(function))


def through_op(op):
    with pm.Model() as model:
        pm.Normal("y", op(pm.Normal("x")), 1, observed=1.0)
    return model


def custom(*parameters, **functions):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("x"), **functions, observed=1.0)
    return model


def in_a_script(text, **names):
    exec(text, names)
    return names["f"]


def settings_module(k):
    module = ModuleType("settings")
    vars(module).update(__file__="settings.py", GAIN=k)
    return module


class Scaled(Op):
    itypes = otypes = (pt.dscalar,)

    def __init__(self, k):
        self.k = k

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(self.k * inputs[0])


def with_class_attribute(k):
    class Fixed(Scaled):
        gain = k

    return through_op(Fixed(1))


def with_one_element(k):
    table = np.ones(5000)
    table[2500] = k
    return through(lambda x: x * table.sum())


def cut_at(k):
    with pm.Model() as model:
        pm.Normal("x", transform=pm.distributions.transforms.Interval(0, k))
    return model


def line_near(k):
    events = bl.Events(np.linspace(0.1, 9.9, 50), (0, 10))
    return bl.models.spectral_fit(events, [5], priors={"peak1_width": 0.1 * k})


HIDDEN = {
    "a density's closure": lambda k: custom(logp=lambda v, x: -k * (v - x) ** 2),
    "a random function": lambda k: custom(
        logp=lambda v, x: -((v - x) ** 2), random=lambda x, rng, size: rng.normal(x, k, size)
    ),
    "a generative graph": lambda k: custom(dist=lambda x, size: pm.Normal.dist(x, k, size=size)),
    "a closure": lambda k: through(lambda x: k * x),
    "a default": lambda k: through(lambda x, k=k: k * x),
    "a global": lambda k: through(in_a_script("def f(x): return K * x", K=k)),
    "a literal": lambda k: through(in_a_script(f"def f(x): return {k} * x")),
    "an operator": lambda k: through(in_a_script(f"def f(x): return x {'+-'[k % 2]} x")),
    "a nested function's global": lambda k: through(
        in_a_script("def g(x): return (lambda: K * x)()\ndef f(x): return g(x) or f(x)", K=k)
    ),
    "a module's attribute": lambda k: through(
        in_a_script("def f(x): return settings.GAIN * x", settings=settings_module(k))
    ),
    "an object": lambda k: through(lambda x, o=SimpleNamespace(k={k, "a"}): x),  # noqa: B008
    "a cached function": lambda k: through(lambda x, g=cache(lambda: k): g() * x),  # noqa: B008
    "a partial": lambda k: through(partial(np.multiply, k)),
    "an interpolator": lambda k: through(interp1d([0, 1], [0, k])),
    "a SciPy distribution": lambda k: through(norm(0, k).cdf),
    "an array's element": with_one_element,
    "an Op's attribute": lambda k: through_op(Scaled(k)),
    "an Op's class": with_class_attribute,
    "a transform": cut_at,
    "a spectrum's prior": line_near,
}


def digests(k):
    return [fingerprints.of_model(Blueprint.of(make(k))) for make in HIDDEN.values()]


def test_a_models_digest_sees_every_hidden_number_and_nothing_of_the_process():
    script = "import test_checkpoints as t; print(*t.digests(2))"
    options = {"env": os.environ | {"PYTHONHASHSEED": "5"}, "cwd": Path(__file__).parent}
    elsewhere = subprocess.check_output([sys.executable, "-c", script], text=True, **options)
    for name, here, there, other in zip(
        HIDDEN, digests(2), elsewhere.split(), digests(3), strict=True
    ):
        assert here == there != other, name


@pytest.mark.parametrize("where", ["a density's closure", "a global"])
def test_a_change_inside_a_users_function_is_refused(where, path):
    def run(k):
        return bl.study(lambda _: HIDDEN[where](k), [None], seed=1, checkpoint=path)

    first, content = run(2), path.read_bytes()
    assert first.loc[0, "x_sd"] == pytest.approx(5**-0.5, rel=1e-3)
    pd.testing.assert_frame_equal(run(2), first)
    with pytest.raises(bl.InputError, match="model differs"):
        run(30)
    assert path.read_bytes() == content


def test_a_change_to_the_model_of_a_later_data_set_alone(path):
    def run(priors):
        return bl.study(lambda heads: coin(heads, priors[heads]), [3, 8, 9], checkpoint=path)

    assert run({3: 1, 8: 1})["error"].notna().tolist() == [False, False, True]
    with pytest.raises(bl.InputError, match="model differs for the data set 1"):
        run({3: 1, 8: 2, 9: 1})
    mended = run({3: 1, 8: 1, 9: 2})
    np.testing.assert_allclose(mended["bias_mean"], [4 / 12, 9 / 12, 11 / 14], atol=1e-5)
    with pytest.raises(bl.InputError, match="model differs for the data set 2"):
        run({3: 1, 8: 1})


def test_a_change_to_the_model_at_a_later_place_of_a_limit(path):
    def run(a):
        def factory(heads, place):
            return coin(heads, a if place else 1)

        options = {"at": [0, 1], "simulations": 2, "checkpoint": path}
        return bl.expected_limits(factory, 0, "bias", {"bias": 0.1}, **options)

    run(1)
    with pytest.raises(bl.InputError, match="model differs"):
        run(2)


@pytest.mark.parametrize("datasets", [[0, 3, 8], {"a": 1, "b": 2}])
def test_load_gives_the_table(datasets, path):
    table = bl.study(coin, datasets, checkpoint=path)
    pd.testing.assert_frame_equal(bl.load(path), table, check_exact=True)
    assert bl.load(path).attrs == table.attrs


def test_a_checkpoint_of_format_1_is_read_whole_but_not_resumed(path):
    shutil.copy(FORMAT_1, path)
    table = bl.load(path)
    np.testing.assert_allclose(table["bias_mean"], np.array([1, 4, 9]) / 12, atol=1e-5)
    anew = bl.study(coin, [0, 3, 8], seed=4)
    pd.testing.assert_frame_equal(table, anew[table.columns], atol=1e-4)
    assert len(table.columns) == 8 and table["seed"].tolist() == anew["seed"].tolist()
    with pytest.raises(bl.InputError, match=r"cannot be resumed\. bayeslogic\.load"):
        bl.study(coin, [0, 3, 8], seed=4, checkpoint=path)
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_load_refuses_other_databases(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE runs (n)")
    with pytest.raises(bl.DataError, match="holds no study"):
        bl.load(path)
    path.write_bytes(FORMAT_1.read_bytes()[:5000])
    with pytest.raises(bl.DataError, match="damaged"):
        bl.load(path)

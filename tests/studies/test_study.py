"""Studies: the table, executors, failures, checkpoints and the command line."""

import csv
import importlib
import io
import json
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cluster import RANGE, energies, line, local_cluster
from scipy import special, stats

import bayeslogic as bl
from bayeslogic.cli import main
from bayeslogic.threads import limited_to

HEADS = [0, 3, 8, 10, 5, 6]


def coin(heads, a=1):
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("bias", a, a), observed=heads)
    return model


@pytest.fixture(autouse=True, scope="module")
def _by_value():
    """As a notebook's functions are, since workers cannot import this module."""
    cloudpickle = pytest.importorskip("cloudpickle")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def here(*arguments, **options):
    with limited_to(1):
        return bl.study(*arguments, **options)


def test_rows_hold_the_exact_posteriors_and_odds():
    table = here({"any": coin, "fair": partial(coin, a=50)}, HEADS, prob=0.8)
    k = np.array(HEADS)
    law = stats.beta(1 + k, 11 - k)
    exact = {"mean": law.mean(), "sd": law.std(), "lower": law.ppf(0.1), "upper": law.ppf(0.9)}
    for column, values in (exact | {"upper_limit": law.ppf(0.8)}).items():
        np.testing.assert_allclose(table[f"bias_{column}"], values, atol=1e-4)
    log_odds = -np.log(11) - stats.betabinom.logpmf(k, 10, 50, 50)
    np.testing.assert_allclose(table["log_odds"], log_odds, atol=1e-5)
    np.testing.assert_allclose(table["any_probability"], special.expit(log_odds), atol=1e-5)
    assert table["error"].isna().all()


def test_a_vector_of_named_numbers_adds_no_columns():
    def factory(heads):
        with coin(heads) as model:
            model.add_coord("member", ["half"])
            half = pm.Deterministic("half", model["bias"] / 2)
            pm.Deterministic("all", half[None], dims="member")
        return model

    assert list(here(factory, [3]).filter(like="_mean")) == ["bias_mean", "half_mean"]


def test_named_states_get_their_probabilities():
    table = here(lambda _: bl.models.star_distance(), [None])
    assert table.loc[0, "model_is_M1"] == pytest.approx(0.86703576)


def test_the_same_seed_gives_the_same_table_on_every_executor(client):
    spectra = {f"run {i}": bl.Events(energies(1000, i), RANGE) for i in range(3)}
    run = partial(bl.study, lambda data: line(data), seed=7, effective_draws=200)
    with limited_to(1):
        alone = run(spectra)
        pd.testing.assert_frame_equal(run({"run 2": spectra["run 2"]}), alone[2:], check_exact=True)
    assert alone["error"].isna().all() and alone["seed"].is_unique
    assert (abs(alone["peak1_position_mean"] - 5) < 4 * alone["peak1_position_sd"]).all()
    with ThreadPoolExecutor(2) as threads:
        for executor in (threads, client):
            pd.testing.assert_frame_equal(run(spectra, executor=executor), alone, check_exact=True)
    row = alone.loc["run 0"]
    again = bl.infer(line(spectra["run 0"]), seed=row["seed"], effective_draws=200)
    assert again.mean("peak1_yield") == row["peak1_yield_mean"]
    assert again.spectra["spectrum"].predict().attrs["p_value"] == row["spectrum_p_value"]


def test_a_failed_fit_is_a_row_that_says_why():
    table = here(
        lambda data: coin(data["heads"], data["a"]),
        [{"heads": 8, "a": -1}, {}, {"heads": 8, "a": 1}],
    )
    assert table["bias_mean"].tolist() == pytest.approx([np.nan, np.nan, 0.75], nan_ok=True)
    assert table["error"].notna().tolist() == [True, True, False]
    assert table.loc[1, "error"] == "KeyError: 'heads'"


def dying(marker, heads):
    """It kills its own worker at 8 heads: once if there is a marker to leave, or else always."""
    if heads == 8 and not (marker and marker.exists()):
        if marker:
            marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return coin(heads)


def test_a_dask_worker_killed_in_mid_study_loses_and_doubles_no_row(client, tmp_path):
    factory = partial(dying, tmp_path / "killed")
    table = bl.study(factory, HEADS * 2, executor=client, seed=1)
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(table, here(coin, HEADS * 2, seed=1), check_exact=True)
    client.wait_for_workers(2)


def test_on_dask_a_fit_that_always_kills_its_worker_costs_only_its_own_row():
    import dask

    # Dask blames every job that a dead worker had been given.
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), local_cluster(1) as alone:
        table = bl.study(partial(dying, None), [8, 3], executor=alone, seed=1)
    assert "died" in table.loc[0, "error"]
    assert table.loc[1, "bias_mean"] == pytest.approx(4 / 12, abs=1e-4)


def test_a_fit_that_kills_local_workers_costs_only_its_own_row():
    with limited_to(2):
        table = bl.study(partial(dying, None), HEADS, seed=1)
    assert "died" in table.loc[2, "error"]
    whole = here(coin, HEADS, seed=1)
    pd.testing.assert_frame_equal(table.drop(2), whole.drop(2), check_exact=True)


SCRIPT = """
import os, signal, sys
import pymc as pm
import bayeslogic as bl
from bayeslogic.threads import limited_to

def coin(heads):
    if heads == 8:
        os.kill(os.getpid(), signal.SIGKILL)
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("bias", 1, 1), observed=heads)
    return model

with limited_to(1):
    bl.study(coin, [0, 3, 8, 10, 5, 6], seed=4, checkpoint=sys.argv[1])
"""


def test_a_killed_study_resumes_and_repeats_no_finished_fit(tmp_path, monkeypatch):
    path = tmp_path / "study.db"
    assert subprocess.run([sys.executable, "-c", SCRIPT, path]).returncode == -signal.SIGKILL
    whole, seeds = here(coin, HEADS, seed=4), []

    def counted(model, seed, **options):
        seeds.append(seed)
        return bl.infer(model, seed=seed, **options)

    monkeypatch.setattr("bayeslogic.studies.fitting.infer", counted)
    for _ in range(2):
        pd.testing.assert_frame_equal(here(coin, HEADS, checkpoint=path), whole, check_exact=True)
        assert seeds == whole["seed"][2:].tolist()


def test_a_checkpoint_of_another_study_is_refused_and_left_alone(tmp_path):
    def lambda_of(a):
        return lambda heads: coin(heads, a)

    same = {"factory": lambda_of(2), "datasets": [3, 8], "seed": 1, "checkpoint": tmp_path / "db"}
    here(**same)
    before = same["checkpoint"].read_bytes()
    for change, words in [
        ({"seed": 2}, "seed differs"),
        ({"datasets": [3, 9]}, "data set 1 differs"),
        ({"datasets": [3]}, "data set 1 is not among"),
        ({"factory": coin}, "factory differs"),
        ({"factory": lambda_of(3)}, "model differs"),
        ({"prob": 0.5}, "prob differs"),
    ]:
        with pytest.raises(bl.InputError, match=words):
            here(**same | change)
    assert same["checkpoint"].read_bytes() == before


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "notes.txt").write_text("A year of measurements.\n")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE runs (n)")
    for path in (tmp_path / "notes.txt", tmp_path / "other.db"):
        before = path.read_bytes()
        with pytest.raises(bl.InputError, match="as a checkpoint"):
            here(coin, [3], checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"factory": None}, "A factory is a function"),
        ({"datasets": []}, "at least one"),
        ({"datasets": bl.Events([1, 2])}, "list or a dict"),
        ({"datasets": {1: 3, "1": 4}}, "keys must differ"),
        ({"executor": 4}, "executor is"),
        ({"prob": 90}, "percentage"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(change, words):
    with pytest.raises(bl.InputError, match=words):
        bl.study(**{"factory": coin, "datasets": [3]} | change)


def test_the_command_gives_one_table_of_many_files(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a.csv", "=1+1.csv"]):
        np.savetxt(name, energies(1000, seed), header="E", comments="")
    Path("bad.csv").write_text("E\n1.5\n2.5\nnan\n")
    command = [
        "fit",
        "a.csv",
        "=1+1.csv",
        "bad.csv",
        "--range",
        "0",
        "10",
        "--peak",
        "5",
        "--seed",
        "1",
        "--no-odds",
        "--json",
    ]
    remote = ["--scheduler", client.scheduler.address, "--out", "out"]
    assert main([*command, *remote]) == 1
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["rows"]
    rows = list(csv.DictReader(io.StringIO(Path("out/table.csv").read_text("utf-8-sig"))))
    assert [row["file"] for row in rows] == ["a.csv", "'=1+1.csv", "bad.csv"]
    assert float(rows[1]["peak1_yield_mean"]) == printed[1]["peak1_yield_mean"]
    assert printed[0]["peak1_position_mean"] == pytest.approx(5, abs=0.15)
    assert "line 4 of bad.csv" in rows[2]["error"] and printed[2]["peak1_yield_mean"] is None
    assert main([*command, *remote]) == 1
    assert "exists already" in capsys.readouterr().err
    with limited_to(1):
        main(command)
    assert json.loads(capsys.readouterr().out)["rows"] == printed


COLD_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pandas as pd, pymc as pm
import bayeslogic as bl
from bayeslogic.backend import kernels

def factory(y):
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, 1, shape=3)
        pm.Normal("y", mean if y[0] % 2 else 2 * mean, 1, observed=y)
    return model

datasets = [np.full(3, float(i)) for i in range(8)]
with ThreadPoolExecutor(4) as threads:
    cold = bl.study(factory, datasets, executor=threads, seed=1)
compiled = kernels.compilations
with ThreadPoolExecutor(1) as thread:
    pd.testing.assert_frame_equal(bl.study(factory, datasets, executor=thread, seed=1), cold)
assert cold["error"].isna().all(), cold["error"]
exact = [i / 2 if i % 2 else 0.4 * i for i in range(8)]
np.testing.assert_allclose(cold["mean[0]_mean"], exact, atol=0.07)
# Two structures, each with at most a kernel of values and one of gradients.
assert 2 <= compiled == kernels.compilations <= 4, compiled
"""


@pytest.mark.slow
def test_threads_that_start_with_empty_caches_compile_each_model_once(tmp_path):
    empty = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-W", "error", "-c", COLD_THREADS]
    done = subprocess.run(command, env=os.environ | empty, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_workers_see_a_modules_globals_as_they_now_are(tmp_path, monkeypatch):
    (tmp_path / "tunable.py").write_text(
        "from bayeslogic import models\n"
        "TRIALS = 10\n"
        "def factory(heads):\n"
        "    return models.frequency(heads, TRIALS)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    tunable = importlib.import_module("tunable")
    for tunable.TRIALS in (98, 10):
        with limited_to(2):
            means = bl.study(tunable.factory, [4, 9])["frequency_mean"]
        np.testing.assert_allclose(means, np.array([5, 10]) / (tunable.TRIALS + 2), atol=1e-5)
    del sys.modules["tunable"]

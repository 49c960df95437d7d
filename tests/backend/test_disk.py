"""Compiled code on disk never gives a wrong answer, whatever has happened to the folder."""

import os
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytensor
import pytest

from bayeslogic.backend import disk

SCRIPT = """
import numpy as np, pymc as pm
from bayeslogic.model import blueprint, density
from bayeslogic.backend import kernels
with pm.Model() as model:
    pm.Normal("y", pm.Normal("x"), 1, observed=3.0)
row = density.Density(blueprint.Blueprint.of(model), is_literal=True).gradients(np.ones((1, 1)))[0]
print(row[2], kernels.compilations)
"""


def test_two_processes_at_once_compile_one_kernel_between_them(tmp_path):
    environment = {**os.environ, "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-c", SCRIPT]
    both = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    assert sorted(each.communicate()[0].split() for each in both) == [["1.0", "0"], ["1.0", "1"]]


DIGITS = """
import hashlib, sys, numpy as np, pymc as pm, bayeslogic as bl
from bayeslogic.model import blueprint, density
x = np.random.default_rng(0).uniform(0, 10, 1000)
with pm.Model() as other:
    means = pm.Normal("means", pm.Normal("mean"), pm.HalfCauchy("spread", 5), shape=8)
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=means, sigma=pm.HalfNormal("s"), observed=x[:8])
for model in [other] * (sys.argv[1] == "second") + [
    bl.models.spectral_fit(bl.Events(x, (0, 10)), [3, 5])
]:
    made = density.Density(blueprint.Blueprint.of(model))
    rows = made.gradients(made.draw_prior(300, np.random.default_rng(0)))
print(hashlib.sha256(rows.tobytes()).hexdigest())
"""


@pytest.mark.slow
def test_a_density_has_the_same_last_digits_fresh_from_disk_and_after_another_model(tmp_path):
    def digits(cache, place):
        environment = {**os.environ, "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / cache}"}
        return subprocess.check_output([sys.executable, "-c", DIGITS, place], env=environment)

    assert digits("a", "first") == digits("a", "first") == digits("b", "second")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def answer(value, key="key"):
    """What the function stored under ``key`` returns; ``value`` if it had to be compiled."""
    return disk.cfunc(lambda: value, numba.float64(), key).ctypes()


def entries(folder):
    return [path for path in folder.iterdir() if not path.suffix]


def test_code_is_found_by_its_key(folder):
    assert [answer(1.0), answer(2.0), answer(3.0, "other"), answer(4.0, None)] == [1, 1, 3, 4]


@pytest.mark.parametrize("library", [numba, np, pytensor])
def test_an_upgrade_compiles_anew(folder, monkeypatch, library):
    answer(1.0)
    monkeypatch.setattr(library, "__version__", library.__version__ + "1")
    assert answer(2.0) == 2


def test_our_own_loops_are_keyed_by_the_source_of_their_neighbours(tmp_path):
    def key_after_writing(name, text):
        (tmp_path / name).write_text(text)
        disk._digest_of.cache_clear()
        names = {}
        exec(compile("def loop(): pass", tmp_path / "caller.py", "exec"), names)
        return disk.key_of(names["loop"])

    assert key_after_writing("callee.py", "x = 1") != key_after_writing("callee.py", "x = 2")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(np.float64(1.25).tobytes(), np.float64(1.5).tobytes()),
    ],
    ids=["emptied", "cut short", "still valid code, with another constant"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    answer(1.25)
    [path] = entries(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert [answer(2.0), answer(3.0)] == [2, 2]


def test_a_file_under_another_name_is_not_believed(folder):
    answer(1.0, "first")
    [first] = entries(folder)
    answer(2.0, "second")
    [second] = set(entries(folder)) - {first}
    shutil.copy(first, second)
    assert answer(3.0, "second") == 3


def test_a_folder_that_cannot_be_written_is_done_without(folder):
    # Permissions would not stop the superuser.
    folder.write_text("a file in the folder's place")
    assert [answer(1.0), answer(2.0)] == [1, 2]


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    answer(1.0)
    for name in ("open", "utime", "replace"):
        monkeypatch.setattr(os, name, refuse)
    assert [answer(2.0), answer(3.0, "other"), answer(4.0, "other")] == [1, 3, 4]


def test_the_files_used_longest_ago_make_room(folder, monkeypatch):
    answer(0.0, "kept in use")
    most = 4 * (entries(folder)[0].stat().st_size + 4096)
    monkeypatch.setattr(disk, "MOST_BYTES", most)
    for number in range(1, 9):
        answer(float(number), f"key {number}")
        assert answer(-1.0, "kept in use") == 0
    assert sum(path.stat().st_size for path in folder.iterdir()) <= most
    assert [answer(-1.0, "key 8"), answer(-1.0, "key 1")] == [8, -1]

"""Ctrl-C, a full disk and overlapping threads leave the interpreter as it was."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pymc as pm
import pytensor
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayeslogic as bl
from bayeslogic import collector, progress
from bayeslogic.switches import ignoring_warnings

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and rlimits")

PRELUDE = '''
import gc, os, resource, signal, sys, threading, time, warnings
import bayeslogic as bl
from bayeslogic.threads import limited_to
signal.signal(signal.SIGINT, signal.default_int_handler)

def normal(y=1.5):
    import pymc as pm
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, 1, shape=3), 1, observed=[y] * 3)
    return model

def coin(heads):
    return bl.models.frequency(heads, 10)

def interrupted(work, module, calls=1):
    """Press Ctrl-C as a module is called for the so-manieth time; the work must stop."""
    left = [calls]
    def watch(frame, event, argument):
        if event == "call" and frame.f_globals.get("__name__", "").startswith(module):
            left[0] -= 1
            if not left[0]:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)
    sys.setprofile(watch)
    try:
        work()
    except KeyboardInterrupt:
        assert gc.isenabled() and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    else:
        raise AssertionError(f"not stopped in {module}, with {left} calls to go")
'''


def run(script, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_ctrl_c_stops_imports_the_compiler_nuts_and_a_save_and_the_next_call_works(tmp_path):
    script = """
    interrupted(lambda: bl.infer, "pytensor.tensor", 500)
    def fit():
        return bl.infer(normal(), method="nuts", seed=1)
    def by_numba():
        from bayeslogic.model import blueprint, density
        return density.Density(blueprint.Blueprint.of(normal()), is_literal=True).gradients
    for module, calls in [("pytensor.link.numba.dispatch", 30), ("pytensor.graph.rewriting", 3000)]:
        interrupted(by_numba, module, calls)
    assert by_numba()([[0.0] * 3])[0, 2] == 1.5
    for module, calls in [
        ("bayeslogic.backend.compiler", 300),
        ("llvmlite.binding", 3),
        ("numba.core.compiler_lock", 5),
        ("numba.core.typing", 5000),
        ("llvmlite.binding", 2000),
        ("numba.core.lowering", 3000),
        ("concurrent.futures", 3),
        ("nutpie", 2),
        ("nutpie.sample", 4),
    ]:
        with limited_to(2):
            interrupted(fit, module, calls)
    # Another thread would wait for ever for a lock that was left held.
    other = threading.Thread(target=lambda: results.append(fit()))
    results = []
    other.start(), other.join()
    assert abs(results[0].mean("x") - 0.75).max() < 0.08
    interrupted(results[0].plot, "arviz_plots")
    open("fit.nc", "w").write("precious")
    for module in ("h5py", "h5netcdf", "bayeslogic.writing"):
        interrupted(lambda: results[0].save("fit.nc", overwrite=True), module)
        assert os.listdir() == ["fit.nc"] and open("fit.nc").read() == "precious"
    results[0].save("fit.nc", overwrite=True)
    assert (bl.load("fit.nc").mean("x") == results[0].mean("x")).all()
    """
    (tmp_path / "work").mkdir()
    run(script, tmp_path / "work", PYTENSOR_FLAGS=f"base_compiledir={tmp_path}")


def test_ctrl_c_stops_a_study_and_its_workers_and_the_study_resumes(tmp_path):
    script = """
    import multiprocessing, pytensor, pytensor.tensor as pt, pymc as pm

    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def doubled(x):
        return 2 * x

    def factory(y, caller=os.getpid()):
        if y == 3 and not os.path.exists("pressed"):
            open("pressed", "w").close()
            os.kill(caller, signal.SIGINT)
            time.sleep(1000)
        with pm.Model() as model:
            pm.Normal("y", doubled(pm.Normal("x")), 1, observed=float(y))
        return model

    with limited_to(2):
        try:
            bl.study(factory, range(5), checkpoint="study.db")
            sys.exit("not stopped")
        except KeyboardInterrupt:
            assert not multiprocessing.active_children()
        table = bl.study(factory, range(5), checkpoint="study.db")
    assert abs(table["x_mean"].to_numpy() - 0.4 * table.index).max() < 1e-4, table["error"]
    """
    run(script, tmp_path)


def test_a_full_disk_is_a_refusal_and_nothing_is_lost(tmp_path):
    script = """
    import contextlib, pytest
    from pathlib import Path

    @contextlib.contextmanager
    def full_at(size):
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))

    fit = bl.infer(coin(3))
    fit.save("fit.nc")
    content = open("fit.nc", "rb").read()
    for size in (0, 3000, len(content) - 100):
        with full_at(size), pytest.raises(bl.InputError, match="Cannot write .*too large"):
            fit.save("fit.nc", overwrite=True)
        assert os.listdir() == ["fit.nc"] and open("fit.nc", "rb").read() == content

    with limited_to(1):
        bl.study(coin, [1, 2], checkpoint="study.db")
        with full_at(1000), pytest.raises(bl.InputError, match="has room"):
            bl.study(coin, [1, 2, 3], checkpoint="study.db")
        assert len(bl.load("study.db")) == 2
        assert bl.study(coin, [1, 2, 3], checkpoint="study.db")["error"].isna().all()

    from bayeslogic.cli import report
    report.fill(Path("out"), {"a": b"old", "b": b"old"}, overwrite=False)
    with full_at(10), pytest.raises(bl.InputError, match="Cannot write in out"):
        report.fill(Path("out"), {"a": b"new", "b": b"new" * 10}, overwrite=True)
    assert [each.read_bytes() for each in Path("out").iterdir()] == [b"old"] * 2

    from bayeslogic.model import blueprint, density
    from bayeslogic.backend import disk
    def slope(is_literal):
        made = density.Density(blueprint.Blueprint.of(normal()), is_literal=is_literal)
        return made.gradients([[0.0] * 3])[0, 2]
    with full_at(0), pytest.raises(bl.InputError, match="Make room"):
        assert slope(is_literal=False) == 1.5
        slope(is_literal=True)
    with full_at(15_000):
        assert slope(is_literal=True) == 1.5
    assert not list(disk.folder().glob(".*"))
    """
    (tmp_path / "work").mkdir()
    run(script, tmp_path / "work", PYTENSOR_FLAGS=f"base_compiledir={tmp_path}")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_the_command_says_so_if_its_output_has_no_room():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "bayeslogic", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode and done.stderr.startswith("Error: ") and "No space" in done.stderr
    assert "Traceback" not in done.stderr


def overlap(work):
    """Do ``work(pause)`` in two threads, so that the first to reach its pause ends first."""
    reached, released = ([threading.Event() for _ in range(2)] for _ in range(2))

    def pause_of(i):
        return lambda *_: (reached[i].set(), released[i].wait(60))

    with ThreadPoolExecutor(2) as threads:
        futures = []
        for i in range(2):
            futures.append(threads.submit(work, pause_of(i)))
            assert reached[i].wait(60)
        for event, future in zip(released, futures, strict=True):
            event.set()
            future.result()


def test_fits_that_overlap_give_blas_its_threads_back():
    def fit(pause):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("x", shape=3), 1, observed=[1.5] * 3)
        with progress.listening(lambda stage, _: stage == "Sampling" and pause()):
            bl.infer(model, method="nuts")

    with threadpool_limits(2, user_api="blas"):
        before = [each["num_threads"] for each in threadpool_info()]
        overlap(fit)
        assert [each["num_threads"] for each in threadpool_info()] == before


def test_other_settings_of_the_process_are_restored_after_an_overlap():
    def settings():
        return gc.isenabled(), list(warnings.filters), pytensor.config.mode

    def change(pause):
        flags = pytensor.config.change_flags(mode="FAST_COMPILE")
        with collector.paused(), ignoring_warnings("expected"), flags:
            pause()
            warnings.warn("expected", stacklevel=1)
            assert not gc.isenabled() and pytensor.config.mode == "FAST_COMPILE"

    assert bl.infer
    before = settings()
    overlap(change)
    assert settings() == before


@pytest.mark.parametrize("ask", [bl.infer, bl.evidence, bl.simulate])
def test_single_precision_is_refused_by_name(ask):
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=3).sum(), 1, observed=1.0)
        with pytest.raises(bl.ModelError, match="floatX"):
            ask(model)

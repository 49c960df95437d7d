"""Canaries: each fails when a library's insides no longer do what we rely on."""

import ctypes

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayeslogic.compat import flags, numba_internals, pytensor_internals, scipy_internals

X = pt.vector()


class Store(dict):
    read, write = dict.get, dict.__setitem__


def test_batching_one_node():
    [batched] = pytensor_internals.vectorised(X.sum().owner, [pt.matrix()])
    assert batched.ndim == 1
    core = pytensor_internals.core_node((pt.tensor3() @ pt.tensor3()).owner)
    assert [each.ndim for each in core.inputs] == [2, 2]


def test_a_function_in_the_numba_mode_is_plain_python():
    function = pytensor.function([X], X[::-1], mode="NUMBA")
    [result] = numba.njit(pytensor_internals.python_source_of(function))(np.arange(2.0))
    assert result.tolist() == [1, 0]


def test_scipy_offers_its_functions_by_address():
    address = scipy_internals.special_function("gammainc", 2)
    kind = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3, ctypes.c_int)
    assert kind(address)(1, 2, 0) == pytest.approx(1 - np.exp(-2))
    assert scipy_internals.special_function("psi", 1)
    assert scipy_internals.special_function("psi", 2) is None


def test_changes_of_flags_may_end_in_any_order():
    before = pytensor.config.mode
    first, second = (pytensor.config.change_flags(mode=m) for m in ("FAST_COMPILE", "DebugMode"))
    assert isinstance(first, flags.Change)
    first.__enter__()
    second.__enter__()
    first.__exit__()
    assert pytensor.config.mode == "DebugMode"
    second.__exit__()
    assert pytensor.config.mode == before


def test_machine_code_is_stored_and_is_loaded_in_place_of_compiling():
    functions, callbacks = Store(), Store()
    assert numba_internals.njit(lambda x: x + 1, functions)(1) == 2
    assert numba_internals.njit(lambda x: x + 5, functions)(1) == 2
    assert numba_internals.cfunc(lambda: 1.0, numba.float64(), callbacks).ctypes() == 1
    assert numba_internals.cfunc(lambda: 5.0, numba.float64(), callbacks).ctypes() == 1


def test_the_compiler_reports_its_passes_and_finishes_our_library(monkeypatch):
    calls, finish = [], numba_internals._Library._finalize_final_module
    numba_internals.before_each_pass(lambda: calls[:1] or calls.append("pass"))
    monkeypatch.setattr(
        numba_internals._Library,
        "_finalize_final_module",
        lambda library: (calls.append("finish"), finish(library)),
    )
    numba_internals.njit(lambda x: x, Store())(1)
    assert calls == ["pass", "finish"]

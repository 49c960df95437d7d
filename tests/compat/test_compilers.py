"""Canaries: each fails when PyTensor or numba no longer does what one of our patches relies on."""

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.link.numba.dispatch import basic

from bayeslogic.backend import simd
from bayeslogic.backend.callbacks import Performer
from bayeslogic.compat import flags, linker_patches, numba_internals, pytensor_internals
from bayeslogic.switches import ignoring_warnings

X = pt.vector()


class Store(dict):
    read, write = dict.get, dict.__setitem__


def test_batching_one_node():
    [batched] = pytensor_internals.vectorised(X.sum().owner, [pt.matrix()])
    assert batched.ndim == 1
    core = pytensor_internals.core_node((pt.tensor3() @ pt.tensor3()).owner)
    assert [each.ndim for each in core.inputs] == [2, 2]


def test_our_rewrite_comes_just_before_fusion():
    positions = optdb.__position__
    assert positions["specialize"] < linker_patches.BEFORE_FUSION < positions["elemwise_fusion"]


def test_loop_bodies_have_the_names_that_we_inline(monkeypatch):
    plain, inlined = basic.numba_njit, set()

    def watched(*args, **options):
        if options.get("forceinline"):
            inlined.add(args[0].__name__)
        return plain(*args, **options)

    monkeypatch.setattr(basic, "numba_njit", watched)
    with linker_patches.loop_bodies_inlined(), linker_patches.operations_shared():
        pytensor.function([X], pt.exp(X[0] * X), mode=simd.vectorising())
    assert {"numba_composite", "scalar_core"} <= inlined
    assert basic.numba_njit is watched


def test_operations_are_shared_and_the_function_is_plain_python():
    linker_patches._operations.clear()
    with linker_patches.operations_shared():
        function = pytensor.function([X], X[::-1], mode="NUMBA")
    assert linker_patches._operations
    [result] = numba.njit(linker_patches.python_source_of(function))(np.arange(2.0))
    assert result.tolist() == [1, 0]


def test_an_op_without_numba_code_is_listed():
    op = pytensor.wrap_py([pt.dvector], [pt.dvector])(np.negative)
    with (
        ignoring_warnings("Numba will use object mode"),
        linker_patches.operations_shared(),
        linker_patches.fallbacks_through(Performer) as listed,
    ):
        pytensor.function([X], op(X), mode="NUMBA")
    assert listed == [op]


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

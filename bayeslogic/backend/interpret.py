"""Evaluate graphs with NumPy: no compiler to wait for, and fast enough on whole batches."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pickle import PicklingError
from typing import NoReturn

import numpy as np
import pytensor
import pytensor.scalar as ps
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.rewriting.basic import GraphRewriter, SequentialGraphRewriter, in2out
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable

from bayeslogic.backend import callbacks
from bayeslogic.backend.fingerprint import is_library_class
from bayeslogic.backend.rules import scalar_function

type Function = Callable[..., list[np.ndarray]]

_LOOPED_IN_PYTHON = (ps.Clip, ps.Identity, ps.Log1mexp, ps.Second, ps.Softplus)


class _OnWholeArrays(Op):
    """An elementwise operation, for which PyTensor's Python backend would loop over elements."""

    def __init__(self, function: Callable[..., np.ndarray]) -> None:
        self._function = function

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list]) -> None:
        outputs[0][0] = np.array(self._function(*inputs), node.outputs[0].dtype)


@node_rewriter([Elemwise])
def _unlooped(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    if not isinstance(node.op.scalar_op, _LOOPED_IN_PYTHON):
        return None
    op = _OnWholeArrays(scalar_function(node.op.scalar_op))
    return Apply(op, node.inputs, [node.outputs[0].type()]).outputs


@node_rewriter([CAReduce])
def _unreduced(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A reduction of a scalar may name an axis, which PyTensor's Python backend cannot find."""
    return None if node.inputs[0].ndim else [node.inputs[0].astype(node.outputs[0].dtype)]


class _UsersOwn(Op):
    """An Op that is not the libraries', and so may raise or keep state."""

    def __init__(self, node: Apply) -> None:
        self._node = node

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list]) -> None:
        for cell, value in zip(outputs, callbacks.perform(self._node, inputs), strict=True):
            cell[0] = value

    def __reduce__(self) -> NoReturn:
        # Numba would call a copy of an Op that it can pickle, and miss later changes to it.
        raise PicklingError


def called_safely(
    is_exempt: Callable[[Op], bool] = lambda op: False,
    is_also: Callable[[Op], bool] = lambda op: False,
) -> GraphRewriter:
    """The rewrite after which a user's Python code is called by ``callbacks``."""

    @node_rewriter(None)
    def wrapped(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
        core = getattr(node.op, "core_op", node.op)
        is_python = isinstance(core, FromFunctionOp) or not is_library_class(type(core))
        is_python = is_python or is_also(core)
        if not is_python or isinstance(core, RandomVariable | HasInnerGraph) or is_exempt(core):
            return None
        return Apply(_UsersOwn(node), node.inputs, [each.type() for each in node.outputs]).outputs

    return in2out(wrapped)


_NUMPY = Mode("py", SequentialGraphRewriter(in2out(_unlooped, _unreduced), called_safely()))


def interpreted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Function:
    """``outputs`` as a function of ``inputs``, which may be any variables of their graph."""
    roots = [each.type() for each in inputs]
    function = pytensor.function(
        roots,
        list(outputs),
        givens=list(zip(inputs, roots, strict=True)),
        mode=_NUMPY,
        on_unused_input="ignore",
        accept_inplace=True,
    )

    # The function keeps its intermediate values in itself, and is cached for all threads.
    lock = threading.Lock()

    def call(*values: object) -> list[np.ndarray]:
        # Both branches of a switch are computed, so harmless overflows are routine.
        with lock, np.errstate(all="ignore"):
            return function(*values)

    return call


def evaluate(outputs: Sequence[Variable], given: Mapping[Variable, object]) -> list[np.ndarray]:
    """The values of ``outputs``, once."""
    return interpreted(list(given), outputs)(*given.values())


def checks_as_zero_density(graphs: Sequence[TensorVariable]) -> list[TensorVariable]:
    """Log densities in which an invalid parameter gives -inf, and does not raise."""
    rewrite = in2out(local_check_parameter_to_ninf_switch)
    return rewrite_graph(list(graphs), include=(), custom_rewrite=rewrite, clone=True)

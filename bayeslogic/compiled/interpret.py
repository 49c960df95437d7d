"""Evaluate graphs with NumPy: no compiler to wait for, and fast enough on whole batches."""

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable

type Function = Callable[..., list[np.ndarray]]

_NUMPY = Mode(linker="py", optimizer=None)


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


def batched(
    outputs: Sequence[TensorVariable], over: Sequence[TensorVariable]
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """New inputs for ``over`` and new ``outputs``, all with a leading batch axis."""
    batches = [pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in over]
    results = vectorize_graph(list(outputs), dict(zip(over, batches, strict=True)))
    n = batches[0].shape[0]
    return batches, [
        new if new.ndim > old.ndim else pt.broadcast_to(new, (n, *new.shape))
        for old, new in zip(outputs, results, strict=True)
    ]


def checks_as_zero_density(graphs: Sequence[TensorVariable]) -> list[TensorVariable]:
    """Log densities in which an invalid parameter gives -inf, and does not raise."""
    rewrite = in2out(local_check_parameter_to_ninf_switch)
    return rewrite_graph(list(graphs), include=(), custom_rewrite=rewrite, clone=True)

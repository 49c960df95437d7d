"""Models written with ``pymc.dims``, as the plain tensors that they stand for."""

from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pytensor.compile.ops import ViewOp
from pytensor.graph import (
    Apply,
    FunctionGraph,
    Variable,
    clone_replace,
    node_rewriter,
    rewrite_graph,
)
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable

from bayeslogic.compat.pymc_internals import default_transform, is_dims_generator, is_dims_transform
from bayeslogic.errors import ModelError

_PLAIN = {"log": transforms.log, "logodds": transforms.logodds, "circular": transforms.circular}


def has_dims(graphs: Sequence[Variable]) -> bool:
    return any(hasattr(each.type, "dims") for each in ancestors(graphs))


def lowered(graphs: Sequence[Variable]) -> list[TensorVariable]:
    tensors = [each.values if hasattr(each.type, "dims") else each for each in graphs]
    unnamed = rewrite_graph(tensors, include=(), custom_rewrite=in2out(_unviewed), clone=True)
    plain = rewrite_graph(unnamed, include=("lower_xtensor",))
    generators = [v for v in ancestors(plain) if is_dims_generator(v)]
    return clone_replace(plain, {v: pytensor.shared(np.random.default_rng(0)) for v in generators})


@node_rewriter([ViewOp])
def _unviewed(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    return node.inputs if hasattr(node.inputs[0].type, "dims") else None


def untransposed(rv: TensorVariable, data: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """An observed variable and its data, with the axes in the distribution's own order."""
    while isinstance(op := rv.owner.op, DimShuffle) and op.is_transpose:
        rv, data = rv.owner.inputs[0], data.transpose(np.argsort(op.shuffle).tolist())
    return rv, data


def check_plain(name: str, rv: TensorVariable) -> None:
    if not isinstance(rv.owner.op, RandomVariable | SymbolicRandomVariable):
        raise _unsupported(name, "distribution or the order of its dims")


def plain_transform(name: str, rv: TensorVariable, transform: Transform | None) -> Transform | None:
    """The transform of the lowered ``rv`` that covers the same values."""
    if transform is None or not is_dims_transform(transform):
        return transform
    default = default_transform(rv)
    if transform.name == "interval" and not transform.lower.ndim + transform.upper.ndim:
        ends = [float(each.data) for each in (transform.lower, transform.upper)]
        bounds = [pt.constant(end) if abs(end) < np.inf else None for end in ends]
        return transforms.Interval(bounds_fn=lambda *_: bounds)
    if transform.name in ("simplex", "zerosum") and transform.name == getattr(default, "name", ""):
        return default
    if transform.name not in _PLAIN:
        raise _unsupported(name, "transform")
    return _PLAIN[transform.name]


def _unsupported(name: str, what: str) -> ModelError:
    return ModelError(
        f"A variable from pymc.dims must have a plain counterpart, but the {what} of {name!r} has "
        "none. Declare it with the usual PyMC distribution, and dims=."
    )

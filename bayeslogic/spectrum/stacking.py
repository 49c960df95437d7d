"""Scalars as one vector, with few operations if they are elements of vectors already."""

from itertools import groupby

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.subtensor import Subtensor


def stacked(scalars: list[TensorVariable]) -> TensorVariable:
    """``pt.stack``, but ``[v[0], v[1], v[2]]`` becomes one look-up in ``v``."""
    parts = []
    for vector, run in groupby(map(_source, scalars), key=lambda source: source[0]):
        members = [member for _, member in run]
        parts.append(pt.stack(members) if vector is None else vector[np.array(members)])
    return pt.concatenate(parts) if len(parts) > 1 else parts[0]


def _source(scalar: TensorVariable) -> tuple[TensorVariable | None, int | TensorVariable]:
    """The vector and the index that ``scalar`` is taken from, or else None and itself."""
    node = scalar.owner
    while node and isinstance(node.op, ViewOp):
        node = node.inputs[0].owner
    if node and isinstance(node.op, Subtensor) and node.inputs[0].ndim == 1:
        vector, index = node.inputs
        if isinstance(index, Constant):
            return vector, int(index.data)
    return None, scalar

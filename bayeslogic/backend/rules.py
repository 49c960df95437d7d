"""NumPy versions of PyTensor's operations, for arrays with a leading axis of rows.

That axis has length 1 in a value that all rows share. PyTensor's own interpreter loops in Python
over rows, and often over elements; these rules leave the loops to NumPy.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatch
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, math, special, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg import SolveTriangular
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import SortOp
from scipy import special as functions

from bayeslogic.compat.pytensor_internals import core_node

type Rule = Callable[..., Any]

UNCHANGED = (CheckAndRaise, SpecifyShape, basic.ScalarFromTensor, basic.TensorFromScalar)
LOOKUPS = (subtensor.Subtensor, subtensor.AdvancedSubtensor)
WRITES = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
INTRICATE = (*LOOKUPS, *WRITES, Blockwise, SolveTriangular)
"""The operations whose rules do more than hand their rows to NumPy."""


class Irregular(Exception):
    """The rows differ in a way that the rule cannot handle at once."""


@singledispatch
def rule(op: Op, node: Apply) -> Rule | None:
    """The function that computes the output of ``node``, or a tuple of them, if there is one."""
    return (lambda value, *_: value) if isinstance(op, UNCHANGED) else None


def common(value: np.ndarray) -> np.ndarray:
    """The value that all rows share."""
    if len(value) > 1:
        raise Irregular
    return value[0]


def _padded(value: np.ndarray, ndim: int) -> np.ndarray:
    return value.reshape(len(value), *(1,) * (ndim + 1 - value.ndim), *value.shape[1:])


def _same_rows(values: Sequence[np.ndarray]) -> list[np.ndarray]:
    n = max(map(len, values))
    return [np.broadcast_to(value, (n, *value.shape[1:])) for value in values]


_SCALAR: dict[type, Rule] = {
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *factors: reduce(np.multiply, factors),
    ps.Cast: np.asarray,
    ps.Identity: np.asarray,
    ps.Clip: np.clip,
    ps.Second: lambda like, value: np.broadcast_arrays(like, value)[1],
    ps.Softplus: lambda x: np.logaddexp(0, x),
    ps.Log1mexp: lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def scalar_function(op: ps.ScalarOp) -> Rule:
    """The elementwise function of a scalar operation."""
    if type(op) in _SCALAR:
        return _SCALAR[type(op)]
    if spec := getattr(op, "nfunc_spec", None):
        return getattr(functions if "." in spec[0] else np, spec[0].rpartition(".")[2])
    return np.vectorize(op.impl)


@rule.register(Elemwise)
@rule.register(ps.ScalarOp)
def _elemwise(op: Op, node: Apply) -> Rule | None:
    if len(node.outputs) > 1:
        return None
    scalar = getattr(op, "scalar_op", op)
    function, dtype = scalar_function(scalar), np.dtype(node.outputs[0].type.dtype)
    if dtype.kind == "b" or isinstance(scalar, ps.Switch | ps.Second | ps.Cast):
        return function
    # NumPy would add truth values with "or", and take the log of a small integer in 16 bits.
    wide = np.result_type(dtype, np.float64 if dtype.kind in "fc" else np.int64)
    return lambda *values: function(*(each.astype(wide, copy=False) for each in values))


def reduced_axes(op: Op, ndim: int) -> tuple[int, ...]:
    """The axes that a reduction removes, counting the axis of rows."""
    # PyTensor lets a scalar be summed over its last axis.
    axes = range(ndim) if op.axis is None or not ndim else op.axis
    return tuple(axis % ndim + 1 for axis in axes)


def reducer(op: Op) -> np.ufunc | None:
    """The function of two arguments that ``op`` folds, if it is a reduction."""
    spec = isinstance(op, CAReduce) and getattr(op.scalar_op, "nfunc_spec", None)
    return getattr(np, spec[0]) if spec else None


@rule.register
def _reduce(op: CAReduce, node: Apply) -> Rule | None:
    axes, function = reduced_axes(op, node.inputs[0].ndim), reducer(op)
    dtype = np.dtype(node.outputs[0].dtype)
    return function and partial(
        function.reduce, axis=axes, dtype=np.float64 if dtype.kind == "f" else dtype
    )


STABLE = {
    special.LogSumExp: functions.logsumexp,
    special.Softmax: functions.softmax,
    special.LogSoftmax: functions.log_softmax,
}


@rule.register(special.LogSumExp)
@rule.register(special.Softmax)
@rule.register(special.LogSoftmax)
def _stable(op: Op, node: Apply) -> Rule:
    return partial(STABLE[type(op)], axis=reduced_axes(op, node.inputs[0].ndim))


@rule.register
def _shuffle(op: DimShuffle, node: Apply) -> Rule:
    order = [0, *(axis + 1 for axis in (*op.shuffle, *op.drop))]

    def shuffle(value: np.ndarray) -> np.ndarray:
        sizes = (1 if axis == "x" else value.shape[axis + 1] for axis in op.new_order)
        return value.transpose(order).reshape(len(value), *sizes)

    return shuffle


@rule.register
def _shape(op: Shape, node: Apply) -> Rule:
    return lambda value: np.array([value.shape[1:]], dtype=np.int64)


@rule.register
def _length(op: Shape_i, node: Apply) -> Rule:
    return lambda value: np.array([value.shape[op.i + 1]])


@rule.register
def _reshape(op: Reshape, node: Apply) -> Rule:
    return lambda value, sizes: value.reshape(len(value), *common(sizes))


@rule.register
def _alloc(op: basic.Alloc, node: Apply) -> Rule:
    return lambda value, *sizes: np.broadcast_to(
        _padded(value, len(sizes)), (len(value), *(int(common(size)) for size in sizes))
    )


@rule.register
def _vector(op: basic.MakeVector, node: Apply) -> Rule | None:
    return (lambda *values: np.stack(_same_rows(values), axis=1)) if node.inputs else None


@rule.register
def _join(op: basic.Join, node: Apply) -> Rule:
    return lambda *values: np.concatenate(_same_rows(values), op.axis % node.outputs[0].ndim + 1)


@rule.register
def _running(op: CumOp, node: Apply) -> Rule:
    return partial(np.cumsum if op.mode == "add" else np.cumprod, axis=op.axis + 1)


@rule.register
def _sort(op: SortOp, node: Apply) -> Rule:
    return partial(np.sort, axis=op.axis % node.inputs[0].ndim + 1)


@rule.register
def _dot(op: math.Dot, node: Apply) -> Rule:
    return partial(np.matmul, dtype=np.result_type(node.outputs[0].dtype, np.int64))


@rule.register
def _solve(op: SolveTriangular, node: Apply) -> Rule | None:
    def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
        triangle = (np.tril if op.lower else np.triu)(common(matrix))
        inverse = np.linalg.inv(triangle) if triangle.diagonal().all() else triangle * np.nan
        return right @ inverse.T if op.b_ndim == 1 else inverse @ right

    return None if op.unit_diagonal else solve


@rule.register
def _blockwise(op: Blockwise, node: Apply) -> Rule | None:
    core, ndim = rule(op.core_op, core_node(node)), op.batch_ndim(node) + 1
    if core is None:
        return None

    def blockwise(*values: np.ndarray) -> np.ndarray:
        rows = np.broadcast_shapes(*(each.shape[:ndim] for each in values))
        flat = [
            each.reshape(1, *each.shape[ndim:])
            if set(each.shape[:ndim]) == {1}
            else np.broadcast_to(each, rows + each.shape[ndim:]).reshape(-1, *each.shape[ndim:])
            for each in values
        ]
        result = core(*flat)
        result = np.broadcast_to(result, (int(np.prod(rows)), *result.shape[1:]))
        return result.reshape(rows + result.shape[1:])

    return blockwise


@rule.register
def _random(op: RandomVariable, node: Apply) -> Rule | None:
    # Densities mention the distributions that they are made of, but only for their shapes.
    def blank(rng: object, size: Any, *parameters: np.ndarray) -> np.ndarray:
        shapes = []
        sizes: dict[str, int] = {}
        for each, core in zip(parameters, op.inputs_sig, strict=True):
            shapes.append(each.shape[1 : each.ndim - len(core)])
            sizes.update(zip(core[::-1], each.shape[::-1], strict=False))
        batch = np.broadcast_shapes(*shapes) if size[0] is None else common(size)
        return np.zeros((1, *batch, *(sizes[axis] for axis in op.output_sig)), op.dtype)

    is_implied = set(op.output_sig) <= {axis for core in op.inputs_sig for axis in core}
    return blank if is_implied else None


class Lookup:
    """``table[index]``, where either may differ between rows."""

    def __init__(self, op: Op, indices: Sequence[np.ndarray]) -> None:
        self.slices: list[slice] = []
        self.arrays: dict[int, np.ndarray] = {}
        """The index along each axis of the table that is not sliced."""
        self.sources: dict[int, int] = {}
        """Which of ``indices`` each of ``arrays`` came from."""
        for entry in op.idx_list:
            if isinstance(entry, slice):
                ends = (entry.start, entry.stop, entry.step)
                self.slices.append(slice(*(e if e is None else common(indices[e]) for e in ends)))
                continue
            index = indices[entry]
            is_mask = index.dtype == bool
            for array in [at[None] for at in np.nonzero(common(index))] if is_mask else [index]:
                self.arrays[len(self.slices)], self.sources[len(self.slices)] = array, entry
                self.slices.append(slice(None))
        self.ndim = max((array.ndim - 1 for array in self.arrays.values()), default=0)

    def read(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The result, and where in it an index was out of range, if anywhere."""
        table = table[(slice(None), *self.slices)]
        if not self.arrays:
            return table, None
        table = np.moveaxis(table, [a + 1 for a in self.arrays], range(1, len(self.arrays) + 1))
        indices, outside = [], np.zeros(1, bool)
        for size, array in zip(table.shape[1:], self.arrays.values(), strict=False):
            index = _padded(array, self.ndim).astype(np.int64, copy=False)
            if index.size and (index.min() < -size or index.max() >= size):
                outside = _padded(outside, self.ndim) | (index < -size) | (index >= size)
                index = index.clip(-size, size - 1)
            indices.append(index)
        result = self._placed(table[(_padded(np.arange(len(table)), self.ndim), *indices)])
        return result, self.spread(outside, result.ndim) if outside.any() else None

    def spread(self, like_index: np.ndarray, ndim: int) -> np.ndarray:
        """Something shaped like an index, arranged to broadcast against the result."""
        padded = _padded(like_index, self.ndim)
        return self._placed(padded.reshape(padded.shape + (1,) * (ndim - padded.ndim)))

    def _placed(self, result: np.ndarray) -> np.ndarray:
        # NumPy leaves adjacent index arrays in place, and puts separated ones first.
        first, last = min(self.arrays), max(self.arrays)
        start = first + 1 if last - first < len(self.arrays) else 1
        return np.moveaxis(result, range(1, self.ndim + 1), range(start, start + self.ndim))


@rule.register(subtensor.Subtensor)
@rule.register(subtensor.AdvancedSubtensor)
def _read(op: Op, node: Apply) -> Rule:
    return lambda table, *indices: Lookup(op, indices).read(table)[0]


@rule.register(subtensor.IncSubtensor)
@rule.register(subtensor.AdvancedIncSubtensor)
def _write(op: Op, node: Apply) -> Rule | None:
    def write(table: Any, new: Any, *indices: np.ndarray, add: np.ufunc = np.add) -> np.ndarray:
        where = subtensor.unflatten_index_variables([common(i) for i in indices], op.idx_list)
        table, new = (np.moveaxis(each, 0, -1) for each in _same_rows([table, new]))
        table = table.astype(np.result_type(table, new))
        if op.set_instead_of_inc:
            table[where] = new
        else:
            add.at(table, where, new)
        return np.moveaxis(table, -1, 0)

    return None if getattr(op, "ignore_duplicates", False) else write

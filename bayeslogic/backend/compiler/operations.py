"""The compiler's rules for PyTensor's arithmetic, reductions and shapes."""

from functools import reduce
from math import inf
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, math, special
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.linalg import SolveTriangular
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayeslogic.backend.compiler import arrays, scalars, stable
from bayeslogic.backend.compiler import functions as fn
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    ONE,
    REAL,
    TRUE,
    TRUTH,
    ZERO,
    Expression,
    Index,
    Unsupported,
    axis,
    constant,
    convert,
    held,
    maximum,
    node,
    select,
)
from bayeslogic.backend.compiler.translation import Translation, rule


@rule.register(TypeCastingOp)
@rule.register(SpecifyShape)
@rule.register(basic.ScalarFromTensor)
@rule.register(basic.TensorFromScalar)
def _unchanged(op: Op, node: Apply, translation: Translation, x: Array, *_: Any) -> Array:
    return x


@rule.register(OpFromGraph)
def _inlined(op: OpFromGraph, node: Apply, translation: Translation, *inputs: Any) -> list[Array]:
    return translation.followed(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))


@rule.register(CheckAndRaise)
def _checked(op: Op, node: Apply, translation: Translation, x: Array, *tests: Array) -> Array:
    holds = reduce(Expression.__and__, [convert(each.value, TRUTH) for each in tests], TRUE)
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        return Array(x.shape, convert(select(holds, fn.real(x.value), -inf), x.value.kind))
    translation.asserted &= holds
    return x


@rule.register(Elemwise)
@rule.register(ps.ScalarOp)
def _elemwise(op: Op, node: Apply, translation: Translation, *inputs: Array) -> Array:
    scalar, dtype = getattr(op, "scalar_op", op), node.outputs[0].type.dtype
    if isinstance(scalar, ps.Second):
        inputs = Array(inputs[0].shape, ZERO), inputs[1]
    shape, values = translation.broadcast(*inputs)
    return Array(shape, scalars.applied(scalar, values, dtype))


@rule.register(special.LogAddExp)
def _log_add_exp(op: Op, node: Apply, translation: Translation, *inputs: Array) -> Array:
    shape, values = translation.broadcast(*inputs)
    return Array(shape, stable.log_add_exp(*map(fn.real, values)))


@rule.register(special.XLogY)
@rule.register(special.XLog1PY)
def _x_log_y(op: Op, node: Apply, translation: Translation, *inputs: Array) -> Array:
    shape, values = translation.broadcast(*inputs)
    x, y = map(fn.real, values)
    log = (stable.log if isinstance(op, special.XLogY) else stable.log1p)(y)
    return Array(shape, select(x.equals(0) & ~(fn.absolute(log) < inf), 0.0, x * log))


def _axes_of(op: Op, x: Array) -> tuple[int, ...]:
    ndim = len(x.shape)
    return tuple(range(ndim) if op.axis is None or not ndim else (i % ndim for i in op.axis))


@rule.register(special.LogSumExp)
@rule.register(special.LogSoftmax)
@rule.register(special.Softmax)
def _soft(op: Op, node: Apply, translation: Translation, x: Array) -> Array:
    x, over = arrays.stored(Array(x.shape, fn.real(x.value))), _axes_of(op, x)
    total = stable.log_sum_exp(x, over)
    if isinstance(op, special.LogSumExp):
        return total
    logs = x.value - arrays.unreduced(arrays.stored(total), x.shape, over)
    return Array(x.shape, fn.exp(logs) if isinstance(op, special.Softmax) else logs)


@rule.register(CAReduce)
def _reduction(op: CAReduce, node: Apply, translation: Translation, x: Array) -> Array:
    over, dtype = _axes_of(op, x), node.outputs[0].dtype
    value = convert(x.value, REAL if scalars.kind_of(dtype) == REAL else INTEGER)
    shape = tuple(n for i, n in enumerate(x.shape) if i not in over)

    def folded(terms: Expression, fold: str) -> Expression:
        return arrays.reduced(Array(x.shape, terms), over, fold).value

    def count(truths: Expression) -> Expression:
        return folded(convert(truths, INTEGER), "add")

    match op.scalar_op:
        case ps.Add():
            result = folded(value, "add")
        case ps.Mul() if value.is_active:
            # Zeros are set apart, so that the derivative may divide by each factor.
            zeros = count(is_zero := value.equals(0))
            only = select(zeros.equals(1), folded(select(is_zero, value, 0.0), "add"), 0.0)
            result = folded(select(is_zero, 1.0, value), "mul") * select(zeros > 0, only, 1.0)
        case ps.Mul():
            result = folded(value, "mul")
        case ps.Maximum() | ps.Minimum():
            side = 1 if isinstance(op.scalar_op, ps.Maximum) else -1
            result = side * folded(side * value, "max")
        case ps.AND() | ps.OR() if dtype == "bool":
            truths, is_all = convert(x.value, TRUTH), isinstance(op.scalar_op, ps.AND)
            if arrays.is_listed(listed := Array(x.shape, truths)) and over:
                result = reduce(
                    Expression.__and__ if is_all else Expression.__or__, arrays.items(listed)
                )
            else:
                result = count(~truths).equals(0) if is_all else count(truths) > 0
        case _:
            raise Unsupported(str(op))
    return Array(shape, scalars.cast(result, dtype))


@rule.register(math.Argmax)
def _argmax(op: Op, node: Apply, translation: Translation, x: Array) -> Array:
    over, x = _axes_of(op, x), arrays.stored(Array(x.shape, held(fn.real(x.value))))
    top = arrays.unreduced(arrays.reduced(x, over, "max"), x.shape, over)
    place = arrays.position(
        *(tuple(each[i] for i in over) for each in (x.shape, arrays.axes(x.shape)))
    )
    earliest = select(x.value.equals(top) | ~x.value.equals(x.value), -place, -(2**62))
    shape, value = arrays.reduced(Array(x.shape, earliest), over, "max")
    return Array(shape, -value)


@rule.register(math.Dot)
def _product(op: Op, node: Apply, translation: Translation, a: Array, b: Array) -> Array:
    *batch, row, inner = range(len(a.shape))
    shape, factors = translation.broadcast(
        arrays.transposed(a, [*batch, row, None, inner]),
        arrays.transposed(b, [*batch, None, inner, row]),
    )
    dtype = node.outputs[0].dtype
    first, second = (convert(x, REAL if "float" in dtype else INTEGER) for x in factors)
    shape, total = arrays.reduced(Array(shape, first * second), [len(shape) - 1], "add")
    return Array(shape, scalars.cast(total, dtype))


@rule.register(Blockwise)
def _blockwise(op: Blockwise, node: Apply, translation: Translation, *inputs: Array) -> Array:
    core, matrix = op.core_op, node.inputs[0]
    if isinstance(core, math.Dot):
        return _product(core, node, translation, *inputs)
    if not isinstance(core, SolveTriangular) or matrix not in translation.fixed:
        raise Unsupported(str(op))
    options = {"lower": core.lower, "unit_diagonal": core.unit_diagonal, "b_ndim": 2}
    inverse = pt.linalg.solve_triangular(matrix, pt.eye(matrix.shape[-1]), **options)
    right, ndim = inputs[1], len(inputs[1].shape)
    if core.b_ndim == 1:
        right = arrays.transposed(right, [*range(ndim), None])
    result = _product(core, node, translation, translation.table.array(inverse), right)
    return arrays.transposed(result, range(ndim))


@rule.register(DimShuffle)
def _shuffled(op: DimShuffle, node: Apply, translation: Translation, x: Array) -> Array:
    for i in op.drop:
        translation.table.same(x.shape[i], ONE)
    return arrays.transposed(x, [None if i == "x" else i for i in op.new_order])


@rule.register(Shape)
def _shape(op: Op, node: Apply, translation: Translation, x: Array) -> Array:
    return arrays.stacked(x.shape) if x.shape else Array((ZERO,), ZERO)


@rule.register(Shape_i)
def _length(op: Shape_i, node: Apply, translation: Translation, x: Array) -> Array:
    return Array((), x.shape[op.i])


@rule.register(basic.MakeVector)
def _vector(op: Op, node: Apply, translation: Translation, *inputs: Array) -> Array:
    kind = scalars.kind_of(op.dtype)
    values = [convert(each.value, kind) for each in inputs]
    return arrays.stacked(values) if values else Array((ZERO,), constant(0, kind))


@rule.register(basic.Alloc)
def _allocated(op: Op, node: Apply, translation: Translation, x: Array, *sizes: Array) -> Array:
    shape = tuple(each.value for each in sizes)
    for length in shape:
        translation.table.is_valid &= length >= 0
    shape, (_, value) = translation.broadcast(Array(shape, ZERO), x)
    return Array(shape, value)


@rule.register(basic.AllocEmpty)
def _empty(op: Op, node: Apply, translation: Translation, *sizes: Array) -> Array:
    return _allocated(
        op, node, translation, Array((), constant(0, scalars.kind_of(op.dtype))), *sizes
    )


@rule.register(basic.ARange)
def _range(op: Op, node: Apply, translation: Translation, *ends: Array) -> Array:
    start, stop, step = (convert(each.value, scalars.kind_of(op.dtype)) for each in ends)
    if start.kind == REAL:
        length = convert(fn.ceil((stop - start) / step), INTEGER)
    else:
        length = -arrays.quotient(start - stop, step)
    return Array((maximum(length, 0),), start + step * convert(axis(0), start.kind))


@rule.register(Reshape)
def _reshaped(op: Reshape, node: Apply, translation: Translation, x: Array, new: Array) -> Array:
    asked = [arrays.at(new, [constant(i, INTEGER)]) for i in range(op.ndim)]
    total, table = arrays.size(x.shape), translation.table
    if len(asked) == 1:
        shape: Index = (total,)
    else:
        missing = arrays.quotient(total, -arrays.size(asked))
        shape = tuple(n if n in x.shape else select(n.equals(-1), missing, n) for n in asked)
        table.is_valid &= reduce(Expression.__and__, [n >= 0 for n in shape], TRUE)
        table.is_valid &= arrays.size(shape).equals(total)
    old, long = ([i for i, n in enumerate(each) if n is not ONE] for each in (x.shape, shape))
    if [x.shape[i] for i in old] == [shape[i] for i in long] or len(old) == len(long) == 1:
        moved = dict(zip(long, old, strict=True))
        return arrays.transposed(x, [moved.get(i) for i in range(len(shape))])
    return arrays.unflattened(arrays.flattened(x), shape, x.value.kind)


@rule.register(RandomVariable)
def _random(op: Op, apply: Apply, translation: Translation, *inputs: Any) -> list[Any]:
    # Densities mention the distributions that they are made of, but only for their shapes.
    (_, size, *parameters), lengths, batches = inputs, dict[str, Expression](), []
    for each, core in zip(parameters, op.inputs_sig, strict=True):
        batches.append(Array(each.shape[: len(each.shape) - len(core)], ZERO))
        lengths.update(zip(core[::-1], each.shape[::-1], strict=False))
    if not set(op.output_sig) <= set(lengths):
        raise Unsupported(str(op))
    batch = arrays.items(size) if size else translation.broadcast(Array((), ZERO), *batches)[0]
    shape = (*batch, *(lengths[each] for each in op.output_sig))
    return [None, Array(shape, node("random", scalars.kind_of(op.dtype)))]

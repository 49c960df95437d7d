"""The compiler's rules for operations that move elements: indexing, joins, sums and sorts."""

from collections.abc import Iterator
from itertools import accumulate

import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.tensor import basic, subtensor
from pytensor.tensor.extra_ops import CumOp, SearchsortedOp
from pytensor.tensor.sort import ArgSortOp, SortOp

from bayeslogic.backend.compiler import arrays, scalars
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    ONE,
    REAL,
    TRUTH,
    ZERO,
    Expression,
    Index,
    Nest,
    Unsupported,
    Write,
    constant,
    convert,
    held,
    maximum,
    minimum,
    select,
)
from bayeslogic.backend.compiler.functions import real
from bayeslogic.backend.compiler.translation import Translation, rule

type Slice = tuple[Expression, Expression, int]
"""The first index, the number of them, and the step."""


def _sliced(n: Expression, start: Expression | None, stop: Expression | None, step: int) -> Slice:
    if step > 0:
        start = ZERO if start is None else select(start < 0, maximum(start + n, 0), start)
        stop = n if stop is None else select(stop < 0, stop + n, minimum(stop, n))
    else:
        start = n - 1 if start is None else select(start < 0, start + n, minimum(start, n - 1))
        stop = -ONE if stop is None else select(stop < 0, maximum(stop + n, -1), stop)
    span = stop - start if step > 0 else start - stop
    count = arrays.quotient(span + (abs(step) - 1), constant(abs(step), INTEGER))
    return start, n if count is n else maximum(count, 0), step


def _entries(
    node: Apply, translation: Translation, shape: Index, indices: tuple[Array, ...]
) -> Iterator[Slice | Array]:
    """What each axis of the table is indexed by."""
    lengths, variables = iter(shape), node.inputs[len(node.inputs) - len(indices) :]
    for entry in node.op.idx_list:
        if isinstance(entry, slice):
            ends = (entry.start, entry.stop, entry.step)
            start, stop, step = (None if i is None else indices[i].value for i in ends)
            if step and not step.number:
                raise Unsupported("a step that varies")
            yield _sliced(next(lengths), start, stop, step.number if step else 1)
        elif indices[entry].value.kind != TRUTH:
            yield _inside(indices[entry], next(lengths))
        elif variables[entry] in translation.fixed and variables[entry].ndim:
            for each in pt.nonzero(variables[entry]):
                yield _inside(translation.table.array(each), next(lengths))
        else:
            raise Unsupported("a mask that varies")
    yield from ((ZERO, n, 1) for n in lengths)


def _inside(index: Array, n: Expression) -> Array:
    """A model with an index outside its table is refused. Here it only must not reach memory."""
    i = select(index.value < 0, index.value + n, index.value)
    return Array(index.shape, select((i >= 0) & (i < n), i, 0))


def _selection(
    node: Apply, translation: Translation, table: Array, indices: tuple[Array, ...]
) -> tuple[Index, Index]:
    """The shape of ``table[indices]``, and the place in the table of each of its elements."""
    entries = list(_entries(node, translation, table.shape, indices))
    picks = {i: each for i, each in enumerate(entries) if isinstance(each, Array)}
    slices = {i: each for i, each in enumerate(entries) if not isinstance(each, Array)}
    common, (_, *values) = translation.broadcast(Array((), ZERO), *picks.values())
    # NumPy leaves adjacent index arrays in place, and puts separated ones first.
    first = min(picks) if picks and max(picks) - min(picks) < len(picks) else 0
    counts = [count for _, count, _ in slices.values()]
    shape = (*counts[:first], *common, *counts[first:])
    own, middle = list(arrays.axes(shape)), slice(first, first + len(common))
    place = {
        i: arrays.at(Array(common, x), own[middle]) for i, x in zip(picks, values, strict=True)
    }
    del own[middle]
    for (i, (start, _, step)), index in zip(slices.items(), own, strict=True):
        place[i] = start + step * index
    return shape, tuple(place[i] for i in range(len(entries)))


@rule.register(subtensor.Subtensor)
@rule.register(subtensor.AdvancedSubtensor)
def _read(op: Op, node: Apply, translation: Translation, table: Array, *indices: Array) -> Array:
    shape, place = _selection(node, translation, table, indices)
    return Array(shape, arrays.at(arrays.stored(table), place))


@rule.register(subtensor.IncSubtensor)
@rule.register(subtensor.AdvancedIncSubtensor)
def _written(
    op: Op, node: Apply, translation: Translation, table: Array, new: Array, *indices: Array
) -> Array:
    if getattr(op, "ignore_duplicates", False) or table.value.kind == TRUTH:
        raise Unsupported(str(op))
    shape, place = _selection(node, translation, table, indices)
    shape, (_, value) = translation.broadcast(Array(shape, ZERO), new)

    def scattered(values: Expression, fold: str) -> Expression:
        write = Write(Nest(shape), place, values)
        return arrays.view(arrays.filled(table.shape, fold, write)).value

    value = convert(value, table.value.kind)
    if op.set_instead_of_inc:
        result = select(scattered(ONE, "set") > 0, scattered(value, "set"), table.value)
    else:
        result = table.value + scattered(value, "add")
    return Array(table.shape, scalars.cast(result, node.outputs[0].dtype))


@rule.register(basic.Join)
def _joined(op: basic.Join, node: Apply, translation: Translation, *parts: Array) -> Array:
    kind, along = scalars.kind_of(node.outputs[0].dtype), op.axis % len(parts[0].shape)
    parts = tuple(Array(each.shape, convert(each.value, kind)) for each in parts)
    if (
        all(map(arrays.is_listed, parts))
        and sum(p.shape[0].number for p in parts) <= arrays.MOST_ITEMS
    ):
        return arrays.stacked([item for part in parts for item in arrays.items(part)])
    *starts, total = accumulate((each.shape[along] for each in parts), initial=ZERO)
    columns = enumerate(zip(*(each.shape for each in parts), strict=True))
    shape = tuple(total if i == along else translation.table.same(*n) for i, n in columns)
    writes = [
        Write(Nest(own), _shifted(arrays.axes(own), along, start), value)
        for (own, value), start in zip(parts, starts, strict=True)
    ]
    return arrays.view(arrays.filled(shape, "set", *writes), kind)


def _shifted(index: Index, along: int, by: Expression) -> Index:
    return tuple(each + by if i == along else each for i, each in enumerate(index))


@rule.register(basic.ExtractDiag)
def _diagonal(op: basic.ExtractDiag, node: Apply, translation: Translation, x: Array) -> Array:
    starts = {op.axis1: max(-op.offset, 0), op.axis2: max(op.offset, 0)}
    first, second = (x.shape[i] - start for i, start in starts.items())
    others = [i for i in range(len(x.shape)) if i not in starts]
    shape = (*(x.shape[i] for i in others), maximum(minimum(first, second), 0))
    *outer, along = arrays.axes(shape)
    place = dict(zip(others, outer, strict=True)) | {i: along + at for i, at in starts.items()}
    return Array(shape, arrays.at(arrays.stored(x), [place[i] for i in sorted(place)]))


def _moved(x: Array, source: int, target: int) -> Array:
    order = [i for i in range(len(x.shape)) if i != source % len(x.shape)]
    order.insert(target % len(x.shape), source % len(x.shape))
    return arrays.transposed(x, order)


@rule.register(CumOp)
def _running(op: CumOp, node: Apply, translation: Translation, x: Array) -> Array:
    if op.mode != "add" or x.value.kind != REAL:
        raise Unsupported(str(op))
    x = _moved(x, op.axis, 0)
    total, step = arrays.size(x.shape), arrays.size(x.shape[1:])
    sums = arrays.called("running_sum", total, REAL, arrays.flattened(x), total, step)
    return _moved(arrays.unflattened(sums, x.shape), 0, op.axis)


def _numbers(x: Array) -> Array:
    return Array(x.shape, held(real(x.value)))


@rule.register(SortOp)
@rule.register(ArgSortOp)
def _sorted(op: Op, node: Apply, translation: Translation, x: Array) -> Array:
    x = arrays.stored(_moved(x, op.axis, -1))
    total, values = arrays.size(x.shape), arrays.flattened(_numbers(x))
    order = arrays.unflattened(
        arrays.called("argsort", total, INTEGER, values, total, x.shape[-1]), x.shape
    )
    if isinstance(op, SortOp):
        order = Array(x.shape, arrays.at(x, [*arrays.axes(x.shape)[:-1], order.value]))
    return _moved(order, -1, op.axis)


@rule.register(SearchsortedOp)
def _searched(op: SearchsortedOp, node: Apply, translation: Translation, *inputs: Array) -> Array:
    if len(inputs) > 2:
        raise Unsupported(str(op))
    table, values = (arrays.flattened(_numbers(each)) for each in inputs)
    lengths, side = (*table.shape, *values.shape), constant(op.side == "right", INTEGER)
    places = arrays.called("search", lengths[1], INTEGER, table, values, *lengths, side)
    return arrays.unflattened(places, inputs[1].shape)

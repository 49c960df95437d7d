"""Arrays as formulas for their elements, which fuse into the loops that finally use them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import NamedTuple

from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    ONE,
    REAL,
    ZERO,
    Buffer,
    Call,
    Expression,
    Index,
    Nest,
    Write,
    axis,
    constant,
    convert,
    in_loops,
    load,
    make,
    maximum,
    once,
    select,
    substituted,
)

MOST_ITEMS = 32
_MOST_REAL_ITEMS = 4
"""Up to so many, scalars that were stacked are best left as scalars."""
_FOLDS = {"add": Expression.__add__, "mul": Expression.__mul__, "max": maximum}


class Array(NamedTuple):
    """``value`` uses the indices ``axes(shape)``, or fewer: broadcasting is free."""

    shape: Index
    value: Expression


def axes(shape: Index) -> Index:
    return tuple(ZERO if n is ONE else axis(len(shape) - 1 - i) for i, n in enumerate(shape))


def size(shape: Iterable[Expression]) -> Expression:
    return prod(shape, start=ONE)


def at(array: Array, index: Sequence[Expression]) -> Expression:
    return substituted(array.value, {axis(k): each for k, each in enumerate(reversed(index))})


def filled(shape: Index, fold: str, *writes: Write) -> Buffer:
    """A buffer with these writes. Truth values are held as whole numbers."""
    kind = REAL if writes[0].value.kind == REAL else INTEGER
    writes = tuple(each._replace(value=convert(each.value, kind)) for each in writes)
    is_active = any(each.value.is_active for each in writes)
    return once(
        (shape, fold, writes), lambda: Buffer(shape, kind, fold, [*writes], is_active=is_active)
    )


def view(buffer: Buffer, kind: str | None = None) -> Array:
    return Array(buffer.shape, convert(load(buffer, axes(buffer.shape)), kind or buffer.kind))


def stacked(items: Sequence[Expression]) -> Array:
    writes = [Write(Nest(), (constant(i, INTEGER),), each) for i, each in enumerate(items)]
    buffer = filled((constant(len(items), INTEGER),), "set", *writes)
    buffer.items = tuple(each.value for each in buffer.writes)
    return view(buffer, items[0].kind)


def items(array: Array) -> list[Expression]:
    """Of a vector whose length is a constant."""
    return [at(array, [constant(i, INTEGER)]) for i in range(array.shape[0].number)]


def is_listed(array: Array) -> bool:
    """Whether it is a short vector that is made of scalars."""
    if len(array.shape) != 1 or (length := array.shape[0].number) is None:
        return False
    parts = list(in_loops(array.value))
    is_heavy = any(each.kind == REAL and each.op not in ("load", "convert") for each in parts)
    return 0 < length <= (_MOST_REAL_ITEMS if is_heavy else MOST_ITEMS) and all(
        each.op != "load" or each.detail.items is not None for each in parts
    )


def stored(array: Array) -> Array:
    """The same array, from memory unless it costs hardly more to compute an element again."""
    work = [x for x in in_loops(array.value) if x.kind == REAL and x.op not in ("load", "held")]
    if (len(work) < 2 and all(x.op in ("add", "mul", "neg") for x in work)) or is_listed(array):
        return array
    # Axes along which it is only repeated take no memory.
    used = [i for i, index in enumerate(axes(array.shape)) if index.axes & array.value.axes]
    shape, value = transposed(array, used)
    buffer = filled(shape, "set", Write(Nest(shape), axes(shape), value))
    return Array(array.shape, convert(load(buffer, _picked(axes(array.shape), used)), value.kind))


def origin(value: Expression) -> Expression:
    """The formula of an element of a stored array; any other value as it is."""
    if value.op == "load" and value.detail.fold == "set" and len(value.detail.writes) == 1:
        [(nest, place, formula)] = value.detail.writes
        if nest == Nest(value.detail.shape) and place == axes(nest.shape):
            return at(Array(nest.shape, formula), value.args)
    return value


def _picked(index: Index, positions: Iterable[int]) -> Index:
    return tuple(index[i] for i in positions)


def _kept(index: Index, over: Sequence[int]) -> Index:
    return tuple(each for i, each in enumerate(index) if i not in over)


def reduced(array: Array, over: Sequence[int], fold: str) -> Array:
    kept = [i for i in _all(array) if i not in over]
    long = [i for i, length in enumerate(array.shape) if length is not ONE]
    if set(long) <= set(kept):
        return transposed(array, kept)
    # Without their axes of length 1, more loops are alike and can be fused.
    terms, shape = transposed(array, long), _picked(array.shape, kept)
    if is_listed(terms):
        return Array(shape, reduce(_FOLDS[fold], items(terms)))
    left = [position for position, i in enumerate(long) if i in kept]
    write = Write(Nest(terms.shape), _picked(axes(terms.shape), left), terms.value)
    buffer = filled(_picked(terms.shape, left), fold, write)
    return Array(shape, load(buffer, [each for each in axes(shape) if each is not ZERO]))


def added_within(terms: Array, starts: Array, stops: Array) -> Array:
    """The sum of a matrix's rows, each from its start to its stop. No matrix is stored."""
    nest = Nest(terms.shape, tuple(at(each, axes(terms.shape)[:1]) for each in (starts, stops)))
    return view(filled(terms.shape[1:], "add", Write(nest, (axis(0),), _recomputed(terms.value))))


def _recomputed(value: Expression) -> Expression:
    matrices = [x for x in in_loops(value) if x.op == "load" and len(x.args) == 2 and x.axes & 1]
    swaps = {x: _recomputed(origin(x)) for x in matrices if origin(x) is not x}
    return substituted(value, swaps)


def _all(array: Array) -> range:
    return range(len(array.shape))


def unreduced(array: Array, shape: Index, over: Sequence[int]) -> Expression:
    """An element of a reduction, as it broadcasts against the array of that ``shape``."""
    return at(array, _kept(axes(shape), over))


class Sum(NamedTuple):
    terms: Array
    over: tuple[int, ...]


def summed(value: Expression) -> Sum | None:
    """What was added up, if ``value`` is an element of a sum over whole axes."""
    if value.op != "load" or value.detail.fold != "add" or len(value.detail.writes) != 1:
        return None
    [(nest, place, term)] = value.detail.writes
    over = tuple(i for i, each in enumerate(axes(nest.shape)) if each not in (ZERO, *place))
    is_plain = not nest.window and place == _kept(axes(nest.shape), over)
    return Sum(Array(nest.shape, term), over) if is_plain else None


def position(shape: Index, index: Sequence[Expression]) -> Expression:
    """Of an element, with the last index running fastest."""
    strides = [*accumulate(shape[:0:-1], Expression.__mul__, initial=ONE)][::-1]
    return sum((i * stride for i, stride in zip(index, strides, strict=False)), ZERO)


def flattened(array: Array) -> Buffer:
    place = (position(array.shape, axes(array.shape)),)
    return filled((size(array.shape),), "set", Write(Nest(array.shape), place, array.value))


def unflattened(buffer: Buffer, shape: Index, kind: str | None = None) -> Array:
    return Array(shape, convert(load(buffer, [position(shape, axes(shape))]), kind or buffer.kind))


def transposed(array: Array, order: Sequence[int | None]) -> Array:
    """Axis i of the result is axis ``order[i]``, or a new one for None. Others have length 1."""
    shape = tuple(ONE if i is None else array.shape[i] for i in order)
    new = dict(zip(order, axes(shape), strict=True))
    return Array(shape, at(array, [new.get(i, ZERO) for i in _all(array)]))


def called(routine: str, length: Expression, kind: str, *arguments: Buffer | Expression) -> Buffer:
    inputs = tuple(each for each in arguments if isinstance(each, Buffer))
    call = Call(routine, inputs, tuple(x for x in arguments if isinstance(x, Expression)))
    is_active = kind == REAL and any(each.is_active for each in inputs)
    return once(call, lambda: Buffer((length,), kind, "set", call=call, is_active=is_active))


def quotient(a: Expression, b: Expression) -> Expression:
    """Of whole numbers, rounded down. Where the processor would trap, it is NumPy's."""
    if a.op == b.op == "constant":
        return constant(b.detail and a.detail // b.detail, INTEGER)
    if b is ONE:
        return a
    safe = select(b.equals(0) | b.equals(-1), ONE, b)
    towards_zero = make("sdiv", a, safe)
    is_over = ~(towards_zero * safe).equals(a) & (make("xor", a, b) < 0)
    return select(safe.equals(b), towards_zero - convert(is_over, INTEGER), a * b)

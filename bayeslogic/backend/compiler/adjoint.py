"""Reverse-mode differentiation. The derivative of a write in a loop is more writes in that loop.

A branch that is not taken adds exactly zero, even where its own derivative is NaN. Where the total
is not finite, the gradient means nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from math import isfinite
from typing import NamedTuple

from bayeslogic.backend.compiler import arrays
from bayeslogic.backend.compiler.expressions import (
    REAL,
    TRUE,
    Buffer,
    Expression,
    Item,
    Nest,
    Operand,
    Write,
    constant,
    load,
    postorder,
    select,
)


class Adjoint(NamedTuple):
    """A derivative of the total. It is ``value`` where ``mask`` holds, and else zero."""

    value: Expression
    mask: Expression = TRUE

    @property
    def masked(self) -> Expression:
        return select(self.mask, self.value, 0.0)


type Pending = defaultdict[Expression, list[Adjoint]]

_UNIT = Adjoint(constant(1))


def gradient(total: Expression, unknowns: Buffer) -> Buffer:
    """The derivatives of a scalar in each element of ``unknowns``."""
    sweep = _Sweep()
    sweep.pending[total].append(_UNIT)
    for item in reversed(list(postorder(list[Item]([total] * total.is_active), _active_sources))):
        if isinstance(item, Buffer):
            sweep.through_buffer(item)
        elif not item.axes and item in sweep.pending:
            sweep.through_scalar(item)
    return sweep.of(unknowns)


def _active_sources(item: Item) -> list[Item]:
    if isinstance(item, Buffer):
        sources: list[Item] = [*(item.call.inputs if item.call else ())]
        return [x for x in sources + [each.value for each in item.writes] if x.is_active]
    return [item.detail] if item.op == "load" else [x for x in item.args if x.is_active]


def _merged(parts: list[Adjoint]) -> Adjoint:
    by_mask: dict[Expression, Expression] = {}
    for value, mask in parts:
        by_mask[mask] = by_mask[mask] + value if mask in by_mask else value
    if len(by_mask) == 1:
        return Adjoint(by_mask[mask], mask)
    total = sum((select(mask, value, 0.0) for mask, value in by_mask.items()), constant(0))
    return Adjoint(total, reduce(Expression.__or__, by_mask))


def _passed(
    item: Expression, adjoint: Adjoint, is_term: bool
) -> Iterator[tuple[Expression, Adjoint]]:
    """The share of each argument. ``is_term`` says that the total is linear in the item."""
    value, mask = adjoint
    if item.op == "select":
        condition, yes, no = item.args
        for taken, other, holds in ((yes, no, condition), (no, yes, ~condition)):
            # PyMC checks parameters so. Unmasked, the gradient need not wait for those checks.
            is_void = is_term and other.op == "constant" and not isfinite(other.detail)
            yield taken, adjoint if is_void else Adjoint(value, mask & holds)
        return
    slopes: list[Operand]
    match item.op:
        case "add":
            slopes = [1.0, 1.0]
        case "neg":
            slopes = [-1.0]
        case "mul":
            slopes = [*item.args[::-1]]
        case "div":
            inverse = item if item.args[0].number == 1 else 1 / item.args[1]
            # In this order, a tiny divisor is never squared.
            yield item.args[0], Adjoint(value * inverse, mask)
            yield item.args[1], Adjoint(-(value * inverse * item), mask)
            return
        case _:
            slopes = item.detail.slopes(item, *item.args)
    for arg, slope in zip(item.args, slopes, strict=True):
        yield arg, Adjoint(value * slope, mask)


def _pass_on(item: Expression, adjoint: Adjoint, pending: Pending, is_linear: bool) -> None:
    is_term = is_linear and adjoint.mask is TRUE and adjoint.value.op == "constant"
    for arg, share in _passed(item, adjoint, is_term):
        if arg.is_active and share.value.number != 0:
            pending[arg].append(share)


class _Sweep:
    def __init__(self) -> None:
        self.pending: Pending = defaultdict(list)
        """What has reached each value that is outside all loops."""
        self._buffers: dict[Buffer, Buffer] = {}
        self._seeds: dict[Buffer, Adjoint] = {}

    def of(self, buffer: Buffer) -> Buffer:
        return self._buffers.setdefault(buffer, Buffer(buffer.shape))

    def through_scalar(self, item: Expression) -> None:
        adjoint = _merged(self.pending.pop(item))
        if item.op != "load":
            _pass_on(item, adjoint, self.pending, is_linear=True)
        elif item.args:
            self.of(item.detail).writes.append(Write(Nest(), item.args, adjoint.masked))
        else:
            self._seeds[item.detail] = adjoint

    def through_buffer(self, buffer: Buffer) -> None:
        if buffer not in self._seeds and buffer not in self._buffers:
            return
        if call := buffer.call:
            # Only running sums have derivatives, which are running sums from the other end.
            length, step = call.numbers
            sums = arrays.called(call.routine, length, REAL, self.of(buffer), length, -step)
            write = Write(Nest(sums.shape), arrays.axes(sums.shape), arrays.view(sums).value)
            self.of(call.inputs[0]).writes.append(write)
        for write in buffer.writes:
            if write.value.is_active:
                self._through_write(buffer, write)

    def _through_write(self, buffer: Buffer, write: Write) -> None:
        # A sum's own adjoint is applied after its loop, so that one pass gives both.
        outer, inner = self._seeds.get(buffer, _UNIT), _UNIT
        if buffer.shape:
            inner = Adjoint(load(self.of(buffer), write.place))
        outer, inner = (Adjoint(x.value, x.mask & ~x.value.equals(0)) for x in (outer, inner))
        if buffer.fold == "max":
            inner = inner._replace(mask=inner.mask & write.value.equals(load(buffer, write.place)))
        elif buffer.fold == "mul":
            inner = inner._replace(value=inner.value * load(buffer, write.place) / write.value)
        pending: Pending = defaultdict(list, {write.value: [inner]})
        is_linear = outer.mask is TRUE and outer.value.op == "constant"
        for item in reversed(list(postorder([write.value], _sources_in_loop))):
            if item not in pending:
                continue
            adjoint = _merged(pending[item])
            if not item.axes:
                if write.nest.shape:
                    sums = arrays.filled((), "add", Write(write.nest, (), adjoint.masked))
                    adjoint = Adjoint(load(sums))
                whole = Adjoint(outer.value * adjoint.value, outer.mask & adjoint.mask)
                self.pending[item].append(whole)
            elif item.op == "load":
                whole = Adjoint(outer.value * adjoint.value, outer.mask & adjoint.mask)
                self.of(item.detail).writes.append(Write(write.nest, item.args, whole.masked))
            else:
                _pass_on(item, adjoint, pending, is_linear)


def _sources_in_loop(item: Expression) -> list[Expression]:
    return [x for x in item.args if x.is_active] if item.axes else []

"""The order of a kernel's work, with all writes that can share a loop in one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf, prod

from bayeslogic.backend.compiler import arrays
from bayeslogic.backend.compiler.expressions import (
    ONE,
    Buffer,
    Expression,
    Index,
    Item,
    Nest,
    Write,
    load,
    postorder,
)

type Canonical = Callable[[Expression], Expression]
"""Gives one expression for all the lengths that must be equal."""


@dataclass(eq=False)
class Loop:
    """Writes with one nest, which may be empty."""

    nest: Nest
    writes: list[tuple[Buffer, Write]]
    recalled: dict[Expression, Expression] = field(default_factory=dict)
    """Costly values that an earlier loop has stored."""


def order(shape: Index, canonical: Canonical) -> list[int]:
    """Axes in memory and in loops: the longest, or one of the data's, is last and is vectorised."""
    return sorted(range(len(shape)), key=lambda i: _length(canonical(shape[i])))


def _length(length: Expression) -> float:
    return inf if length.number is None else length.number


def _parts(write: Write) -> Index:
    return (*write.nest.window, *write.place, write.value)


def _sources(item: Item) -> Sequence[Item]:
    if isinstance(item, Buffer):
        inputs = item.call.inputs if item.call else ()
        return [*inputs, *(part for write in item.writes for part in _parts(write))]
    return [item.detail, *item.args] if item.op == "load" else item.args


def scheduled(
    results: list[Buffer], canonical: Canonical
) -> tuple[list[Loop | Buffer], list[Buffer]]:
    """Loops, and buffers that a routine fills; and all the buffers that those use."""
    items = list(postorder(list[Item](results), _sources))
    bits = {each: 1 << i for i, each in enumerate(x for x in items if isinstance(x, Buffer))}
    needs: dict[Item, int] = dict(bits.items())
    for item in items:
        if isinstance(item, Expression):
            needs[item] = _union(needs, _sources(item))
    waiting: list[tuple[int, Buffer, Write | None]] = []
    for buffer in bits:
        if buffer.call:
            waiting.append((_union(needs, buffer.call.inputs), buffer, None))
        waiting += [(_union(needs, _parts(w)), buffer, w) for w in _joined(buffer, canonical)]
    steps: list[Loop | Buffer] = []
    while waiting:
        unfinished, ready = _union(needs, [each[1] for each in waiting]), defaultdict(list)
        for entry in waiting:
            if not entry[0] & unfinished:
                ready[entry[2].nest if entry[2] else Nest()].append(entry)
        # The longest loop waits until it has gathered all that it can.
        nest = min(ready, key=lambda each: (len(each.shape), prod(map(_length, each.shape))))
        steps += [buffer for _, buffer, write in ready[nest] if write is None]
        steps.append(Loop(nest, [(buffer, write) for _, buffer, write in ready[nest] if write]))
        done = set(map(id, ready[nest]))
        waiting = [entry for entry in waiting if id(entry) not in done]
    return steps, [*bits, *_recall([each for each in steps if isinstance(each, Loop)], canonical)]


def _union(needs: dict[Item, int], items: Sequence[Item]) -> int:
    total = 0
    for each in items:
        total |= needs[each]
    return total


def _joined(buffer: Buffer, canonical: Canonical) -> Iterator[Write]:
    """Its writes, with one expression for equal lengths."""
    for write in buffer.writes:
        shape = tuple(n if canonical(n) is ONE else canonical(n) for n in write.nest.shape)
        yield write._replace(nest=Nest(shape, write.nest.window))


def _recall(loops: list[Loop], canonical: Canonical) -> list[Buffer]:
    """Have each loop store the costly values that a later one over the same nest needs."""
    first: dict[tuple[Nest, Expression], Loop] = {}
    stores: dict[tuple[Nest, Expression], Buffer] = {}
    for loop in loops:
        nest, place = loop.nest, arrays.axes(loop.nest.shape)
        # Within windows, storing would take the memory of the whole nest.
        if not nest.shape or nest.window:
            continue
        fastest = place[order(nest.shape, canonical)[-1]].axes

        def new_parts(item: Expression, loop: Loop = loop, bit: int = fastest) -> Index:
            is_new = item.axes & bit and first.get((loop.nest, item), loop) is loop
            return item.args if is_new else ()

        for item in postorder([x for _, write in loop.writes for x in _parts(write)], new_parts):
            if item.op != "call" or item.detail.is_instruction or not item.axes & fastest:
                continue
            if (earlier := first.setdefault(key := (nest, item), loop)) is not loop:
                if key not in stores:
                    stores[key] = Buffer(nest.shape, fold="set")
                    earlier.writes.append((stores[key], Write(nest, place, item)))
                loop.recalled[item] = load(stores[key], place)
    return list(stores.values())

"""A whole kernel in LLVM's text: its memory, its loops and their writes.

Loops are vectorised here, so LLVM need optimise nothing, and sums always have the same order.
"""

from math import inf

from bayeslogic.backend.compiler import arrays, routines, symbols
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    REAL,
    TRUTH,
    ZERO,
    Buffer,
    Expression,
    Index,
    Nest,
    Unsupported,
    Write,
    constant,
    postorder,
)
from bayeslogic.backend.compiler.instructions import (
    FIRST_LANE,
    MOST_ARGUMENTS,
    Module,
    Scope,
    literal,
)
from bayeslogic.backend.compiler.schedule import Loop, order, scheduled
from bayeslogic.backend.compiler.table import PADDING, Table

_KERNEL = """
declare ptr @{allocate}(i64, i64) nounwind
declare void @{free}(ptr) nounwind
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
{definitions}
define void @kernel(ptr %x, ptr %out, ptr %table) nounwind {{
entry:
  %cells = alloca [{cells} x double]
{sizes}
  br i1 {is_valid}, label %allocate, label %fail
allocate:
  %memory = call ptr @{allocate}(i64 {total}, i64 8)
  %is_null = icmp eq ptr %memory, null
  br i1 %is_null, label %fail, label %work
fail:
  call void @llvm.memset.p0.i64(ptr %out, i8 -1, i64 {width}, i1 false)
  ret void
work:
  %address = ptrtoint ptr %memory to i64
  %short = sub i64 0, %address
  %gap = and i64 %short, 63
  %scratch = getelementptr i8, ptr %memory, i64 %gap
{work}
  call void @{free}(ptr %memory)
  ret void
}}
"""


def kernel_text(table: Table, unknowns: Buffer, results: list[Buffer], lanes: int) -> str:
    """It copies ``results``, which are vectors of fixed lengths, to ``out`` in turn."""
    steps, buffers = scheduled([unknowns, *results], table.canonical)
    buffers = [each for each in buffers if each.offset is None]
    offsets, total = _laid_out(buffers, table)
    lengths = [n for each in steps if isinstance(each, Loop) for n in each.nest.shape]
    for part in postorder([total, table.is_valid, *lengths], lambda x: x.args):
        if part.op == "load" and part.detail.offset is None:
            raise Unsupported("a shape that depends on an unknown")

    def locate(buffer: Buffer, index: Index) -> tuple[str, Expression]:
        position, stride = buffer.offset or offsets[buffer], arrays.size(())
        terms = []
        for i in reversed(order(buffer.shape, table.canonical)):
            terms.append(index[i] * stride)
            stride *= table.canonical(buffer.shape[i])
        return "%table" if buffer.offset else "%scratch", sum(reversed(terms), position)

    module = Module(lanes, locate)
    top = Scope(module)
    sizes = {"is_valid": top.name(table.is_valid), "total": top.name(total)}
    first = len(module.lines)
    _copy(top, _start(top, unknowns), "ptr %x", unknowns)
    for buffer in buffers:
        if buffer.writes and (start := _identity(buffer)).detail:
            write = Write(Nest(buffer.shape), arrays.axes(buffer.shape), start)
            _Loops(module, Loop(write.nest, [(buffer, write)]), table, "set").write()
    for step in steps:
        if isinstance(step, Buffer):
            _call(top, step)
        else:
            _Loops(module, step, table).write()
    width = 0
    for buffer in results:
        _copy(top, top.pointer(0, "%out", str(width)), _start(top, buffer), buffer)
        width += buffer.shape[0].number
    return _KERNEL.format(
        allocate=symbols.ALLOCATE,
        free=symbols.FREE,
        definitions="\n".join(module.definitions),
        cells=MOST_ARGUMENTS * lanes,
        sizes="\n".join(module.lines[:first]),
        work="\n".join(module.lines[first:]),
        width=8 * width,
        **sizes,
    )


def _laid_out(buffers: list[Buffer], table: Table) -> tuple[dict[Buffer, Expression], Expression]:
    """Offsets in the scratch memory, and its size. The first cell takes idle lanes' writes."""
    sizes = {each: arrays.size(map(table.canonical, each.shape)) for each in buffers}
    offsets, end = {}, constant(PADDING, INTEGER)
    # Scalars and fixed sizes first, so that their offsets are constants.
    for each in sorted(buffers, key=lambda each: (bool(each.shape), sizes[each].number is None)):
        offsets[each] = (end + (PADDING - 1)) & -PADDING if each.shape else end
        end = offsets[each] + (sizes[each] + PADDING if each.shape else 1)
    return offsets, end + 2 * PADDING


def _identity(buffer: Buffer) -> Expression:
    least = -inf if buffer.kind == REAL else -(2**63)
    return constant({"mul": 1, "max": least}.get(buffer.fold, 0), buffer.kind)


def _start(scope: Scope, buffer: Buffer) -> str:
    block, position = scope.module.locate(buffer, (ZERO,))
    return scope.pointer(0, block, scope.name(position))


def _copy(scope: Scope, target: str, source: str, like: Buffer) -> None:
    size = f"i64 {8 * like.shape[0].number}"
    scope.lines[0].append(f"  call void @llvm.memcpy.p0.p0.i64({target}, {source}, {size}, i1 0)")


def _call(scope: Scope, buffer: Buffer) -> None:
    assert buffer.call
    name, inputs, numbers = buffer.call
    scope.module.definitions |= dict.fromkeys([routines.IS_AFTER, routines.ROUTINES[name]])
    arguments = [*(_start(scope, each) for each in (buffer, *inputs)), *map(scope.typed, numbers)]
    scope.lines[0].append(f"  call void @{name}({', '.join(arguments)})")


class _Loops:
    """The text of one nest. ``fold`` overrides that of the buffers."""

    def __init__(self, module: Module, loop: Loop, table: Table, fold: str = "") -> None:
        self._module, self._loop, self._fold = module, loop, fold
        (shape, window), indices = loop.nest, arrays.axes(loop.nest.shape)
        ranks = range(len(shape)) if window else order(shape, table.canonical)
        self._ranges = {
            indices[i]: window if window and i == ranks[-1] else (ZERO, shape[i])
            for i in ranks
            if indices[i] is not ZERO
        }
        self._scope = Scope(module, tuple(self._ranges), loop.recalled)
        self._depth = len(self._ranges)
        self._labels = [module.name() for _ in self._ranges]
        self._phis: list[str] = []
        self._after: list[tuple[str, Buffer, str, Expression]] = []

    def write(self) -> None:
        scope, depth = self._scope, self._depth
        scope.names |= {x: f"%{i}.index" for x, i in zip(self._ranges, self._labels, strict=True)}
        ends = [[scope.name(each) for each in pair] for pair in self._ranges.values()]
        if depth:
            self._set_lanes(ends[-1][1])
        for buffer, write in self._merged():
            self._written(buffer, *self._module.locate(buffer, write.place), write.value)
        if not depth:
            return
        inner, scope.lines[depth] = scope.lines[depth], []
        before, scope.lines[depth - 1] = scope.lines[depth - 1], []
        for lanes, buffer, block, position in self._after:
            total = self._across_lanes(buffer, lanes)
            self._update(buffer, scope.pointer(depth - 1, block, scope.name(position)), total)
        before += self._looped(depth, ends[-1], inner) + scope.lines[depth - 1]
        for outer in range(depth - 1, 0, -1):
            scope.lines[outer - 1] += self._looped(outer, ends[outer - 1], before)
            before = scope.lines[outer - 1]

    def _merged(self) -> list[tuple[Buffer, Write]]:
        """With one write for all that are added at one place."""
        sums: dict[object, tuple[Buffer, Write]] = {}
        for i, (buffer, write) in enumerate(self._loop.writes):
            key = (buffer, write.place) if buffer.fold == "add" else i
            total = sums[key][1].value + write.value if key in sums else write.value
            sums[key] = buffer, write._replace(value=total)
        return list(sums.values())

    def _set_lanes(self, stop: str) -> None:
        scope, depth, lanes = self._scope, self._depth, self._module.lanes
        first, vector = scope.names[scope.axes[-1]], scope.type(INTEGER, True)
        steps = f"<{', '.join(f'i64 {i}' for i in range(lanes))}>"
        left = scope.put(depth, f"sub i64 {stop}, {first}")
        is_inside = f"icmp sgt {vector} {scope.splat(depth, INTEGER, left)}, {steps}"
        scope.mask = f"{scope.type(TRUTH, True)} {scope.put(depth, is_inside)}"
        scope.remaining = scope.intrinsic(
            depth, "llvm.smin", "i64", "i64", f"i64 {left}", f"i64 {lanes}"
        )
        indices = scope.put(depth, f"add {vector} {scope.splat(depth, INTEGER, first)}, {steps}")
        scope.names |= {FIRST_LANE: first, scope.axes[-1]: indices}

    def _written(self, buffer: Buffer, block: str, position: Expression, value: Expression) -> None:
        scope, depth, kind = self._scope, self._depth, buffer.kind
        if not depth:
            self._update(buffer, scope.pointer(0, block, scope.name(position)), scope.name(value))
            return
        vector, new = scope.type(kind, True), scope.name(value, True)
        if not scope.is_vector(position):
            # The lanes keep a total each, until the loop ends.
            label, total = self._labels[-1], f"%{self._module.name()}"
            start = f"splat ({kind} {literal(_identity(buffer))})"
            following = self._masked(buffer, vector, total, new)
            self._phis.append(
                f"  {total} = phi {vector} [{start}, %{label}.entry], [{following}, %{label}.next]"
            )
            scope.name(position)
            self._after.append((total, buffer, block, position))
        elif first := scope.first_lane(position):
            at = scope.pointer(depth, block, scope.name(first))
            old = scope.put(depth, f"load {vector}, {at}, align 8")
            result = self._masked(buffer, vector, old, new)
            scope.lines[depth].append(f"  store {vector} {result}, {at}, align 8")
        else:
            # Lane by lane, since several may have one place.
            for i, at in enumerate(scope.lane_pointers(block, position)):
                item = scope.put(depth, f"extractelement {vector} {new}, i64 {i}")
                self._update(buffer, at, item, depth)

    def _folded(self, buffer: Buffer, depth: int, kind: str, old: str, new: str) -> str:
        scope, fold, is_real = self._scope, self._fold or buffer.fold, buffer.kind == REAL
        if fold == "max":
            name = "llvm.maximum" if is_real else "llvm.smax"
            return scope.intrinsic(depth, name, kind, kind, f"{kind} {old}", f"{kind} {new}")
        return (
            new if fold == "set" else scope.put(depth, f"{'f' * is_real}{fold} {kind} {old}, {new}")
        )

    def _masked(self, buffer: Buffer, vector: str, old: str, new: str) -> str:
        scope, result = self._scope, self._folded(buffer, self._depth, vector, old, new)
        return scope.put(self._depth, f"select {scope.mask}, {vector} {result}, {vector} {old}")

    def _update(self, buffer: Buffer, at: str, new: str, depth: int | None = None) -> None:
        scope, kind = self._scope, buffer.kind
        depth = max(self._depth - 1, 0) if depth is None else depth
        result = self._folded(buffer, depth, kind, scope.put(depth, f"load {kind}, {at}"), new)
        scope.lines[depth].append(f"  store {kind} {result}, {at}")

    def _across_lanes(self, buffer: Buffer, lanes: str) -> str:
        if buffer.fold == "set":
            raise Unsupported("several values for one place")
        scope, kind, is_max = self._scope, buffer.kind, buffer.fold == "max"
        vector = scope.type(kind, True)
        name = (
            ("fmaximum" if kind == REAL else "smax")
            if is_max
            else "f" * (kind == REAL) + buffer.fold
        )
        start = [f"{kind} {literal(_identity(buffer))}"] * (kind == REAL and not is_max)
        name = f"llvm.vector.reduce.{name}"
        return scope.intrinsic(self._depth - 1, name, kind, vector, *start, f"{vector} {lanes}")

    def _looped(self, depth: int, ends: list[str], body: list[str]) -> list[str]:
        label, is_innermost, (start, stop) = self._labels[depth - 1], depth == self._depth, ends
        return [
            f"  br label %{label}.entry\n{label}.entry:\n  br label %{label}.head\n{label}.head:",
            f"  %{label}.index = phi i64 [{start}, %{label}.entry], [%{label}.on, %{label}.next]",
            *self._phis * is_innermost,
            f"  %{label}.is_inside = icmp slt i64 %{label}.index, {stop}",
            f"  br i1 %{label}.is_inside, label %{label}.body, label %{label}.exit\n{label}.body:",
            *body,
            f"  br label %{label}.next\n{label}.next:",
            f"  %{label}.on = add i64 %{label}.index, {self._module.lanes if is_innermost else 1}",
            f"  br label %{label}.head\n{label}.exit:",
        ]

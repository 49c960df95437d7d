"""Expressions as LLVM's instructions, each in the outermost loop that can hold it."""

import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from bayeslogic.backend.compiler import routines, symbols
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    REAL,
    TRUTH,
    Buffer,
    Expression,
    Index,
    Unsupported,
    axis,
    postorder,
    substituted,
)

type Locate = Callable[[Buffer, Index], tuple[str, Expression]]
"""The block of memory that holds an element, and its position there."""

FIRST_LANE = axis(40)
"""The innermost index as a scalar: that of the first lane of a vector."""
MOST_ARGUMENTS = 4
_ON_REALS = {"add": "fadd", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_ON_REALS |= {"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq"}
_ON_INTEGERS = {"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq"}
_CONVERSIONS = {
    (TRUTH, INTEGER): "zext",
    (TRUTH, REAL): "uitofp",
    (INTEGER, REAL): "sitofp",
    (REAL, INTEGER): "fptosi",
}


class Module:
    """What all the loops of a kernel share."""

    def __init__(self, lanes: int, locate: Locate) -> None:
        self.lanes, self.locate = lanes, locate
        self.lines: list[str] = []
        self.definitions: dict[str, None] = {}
        self.names: dict[Expression, str] = {}
        """Of the values outside all loops."""
        self._numbers = count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"


def literal(value: Expression) -> str:
    if value.kind == REAL:
        return "0x" + struct.pack(">d", value.detail).hex()
    return str(value.detail).lower()


class Scope:
    """The instructions of one nest, by depth. The loop over the last of ``axes`` is vectorised."""

    def __init__(
        self, module: Module, axes: Index = (), recalled: Mapping[Expression, Expression] = {}
    ) -> None:
        self.module, self.axes, self._recalled = module, axes, recalled
        self.lines = [module.lines, *(list[str]() for _ in axes)]
        self.names: dict[Expression, str] = {}
        self.mask = self.remaining = ""
        """Which lanes are inside the loop's range, and how many."""
        self._bit = axes[-1].axes if axes else 0
        self._splats: dict[Expression, str] = {}
        self._operands: dict[Expression, Sequence[Expression]] = {}

    def put(self, depth: int, instruction: str) -> str:
        name = f"%{self.module.name()}"
        self.lines[depth].append(f"  {name} = {instruction}")
        return name

    def depth(self, value: Expression) -> int:
        if value.axes & FIRST_LANE.axes:
            return len(self.axes)
        return max((i for i, each in enumerate(self.axes, 1) if each.axes & value.axes), default=0)

    def is_vector(self, value: Expression) -> bool:
        return bool(value.axes & self._bit)

    def type(self, kind: str, is_vector: bool) -> str:
        return f"<{self.module.lanes} x {kind}>" if is_vector else kind

    def typed(self, value: Expression, is_vector: bool = False) -> str:
        """The type and the name of a value, which is computed now if it has not been."""
        if not self._is_known(value):
            for each in postorder([value], self._unknown_operands):
                names = self.names if each.axes else self.module.names
                names[each] = self._instruction(each, *self._operands[each])
        return f"{self.type(value.kind, is_vector)} {self._name(value, is_vector)}"

    def name(self, value: Expression, is_vector: bool = False) -> str:
        self.typed(value, is_vector)
        return self._name(value, is_vector)

    def _is_known(self, value: Expression) -> bool:
        return value.op == "constant" or value in (self.names if value.axes else self.module.names)

    def _name(self, value: Expression, is_vector: bool) -> str:
        if value.op == "constant":
            return f"splat ({value.kind} {literal(value)})" if is_vector else literal(value)
        name = (self.names if value.axes else self.module.names)[value]
        if not is_vector or self.is_vector(value):
            return name
        if value not in self._splats:
            self._splats[value] = self.splat(self.depth(value), value.kind, name)
        return self._splats[value]

    def splat(self, depth: int, kind: str, name: str) -> str:
        vector = self.type(kind, True)
        one = self.put(depth, f"insertelement {vector} poison, {kind} {name}, i64 0")
        lanes = f"{self.type('i32', True)} zeroinitializer"
        return self.put(depth, f"shufflevector {vector} {one}, {vector} poison, {lanes}")

    def _unknown_operands(self, value: Expression) -> list[Expression]:
        operands: Sequence[Expression] = value.args
        if value in self._recalled:
            operands = [self._recalled[value]]
        elif value.op == "load":
            position = self.module.locate(value.detail, value.args)[1]
            operands = [self.first_lane(position) or position]
        elif self._is_formula(value):
            operands = [value.detail.formula(*value.args)]
        self._operands[value] = operands
        return [each for each in operands if not self._is_known(each)]

    def _is_formula(self, value: Expression) -> bool:
        # Outside the innermost loop a call costs little, and takes less time to compile.
        has_one = value.op == "call" and value.detail.formula is not None
        return has_one and (self.is_vector(value) or not value.detail.symbol)

    def first_lane(self, position: Expression) -> Expression | None:
        """Where the lanes start in memory, if they follow one another."""
        part = position
        while part.op == "add" and len(moving := [*filter(self.is_vector, part.args)]) == 1:
            [part] = moving
        is_run = bool(self.axes) and part is self.axes[-1]
        return substituted(position, {part: FIRST_LANE}) if is_run else None

    def _instruction(self, value: Expression, *operands: Expression) -> str:
        op, depth, is_vector = value.op, self.depth(value), self.is_vector(value)
        if op == "held" or value in self._recalled or self._is_formula(value):
            return self._name(operands[0], is_vector)
        result = self.type(value.kind, is_vector)
        if op == "cell":
            return self.put(0, f"load {result}, {self.pointer(0, '%table', str(value.detail))}")
        if op == "load":
            block = self.module.locate(value.detail, value.args)[0]
            if self.is_vector(operands[0]):
                return self._gathered(value.kind, block, operands[0])
            at = self.pointer(depth, block, self._name(operands[0], False))
            return self.put(depth, f"load {result}, {at}, align 8")
        if not operands:
            raise Unsupported(op)
        typed = [self.typed(each, is_vector) for each in operands]
        if op == "call":
            return self._called(value, typed)
        if op == "select":
            return self.put(depth, f"select {', '.join(typed)}")
        if op in ("convert", "bitcast"):
            verb = op if op == "bitcast" else _CONVERSIONS[operands[0].kind, value.kind]
            return self.put(depth, f"{verb} {typed[0]} to {result}")
        verb = (_ON_REALS if operands[0].kind == REAL else _ON_INTEGERS).get(op, op)
        if verb == "neg":
            return self.put(
                depth, f"sub {result} zeroinitializer, {self._name(operands[0], is_vector)}"
            )
        rest = [self._name(each, is_vector) for each in operands[1:]]
        return self.put(depth, f"{verb} {', '.join([typed[0], *rest])}")

    def pointer(self, depth: int, block: str, position: str) -> str:
        return "ptr " + self.put(depth, f"getelementptr i64, ptr {block}, i64 {position}")

    def lane_pointers(self, block: str, position: Expression) -> list[str]:
        """Lanes past the end of the loop get the block's first cell."""
        depth, vector = len(self.axes), self.type(INTEGER, True)
        chosen = f"select {self.mask}, {self.typed(position, True)}, {vector} zeroinitializer"
        safe = f"{vector} {self.put(depth, chosen)}"
        lanes = [
            self.put(depth, f"extractelement {safe}, i64 {i}") for i in range(self.module.lanes)
        ]
        return [self.pointer(depth, block, each) for each in lanes]

    def _gathered(self, kind: str, block: str, position: Expression) -> str:
        depth, vector, name = len(self.axes), self.type(kind, True), "poison"
        for i, at in enumerate(self.lane_pointers(block, position)):
            item = self.put(depth, f"load {kind}, {at}")
            name = self.put(depth, f"insertelement {vector} {name}, {kind} {item}, i64 {i}")
        return name

    def intrinsic(self, depth: int, name: str, result: str, over: str, *typed: str) -> str:
        """``over`` is the type for which it is specialised."""
        lanes = f"v{self.module.lanes}" * over.startswith("<")
        name = f"@{name}.{lanes}{'f64' if REAL in over else 'i64'}"
        types = [
            each[: each.index(">") + 1] if each[0] == "<" else each.split()[0] for each in typed
        ]
        self.module.definitions[f"declare {result} {name}({', '.join(types)})"] = None
        flags = "reassoc " * ("reduce.f" in name)
        return self.put(depth, f"call {flags}{result} {name}({', '.join(typed)})")

    def _called(self, value: Expression, typed: list[str]) -> str:
        name, depth, module = value.detail.symbol, self.depth(value), self.module
        result = self.type(REAL, self.is_vector(value))
        if value.detail.is_instruction:
            return self.intrinsic(depth, name, result, result, *typed)
        if not symbols.exists(name, len(typed)):
            raise Unsupported(name)
        flag = ["i32 0"] * symbols.is_scipys(name)
        types = [REAL] * len(typed) + ["i32"] * len(flag)
        module.definitions[f'declare double @"{name}"({", ".join(types)}) nounwind'] = None
        if not self.is_vector(value):
            return self.put(depth, f'call double @"{name}"({", ".join(typed + flag)})')
        loads = []
        for i, each in enumerate(typed):
            at = self.pointer(depth, "%cells", str(i * module.lanes))
            self.lines[depth].append(f"  store {each}, {at}, align 8")
            loads.append(f"  %at{i} = getelementptr double, ptr %at, i64 {i * module.lanes}")
            loads.append(f"  %x{i} = load double, ptr %at{i}")
        arguments = ", ".join([*(f"double %x{i}" for i in range(len(typed))), *flag])
        text = routines.BY_LANE.format(name=name, loads="\n".join(loads), arguments=arguments)
        module.definitions[text] = None
        self.lines[depth].append(f'  call void @"lanes.{name}"(ptr %cells, i64 {self.remaining})')
        return self.put(depth, f"load {result}, ptr %cells, align 8")

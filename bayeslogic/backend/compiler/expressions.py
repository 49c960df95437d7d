"""The compiler's language: scalar expressions of loop indices, and the buffers that loops fill.

Equal expressions are one object, so whatever a graph repeats is computed once.
"""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

REAL, INTEGER, TRUTH = "double", "i64", "i1"
"""The kinds of value, by LLVM's names."""

type Operand = Expression | float
type Index = tuple[Expression, ...]


class Unsupported(Exception):
    """The graph has something for which the compiler has no rule."""


class Expression:
    """``axes`` has a bit for each loop index that it uses. It is active if it has a gradient."""

    __slots__ = ("__weakref__", "args", "axes", "detail", "is_active", "kind", "op")
    __array_ufunc__ = None

    def __init__(self, op: str, kind: str, args: Index, detail: Any) -> None:
        self.op, self.kind, self.args, self.detail = op, kind, args, detail
        self.axes: int = 1 << detail if op == "axis" else 0
        is_active = op == "load" and detail.is_active
        for each in args:
            self.axes |= each.axes
            is_active |= each.is_active
        self.is_active: bool = is_active and kind == REAL and op != "held"

    @property
    def number(self) -> Any:
        """The value of a constant, and otherwise None."""
        return self.detail if self.op == "constant" else None

    def __add__(self, other: Operand) -> "Expression":
        return make("add", self, other)

    def __mul__(self, other: Operand) -> "Expression":
        return make("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Expression":
        return make("neg", self)

    def __sub__(self, other: Operand) -> "Expression":
        return self + -other

    def __rsub__(self, other: Operand) -> "Expression":
        return -self + other

    def __truediv__(self, other: Operand) -> "Expression":
        return make("div", self, other)

    def __rtruediv__(self, other: Operand) -> "Expression":
        return make("div", other, self)

    def __lt__(self, other: Operand) -> "Expression":
        return make("lt", self, other)

    def __le__(self, other: Operand) -> "Expression":
        return make("le", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return make("lt", other, self)

    def __ge__(self, other: Operand) -> "Expression":
        return make("le", other, self)

    def equals(self, other: Operand) -> "Expression":
        return make("eq", self, other)

    def __and__(self, other: Operand) -> "Expression":
        return make("and", self, other)

    def __or__(self, other: Operand) -> "Expression":
        return make("or", self, other)

    def __invert__(self) -> "Expression":
        return make("xor", self, -1)


class Nest(NamedTuple):
    """A loop for each axis of ``shape``. Axes are numbered from the last, as they broadcast.

    A ``window`` is the start and the stop of the last axis, which may depend on the others.
    """

    shape: Index = ()
    window: Index = ()


class Write(NamedTuple):
    nest: Nest
    place: Index
    value: Expression


class Call(NamedTuple):
    """One of the ``routines``. It is given the output, the inputs and then the whole numbers."""

    routine: str
    inputs: tuple["Buffer", ...]
    numbers: Index


@dataclass(eq=False)
class Buffer:
    """An array in memory. Its ``writes`` are folded in by "set", "add", "mul" or "max"."""

    shape: Index
    kind: str = REAL
    fold: str = "add"
    writes: list[Write] = field(default_factory=list)
    call: Call | None = None
    is_active: bool = False
    items: Index | None = None
    """The elements of a short vector, which a constant index then takes directly."""
    offset: Expression | None = None
    """Of data, in the kernel's table."""


type Item = Expression | Buffer

_made: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def once[T](key: Hashable, build: Callable[[], T]) -> T:
    """The one live object with this key."""
    if (found := _made.get(key)) is None:
        found = _made[key] = build()
    return found


def node(op: str, kind: str, args: Index = (), detail: Any = None) -> Expression:
    return once((op, kind, args, detail), lambda: Expression(op, kind, args, detail))


def constant(value: Any, kind: str = REAL) -> Expression:
    # As keys, 0.0 and -0.0 would be one, and no two NaN would.
    value = {REAL: float, INTEGER: int, TRUTH: bool}[kind](value)
    return once(repr(value), lambda: Expression("constant", kind, (), value))


ZERO, ONE = constant(0, INTEGER), constant(1, INTEGER)
TRUE, FALSE = constant(True, TRUTH), constant(False, TRUTH)


def axis(number: int) -> Expression:
    return node("axis", INTEGER, detail=number)


def load(buffer: Buffer, index: Sequence[Expression] = ()) -> Expression:
    if buffer.items is not None and index[0].number in range(len(buffer.items)):
        return buffer.items[index[0].number]
    return node("load", buffer.kind, tuple(index), buffer)


def held(value: Expression) -> Expression:
    """The same value, with no gradient."""
    return node("held", REAL, (value,)) if value.is_active else value


_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    **{name: getattr(operator, name) for name in ("add", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "div": np.divide,
}
_NEUTRAL = {"add": 0, "mul": 1, "or": 0, "xor": 0, "and": -1}
_ABSORBING = {"mul": 0, "and": 0, "or": -1}


def make(op: str, *operands: Operand) -> Expression:
    """An operation on operands of one kind, simplified."""
    kind = next(each.kind for each in operands if isinstance(each, Expression))
    args = tuple(x if isinstance(x, Expression) else constant(x, kind) for x in operands)
    result = TRUTH if op in _COMPARISONS else kind
    if op in _ON_CONSTANTS and all(each.op == "constant" for each in args):
        with np.errstate(all="ignore"):
            return constant(_ON_CONSTANTS[op](*(each.detail for each in args)), result)
    if op in _NEUTRAL:
        args = args[::-1] if args[0].op == "constant" else args
        if args[1] is constant(_NEUTRAL[op], kind):
            return args[0]
        if op in _ABSORBING and args[1] is constant(_ABSORBING[op], kind):
            return args[1]
    return _simplified(op, *args) or node(op, result, args)


def _simplified(op: str, a: Expression, b: Any = None, *_: Expression) -> Expression | None:
    if op == "neg" and a.op == "neg":
        return a.args[0]
    if op == "mul" and b.number == -1:
        return -a
    if op in ("and", "or") and a is b:
        return a
    if op == "or" and a.kind == TRUTH and (b is ~a or a is ~b):
        return TRUE
    if op == "eq" and a is b and a.kind != REAL:
        return TRUE
    if op == a.op == "add" and a.kind == INTEGER and a.args[1].op == b.op == "constant":
        return a.args[0] + (a.args[1] + b)
    if op == "div" and b.number == 1:
        return a
    if op == "div" and b.is_active and a.axes & ~b.axes:
        # One division outside the loop serves all its passes.
        return a * (1 / b)
    return None


def select(condition: Expression, yes: Operand, no: Operand) -> Expression:
    kind = next((each.kind for each in (yes, no) if isinstance(each, Expression)), REAL)
    yes, no = (x if isinstance(x, Expression) else constant(x, kind) for x in (yes, no))
    if condition is TRUE or yes is no:
        return yes
    return no if condition is FALSE else node("select", kind, (condition, yes, no))


def convert(value: Expression, kind: str) -> Expression:
    if value.kind == kind:
        return value
    if kind == TRUTH:
        is_widened = value.op == "convert" and value.args[0].kind == TRUTH
        return value.args[0] if is_widened else ~value.equals(0)
    if value.kind == REAL:
        # LLVM leaves the result undefined where NumPy gives the least integer.
        value = select((value < 2.0**63) & (value > -(2.0**63)), value, -(2.0**63))
    if value.op == "constant":
        return constant(value.detail, kind)
    return node("convert", kind, (value,))


def maximum(a: Expression, b: Operand) -> Expression:
    """NaN if either is."""
    return select((a >= b) | ~a.equals(a), a, b)


def minimum(a: Expression, b: Operand) -> Expression:
    return select((a <= b) | ~a.equals(a), a, b)


def postorder[T](roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each item once, after its children. Graphs can be deeper than Python's stack."""
    seen: set[T] = set()
    stack: list[tuple[Any, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            item = stack.pop()[0]
            if stack:
                yield item


def in_loops(*roots: Expression) -> Iterator[Expression]:
    """The parts of some expressions that use a loop's index."""
    return postorder([x for x in roots if x.axes], lambda e: [x for x in e.args if x.axes])


def substituted(root: Expression, indices: Mapping[Expression, Expression]) -> Expression:
    """With some loop indices, or parts that use them, replaced."""
    new = {old: index for old, index in indices.items() if old is not index}
    for each in in_loops(root) if new else ():
        args = tuple(new.get(x, x) for x in each.args)
        if args == each.args or each in new:
            continue
        if each.op == "load":
            new[each] = load(each.detail, args)
        elif each.op == "select":
            new[each] = select(*args)
        elif each.op == "convert":
            new[each] = convert(args[0], each.kind)
        elif each.op in _ON_CONSTANTS:
            new[each] = make(each.op, *args)
        else:
            new[each] = node(each.op, each.kind, args, each.detail)
    return new.get(root, root)

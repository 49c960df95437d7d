"""Evaluate parts of a graph on many rows at once, with no rewriting and no compiling."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, math
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from bayeslogic.backend import callbacks, rules
from bayeslogic.errors import ModelError, TooLargeError

type Key = Hashable
"""A variable of the graph; inside a nested graph, the enclosing nodes and then the variable."""

SHAPES = (Shape, Shape_i)
INVALID, OUTSIDE = 1, 2
"""The faults of a row: an invalid parameter; an index outside its table."""
_INSIDE = "an index must lie inside its table"
_CHUNK = 2**17
_PYTHON_CALL = 5000


@dataclass(frozen=True, eq=False)
class Instruction:
    """One operation. A step without a node hands its input on."""

    node: Apply | None
    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]
    rule: rules.Rule | None

    @property
    def op(self) -> Any:
        return self.node and self.node.op

    @property
    def read(self) -> tuple[Key, ...]:
        """The inputs whose values, and not just shapes, reach the output."""
        if isinstance(self.op, SHAPES):
            return ()
        if isinstance(self.op, rules.UNCHANGED):
            return self.inputs[:1]
        return self.inputs[1:] if _is(self.node, ps.Second) else self.inputs

    @property
    def conditions(self) -> tuple[Key, ...]:
        """The inputs that must be true."""
        return self.inputs[1:] if isinstance(self.op, CheckAndRaise) else ()


class Fault(NamedTuple):
    """The elements of a value, in each row, that broke a rule of the model."""

    key: Key
    where: np.ndarray
    rule: str


class Program:
    """The graphs that stand on some roots, such as a model's random variables.

    Every value has a leading axis of rows, of length 1 if the rows share it. A failed parameter
    check or an index out of range does not raise: it is reported as a ``Fault`` of its rows.
    A literal program leaves to PyTensor, row by row, whatever is more than one call of NumPy.
    """

    def __init__(
        self,
        constants: Mapping[Variable, np.ndarray],
        *,
        is_literal: bool = False,
        may_loop: bool = True,
    ) -> None:
        self._avoided, self._may_loop = rules.INTRICATE if is_literal else (), may_loop
        self._constants: dict[Key, Any] = {k: _one_row(k, v) for k, v in constants.items()}
        self._steps: dict[Key, Instruction] = {}
        self._last: tuple[object, list[Instruction]] = None, []
        self._widths: dict[tuple[Key, ...], int] = {}

    def plan(self, wanted: Iterable[Key], known: Mapping[Key, object]) -> list[Instruction]:
        """The steps that lead from ``known`` to ``wanted``, in order."""
        plan: dict[Instruction, None] = {}
        pending = [(key, False) for key in wanted]
        while pending:
            key, is_ready = pending.pop()
            if key in known or (step := self.step(key)) is None or step in plan:
                continue
            if is_ready:
                plan[step] = None
            else:
                pending += [(key, True), *((each, False) for each in step.inputs)]
        return list(plan)

    def run(
        self, wanted: Sequence[Key], given: Mapping[Key, np.ndarray]
    ) -> tuple[list[np.ndarray], list[Fault]]:
        """The values of ``wanted``, and the faults met on the way."""
        # Read and written whole, since threads may share a program.
        last, asked = self._last, (tuple(wanted), tuple(given))
        if last[0] != asked:
            self._last = last = asked, self.plan(wanted, given)
        try:
            values, faults = self.trace(last[1], given, keep=wanted)
        except rules.Irregular:
            return self._row_by_row(wanted, given)
        return [self.value(key, values) for key in wanted], faults

    def rows(
        self, wanted: Sequence[Key], given: Mapping[Key, np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The values of ``wanted`` in every row, and the worst fault of each row, or zero.

        The rows go through in chunks whose intermediate values stay in the processor's cache.
        """
        n = max(map(len, given.values()), default=1)
        if (asked := tuple(wanted)) not in self._widths:
            first = {key: value[:1] for key, value in given.items()}
            values = self.trace(self.plan(wanted, given), first)[0].values()
            self._widths[asked] = max([1, *(getattr(value, "size", 1) for value in values)])
        size = max(_CHUNK // self._widths[asked], 1)
        chunks, faulty = [], np.zeros(n, int)
        for start in range(0, n, size):
            chunk = slice(start, start + size)
            part = {key: value[chunk] if len(value) > 1 else value for key, value in given.items()}
            results, faults = self.run(wanted, part)
            count = len(faulty[chunk])
            chunks.append([np.broadcast_to(each, (count, *each.shape[1:])) for each in results])
            for fault in faults:
                kind = OUTSIDE if fault.rule == _INSIDE else INVALID
                is_hit = fault.where.reshape(len(fault.where), -1).any(axis=1)
                faulty[chunk] = np.maximum(faulty[chunk], kind * is_hit)
        return [np.concatenate(column) for column in zip(*chunks, strict=True)], faulty

    def work(self, wanted: Sequence[Key], given: Mapping[Key, np.ndarray]) -> int:
        """Roughly how many operations on single numbers each row of ``given`` takes."""
        plan = self.plan(wanted, given)
        try:
            values = self.trace(plan, given)[0]
        except rules.Irregular:
            return _PYTHON_CALL * len(plan)
        return 1 + sum(
            np.size(value[0]) + _PYTHON_CALL * (step.node is not None and step.rule is None)
            for step in plan
            if len(value := values[step.outputs[-1]]) > 1
        )

    def trace(
        self,
        plan: list[Instruction],
        given: Mapping[Key, np.ndarray],
        keep: Sequence[Key] | None = None,
    ) -> tuple[dict[Key, Any], list[Fault]]:
        """Follow a plan. If ``keep`` is given, other values are freed after their last use."""
        last = {} if keep is None else {key: step for step in plan for key in step.inputs}
        for key in keep or ():
            last.pop(key, None)
        values: dict[Key, Any] = {}
        faults: list[Fault] = []
        # Both branches of a switch are computed, so harmless overflows are routine.
        with np.errstate(all="ignore"):
            for step in plan:
                inputs = [given[k] if k in given else self.value(k, values) for k in step.inputs]
                outputs = _apply(step, inputs, faults, isinstance(step.op, self._avoided))
                values.update(zip(step.outputs, outputs, strict=True))
                for key in step.inputs:
                    if last.get(key) is step:
                        values.pop(key, None)
        values.update({key: given[key] for key in keep or () if key in given})
        return values, faults

    def value(self, key: Key, values: Mapping[Key, Any]) -> Any:
        """The value of ``key``: from ``values``, or else a constant."""
        if key in values:
            return values[key]
        if key not in self._constants:
            variable = _variable(key)
            data = variable.data if isinstance(variable, Constant) else variable.get_value()
            self._constants[key] = _one_row(variable, data)
        return self._constants[key]

    def check_determined(
        self, graphs: Collection[tuple[str, Key]], known: Mapping[Key, object]
    ) -> None:
        """Refuse a named graph that is drawn at random, and so is no function of ``known``."""
        random: set[Key] = set()
        for step in self.plan([key for _, key in graphs], known):
            if isinstance(step.op, RandomVariable) or not random.isdisjoint(step.read):
                random.update(step.outputs)
        for name, key in graphs:
            if key in random:
                raise ModelError(
                    f"{name!r} depends on a random variable that is not part of the model. "
                    "Declare it with a name, not with .dist()."
                )

    def step(self, key: Key) -> Instruction | None:
        """The step that makes ``key``; None for a constant."""
        if key not in self._steps and (step := _step(key)):
            if isinstance(step.op, HasInnerGraph) and step.rule is None and not self._may_loop:
                raise TooLargeError(
                    "A model with a loop (scan) is beyond the exact engines. Write the loop with "
                    "vector operations, or let the method be chosen automatically."
                )
            self._steps.update(dict.fromkeys(step.outputs, step))
        return self._steps.get(key)

    def _row_by_row(
        self, wanted: Sequence[Key], given: Mapping[Key, np.ndarray]
    ) -> tuple[list[np.ndarray], list[Fault]]:
        n, plan = max(map(len, given.values())), self.plan(wanted, given)
        rows, faults = [], []
        for i in range(n):
            row = {key: value[i % len(value)][None] for key, value in given.items()}
            values, found = self.trace(plan, row, keep=wanted)
            rows.append([self.value(key, values) for key in wanted])
            faults += [f._replace(where=np.arange(n) == i) for f in found]
        try:
            return [np.concatenate(column) for column in zip(*rows, strict=True)], faults
        except ValueError:
            raise TooLargeError(
                "The shape of a variable depends on an unknown. Give it a fixed shape, and choose "
                "among its elements with pt.switch."
            ) from None


def _variable(key: Key) -> Variable:
    return key[-1] if isinstance(key, tuple) else key


def is_array(variable: Variable) -> bool:
    # Only the types of sparse matrices have a ``format``.
    return hasattr(variable.type, "dtype") and not hasattr(variable.type, "format")


def _one_row(variable: Variable, value: Any) -> Any:
    return np.asarray(value)[None] if is_array(variable) else [value]


def _is(node: Apply | None, scalar: type) -> bool:
    return node is not None and isinstance(getattr(node.op, "scalar_op", None), scalar)


def _step(key: Key) -> Instruction | None:
    *path, variable = key if isinstance(key, tuple) else (key,)

    def inside(nodes: Sequence[Apply], variables: Iterable[Variable]) -> tuple[Key, ...]:
        return tuple((*nodes, each) if nodes else each for each in variables)

    node = variable.owner
    if node is None:
        if not path or isinstance(variable, Constant):
            return None
        outer = path[-1].inputs[list(path[-1].op.inner_inputs).index(variable)]
        return Instruction(None, inside(path[:-1], [outer]), (key,), None)
    if isinstance(node.op, TypeCastingOp):
        return Instruction(None, inside(path, node.inputs), (key,), None)
    rule, inputs = rules.rule(node.op, node), node.inputs
    if rule is None and isinstance(node.op, OpFromGraph):
        inner = node.op.inner_outputs[node.outputs.index(variable)]
        return Instruction(None, inside([*path, node], [inner]), (key,), None)
    if isinstance(node.op, CheckAndRaise):
        inputs = [inputs[0], *(part for each in inputs[1:] for part in _conditions(each))]
    return Instruction(node, inside(path, inputs), inside(path, node.outputs), rule)


def _conditions(condition: Variable) -> list[Variable]:
    """The elementwise conditions that a check has gathered into one."""
    gathers = (basic.ScalarFromTensor, math.All, basic.MakeVector)
    if condition.owner and isinstance(condition.owner.op, gathers):
        return [part for each in condition.owner.inputs for part in _conditions(each)]
    return [condition]


def _apply(
    step: Instruction, inputs: list[Any], faults: list[Fault], is_literal: bool
) -> list[Any]:
    op, node = step.op, step.node
    if node is None:
        return inputs
    conditions = zip(step.conditions, inputs[1:], strict=False)
    faults += [Fault(key, holds == 0, op.msg) for key, holds in conditions if not holds.all()]
    if isinstance(op, rules.LOOKUPS):
        result, outside = rules.Lookup(op, inputs[1:]).read(inputs[0])
        if outside is not None:
            where = np.broadcast_to(outside, result.shape)
            faults.append(Fault(step.outputs[0], where, _INSIDE))
        if outside is not None or not is_literal:
            return [result]
    try:
        if step.rule is None or is_literal:
            raise rules.Irregular
        result = step.rule(*inputs)
    except rules.Irregular:
        return _looped(node, inputs)
    dtype = np.dtype(node.outputs[-1].type.dtype)
    results = [
        each.astype(np.float64 if dtype.kind == "f" else dtype, copy=False)
        for each in (result if isinstance(result, tuple) else [result])
    ]
    return [inputs[0], *results] if isinstance(op, RandomVariable) else results


def _looped(node: Apply, inputs: list[Any]) -> list[Any]:
    """PyTensor's own implementation, on each row in turn."""
    columns: list[list[Any]] = [[] for _ in node.outputs]
    for i in range(max(map(len, inputs), default=1)):
        row = [
            np.asarray(value[i % len(value)], each.type.dtype) if is_array(each) else value[0]
            for each, value in zip(node.inputs, inputs, strict=True)
        ]
        for column, cell in zip(columns, callbacks.perform(node, row), strict=True):
            column.append(cell)
    if any(len({np.shape(cell) for cell in column}) > 1 for column in columns):
        raise rules.Irregular
    return [np.stack(c) if is_array(v) else c for v, c in zip(node.outputs, columns, strict=True)]

"""Indices outside their tables. Machine code does not check them, and would use other memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from bayeslogic.backend import rules
from bayeslogic.backend.program import SHAPES, Program
from bayeslogic.errors import ModelError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.terms import placeholders


def _indices(node: Apply) -> Iterator[tuple[int, int]]:
    """The position among the inputs of each whole-number index, and the axis that it runs over."""
    if not isinstance(node.op, (*rules.LOOKUPS, *rules.WRITES)):
        return
    axis, first = 0, 2 if isinstance(node.op, rules.WRITES) else 1
    for entry in node.op.idx_list:
        if isinstance(entry, slice):
            axis += 1
        elif (index := node.inputs[first + entry]).type.dtype == "bool":
            axis += index.ndim
        else:
            yield first + entry, axis
            axis += 1


def moved_by(roots: Sequence[Variable], graphs: Sequence[Variable]) -> set[Variable]:
    """``roots``, and the variables of ``graphs`` whose values depend on theirs."""
    moved = set(roots)
    for node in toposort(graphs, blockers=roots):
        if not isinstance(node.op, SHAPES) and not moved.isdisjoint(node.inputs):
            moved.update(node.outputs)
    return moved


def check_fixed_indices(blueprint: Blueprint) -> None:
    """Refuse an index that depends on no unknown and lies outside its table."""
    graphs = blueprint.graphs()
    moved = moved_by(list(blueprint.free.values()), graphs)
    program, known = Program(blueprint.shared), None
    for node in toposort(graphs):
        for position, axis in _indices(node):
            table, index = node.inputs[0], node.inputs[position]
            if index in moved:
                continue
            known = known or placeholders(blueprint, program)
            [values], _ = program.run([index], known)
            if np.all((values == 0) | (values == -1)):
                continue
            size = table.type.shape[axis] or program.run([table], known)[0][0].shape[axis + 1]
            if (outside := values[(values < -size) | (values >= size)]).size:
                names = [repr(each.name) for each in ancestors([table]) if each.name]
                raise ModelError(
                    f"An index must lie inside its table, but {names[0] if names else 'a table'} "
                    f"has length {size} and is given the index {outside[0]}. Indices count from "
                    "0: number the groups from 0, or make the table longer."
                )


def guarded(
    graphs: Sequence[TensorVariable], roots: Sequence[Variable], varies: Callable[[Variable], bool]
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """``graphs`` with each index that ``varies`` kept inside its table; and where each was so."""
    new: dict[Variable, Variable] = {}
    inside = []
    for node in toposort(graphs, blockers=roots):
        inputs = [new.get(each, each) for each in node.inputs]
        for position, axis in _indices(node):
            if varies(node.inputs[position]):
                index, size = pt.as_tensor(inputs[position]), inputs[0].shape[axis]
                inside.append((index >= -size) & (index < size))
                kept = pt.switch(inside[-1], index, 0).astype(index.dtype)
                is_tensor = isinstance(inputs[position], TensorVariable)
                inputs[position] = kept if is_tensor else pt.scalar_from_tensor(kept)
        if inputs != node.inputs:
            new.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [new.get(graph, graph) for graph in graphs], inside

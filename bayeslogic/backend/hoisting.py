"""The parts of a graph that depend on no unknown, which are computed once, outside its kernel."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable

from bayeslogic.backend.program import Program
from bayeslogic.backend.stability import stabilised

_LONGEST_SHAPE = 8


class Fixed:
    """It contains those variables. ``largest`` are the ones to hoist, in a repeatable order."""

    def __init__(self, outputs: Sequence[Variable], unknowns: Sequence[Variable]) -> None:
        varying, self._fixed, constant = set(unknowns), set[Variable](), set[Variable]()
        for node in toposort(outputs):
            self._fixed.update(each for each in node.inputs if not each.owner)
            # What a failed check means is for the kernel to say.
            is_kept = isinstance(node.op, CheckAndRaise | RandomVariable)
            if is_kept or not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                continue
            self._fixed.update(node.outputs)
            if all(isinstance(each, Constant) or each in constant for each in node.inputs):
                constant.update(each for each in node.outputs if _is_short(each))
        self._fixed -= varying
        self.largest: list[TensorVariable] = []
        seen, stack = set(unknowns) | constant, list(outputs)
        while stack:
            if (variable := stack.pop()) in seen or isinstance(variable, Constant):
                continue
            seen.add(variable)
            if variable.owner is None or (variable in self._fixed and _is_data(variable)):
                self.largest.append(variable)
            else:
                stack.extend(variable.owner.inputs)

    def __contains__(self, variable: Variable) -> bool:
        return variable in self._fixed


def _is_short(variable: Variable) -> bool:
    shape = getattr(variable.type, "shape", ())
    return None not in shape and prod(shape) <= _LONGEST_SHAPE


def _is_data(variable: Variable) -> bool:
    """Shapes and broadcasts stay in the graph, where a compiler makes use of them."""
    if not isinstance(variable, TensorVariable) or isinstance(variable.owner.op, DimShuffle):
        return False
    return "int" not in variable.dtype or not _is_short(variable)


class Hoisted:
    """The values of some fixed variables, given those of the graph's inputs."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._graphs, self._program = stabilised(variables), Program({})

    def __call__(self, inputs: Mapping[Variable, np.ndarray]) -> list[np.ndarray]:
        given = {variable: np.asarray(value)[None] for variable, value in inputs.items()}
        return [each[0] for each in self._program.run(self._graphs, given)[0]]

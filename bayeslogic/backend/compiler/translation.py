"""A graph in the compiler's language, node by node."""

from collections.abc import Sequence
from functools import singledispatch
from math import nan, prod
from typing import Any

from pytensor.graph import Apply, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from bayeslogic.backend.compiler import arrays
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    TRUE,
    Buffer,
    Expression,
    Unsupported,
    constant,
    load,
    select,
)
from bayeslogic.backend.compiler.functions import real
from bayeslogic.backend.compiler.table import Table
from bayeslogic.backend.hoisting import Fixed
from bayeslogic.backend.program import is_array


@singledispatch
def rule(op: Op, node: Apply, translation: "Translation", *inputs: Any) -> Array | list[Array]:
    """The outputs of a node. An input that is no array, such as a generator, is None."""
    raise Unsupported(str(op))


class Translation:
    """Scalar ``outputs`` as expressions of ``unknowns``, which is one flat buffer, and a table."""

    def __init__(self, outputs: Sequence[TensorVariable], unknowns: Sequence[TensorVariable]):
        self.table, self.fixed = Table(), Fixed(outputs, unknowns)
        self.asserted: Expression = TRUE
        """Where this fails, PyTensor would raise, and the outputs are NaN."""
        shapes = [each.type.shape for each in unknowns]
        self.unknowns = Buffer((constant(sum(map(prod, shapes)), INTEGER),), is_active=True)
        known: dict[Variable, Any] = {}
        start = 0
        for each, static in zip(unknowns, shapes, strict=True):
            shape = tuple(constant(n, INTEGER) for n in static)
            place = arrays.position(shape, arrays.axes(shape)) + start
            known[each], start = Array(shape, load(self.unknowns, [place])), start + prod(static)
        known |= {each: self._data(each) for each in self.fixed.largest}
        results = self.followed(outputs, known)
        self.outputs = [select(self.asserted, real(each.value), nan) for each in results]

    def followed(self, outputs: Sequence[Variable], known: dict[Variable, Any]) -> list[Array]:
        """The values of ``outputs``, in this graph or one inside it."""

        def value(variable: Variable) -> Any:
            return known[variable] if variable in known else self._data(variable)

        for node in toposort(outputs, blockers=set(known)):
            try:
                results = rule(node.op, node, self, *map(value, node.inputs))
            except Unsupported:
                if node.outputs[0] not in self.fixed:
                    raise
                results = [self._data(each) for each in node.outputs]
            results = [results] if isinstance(results, Array) else results
            for output, result in zip(node.outputs, results, strict=True):
                known[output] = result and self._narrowed(result, output)
        return [value(each) for each in outputs]

    def _data(self, variable: Variable) -> Any:
        return self.table.array(variable) if is_array(variable) else None

    def _narrowed(self, array: Array, variable: Variable) -> Array:
        """With the lengths that PyTensor knows."""
        pairs = zip(array.shape, getattr(variable.type, "shape", ()), strict=True)
        same = self.table.same
        shape = tuple(own if n is None else same(own, constant(n, INTEGER)) for own, n in pairs)
        return Array(shape, arrays.at(array, arrays.axes(shape)))

    def broadcast(self, *inputs: Array) -> tuple[tuple[Expression, ...], list[Expression]]:
        """The common shape, and the element of each."""
        ndim, one = max(len(each.shape) for each in inputs), constant(1, INTEGER)
        padded = [(one,) * (ndim - len(each.shape)) + each.shape for each in inputs]
        long = [[n for n in column if n is not one] for column in zip(*padded, strict=True)]
        shape = tuple(self.table.same(*lengths) if lengths else one for lengths in long)
        used = sum(each.axes for each in arrays.axes(shape))
        return shape, [
            (arrays.stored(each) if used & ~sum(i.axes for i in arrays.axes(own)) else each).value
            for each, own in zip(inputs, padded, strict=True)
        ]

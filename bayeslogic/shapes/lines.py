"""Many lines of one shape as one graph, each evaluated only within its reach.

The cost of compiling does not grow with the number of lines, and that of a gradient grows only
with the points that they cover. The reach follows the parameters.
"""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from bayeslogic.backend import rules
from bayeslogic.backend.compiler import arrays, translation
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.program import Program
from bayeslogic.shapes.base import Span
from bayeslogic.shapes.gauss_legendre import held
from bayeslogic.shapes.profiles import Peak

type Column = Callable[[Peak, Span], list[TensorVariable]]


class Lines:
    """Peaks of one class. Their yields, and each parameter by name, are vectors."""

    def __init__(
        self,
        kind: type[Peak],
        yields: TensorVariable,
        parameters: Mapping[str, TensorVariable],
        span: Span,
    ) -> None:
        self._kind, self.yields, self._parameters, self._span = kind, yields, parameters, span

    def _for_each(self, column: Column) -> list[TensorVariable]:
        """Graphs of one line, with a first axis over the lines."""
        blanks = {name: pt.dscalar() for name in self._parameters}
        graphs = column(self._kind(**blanks), self._span)
        swaps = {blanks[name]: each for name, each in self._parameters.items()}
        return vectorize_graph(graphs, swaps) if graphs else []

    @property
    def knots(self) -> list[TensorVariable]:
        return [each.ravel() for each in self._for_each(self._kind.knots)]

    def added(self, x: TensorVariable, binned: bool) -> TensorVariable:
        """Their density at points ``x``, or their contents between edges ``x``."""
        inputs = [*self._span, self.yields, *self._parameters.values()]
        if x.ndim != 1:
            return self.added(x.ravel(), binned).reshape(x.shape, ndim=x.ndim)
        count, ends = x.shape[0] - int(binned), self._for_each(self._kind.reach)
        start, stop = pt.zeros_like(self.yields, "int64"), pt.full_like(self.yields, count, "int64")
        if ends:
            lower, upper = (pt.searchsorted(x, held(each)) for each in ends)
            is_sorted = pt.all(x[1:] >= x[:-1])
            start = pt.switch(is_sorted, pt.maximum(lower - int(binned), 0), start)
            stop = pt.switch(is_sorted, pt.minimum(upper, count), stop)
        op = _sum_of(self._kind, tuple(self._parameters), binned, bool(ends))
        return op(x, start, stop, *inputs)


class SumWithin(OpFromGraph):
    """``(x, starts, stops, low, high, yields, parameters...)`` to a sum over lines.

    Each is negligible but from its start to its stop, and may be left out elsewhere.
    """

    is_binned: bool


@cache
def _sum_of(kind: type[Peak], names: tuple[str, ...], binned: bool, has_reach: bool) -> OpFromGraph:
    x, span = pt.dvector(), Span(pt.dscalar(), pt.dscalar())
    size, *blanks = scalars = [pt.dscalar() for _ in range(1 + len(names))]
    line, vectors = kind(**dict(zip(names, blanks, strict=True))), [pt.dvector() for _ in scalars]
    one = size / line.total(span) * (line.areas if binned else line.kernel)(x, span)
    total = vectorize_graph(one, dict(zip(scalars, vectors, strict=True))).sum(axis=0)
    inputs = [x, pt.lvector(), pt.lvector(), *span, *vectors]
    op = (SumWithin if has_reach else OpFromGraph)(
        inputs, [total], inline=True, on_unused_input="ignore"
    )
    op.is_binned = binned
    return op


@rules.rule.register(SumWithin)
def _on_rows(op: SumWithin, node: Apply) -> rules.Rule:
    program, extra = Program({}), int(op.is_binned)

    def added(
        x: np.ndarray, starts: np.ndarray, stops: np.ndarray, *rest: np.ndarray
    ) -> np.ndarray:
        total = np.zeros((max(map(len, [x, *rest])), x.shape[1] - extra))
        for k, (start, stop) in enumerate(zip(starts.min(axis=0), stops.max(axis=0), strict=True)):
            if start < stop:
                own = [each[:, k : k + 1] for each in rest[2:]]
                values = [x[:, start : stop + extra], starts, stops, *rest[:2], *own]
                given = dict(zip(op.inner_inputs, values, strict=True))
                total[:, start:stop] += program.run(op.inner_outputs, given)[0][0]
        return total

    return added


@translation.rule.register(SumWithin)
def _compiled(op: SumWithin, node: Apply, within: translation.Translation, *inputs: Array) -> Array:
    dense = op.inner_outputs[0].owner.inputs
    [terms] = within.followed(dense, dict(zip(op.inner_inputs, inputs, strict=True)))
    return arrays.added_within(terms, *inputs[1:3])

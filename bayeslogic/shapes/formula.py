"""A user's function of x, and the places at which it may change quickly.

No mesh finds a narrow feature by looking. But a formula has its features where something that
depends on x meets something that does not, as in ``x - mean`` or ``x**2 - mass**2``, and those
places can be solved for.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from bayeslogic.errors import InputError
from bayeslogic.shapes.gauss_legendre import Ends, mirrored

_MEETINGS = (ps.Add, ps.Sub, ps.LT, ps.LE, ps.GT, ps.GE, ps.Maximum, ps.Minimum, ps.Clip)
_INVERSES: dict[type, Callable[[TensorVariable], TensorVariable]] = {
    ps.Neg: pt.neg,
    ps.Log: pt.exp,
    ps.Log10: lambda y: 10.0**y,
    ps.Log1p: pt.expm1,
    ps.Exp: pt.log,
    ps.Sqr: pt.sqrt,
    ps.Sqrt: pt.sqr,
    ps.Reciprocal: pt.reciprocal,
    ps.Abs: pt.as_tensor,
    ps.Cast: pt.as_tensor,
}
_LADDER = mirrored(3.0 ** -np.arange(17, 2, -1))


class Formula:
    """``function``, which is shown one scalar and then applied to every element of an array."""

    def __init__(self, what: str, function: Callable[[TensorVariable], TensorLike]) -> None:
        self._x = pt.dscalar("x")
        try:
            self._y = pt.as_tensor(function(self._x)).astype("float64")
        except (TypeError, ValueError, NotImplementedError, AttributeError) as error:
            raise InputError(
                f"{what} must be a function of one PyTensor variable, such as "
                f"lambda x: pt.exp(-x / scale), but calling it failed: {error}"
            ) from error
        if self._y.ndim:
            raise InputError(f"{what} must give one number for each x, but it gives an array.")
        self._varying = {self._x}
        for node in toposort([self._y]):
            if not self._varying.isdisjoint(node.inputs):
                self._varying.update(node.outputs)
        self.is_constant = self._y not in self._varying

    def __call__(self, x: TensorVariable) -> TensorVariable:
        if self.is_constant:
            return pt.second(x, self._y)
        return vectorize_graph(self._y, {self._x: x})

    def knots(self, ends: Ends, *known: TensorVariable) -> list[TensorVariable]:
        """Points that close in on each special place, for features of any width."""
        places = dict.fromkeys([pt.constant(np.float64(0)), *known, *self._special_places()])
        return [(at[..., None] + (ends[1] - ends[0]) * _LADDER).ravel() for at in places]

    def _special_places(self) -> Iterator[TensorVariable]:
        for node in toposort([self._y]):
            op = getattr(node.op, "scalar_op", None)
            own, fixed = self._split(node.inputs)
            if isinstance(op, _MEETINGS) and len(own) == 1 and fixed:
                levels = [-sum(fixed[1:], fixed[0])] if isinstance(op, ps.Add) else fixed
                for level in levels:
                    yield from self._solve(own[0], level.astype("float64"))

    def _split(self, inputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
        own = [each for each in inputs if each in self._varying]
        return own, [each for each in inputs if each not in self._varying]

    def _solve(self, y: TensorVariable, level: TensorVariable) -> Iterator[TensorVariable]:
        """The x at which ``y`` equals ``level``, if the operations between them can be undone."""
        if y is self._x:
            yield level
            return
        own, fixed = self._split(y.owner.inputs)
        op = getattr(y.owner.op, "scalar_op", y.owner.op)
        if len(own) == 1 and isinstance(y.owner.op, Elemwise | DimShuffle):
            before = _undone(op, level, fixed, own[0] is y.owner.inputs[0])
            if before is not None:
                yield from self._solve(own[0], before)


def _undone(
    op: object, level: TensorVariable, fixed: list[TensorVariable], is_first: bool
) -> TensorVariable | None:
    match op:
        case DimShuffle():
            return level
        case ps.Add():
            return level - sum(fixed)
        case ps.Mul():
            return level / pt.mul(*fixed, 1.0)
        case ps.Sub():
            return level + fixed[0] if is_first else fixed[0] - level
        case ps.TrueDiv():
            return level * fixed[0] if is_first else fixed[0] / level
        case ps.Pow() if is_first:
            return level ** (1 / fixed[0].astype("float64"))
    return _INVERSES[type(op)](level) if type(op) in _INVERSES else None

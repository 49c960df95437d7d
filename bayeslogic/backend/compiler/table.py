"""All that a kernel reads besides the unknowns, in one block of memory."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph import Constant, Variable

from bayeslogic.backend.compiler import arrays
from bayeslogic.backend.compiler.arrays import Array
from bayeslogic.backend.compiler.expressions import (
    INTEGER,
    REAL,
    TRUE,
    Buffer,
    Expression,
    constant,
    convert,
    node,
)
from bayeslogic.backend.compiler.scalars import kind_of
from bayeslogic.backend.compiler.schedule import order

PADDING = 8
"""Cells after each array, which the last pass of a vectorised loop may read."""


class Table:
    """A header of scalars, lengths and offsets, and then the arrays. It knows which lengths agree.

    ``variables`` are the graphs whose values it holds. ``is_valid`` says that their shapes fit.
    """

    def __init__(self) -> None:
        self.variables: list[Variable] = []
        self.is_valid = TRUE
        self._arrays: dict[Variable, Array] = {}
        self._cells = 0
        self._equal: dict[Expression, Expression] = {}

    def array(self, variable: Variable) -> Array:
        if variable not in self._arrays:
            self._arrays[variable] = self._constant(variable) or self._entered(variable)
        return self._arrays[variable]

    def _constant(self, variable: Variable) -> Array | None:
        if not isinstance(variable, Constant):
            return None
        data, kind = np.asarray(variable.data), kind_of(variable.type.dtype)
        if data.size <= 1 or (data == data.flat[0]).all():
            value = constant(data.flat[0] if data.size else 0, kind)
            return Array(tuple(constant(n, INTEGER) for n in data.shape), value)
        if data.ndim == 1 and len(data) <= (2 if kind == REAL else arrays.MOST_ITEMS // 4):
            return arrays.stacked([constant(each, kind) for each in data])
        return None

    def _entered(self, variable: Variable) -> Array:
        self.variables.append(variable)
        kind, static = kind_of(variable.type.dtype), getattr(variable.type, "shape", ())
        own = self._cell(REAL if kind == REAL and not static else INTEGER)
        lengths = [self._cell(INTEGER) for _ in static]
        if not static:
            return Array((), convert(own, kind))
        pairs = zip(static, lengths, strict=True)
        shape = tuple(cell if n is None else constant(n, INTEGER) for n, cell in pairs)
        return arrays.view(Buffer(shape, REAL if kind == REAL else INTEGER, offset=own), kind)

    def _cell(self, kind: str) -> Expression:
        self._cells += 1
        return node("cell", kind, detail=self._cells - 1)

    def same(self, first: Expression, *others: Expression) -> Expression:
        """One of some lengths that must be equal: a constant, if any is."""
        for other in others:
            self.is_valid &= first.equals(other)
            a, b = sorted(map(self.canonical, (first, other)), key=lambda x: x.op != "constant")
            if a is not b:
                self._equal[b] = a
        return next((each for each in others if each.op == "constant"), first)

    def canonical(self, length: Expression) -> Expression:
        while length in self._equal:
            length = self._equal[length]
        return length

    def filled(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """The block for these values of ``variables``."""
        sizes = [(each.size // PADDING + 2) * PADDING * bool(each.ndim) for each in values]
        start, cell = (self._cells // PADDING + 1) * PADDING, 0
        block = np.zeros(start + sum(sizes) + PADDING, np.int64)
        # Vectors load soonest from whole cache lines.
        block = block[-block.ctypes.data % (8 * PADDING) // 8 :]
        for variable, value, size in zip(self.variables, values, sizes, strict=True):
            cells = block.view(np.float64) if kind_of(variable.type.dtype) == REAL else block
            if value.ndim:
                block[cell : cell + 1 + value.ndim] = start, *value.shape
                value = value.transpose(order(self._arrays[variable].shape, self.canonical))
                cells[start : start + value.size].reshape(value.shape)[...] = value
            else:
                cells[cell] = value
            start, cell = start + size, cell + 1 + value.ndim
        return block

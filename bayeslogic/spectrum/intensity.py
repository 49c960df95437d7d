"""The sum of a spectrum's components: what it expects per unit x, and in bins."""

from collections.abc import Mapping
from functools import cached_property, reduce

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.subtensor import Subtensor

from bayeslogic import shapes as stock
from bayeslogic.compat.pymc_internals import POSITIVE, uniform_ends
from bayeslogic.shapes import Component, Shape, Span
from bayeslogic.shapes.gauss_legendre import held
from bayeslogic.shapes.lines import Lines
from bayeslogic.spectrum.stacking import stacked

type Term = tuple[TensorVariable, Shape]

_MANY_LINES = 4
_IN_CLOSED_FORM = (
    *(stock.Gaussian, stock.TailedGaussian, stock.CrystalBall, stock.DoubleCrystalBall),
    *(stock.BreitWigner, stock.Voigt, stock.Step),
)
LOG_OF_ZERO = -1e200
"""Finite, since a histogram that stands in for events has bins of no weight where none can be."""


def as_input(values: np.ndarray | float) -> SharedVariable:
    """Data in a graph, uncopied, and never folded into the compiled code."""
    return pytensor.shared(np.asarray(values, dtype=float), borrow=True)


class Intensity:
    """Labelled components, with their shapes normalised over a range."""

    def __init__(self, components: Mapping[str, Component], range: tuple[float, float]) -> None:
        self.components = dict(components)
        self.span = Span(*(pytensor.shared(np.float64(end)) for end in range))
        self.terms = [term for each in self.components.values() for term in each.terms]
        for _, shape in self.terms:
            shape.check_range(*range)
        self._scales: dict[Term, TensorVariable] = {}
        self._has_floor = not all(shape.can_underflow for _, shape in self.terms)
        self.may_vanish = not self._has_floor
        # Lines are cut off at their reach, which is exact only if something else lies under them.
        alike: dict[object, list[Term]] = {}
        for term in self.terms if self._has_floor else ():
            if type(shape := term[1]) in _IN_CLOSED_FORM:
                alike.setdefault((type(shape), *shape.parameters), []).append(term)
        groups = [each for each in alike.values() if len(each) >= _MANY_LINES]
        self._grouped = [term for group in groups for term in group]
        self._lines = [self._together(group) for group in groups]
        self._others = [term for term in self.terms if term not in self._grouped]

    def _together(self, terms: list[Term]) -> Lines:
        sizes, shapes = zip(*terms, strict=True)
        columns = {
            n: stacked([each.parameters[n] for each in shapes]) for n in shapes[0].parameters
        }
        return Lines(type(shapes[0]), stacked(list(sizes)), columns, self.span)

    def _scale(self, term: Term) -> TensorVariable:
        if term not in self._scales:
            self._scales[term] = term[0] / term[1].total(self.span)
        return self._scales[term]

    @property
    def total(self) -> TensorVariable:
        """The expected number in the whole range."""
        together = [each.yields.sum() for each in self._lines]
        return add([size for size, _ in self._others] + together)

    @property
    def conditions(self) -> list[TensorVariable]:
        conditions = [c for _, shape in self._others for c in shape.conditions_on(self.span)]
        # Those of a line each compare one parameter with zero, so they are tested in vectors.
        tests = [c.owner for _, shape in self._grouped for c in shape.conditions]
        return conditions + [
            pt.all(op(stacked([test.inputs[0] for test in tests if test.op == op]), 0))
            for op in dict.fromkeys(test.op for test in tests)
        ]

    @property
    def quadrature_errors(self) -> list[TensorVariable]:
        return [error for _, shape in self.terms for error in shape.quadrature_errors(self.span)]

    @property
    def knots(self) -> list[TensorVariable]:
        knots = [each for _, shape in self._others for each in shape.knots(self.span)]
        return knots + [each for lines in self._lines for each in lines.knots]

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return [landmark for _, shape in self.terms for landmark in shape.landmarks]

    @property
    def peaks(self) -> list[tuple[TensorVariable, ...]]:
        """The (yield, position, width) of each narrow feature."""
        marks = [(size, *mark) for size, shape in self.terms for mark in shape.landmarks]
        return marks if self.landmarks else []

    @property
    def breaks(self) -> np.ndarray:
        return np.unique(np.concatenate([shape.breaks for _, shape in self.terms]))

    @cached_property
    def may_be_negative(self) -> bool:
        return not all(is_non_negative(size) for size, _ in self.terms)

    def density(self, x: TensorVariable, label: str | None = None) -> TensorVariable:
        """The density of one component, or of all."""
        return self._of_shapes(x, label)

    def _of_shapes(
        self, x: TensorVariable, label: str | None, binned: bool = False
    ) -> TensorVariable:
        terms = self._others if label is None else self.components[label].terms
        parts = [
            self._scale(term) * (term[1].areas if binned else term[1].kernel)(x, self.span)
            for term in terms
        ]
        return add(parts + [each.added(x, binned) for each in self._lines if label is None])

    def density_and_log(self, x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """The whole density and its log, which is -inf where it is not positive."""
        if len(self.terms) > 1 and self._has_floor:
            density = self._of_shapes(x, None)
            return density, self._log(density)
        # Without a background, the density at an outlier would underflow to zero.
        logs = [pt.maximum(shape.log_kernel(x, self.span), LOG_OF_ZERO) for _, shape in self.terms]
        if len(logs) == 1:
            top, rest = logs[0], self._scale(self.terms[0])
        else:
            top = held(reduce(pt.maximum, logs))
            pairs = zip(self.terms, logs, strict=True)
            rest = add([self._scale(term) * pt.exp(log - top) for term, log in pairs])
        return rest * pt.exp(top), self._log(rest) + top

    def _log(self, value: TensorVariable) -> TensorVariable:
        return pt.log(pt.maximum(value, 0.0) if self.may_be_negative else value)

    def counts(self, edges: TensorVariable, label: str | None = None) -> TensorVariable:
        """The expected numbers between neighbouring ``edges``."""
        return self._of_shapes(edges, label, binned=True)

    def in_bins(self, lower: np.ndarray, upper: np.ndarray) -> TensorVariable:
        """The expectation in ascending bins, which may have gaps between them."""
        edges = np.union1d(lower, upper)
        expected = self.counts(as_input(edges))
        return expected if len(edges) == len(lower) + 1 else expected[np.searchsorted(edges, lower)]

    def is_nowhere_negative(self) -> TensorVariable:
        """Tested on a grid and through every peak: a dip could hide between the events."""
        low, high = self.span
        around = [centre + width * np.linspace(-4, 4, 17) for centre, width in self.landmarks]
        edges = [pt.as_tensor(np.nextafter(self.breaks, way)) for way in (-np.inf, np.inf)]
        x = pt.concatenate([low + (high - low) * np.linspace(0, 1, 65), *around, *edges])
        return pt.all(self.density(pt.clip(x, low, high)) >= 0)


def add(terms: list[TensorVariable]) -> TensorVariable:
    return pt.add(*terms) if len(terms) > 1 else terms[0]


def is_non_negative(value: TensorVariable) -> bool:
    """Whether the graph shows that ``value`` cannot be negative."""
    if value.owner is None:
        return isinstance(value, TensorConstant) and bool(np.all(value.data >= 0))
    op, inputs = value.owner.op, value.owner.inputs
    if isinstance(op, Elemwise):
        if isinstance(op.scalar_op, ps.Exp | ps.Sqr | ps.Abs | ps.Sigmoid):
            return True
        keeps_sign = isinstance(op.scalar_op, ps.Add | ps.Mul | ps.TrueDiv | ps.Cast | ps.Identity)
        return keeps_sign and all(map(is_non_negative, inputs))
    if isinstance(op, DimShuffle | Subtensor | Sum | ViewOp):
        return is_non_negative(inputs[0])
    if ends := uniform_ends(value):
        return is_non_negative(ends[0])
    return getattr(op, "name", None) in POSITIVE

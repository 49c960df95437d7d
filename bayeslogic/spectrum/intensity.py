"""The sum of a spectrum's components: what it expects per unit x, and in bins."""

from collections.abc import Mapping
from functools import cached_property, reduce

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.subtensor import Subtensor

from bayeslogic.shapes import Component, Shape, Span

_POSITIVE_LAWS = {
    *("halfnormal", "halfcauchy", "half_flat", "halfstudentt", "exponential", "gamma", "invgamma"),
    *("lognormal", "beta", "dirichlet", "reciprocal", "bounded_lognormal"),
}


class Intensity:
    """Labelled components, with their shapes normalised over a range."""

    def __init__(self, components: Mapping[str, Component], range: tuple[float, float]) -> None:
        self.components = dict(components)
        self.span = Span(*(pytensor.shared(np.float64(end)) for end in range))
        self.terms = [term for each in self.components.values() for term in each.terms]

    @cached_property
    def _scales(self) -> dict[tuple[TensorVariable, Shape], TensorVariable]:
        return {(size, shape): size / shape.total(self.span) for size, shape in self.terms}

    @property
    def total(self) -> TensorVariable:
        """The expected number in the whole range."""
        return add([size for size, _ in self.terms])

    @property
    def conditions(self) -> list[TensorVariable]:
        return [condition for _, shape in self.terms for condition in shape.conditions]

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return [landmark for _, shape in self.terms for landmark in shape.landmarks]

    @property
    def breaks(self) -> np.ndarray:
        return np.unique(np.concatenate([shape.breaks for _, shape in self.terms]))

    @cached_property
    def may_be_negative(self) -> bool:
        return not all(_is_non_negative(size) for size, _ in self.terms)

    def density(self, x: TensorVariable, label: str | None = None) -> TensorVariable:
        """The density of one component, or of all."""
        terms = self.terms if label is None else self.components[label].terms
        return add([self._scales[term] * term[1].kernel(x, self.span) for term in terms])

    def density_and_log(self, x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """The whole density and its log, which is -inf where it is not positive."""
        if len(self.terms) > 1 and not all(shape.can_underflow for _, shape in self.terms):
            density = self.density(x)
            return density, self._log(density)
        # With no background to hold it up, one outlier would make the density round to zero.
        logs = [shape.log_kernel(x, self.span) for _, shape in self.terms]
        if len(logs) == 1:
            top, rest = logs[0], self._scales[self.terms[0]]
        else:
            top = pytensor.gradient.disconnected_grad(reduce(pt.maximum, logs))
            pairs = zip(self.terms, logs, strict=True)
            rest = add([self._scales[term] * pt.exp(log - top) for term, log in pairs])
        return rest * pt.exp(top), self._log(rest) + top

    def _log(self, value: TensorVariable) -> TensorVariable:
        return pt.log(pt.maximum(value, 0.0) if self.may_be_negative else value)

    def counts(self, edges: TensorVariable) -> TensorVariable:
        """The expected numbers between neighbouring ``edges``."""
        return add([self._scales[term] * term[1].areas(edges, self.span) for term in self.terms])

    def is_nowhere_negative(self) -> TensorVariable:
        """Tested on a grid and through every peak: a dip could hide between the events."""
        low, high = self.span
        around = [centre + width * np.linspace(-4, 4, 17) for centre, width in self.landmarks]
        edges = [pt.as_tensor(np.nextafter(self.breaks, way)) for way in (-np.inf, np.inf)]
        x = pt.concatenate([low + (high - low) * np.linspace(0, 1, 65), *around, *edges])
        return pt.all(self.density(pt.clip(x, low, high)) >= 0)


def add(terms: list[TensorVariable]) -> TensorVariable:
    return pt.add(*terms) if len(terms) > 1 else terms[0]


def _is_non_negative(value: TensorVariable) -> bool:
    """Whether the graph shows that ``value`` cannot be negative."""
    if value.owner is None:
        return isinstance(value, TensorConstant) and bool(np.all(value.data >= 0))
    op, inputs = value.owner.op, value.owner.inputs
    if isinstance(op, Elemwise):
        if isinstance(op.scalar_op, ps.Exp | ps.Sqr | ps.Abs | ps.Sigmoid):
            return True
        keeps_sign = isinstance(op.scalar_op, ps.Add | ps.Mul | ps.TrueDiv | ps.Cast | ps.Identity)
        return keeps_sign and all(map(_is_non_negative, inputs))
    if isinstance(op, DimShuffle | Subtensor | Sum | ViewOp):
        return _is_non_negative(inputs[0])
    name = getattr(op, "name", None)
    return name in _POSITIVE_LAWS or (name == "uniform" and _is_non_negative(inputs[2]))

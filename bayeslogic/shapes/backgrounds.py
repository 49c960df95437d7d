"""Smooth shapes for what lies under the peaks."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.shapes.base import Shape, Span, exprel

MOST_COEFFICIENTS = 16


class Uniform(Shape):
    """A constant density."""

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.zeros_like(x)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        return edges[1:] - edges[:-1]


class Exponential(Shape):
    """``exp(-rate * x)``, for a rate of either sign or zero.

    >>> Exponential(0.0).probabilities([0, 1, 4], range=(0, 4)).eval(mode="FAST_COMPILE")
    array([0.25, 0.75])
    """

    def __init__(self, rate: TensorLike) -> None:
        super().__init__()
        self.rate = self.parameter("rate", rate)
        self._falls = self.rate > 0

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return self.rate * (pt.switch(self._falls, *span) - x)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        """One exp an edge. The difference would lose the digits of a nearly flat bin."""
        heights, widths = self.kernel(edges, span), edges[1:] - edges[:-1]
        u = pt.sqr(self.rate * widths)
        sag = 0.5 + u * (-1 / 24 + u * (1 / 240 - u * (17 / 40320)))
        per_rate = 1 / pt.switch(pt.abs(self.rate) > 1e-150, self.rate, 1.0)
        a, b = heights[:-1], heights[1:]
        return pt.switch(u < 2e-3, (a + b) * widths * sag, (a - b) * per_rate)

    def total(self, span: Span) -> TensorVariable:
        """The integral from the range's higher end, where the kernel is 1."""
        length = span.high - span.low
        return length * exprel(pt.switch(self._falls, -self.rate, self.rate) * length)


class PowerLaw(Shape):
    """``x**-index``, for an index of either sign or zero, on a range of positive x.

    >>> PowerLaw(1.0).probabilities([1, 10, 100], range=(1, 100)).eval(mode="FAST_COMPILE")
    array([0.5, 0.5])
    """

    def __init__(self, index: TensorLike) -> None:
        super().__init__()
        self.index = self.parameter("index", index)

    def check_range(self, low: float, high: float) -> None:
        if low <= 0:
            raise InputError(
                f"A power law needs a range above zero, but this one starts at {low:g}. Raise its "
                "lower end, or choose another shape."
            )

    def knots(self, span: Span) -> list[TensorVariable]:
        return [span.low * (span.high / span.low) ** np.linspace(0, 1, 17)]

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return -self.index * pt.log(x / pt.switch(self.index > 0, *span))

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        """Those of an exponential in log x, each from its higher end."""
        lower, upper, falls = edges[:-1], edges[1:], self.index > 1
        start, length = pt.switch(falls, lower, upper), pt.log1p((upper - lower) / lower)
        rate = pt.switch(falls, 1 - self.index, self.index - 1)
        return start * self.kernel(start, span) * length * exprel(rate * length)


class Polynomial(Shape):
    """A polynomial that cannot be negative: Bernstein's basis with non-negative coefficients.

    n coefficients give degree n - 1. The first and last are in proportion to the density at the
    ends of the range. Only their ratios matter, so a ``pm.Dirichlet`` is the natural prior.
    """

    def __init__(self, coefficients: Sequence[TensorLike] | TensorVariable) -> None:
        super().__init__()
        if isinstance(coefficients, Variable) and coefficients.ndim == 1:
            length = coefficients.type.shape[0] or coefficients.shape[0].eval()
            coefficients = [coefficients[i] for i in range(length)]
        if not hasattr(coefficients, "__len__") or not 0 < len(coefficients) <= MOST_COEFFICIENTS:
            raise InputError(
                f"Polynomial takes a list or vector of 1 to {MOST_COEFFICIENTS} coefficients, but "
                f"got {coefficients!r}. For a straight line give two."
            )
        self.coefficients = [self.parameter("coefficient", c, "non-negative") for c in coefficients]

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return _bernstein(self.coefficients, x, span) + pt.zeros_like(x)

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.log(self.kernel(x, span))

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        integral = _bernstein([0.0, *accumulate(self.coefficients)], edges, span)
        return (integral[1:] - integral[:-1]) * self._length_of_each(span)

    def total(self, span: Span) -> TensorVariable:
        return pt.add(*self.coefficients, 0.0) * self._length_of_each(span)

    def _length_of_each(self, span: Span) -> TensorVariable:
        return (span.high - span.low) / len(self.coefficients)


def _bernstein(coefficients: list[TensorLike], x: TensorVariable, span: Span) -> TensorVariable:
    """De Casteljau's algorithm."""
    t = (x - span.low) / (span.high - span.low)
    while len(coefficients) > 1:
        coefficients = [a + (b - a) * t for a, b in pairwise(coefficients)]
    return coefficients[0]

"""What every shape shares: checked parameters, normalisation, and multiplication by a yield."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.shapes import gauss_legendre


class Span(NamedTuple):
    """The range over which shapes are normalised."""

    low: TensorVariable
    high: TensorVariable

    @classmethod
    def of(cls, range: "tuple[TensorLike, TensorLike] | Span") -> "Span":
        return cls(*(scalar("An end of the range", end) for end in range))


def scalar(what: str, value: TensorLike) -> TensorVariable:
    """``value`` as a float64 scalar graph."""
    if not isinstance(value, Variable):
        number = np.asarray(value)
        if number.dtype.kind not in "iuf" or not np.isfinite(number).all():
            raise InputError(f"{what} must be a finite number or a variable, but it is {value!r}.")
        value = pt.constant(number.astype(float))
    if value.ndim:
        raise InputError(
            f"{what} must be a scalar, but it has {value.ndim} dimension(s). For several peaks, "
            "give each a component of its own, with one element of the vector."
        )
    return value.astype("float64")


def table(what: str, values: ArrayLike, rule: str, length: int | None = None) -> np.ndarray:
    """A private vector of finite numbers that are "non-negative" or "increasing"."""
    array = np.array(values)
    if array.dtype.kind not in "iuf" or array.ndim != 1 or length not in (None, len(array)):
        count = "" if length is None else f"{length} "
        raise InputError(
            f"{what} must be a flat sequence of {count}numbers, but got {values!r:.80}."
        )
    array = array.astype(float)
    holds = array >= 0 if rule == "non-negative" else np.append(True, array[1:] > array[:-1])
    if not (good := holds & np.isfinite(array)).all():
        row = int(np.argmin(good))
        raise InputError(
            f"{what} must be finite and {rule}, but row {row} (counting from 0) is {array[row]}."
        )
    return array


class Shape(ABC):
    """A density of one variable. A subclass gives its logarithm, up to a factor.

    The factor may depend on the span, so that a shape stays finite far out in its tails. Unless
    the subclass gives its integrals too, they are taken by quadrature around its ``landmarks``.
    """

    # Makes PyTensor and NumPy leave `yield * shape` to __rmul__.
    __array_ufunc__ = None

    can_underflow = False
    """Whether the density falls below 1e-300 within ordinary ranges."""
    ladder = gauss_legendre.mirrored(4.0 ** np.arange(11))
    """Where a mesh is divided around each landmark, in units of its width."""

    def __init__(self) -> None:
        self.conditions: list[TensorVariable] = []
        """What must hold of the parameters; where it does not, the likelihood is zero."""
        self.parameters: dict[str, TensorVariable] = {}

    @abstractmethod
    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        """The log of the unnormalised density."""

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        """The integrals of the unnormalised density between neighbouring ``edges``."""
        return gauss_legendre.integrals(lambda x: self.kernel(x, span), edges, self.knots(span))

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.exp(self.log_kernel(x, span))

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        """The position and width of each narrow feature, where curves need more points."""
        return []

    @property
    def breaks(self) -> np.ndarray:
        """Fixed positions at which the density jumps or bends."""
        return np.empty(0)

    def knots(self, span: Span) -> list[TensorVariable]:
        """Vectors of points between which the density is smooth enough for a Gauss rule."""
        fixed = [pt.as_tensor(self.breaks)] if len(self.breaks) else []
        return fixed + [centre + width * self.ladder for centre, width in self.landmarks]

    def conditions_on(self, span: Span) -> list[TensorVariable]:
        """``conditions``, and any that depend on the range."""
        return self.conditions

    def quadrature_errors(self, span: Span) -> list[TensorVariable]:
        """Estimates of the relative error of each integral that has no known error bound."""
        return []

    def check_range(self, low: float, high: float) -> None:  # noqa: B027
        """Refuse a range on which the shape is not defined."""

    def total(self, span: Span) -> TensorVariable:
        return self.areas(pt.stack(span), span)[0]

    def log_density(self, x: TensorLike, range: tuple[TensorLike, TensorLike]) -> TensorVariable:
        """The log density at points ``x`` of the range, normalised over it."""
        span = Span.of(range)
        return self.log_kernel(pt.as_tensor(x).astype("float64"), span) - pt.log(self.total(span))

    def probabilities(
        self, edges: TensorLike, range: tuple[TensorLike, TensorLike]
    ) -> TensorVariable:
        """The share of the range's integral that falls between each pair of ``edges``."""
        span = Span.of(range)
        return self.areas(pt.as_tensor(edges).astype("float64"), span) / self.total(span)

    def parameter(self, name: str, value: TensorLike, rule: str = "any") -> TensorVariable:
        """A checked scalar. ``rule`` is "any", "positive", "non-negative" or "non-zero"."""
        what = f"{type(self).__name__}'s {name}"
        self.parameters = self.parameters | {name: (graph := scalar(what, value))}
        if test := _RULES[rule]:
            if isinstance(value, Variable):
                self.conditions.append(test[1](graph, 0))
            elif not test[0](value, 0):
                raise InputError(f"{what} must be {rule}, but it is {value}.")
        return graph

    def __mul__(self, size: TensorLike) -> "Component":
        return Component(((scalar("A yield", size), self),))

    __rmul__ = __mul__


_RULES: dict[str, Any] = {
    "any": None,
    "positive": (np.greater, pt.gt),
    "non-negative": (np.greater_equal, pt.ge),
    "non-zero": (np.not_equal, pt.neq),
}


@dataclass(frozen=True)
class Component:
    """``yield * shape``, or a sum of such terms that is shown under one label."""

    terms: tuple[tuple[TensorVariable, Shape], ...]

    __array_ufunc__ = None

    def __add__(self, other: "Component") -> "Component":
        if not isinstance(other, Component):
            return NotImplemented
        return Component(self.terms + other.terms)

    def __mul__(self, factor: TensorLike) -> "Component":
        factor = scalar("A factor on a yield", factor)
        return Component(tuple((factor * size, shape) for size, shape in self.terms))

    __rmul__ = __mul__


def exprel(u: TensorVariable) -> TensorVariable:
    """``(exp(u) - 1) / u``, smooth through zero."""
    is_small = pt.abs(u) < 1e-4
    safe = pt.switch(is_small, 1.0, u)
    return pt.switch(is_small, 1 + u * (0.5 + u / 6), pt.expm1(safe) / safe)

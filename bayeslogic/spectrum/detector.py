"""What a detector does to a spectrum: blurs it, misses some events, and moves others."""

from collections.abc import Callable, Mapping

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.data import Counts, Data
from bayeslogic.errors import InputError
from bayeslogic.shapes import Component, Smeared, gauss_legendre
from bayeslogic.shapes.base import scalar, table
from bayeslogic.shapes.formula import Formula
from bayeslogic.shapes.smeared import Resolution
from bayeslogic.spectrum.intensity import LOG_OF_ZERO, Intensity, Term, add, as_input

type Efficiency = TensorLike | tuple[ArrayLike, ArrayLike] | Callable[[TensorVariable], TensorLike]
type Response = ArrayLike | tuple[ArrayLike, ArrayLike]


def detected(
    components: Mapping[str, Component],
    data: Data,
    resolution: Resolution | None,
    efficiency: Efficiency | None,
    response: Response | None,
) -> Intensity:
    """The components as the data show them. The effects apply in the order of the arguments."""
    if resolution is not None:
        components = {
            label: Component(tuple((n, Smeared(shape, resolution)) for n, shape in each.terms))
            for label, each in components.items()
        }
    folding = None if response is None else _checked_response(response, data)
    range = data.range if folding is None else (folding[1][0], folding[1][-1])
    true = (
        Intensity(components, range)
        if efficiency is None
        else Accepted(components, range, efficiency)
    )
    return true if folding is None else Folded(true, *folding)


class Accepted(Intensity):
    """An intensity times an efficiency. Its yields count the events that were missed too."""

    def __init__(
        self,
        components: Mapping[str, Component],
        range: tuple[float, float],
        efficiency: Efficiency,
    ) -> None:
        super().__init__(components, range)
        self._bends, self.may_vanish = np.empty(0), True
        self._knots: list[TensorVariable] = []
        self._quadrature_errors = []
        if isinstance(efficiency, tuple | list):
            self._bends, values = _checked_curve(efficiency, range)
            self._efficiency: gauss_legendre.Curve = _interpolated(self._bends, values)
            self._knots.append(as_input(self._bends))
        elif callable(efficiency) and not isinstance(efficiency, Variable):
            self._efficiency = formula = Formula("The efficiency", efficiency)
            self._knots += formula.knots(self.span)
            self._quadrature_errors.append(
                gauss_legendre.relative_error(formula, self.span, self._knots)
            )
        else:
            constant = scalar("An efficiency", efficiency)
            if not isinstance(efficiency, Variable) and not np.asarray(efficiency) > 0:
                raise InputError(f"An efficiency must be positive, but it is {efficiency}.")
            self._efficiency = lambda x: pt.second(x, constant)

    @property
    def knots(self) -> list[TensorVariable]:
        return super().knots + self._knots

    @property
    def breaks(self) -> np.ndarray:
        return np.union1d(super().breaks, self._bends)

    @property
    def conditions(self) -> list[TensorVariable]:
        x = gauss_legendre.gauss(gauss_legendre.mesh(self.span, self._knots))[0]
        return [*super().conditions, pt.all(self._efficiency(x) >= 0)]

    @property
    def quadrature_errors(self) -> list[TensorVariable]:
        return super().quadrature_errors + self._quadrature_errors

    def _parts(self, label: str | None) -> list[tuple[gauss_legendre.Curve, list[TensorVariable]]]:
        """Each term with its own knots: on one mesh for all, cost would grow as their square."""

        def seen(term: Term) -> gauss_legendre.Curve:
            return lambda x: self._efficiency(x) * self._scale(term) * term[1].kernel(x, self.span)

        if label is None and self._lines:
            return [(self.density, self.knots)]
        terms = self.terms if label is None else self.components[label].terms
        return [(seen(term), term[1].knots(self.span) + self._knots) for term in terms]

    @property
    def total(self) -> TensorVariable:
        meshes = [(f, gauss_legendre.mesh(self.span, knots)) for f, knots in self._parts(None)]
        return add([gauss_legendre.cell_integrals(*each).sum() for each in meshes])

    def density(self, x: TensorVariable, label: str | None = None) -> TensorVariable:
        return self._efficiency(x) * self._of_shapes(x, label)

    def density_and_log(self, x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        density, log = super().density_and_log(x)
        efficiency = self._efficiency(x)
        own_log = pt.switch(efficiency > 0, pt.log(pt.maximum(efficiency, 1e-300)), LOG_OF_ZERO)
        return efficiency * density, own_log + log

    def counts(self, edges: TensorVariable, label: str | None = None) -> TensorVariable:
        return add([gauss_legendre.integrals(f, edges, knots) for f, knots in self._parts(label)])


def _interpolated(places: np.ndarray, values: np.ndarray) -> gauss_legendre.Curve:
    slopes = np.diff(values) / np.diff(places)
    inner, starts, heights, slopes = map(as_input, (places[1:-1], places, values, slopes))

    def curve(x: TensorVariable) -> TensorVariable:
        flat = x.ravel()
        i = pt.searchsorted(inner, flat, side="right")
        y = pt.maximum(heights[i] + slopes[i] * (flat - starts[i]), 0.0)
        return y.reshape(x.shape, ndim=x.ndim)

    return curve


def _checked_curve(curve: tuple | list, range: tuple[float, float]) -> tuple[np.ndarray, ...]:
    if len(curve) != 2:
        raise InputError(
            f"An efficiency curve is a pair (x, efficiency), but this has {len(curve)} parts."
        )
    places = table("An efficiency curve's x", curve[0], "increasing")
    values = table("An efficiency curve's values", curve[1], "non-negative", len(places))
    if not len(places) or places[0] > range[0] or places[-1] < range[1]:
        raise InputError(
            f"An efficiency curve must cover the range, {range[0]:g} to {range[1]:g}, but its x "
            f"are {np.array2string(places, threshold=6)}. Extend it, or narrow the range."
        )
    return places, values


class Folded(Intensity):
    """The contents of true bins, shared out among the data's bins by a matrix."""

    def __init__(
        self, true: Intensity, matrix: np.ndarray, edges: np.ndarray, data: Counts
    ) -> None:
        super().__init__(true.components, (edges[0], edges[-1]))
        self._true, self._data = true, data
        self._matrix, self._edges = as_input(matrix), as_input(edges)

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return []

    @property
    def breaks(self) -> np.ndarray:
        return self._data.edges

    @property
    def conditions(self) -> list[TensorVariable]:
        is_physical = [pt.all(self._true.counts(self._edges) >= 0)] * self.may_be_negative
        return self._true.conditions + is_physical

    @property
    def quadrature_errors(self) -> list[TensorVariable]:
        return self._true.quadrature_errors

    def _contents(self, label: str | None = None) -> TensorVariable:
        return pt.dot(self._matrix, self._true.counts(self._edges, label))

    def in_bins(self, lower: np.ndarray, upper: np.ndarray) -> TensorVariable:
        """The matrix knows of no bins but the data's."""
        return self._contents()

    def density(self, x: TensorVariable, label: str | None = None) -> TensorVariable:
        heights = self._contents(label) / (self._data.upper - self._data.lower)
        return heights[pt.searchsorted(self._data.lower[1:], x, side="right")]


def _checked_response(response: Response, data: Data) -> tuple[np.ndarray, np.ndarray, Counts]:
    if not isinstance(data, Counts):
        raise InputError(
            f"response= is for Counts, but the data are {type(data).__name__}. Use resolution= and "
            "efficiency=, or bin the data."
        )
    is_pair = isinstance(response, tuple) and len(response) == 2 and np.ndim(response[0]) == 2
    given, ends = response if isinstance(response, tuple) and is_pair else (response, data.edges)
    matrix, edges = np.array(given), table("A response's true edges", ends, "increasing")
    if matrix.shape != (len(data), len(edges) - 1):
        raise InputError(
            f"A response has a row for each of the data's {len(data)} bins and a column for each "
            f"of the {len(edges) - 1} true bins, but its shape is {matrix.shape}. Give it as "
            "(matrix, true_edges), with only the rows of the bins in the range."
        )
    flat = table("A response's entries, read row by row,", matrix.ravel(), "non-negative")
    return flat.reshape(matrix.shape), edges, data

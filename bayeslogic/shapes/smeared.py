"""A shape as a detector of finite resolution sees it."""

import copy
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.shapes.backgrounds import Exponential, Uniform
from bayeslogic.shapes.base import Shape, Span
from bayeslogic.shapes.formula import Formula
from bayeslogic.shapes.gauss_legendre import NODES, WEIGHTS, held, mirrored, where_finite
from bayeslogic.shapes.profiles import Gaussian, Peak
from bayeslogic.shapes.resonances import BreitWigner, Voigt

type Resolution = TensorLike | Callable[[TensorVariable], TensorLike]
type _Spread = Callable[[TensorVariable, TensorVariable], TensorVariable]

_AROUND = mirrored([2.0, 5.0, 9.0, 20.0])
_FINELY_AROUND = mirrored(np.arange(0.4, 25, 0.4))


def Smeared(shape: Shape, resolution: Resolution) -> Shape:
    """``shape`` convolved with a Gaussian, and normalised over the range afterwards.

    The shape continues past the ends of the range, so what is smeared in from there is counted.

    Parameters
    ----------
    resolution
        The Gaussian's sigma: a number, a variable, or a function of the true x.

    Examples
    --------
    >>> float(Smeared(Gaussian(0, 3), 4).sigma.eval(mode="FAST_COMPILE"))
    5.0
    """
    if not isinstance(shape, Shape):
        raise InputError(f"Smeared takes a shape without its yield, but got {shape!r}.")
    if callable(resolution) and not isinstance(resolution, Variable):
        return Convolution(shape, Formula("The resolution", resolution))
    checked = copy.copy(shape)
    checked.conditions = list(shape.conditions)
    sigma = checked.parameter("resolution", resolution, "positive")
    smeared = _in_closed_form(checked, sigma) or Convolution(shape, Formula("", lambda _: sigma))
    smeared.conditions = checked.conditions
    return smeared


def _in_closed_form(shape: Shape, sigma: TensorVariable) -> Shape | None:
    match shape:
        case Uniform() | Exponential():
            return shape
        case BreitWigner():
            return Voigt(shape.mean, sigma, shape.fwhm)
        case Voigt():
            return Voigt(shape.mean, _hypot(shape.sigma, sigma), shape.fwhm)
        case Gaussian() if type(shape) is Gaussian:
            return Gaussian(shape.mean, _hypot(shape.sigma, sigma))
    return None


def _hypot(a: TensorVariable, b: TensorVariable) -> TensorVariable:
    return pt.sqrt(pt.sqr(a) + pt.sqr(b))


class Convolution(Shape):
    """Each point has a mesh of its own, which resolves both the resolution and the true shape."""

    can_underflow = True

    def __init__(self, shape: Shape, resolution: Formula) -> None:
        super().__init__()
        self._shape, self._resolution = shape, resolution
        self.conditions = list(shape.conditions)

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return [(at, _hypot(width, self._resolution(at))) for at, width in self._shape.landmarks]

    def knots(self, span: Span) -> list[TensorVariable]:
        return super().knots(span) + self._shape.knots(self._own(span))

    def check_range(self, low: float, high: float) -> None:
        self._shape.check_range(low, high)

    def conditions_on(self, span: Span) -> list[TensorVariable]:
        x = span.low + (span.high - span.low) * np.linspace(0, 1, 33)
        own = [*self.conditions, pt.all(self._resolution(x) > 0)]
        return list(dict.fromkeys(own + self._shape.conditions_on(self._own(span))))

    def _own(self, span: Span) -> Span:
        """A line just outside the range is scaled by its own top, not by its height inside."""
        if not isinstance(self._shape, Peak):
            return span
        return Span(pt.minimum(span.low, self._shape.mean), pt.maximum(span.high, self._shape.mean))

    def _folded(
        self, spread: _Spread, x: TensorVariable, span: Span, around: np.ndarray = _AROUND
    ) -> TensorVariable:
        """The integral over the true t of the shape times ``spread(x - t, resolution at t)``."""
        shape, own, flat = self._shape, self._own(span), x.ravel()
        knots = pt.concatenate(shape.knots(own) or [np.empty(0)])
        t, weights = _rules_around(flat, self._resolution(flat), around, knots)
        # The shape or the resolution may be undefined past the range, as at negative energies.
        middle = (span.low + span.high) / 2
        if self._resolution.is_constant:
            weights *= spread(flat - t, self._resolution(middle))
        else:
            is_seen = held(self._resolution(t)) > 0
            sigma = self._resolution(pt.switch(is_seen, t, middle))
            weights = pt.switch(is_seen, weights * spread(flat - t, sigma), 0.0)
        if isinstance(shape, Peak):
            heights = shape.kernel(t, own)
        else:
            needed = pt.switch(pt.abs(held(weights)) > 0, t, middle)
            heights = where_finite(lambda u: shape.kernel(u, own), needed, middle, 0.0)
        sums = pt.sum(weights * heights, axis=(0, 1))
        return sums if x.ndim == 1 else sums.reshape(x.shape, ndim=x.ndim)

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.maximum(self._folded(_bell, x, span), 1e-300)

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.log(self.kernel(x, span))

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        """What was in each bin, and what crosses its edges."""
        downwards = self._folded(_crossing, edges, span)
        areas = self._shape.areas(edges, self._own(span)) + (downwards[1:] - downwards[:-1])
        return pt.maximum(areas, 1e-300)

    def quadrature_errors(self, span: Span) -> list[TensorVariable]:
        places = [span.low, (span.low + span.high) / 2, span.high, *(m for m, _ in self.landmarks)]
        x = pt.clip(pt.stack(places), *span)
        usual, fine = (self._folded(_bell, x, span, each) for each in (_AROUND, _FINELY_AROUND))
        return [
            pt.abs(usual - fine).max() / fine.max(),
            *self._shape.quadrature_errors(self._own(span)),
        ]


def _rules_around(
    x: TensorVariable, sigmas: TensorVariable, steps: np.ndarray, knots: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Gauss's nodes and weights, by node, cell and x. Gradients treat them as fixed.

    The cells of each x are divided at ``x + sigma * steps`` and at the knots.
    """
    edges = held(pt.concatenate([x + sigmas * steps[:, None], pt.second(x, knots[:, None])]))
    edges = pt.sort(pt.switch(pt.abs(edges) < np.inf, edges, held(x)), axis=0)
    half = (edges[1:] - edges[:-1]) / 2
    return edges[:-1] + half * (1 + NODES)[:, None, None], half * WEIGHTS[:, None, None]


def _bell(distance: TensorVariable, sigma: TensorVariable) -> TensorVariable:
    return pt.exp(-0.5 * pt.sqr(distance / sigma)) / (sigma * np.sqrt(2 * np.pi))


def _crossing(distance: TensorVariable, sigma: TensorVariable) -> TensorVariable:
    """The chance to cross an edge at that distance above; negative for crossing upwards."""
    side = pt.switch(distance > 0, -1.0, 1.0)
    return side * 0.5 * pt.erfc(-side * distance / (sigma * np.sqrt(2)))

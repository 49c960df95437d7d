"""Shapes of the user's own: any function and any distribution, normalised by quadrature."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.model.lifting import RANDOM
from bayeslogic.shapes import gauss_legendre
from bayeslogic.shapes.base import Shape, Span, scalar
from bayeslogic.shapes.formula import Formula
from bayeslogic.shapes.gauss_legendre import held


class _OfFormula(Shape):
    """A shape whose log is a formula, with special places that the formula may not show."""

    can_underflow = True

    def __init__(self, log: Formula, places: list[TensorVariable], cells: int = 0) -> None:
        super().__init__()
        self._log, self._places, self._cells = log, places, cells
        self._maxima: dict[Span, tuple[TensorVariable, ...]] = {}

    def knots(self, span: Span) -> list[TensorVariable]:
        even = span.low + (span.high - span.low) * np.linspace(0, 1, self._cells + 1)
        return self._log.knots(span, *self._places) + [even] * bool(self._cells)

    def _maximum(self, span: Span) -> tuple[TensorVariable, ...]:
        if span not in self._maxima:
            self._maxima[span] = self._find_maximum(span)
        return self._maxima[span]

    def _find_maximum(self, span: Span) -> tuple[TensorVariable, ...]:
        """The highest point of the range, the log there, and whether all of the range has one."""
        x, weights = (
            a.ravel() for a in gauss_legendre.gauss(gauss_legendre.mesh(span, self.knots(span)))
        )
        logs = pt.switch(weights > 0, held(self._log(x)), -np.inf)
        finite = pt.switch(logs < np.inf, logs, -np.inf)
        top = finite.max()
        return x[pt.argmax(finite)], top, ~pt.any(pt.isnan(logs)) & (top > -np.inf)

    def conditions_on(self, span: Span) -> list[TensorVariable]:
        return [self._maximum(span)[2]]

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        mode, top, _ = self._maximum(span)
        return gauss_legendre.where_finite(self._log, x, mode, -np.inf) - top

    def quadrature_errors(self, span: Span) -> list[TensorVariable]:
        return [
            gauss_legendre.relative_error(lambda x: self.kernel(x, span), span, self.knots(span))
        ]


class Function(_OfFormula):
    """Any non-negative function of x and of the model's variables, normalised by quadrature.

    The mesh closes in on every place where the formula compares x with a parameter, as in
    ``x - mean`` or ``x**2 - mass**2``, so a feature there may be as narrow as 1e-8 of the range.
    The integral is checked against a far finer mesh under the prior and again under the
    posterior, and the model is refused if the two differ.

    Parameters
    ----------
    function
        Takes a PyTensor scalar. Where it is negative or NaN in the range, the likelihood is zero.
    features
        The positions of narrow features or kinks that the formula does not show.
    cells
        A number of even cells, for a function that oscillates: two to a period will do.

    Examples
    --------
    >>> Function(lambda x: x**2).probabilities([0, 1, 2], range=(0, 2)).eval(mode="FAST_COMPILE")
    array([0.125, 0.875])
    """

    def __init__(
        self,
        function: Callable[[TensorVariable], TensorLike],
        features: tuple[TensorLike, ...] | list[TensorLike] = (),
        cells: int = 0,
    ) -> None:
        if not isinstance(cells, int | np.integer) or not 0 <= cells <= 100_000:
            raise InputError(f"cells is a whole number up to 100,000, but it is {cells!r}.")

        def log(x: TensorVariable) -> TensorVariable:
            y = pt.as_tensor(function(x)).astype("float64")
            # The slope of the log of a number so small would overflow.
            return pt.log(y * (pt.abs(held(y)) > 1e-300))

        places = [scalar("A feature's position", each) for each in features]
        super().__init__(Formula("Function's argument", log), places, int(cells))


class Distribution(_OfFormula):
    """A continuous PyMC distribution, such as ``pm.Gamma.dist(alpha, beta)``, cut to the range."""

    def __init__(self, dist: TensorVariable) -> None:
        is_random = isinstance(getattr(getattr(dist, "owner", None), "op", None), RANDOM)
        if not is_random or dist.ndim or not dist.dtype.startswith("float"):
            raise InputError(
                "Distribution takes one continuous, scalar distribution made with .dist(), such "
                f"as pm.Gamma.dist(2, 1), but got {dist!r}."
            )
        places = []
        with suppress(NotImplementedError):
            places.append(support_point(dist).astype("float64"))
        log = Formula("The distribution's logp", lambda x: pm.logp(dist, x, warn_rvs=False))
        super().__init__(log, places)

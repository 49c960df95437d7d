"""The shapes of resonances: lines with a natural width."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.shapes.base import Span
from bayeslogic.shapes.faddeeva import faddeeva, faddeeva_integral
from bayeslogic.shapes.profiles import Peak


class _Resonance(Peak):
    """Its ``sigma`` is the half width at half maximum."""

    def __init__(self, mean: TensorLike, fwhm: TensorLike) -> None:
        super().__init__(mean, 1.0)
        del self.parameters["sigma"]
        self.fwhm = self.parameter("fwhm", fwhm, "positive")
        self.sigma = self.fwhm / 2

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.log(self.kernel(x, span))


class BreitWigner(_Resonance):
    """The Lorentzian ``1 / ((x - mean)**2 + fwhm**2 / 4)``."""

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return 1 / (1 + pt.sqr(self.standardised(x)))

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        # The difference of two arctangents as one, which loses no digits in the tails.
        z = self.standardised(edges)
        return self.sigma * pt.arctan2((edges[1:] - edges[:-1]) / self.sigma, 1 + z[1:] * z[:-1])


class RelativisticBreitWigner(_Resonance):
    """``1 / ((x**2 - mean**2)**2 + mean**2 * fwhm**2)``, with a fixed width, for x >= 0."""

    def __init__(self, mean: TensorLike, fwhm: TensorLike) -> None:
        super().__init__(mean, fwhm)
        self.mean = self.parameter("mean", mean, "positive")

    def check_range(self, low: float, high: float) -> None:
        if low < 0:
            raise InputError(
                f"RelativisticBreitWigner describes a mass, but the range starts at {low:g}. Start "
                "it at zero or above, or use BreitWigner."
            )

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return 1 / (1 + pt.sqr(self.standardised(x) * (x + self.mean) / (2 * self.mean)))


class Voigt(Peak):
    """A Lorentzian of full width at half maximum ``fwhm``, convolved with a Gaussian."""

    def __init__(self, mean: TensorLike, sigma: TensorLike, fwhm: TensorLike) -> None:
        super().__init__(mean, sigma)
        self.fwhm = self.parameter("fwhm", fwhm, "non-negative")

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return [(self.mean, self.sigma + self.fwhm / 2)]

    def _argument(self, x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        return self.standardised(x) * np.sqrt(0.5), self.fwhm / self.sigma * np.sqrt(1 / 8)

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.maximum(faddeeva(*self._argument(x))[0], 1e-300)

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return pt.log(self.kernel(x, span))

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        integral = faddeeva_integral(*self._argument(edges))
        return np.sqrt(2) * self.sigma * pt.maximum(integral[1:] - integral[:-1], 1e-300)

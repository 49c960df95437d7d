"""The shapes of lines whose width is the detector's."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.shapes.base import Shape, Span, exprel
from bayeslogic.shapes.gauss_legendre import mirrored

_NEGLIGIBLE_NATS = 50.0


class Peak(Shape):
    """A shape with a position ``mean`` and a width ``sigma``."""

    def __init__(self, mean: TensorLike, sigma: TensorLike) -> None:
        super().__init__()
        self.mean = self.parameter("mean", mean)
        self.sigma = self.parameter("sigma", sigma, "positive")

    @property
    def landmarks(self) -> list[tuple[TensorVariable, TensorVariable]]:
        return [(self.mean, self.sigma)]

    def standardised(self, x: TensorVariable) -> TensorVariable:
        return (x - self.mean) / self.sigma

    def reach(self, span: Span) -> list[TensorVariable]:
        """Where it has fallen to 2e-22 of its highest value in the range, if it ever does."""
        return []


class Gaussian(Peak):
    """``exp(-(x - mean)**2 / (2 * sigma**2))``.

    >>> share = Gaussian(0, 1).probabilities([-1, 1], range=(-50, 50))
    >>> share.eval(mode="FAST_COMPILE").round(6)
    array([0.682689])
    """

    can_underflow = True
    ladder = mirrored([2.0, 5.0, 9.0])

    def _log_height(self, z: TensorVariable) -> TensorVariable:
        return -0.5 * pt.sqr(z)

    def _top(self, span: Span) -> TensorVariable:
        """The log height at the highest point of the range, which the kernel divides out."""
        return self._log_height(self.standardised(pt.clip(self.mean, *span)))

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        return self._log_height(self.standardised(x)) - self._top(span)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        return self.sigma * _gaussian_areas(self.standardised(edges), self._top(span))

    def reach(self, span: Span) -> list[TensorVariable]:
        fall = _NEGLIGIBLE_NATS - self._top(span)
        return [self.mean + side * self.sigma * self._distance(side, fall) for side in (-1, 1)]

    def _distance(self, side: int, fall: TensorVariable) -> TensorVariable:
        """In sigmas, at which the log height has fallen so far."""
        return pt.sqrt(2 * fall)


def _gaussian_areas(z: TensorVariable, top: TensorVariable) -> TensorVariable:
    """The integrals of ``exp(-z**2 / 2 - top)``, from the nearer tail so that none cancels."""
    side = pt.switch(z > 0, 1.0, -1.0)
    height = pt.exp(pt.minimum(-0.5 * pt.sqr(z) - top, 1.0))
    tail = side * pt.erfcx(side * z * np.sqrt(0.5)) * height
    return np.sqrt(np.pi / 2) * ((side[1:] - side[:-1]) + (tail[:-1] - tail[1:]))


@dataclass(frozen=True)
class _Tail:
    """What continues a Gaussian smoothly from ``alpha`` sigmas out.

    It is the power ``n``, or an exponential if that is None.
    """

    alpha: TensorVariable
    n: TensorVariable | None

    def _stretched(self, z: TensorVariable) -> TensorVariable:
        beyond = self.alpha * pt.switch(z > self.alpha, z - self.alpha, 0.0)
        return beyond if self.n is None else self.n * pt.log1p(beyond / self.n)

    def log_fall(self, z: TensorVariable) -> TensorVariable:
        return -self._stretched(z)

    def areas(
        self, near: TensorVariable, far: TensorVariable, top: TensorVariable
    ) -> TensorVariable:
        start = self._stretched(near)
        length = self._stretched(far) - start
        rate = -1.0 if self.n is None else 1 / self.n - 1
        # Where the span has none of this tail its length is zero, and its height is not needed.
        log_height = pt.minimum(rate * start - 0.5 * pt.sqr(self.alpha) - top, 600.0)
        return pt.exp(log_height) * length * exprel(rate * length) / self.alpha


class _WithTails(Gaussian):
    """A Gaussian core, with a tail below it, above it, or both."""

    ladder = mirrored([2.0, 5.0, *3.0 ** np.arange(2, 10)])
    _tails: dict[int, _Tail]

    def knots(self, span: Span) -> list[TensorVariable]:
        # A CrystalBall may have its junction on either side.
        reaches = [self.sigma * tail.alpha for tail in self._tails.values()]
        return [*super().knots(span), *(self.mean + r * np.array([-1.0, 1.0]) for r in reaches)]

    def reach(self, span: Span) -> list[TensorVariable]:
        return super().reach(span) if all(x.n is None for x in self._tails.values()) else []

    def _distance(self, side: int, fall: TensorVariable) -> TensorVariable:
        core = super()._distance(side, fall)
        alpha = pt.minimum(self._tails[side].alpha, core) if side in self._tails else core
        return fall / alpha + alpha / 2

    def _core(self, z: TensorVariable) -> TensorVariable:
        for side, tail in self._tails.items():
            z = pt.switch(side * z > tail.alpha, side * tail.alpha, z)
        return z

    def _log_height(self, z: TensorVariable) -> TensorVariable:
        falls = [tail.log_fall(side * z) for side, tail in self._tails.items()]
        return pt.add(-0.5 * pt.sqr(self._core(z)), *falls)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        z, top = self.standardised(edges), self._top(span)
        areas = pt.abs(_gaussian_areas(self._core(z), top))
        for side, tail in self._tails.items():
            a, b = side * z[:-1], side * z[1:]
            areas += tail.areas(pt.switch(a < b, a, b), pt.switch(a < b, b, a), top)
        return self.sigma * areas


class CrystalBall(_WithTails):
    """A Gaussian that turns into the power law ``n`` from ``alpha`` sigmas below its mean.

    A negative ``alpha`` puts the tail above the mean. Any positive ``n`` will do, since the shape
    is normalised over a finite range.
    """

    def __init__(
        self, mean: TensorLike, sigma: TensorLike, alpha: TensorLike, n: TensorLike
    ) -> None:
        super().__init__(mean, sigma)
        alpha = self.parameter("alpha", alpha, "non-zero")
        self._signed_sigma = pt.switch(alpha > 0, self.sigma, -self.sigma)
        self._tails = {-1: _Tail(pt.abs(alpha), self.parameter("n", n, "positive"))}

    def standardised(self, x: TensorVariable) -> TensorVariable:
        return (x - self.mean) / self._signed_sigma


class DoubleCrystalBall(_WithTails):
    """A Gaussian with a power-law tail on each side; both alphas are positive, in sigmas."""

    can_underflow = False

    def __init__(
        self,
        mean: TensorLike,
        sigma: TensorLike,
        alpha_low: TensorLike,
        n_low: TensorLike,
        alpha_high: TensorLike,
        n_high: TensorLike,
    ) -> None:
        super().__init__(mean, sigma)
        given = {-1: ("low", alpha_low, n_low), 1: ("high", alpha_high, n_high)}
        self._tails = {
            side: _Tail(
                self.parameter(f"alpha_{name}", alpha, "positive"),
                self.parameter(f"n_{name}", n, "positive"),
            )
            for side, (name, alpha, n) in given.items()
        }


class TailedGaussian(_WithTails):
    """A Gaussian with exponential tails, as of a gamma line with incomplete charge collection.

    They start ``alpha_low`` sigmas below the mean and ``alpha_high`` above; None means no tail.
    """

    def __init__(
        self,
        mean: TensorLike,
        sigma: TensorLike,
        alpha_low: TensorLike | None = None,
        alpha_high: TensorLike | None = None,
    ) -> None:
        super().__init__(mean, sigma)
        given = {-1: ("alpha_low", alpha_low), 1: ("alpha_high", alpha_high)}
        self._tails = {
            side: _Tail(self.parameter(name, alpha, "positive"), None)
            for side, (name, alpha) in given.items()
            if alpha is not None
        }


class Step(Peak):
    """The shelf under a gamma line, ``erfc((x - mean) / (sigma * sqrt(2))) / 2``.

    It is flat below the line and zero above. Give it the line's own mean and sigma.
    """

    can_underflow = True
    ladder = Gaussian.ladder

    def _parts(self, x: TensorVariable, span: Span) -> tuple[TensorVariable, ...]:
        """z, its size, the log of the Gaussian there, and the Gaussian's tail over its height."""
        z, start = ((each - self.mean) / self.sigma for each in (x, span.low))
        size = pt.switch(z > 0, z, -z)
        log_height = 0.5 * (pt.sqr(pt.maximum(start, 0.0)) - pt.sqr(z))
        return z, size, pt.minimum(log_height, 600.0), pt.erfcx(size * np.sqrt(0.5)) / 2

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        z, size, log_height, tail = self._parts(x, span)
        below = pt.log1p(-pt.erfc(size * np.sqrt(0.5)) / 2) + self._lift(span)
        return pt.switch(z > 0, log_height + pt.log(tail), below)

    def _lift(self, span: Span) -> TensorVariable:
        """Zero unless the whole range lies above the step, where only smearing sees the shelf."""
        return pt.minimum(0.5 * pt.sqr(pt.maximum(span.low - self.mean, 0.0) / self.sigma), 600.0)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        _, size, log_height, tail = self._parts(edges, span)
        rounding = self.sigma * pt.exp(log_height) * ((2 * np.pi) ** -0.5 - size * tail)
        shelf = pt.switch(edges <= self.mean, edges, self.mean)
        return (shelf[1:] - shelf[:-1]) + (rounding[:-1] - rounding[1:])

"""The distributions behind our priors for scales. Their first two parameters are their bounds."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.op import RandomVariable
from scipy.special import ndtr, ndtri

from bayeslogic.compat.pymc_internals import register_default_transform


class ReciprocalRV(RandomVariable):
    """Density proportional to ``1 / (x + knee)`` between two bounds."""

    name = "reciprocal"
    signature = "(),(),()->()"
    dtype = "float64"
    _print_name = ("Jeffreys", "\\operatorname{Jeffreys}")

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        lower: np.ndarray,
        upper: np.ndarray,
        knee: np.ndarray,
        size: tuple[int, ...] | None,
    ) -> np.ndarray:
        decades = np.log1p((upper - lower) / (lower + knee))
        return lower + (lower + knee) * np.expm1(rng.uniform(0, decades, size))


class _Bounded(pm.Continuous):
    @classmethod
    def dist(cls, *parameters: TensorLike, **kwargs: object) -> TensorVariable:
        return super().dist([pt.as_tensor(p).astype("float64") for p in parameters], **kwargs)


class Reciprocal(_Bounded):
    rv_op = ReciprocalRV()

    def support_point(
        rv: TensorVariable, size: TensorLike, lower: TensorLike, upper: TensorLike, knee: TensorLike
    ) -> TensorVariable:
        return pt.full_like(rv, pt.sqrt((lower + knee) * (upper + knee)) - knee)

    def logp(
        value: TensorVariable, lower: TensorLike, upper: TensorLike, knee: TensorLike
    ) -> TensorVariable:
        inside = -pt.log(value + knee) - pt.log(pt.log1p((upper - lower) / (lower + knee)))
        logp = pt.switch((value >= lower) & (value <= upper), inside, -np.inf)
        return check_parameters(logp, lower + knee > 0, upper > lower, msg="0 < lower < upper")

    def icdf(
        value: TensorVariable, lower: TensorLike, upper: TensorLike, knee: TensorLike
    ) -> TensorVariable:
        return lower + (lower + knee) * pt.expm1(value * pt.log1p((upper - lower) / (lower + knee)))


class BoundedLogNormalRV(RandomVariable):
    """``pm.Truncated`` of a log-normal, without its cost of building and its loss of digits."""

    name = "bounded_lognormal"
    signature = "(),(),(),()->()"
    dtype = "float64"
    _print_name = ("BoundedLogNormal", "\\operatorname{BoundedLogNormal}")

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        lower: np.ndarray,
        upper: np.ndarray,
        median: np.ndarray,
        spread: np.ndarray,
        size: tuple[int, ...] | None,
    ) -> np.ndarray:
        low, high = (ndtr(np.log(end / median) / spread) for end in (lower, upper))
        return median * np.exp(spread * ndtri(rng.uniform(low, high, size)))


class BoundedLogNormal(_Bounded):
    rv_op = BoundedLogNormalRV()

    def support_point(
        rv: TensorVariable, size: TensorLike, *parameters: TensorLike
    ) -> TensorVariable:
        return pt.full_like(rv, pt.sqrt(parameters[0] * parameters[1]))

    def logp(value: TensorVariable, *parameters: TensorLike) -> TensorVariable:
        lower, upper, median, spread = parameters
        z, low, high = (pt.log(x / median) / (spread * np.sqrt(2)) for x in (value, lower, upper))
        constant = pt.log((pt.erf(high) - pt.erf(low)) * spread * np.sqrt(np.pi / 2))
        inside = -pt.sqr(z) - pt.log(value) - constant
        return pt.switch((value >= lower) & (value <= upper), inside, -np.inf)

    def icdf(value: TensorVariable, *parameters: TensorLike) -> TensorVariable:
        lower, upper, median, spread = parameters
        scale = spread * np.sqrt(2)
        low, high = (pt.erf(pt.log(end / median) / scale) for end in (lower, upper))
        return median * pt.exp(scale * pt.erfinv(low + (high - low) * value))


class LogInterval(Transform):
    """The logit of the place between the bounds on a log scale, measured from ``-knee``.

    A scale that is known to a factor then has one width, wherever it lies between its bounds.
    """

    name = "loginterval"
    ndim_supp = 0

    def __init__(self, has_knee: bool) -> None:
        self.has_knee = has_knee

    def _frame(self, inputs: tuple[TensorVariable, ...]) -> tuple[TensorVariable, ...]:
        lower, upper = inputs[2:4]
        unit = lower + inputs[4] if self.has_knee else lower
        return lower, unit, pt.log1p((upper - lower) / unit)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        lower, unit, length = self._frame(inputs)
        place = pt.log1p((value - lower) / unit)
        return pt.log(place) - pt.log(length - place)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        lower, unit, length = self._frame(inputs)
        return lower + unit * pt.expm1(length * pt.sigmoid(value))

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        _, unit, length = self._frame(inputs)
        return pt.log(unit * length) + length * pt.sigmoid(value) - 2 * pt.softplus(-value) - value


@register_default_transform(ReciprocalRV)
@register_default_transform(BoundedLogNormalRV)
def _between_bounds(op: RandomVariable, rv: TensorVariable) -> Transform:
    return LogInterval(has_knee=isinstance(op, ReciprocalRV))

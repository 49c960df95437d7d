"""The default priors of ``spectral_fit``, and the user's replacements for them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.lifting import RANDOM
from bayeslogic.declare import ModifiedJeffreys
from bayeslogic.distributions import BoundedLogNormal
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.shapes import PowerLaw
from bayeslogic.spectrum.data import Counts, Events, Measurements
from bayeslogic.spectrum.noise import noise_prior, typical_size
from bayeslogic.spectrum.rounding import rounding_step
from bayeslogic.spectrum.spectrum import SpectrumData

type Declare = Callable[..., TensorVariable]
type Prior = float | Sequence[float] | TensorVariable | Declare

_LOG_NORMALS = {"alpha": (1.5, 0.5), "n": (4.0, 1.0), "step": (0.005, 1.5)}
FOLDS = 3.0
"""By how many factors of e a background typically changes over the range."""


class Defaults:
    """Priors set by the range, the binning and the total count, and by nothing finer."""

    def __init__(self, data: SpectrumData) -> None:
        self._data = data
        self.length = data.range[1] - data.range[0]
        self.is_signed = isinstance(data, Measurements)
        if isinstance(data, Measurements):
            self.total = typical_size(data) * self.length
            spacing = self.length / max(len(np.unique(data.x)), 4)
            self._narrowest, typical = spacing / 3, np.sqrt(spacing * self.length / 6)
        else:
            count = len(data) if isinstance(data, Events) else data.counts.sum()
            self.total = (count + 10) * self.length / np.diff(data.intervals).sum()
            if isinstance(data, Counts):
                spacing = np.min(data.upper - data.lower)
                self._narrowest, typical = spacing / 10, np.sqrt(spacing * self.length / 6)
            else:
                # A peak narrower than the rounding would fit the pile of events on one value.
                step = min(rounding_step(data.sample).step, self.length / 4)
                self._narrowest, typical = max(1e-6 * self.length, step / 2), self.length / 50
        self._typical_width = max(typical, self._narrowest)

    @property
    def yield_ends(self) -> tuple[float, float]:
        """Flat up to the size of a fluctuation, where limits are set; each decade alike above."""
        return 3 * np.sqrt(self.total), 4 * self.total

    @property
    def width_law(self) -> tuple[float, float, float, float]:
        """The bounds, the median, and the standard deviation of the log."""
        return self._narrowest, self.length / 2, self._typical_width, 1.3

    @property
    def signed_yield_scale(self) -> float:
        return self.total / 10

    @property
    def background_scale(self) -> float:
        return (3 if self.is_signed else 2) * self.total

    def peak_yield(self, name: str, **size: object) -> TensorVariable:
        if self.is_signed:
            return pm.Cauchy(name, 0.0, self.signed_yield_scale, **size)
        return ModifiedJeffreys(name, *self.yield_ends, **size)

    def background_yield(self, name: str) -> TensorVariable:
        if self.is_signed:
            return pm.Normal(name, 0.0, self.background_scale)
        return pm.HalfNormal(name, self.background_scale)

    def rate(self, name: str) -> TensorVariable:
        return pm.Cauchy(name, 0.0, FOLDS / self.length)

    def index(self, name: str) -> TensorVariable:
        """An exponential's prior, in log x."""
        return pm.Cauchy(name, 1.0, FOLDS / self.log_length)

    @property
    def log_length(self) -> float:
        low, high = self._data.range
        PowerLaw(0).check_range(low, high)
        return float(np.log(high / low))

    def noise(self, name: str) -> TensorVariable:
        assert isinstance(self._data, Measurements)
        return noise_prior(name, self._data)

    def of_shape(self, parameter: str) -> Declare:
        """The prior of a peak's width, or of a parameter of its tails or its step."""
        if parameter in ("width", "fwhm"):
            return lambda name, **size: BoundedLogNormal(name, *self.width_law, **size)
        median, spread = _LOG_NORMALS[parameter.partition("_")[0]]
        return lambda name, **size: pm.LogNormal(name, np.log(median), spread, **size)

    def start(self, name: str, value: float) -> float:
        """``value``, moved inside the bounds of its default prior."""
        if name.endswith("_width"):
            return float(np.clip(value, 1.1 * self._narrowest, 0.45 * self.length))
        if name.endswith("_yield") and not self.is_signed:
            return float(np.clip(value, 1.0, self.total))
        return float(value)


class Parameters:
    """Declares each parameter with the user's prior if there is one, or else with its default.

    Those with default priors start at their values in ``starts``, if they have one.
    """

    def __init__(self, priors: Mapping[str, Prior], starts: Mapping[str, float]) -> None:
        self._priors, self._starts = priors, starts
        self._declared: list[str] = []
        self._elements: dict[str, TensorVariable] = {}

    def is_default(self, name: str) -> bool:
        return name not in self._priors

    def together(self, name: str, members: Sequence[str], default: Declare) -> None:
        """Make ``members`` the elements of one vector, which compiles in the time of one scalar."""
        vector = default(name, shape=len(members))
        self._elements |= {member: vector[i] for i, member in enumerate(members)}
        if members[0] in self._starts:
            pm.modelcontext(None).set_initval(vector, np.array([self._starts[m] for m in members]))

    def __call__(self, name: str, default: Declare) -> TensorVariable:
        self._declared.append(name)
        if name in self._elements:
            return pm.Deterministic(name, self._elements[name])
        if self.is_default(name):
            variable = default(name)
            if name in self._starts:
                pm.modelcontext(None).set_initval(variable, np.array(self._starts[name]))
            return variable
        prior = self._priors[name]
        if isinstance(prior, TensorVariable):
            return _from_distribution(name, prior)
        if callable(prior):
            value = pt.as_tensor(prior(name))
            return value if value.name == name else pm.Deterministic(name, value)
        numbers = np.asarray(prior)
        if numbers.dtype.kind in "iuf" and np.isfinite(numbers).all():
            if numbers.shape == ():
                return pm.Deterministic(name, pt.constant(numbers.astype(float)))
            if numbers.shape == (2,) and numbers[0] < numbers[1]:
                return pm.Uniform(name, *numbers.astype(float))
        raise _not_a_prior(name, prior)

    def check_all_used(self) -> None:
        for name in self._priors:
            if name not in self._declared:
                raise unknown_name("parameter", name, self._declared)


def _from_distribution(name: str, prior: TensorVariable) -> TensorVariable:
    if not (prior.owner and isinstance(prior.owner.op, RANDOM)):
        raise _not_a_prior(name, prior)
    # A copy, since one distribution may serve several parameters or models.
    copy = pm.distributions.shape_utils.change_dist_size(prior, (), expand=True)
    return pm.modelcontext(None).register_rv(copy, name)


def _not_a_prior(name: str, prior: object) -> InputError:
    return InputError(
        f"A prior is a number, a (low, high) pair, a distribution such as pm.Normal.dist(0, 1), or "
        f"a function of the name, but that of {name!r} is {prior!r}."
    )

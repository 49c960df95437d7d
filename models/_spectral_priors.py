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
from bayeslogic.spectrum.data import Counts, Events, Measurements
from bayeslogic.spectrum.rounding import rounding_step
from bayeslogic.spectrum.spectrum import SpectrumData, noise_prior, typical_size

type Declare = Callable[[str], TensorVariable]
type Prior = float | Sequence[float] | TensorVariable | Declare


class Defaults:
    """Priors set by the range, the binning and the total count, and by nothing finer."""

    def __init__(self, data: SpectrumData) -> None:
        self._data = data
        self._length = data.range[1] - data.range[0]
        self.is_signed = isinstance(data, Measurements)
        if isinstance(data, Measurements):
            self._total = typical_size(data) * self._length
            spacing = self._length / max(len(np.unique(data.x)), 4)
            self._narrowest, typical = spacing / 3, np.sqrt(spacing * self._length / 6)
        else:
            count = len(data) if isinstance(data, Events) else data.counts.sum()
            self._total = (count + 10) * self._length / np.diff(data.intervals).sum()
            if isinstance(data, Counts):
                spacing = np.min(data.upper - data.lower)
                self._narrowest, typical = spacing / 10, np.sqrt(spacing * self._length / 6)
            else:
                # A peak narrower than the rounding would fit the pile of events on one value.
                step = min(rounding_step(data.values).step, self._length / 4)
                self._narrowest, typical = max(1e-6 * self._length, step / 2), self._length / 50
        self._typical_width = max(typical, self._narrowest)

    def peak_yield(self, name: str) -> TensorVariable:
        if self.is_signed:
            return pm.Cauchy(name, 0.0, self._total / 10)
        # Flat at the size of a fluctuation, where limits are set; each decade alike above it.
        return ModifiedJeffreys(name, 3 * np.sqrt(self._total), 4 * self._total)

    def background_yield(self, name: str) -> TensorVariable:
        if self.is_signed:
            return pm.Normal(name, 0.0, 3 * self._total)
        return pm.HalfNormal(name, 2 * self._total)

    def rate(self, name: str) -> TensorVariable:
        return pm.Cauchy(name, 0.0, 3 / self._length)

    def noise(self, name: str) -> TensorVariable:
        assert isinstance(self._data, Measurements)
        return noise_prior(name, self._data)

    def of_shape(self, parameter: str) -> Declare:
        """The prior of a peak's width, or of a parameter of its tails."""
        if parameter in ("width", "fwhm"):
            bounds = self._narrowest, self._length / 2
            return lambda name: BoundedLogNormal(name, *bounds, self._typical_width, 1.3)
        median, spread = (1.5, 0.5) if parameter.startswith("alpha") else (4.0, 1.0)
        return lambda name: pm.LogNormal(name, np.log(median), spread)


class Parameters:
    """Declares each parameter with the user's prior if there is one, or else with its default."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self._priors = priors
        self._declared: list[str] = []

    def __call__(self, name: str, default: Declare) -> TensorVariable:
        self._declared.append(name)
        prior = self._priors.get(name, default)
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

"""The parameters of a factory, each with its default prior or the user's, checked."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from bayeslogic.errors import InputError, unknown_name
from bayeslogic.model.lifting import RANDOM

type Declare = Callable[..., TensorVariable]
type Prior = float | Sequence[float] | TensorVariable | Declare

_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "finite": np.isfinite,
    "positive": lambda x: x > 0,
    "non-negative": lambda x: x >= 0,
    "non-zero": lambda x: x != 0,
    "between -1 and 1": lambda x: abs(x) <= 1,
    "from 0 to below 1": lambda x: (x >= 0) & (x < 1),
}
_WITHOUT_EXCEPTION = {"from 0 to below 1"}
"""Rules for which no parameter check cuts the prior, so that it must keep to them itself."""
_MOST_DRAWS = 1000


class Parameters:
    """Declares each parameter with the user's prior if there is one, or else with its default.

    Those with default priors are tagged with their values in ``starts``, for the search. An
    initval would do that too, but ``pm.sample_smc`` would start every particle there.
    A prior under one of the ``shared`` names serves several parameters, or none.
    """

    def __init__(
        self,
        priors: Mapping[str, Prior],
        starts: Mapping[str, float] | None = None,
        shared: Collection[str] = (),
    ) -> None:
        self._priors, self._starts = priors, starts or {}
        self._declared = list(shared)
        self._elements: dict[str, TensorVariable] = {}

    def is_default(self, name: str) -> bool:
        return name not in self._priors

    def together(self, name: str, members: Sequence[str], default: Declare) -> None:
        """Make ``members`` the elements of one vector, which compiles in the time of one scalar."""
        pm.modelcontext(None).add_coord(f"{name}_names", members)
        vector = default(name, shape=len(members), dims=f"{name}_names")
        self._elements |= {member: vector[i] for i, member in enumerate(members)}
        if members[0] in self._starts:
            vector.tag.start = np.array([self._starts[member] for member in members])

    def alike(
        self, name: str, members: Sequence[str], default: Declare, rule: str, shared: str
    ) -> TensorVariable:
        """A vector whose elements all have the default prior, or that named ``shared``."""
        self._declared += members
        model, dim = pm.modelcontext(None), f"{name}_names"
        model.add_coord(dim, members)
        if self.is_default(shared):
            return default(name, shape=len(members), dims=dim)
        with pm.Model(model=None) as scratch:
            one = _given(shared, self._priors[shared], rule, 0)
        if scratch.free_RVs == [one]:
            vector = pm.distributions.shape_utils.change_dist_size(one, len(members))
            transform = scratch.rvs_to_transforms[one]
            return model.register_rv(vector, name, dims=(dim,), default_transform=transform)
        if callable(self._priors[shared]):
            raise InputError(
                f"The prior of {shared!r} serves {len(members)} parameters, so its function must "
                f"declare one plain distribution. Give each its own, such as {members[0]!r}."
            )
        return pt.constant(np.full(len(members), self._priors[shared], float))

    def __call__(
        self, name: str, default: Declare, rule: str = "finite", ndim: int = 0, shared: str = ""
    ) -> TensorVariable:
        """``rule`` says which values are possible, in the words of ``_RULES``."""
        self._declared.append(name)
        if name in self._elements:
            return pm.Deterministic(name, self._elements[name])
        for key in filter(None, (name, shared)):
            if not self.is_default(key):
                return _given(name, self._priors[key], rule, ndim)
        variable = default(name)
        if name in self._starts:
            variable.tag.start = np.array(self._starts[name])
        return variable

    def check_all_used(self) -> None:
        for name in self._priors:
            if name not in self._declared:
                raise unknown_name("parameter", name, self._declared)


def _given(name: str, prior: Prior, rule: str, ndim: int) -> TensorVariable:
    if isinstance(prior, TensorVariable) or callable(prior):
        variable = _declared(name, prior)
        values = _draws(name, variable)
        subject = f"its prior gives {'others' if rule in _WITHOUT_EXCEPTION else 'no such value'}"
    else:
        numbers = np.asarray(prior)
        if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
            raise _not_a_prior(name, prior)
        if numbers.shape == ():
            variable = pm.Deterministic(name, pt.constant(numbers.astype(float)))
            values, subject = iter([numbers]), f"it is fixed at {prior}"
        elif numbers.shape == (2,) and numbers[0] < numbers[1]:
            variable = pm.Uniform(name, *numbers.astype(float))
            values = iter(np.linspace(numbers[0], numbers[1], _MOST_DRAWS)[1:-1])
            subject = f"its prior is uniform from {numbers[0]:g} to {numbers[1]:g}"
        else:
            raise _not_a_prior(name, prior)
    if variable.ndim != ndim:
        kind = "a vector, such as a pm.Dirichlet" if ndim else "one number"
        raise InputError(f"{name!r} is {kind}, but its prior has {variable.ndim} dimension(s).")
    enough = all if rule in _WITHOUT_EXCEPTION else any
    if not enough(_RULES[rule](value).all() for value in values):
        raise InputError(
            f"{name!r} must be {rule}, but {subject}. Change that, or leave it its default prior."
        )
    return variable


def _declared(name: str, prior: TensorVariable | Declare) -> TensorVariable:
    if not isinstance(prior, TensorVariable):
        value = pt.as_tensor(prior(name))
        return value if value.name == name else pm.Deterministic(name, value)
    if not (prior.owner and isinstance(prior.owner.op, RANDOM)):
        raise _not_a_prior(name, prior)
    # A copy, since one distribution may serve several parameters or models.
    copy = pm.distributions.shape_utils.change_dist_size(prior, (), expand=True)
    return pm.modelcontext(None).register_rv(copy, name)


def _draws(name: str, variable: TensorVariable) -> Iterator[np.ndarray]:
    """Draws of a prior. One that has a density at none of them is refused."""
    is_free = variable in pm.modelcontext(None).free_RVs
    density = pm.logp(variable, variable).sum() if is_free else pt.constant(0.0)
    draw = pm.compile([], [variable, density], random_seed=0, mode=Mode("py", None))
    is_valid = False
    for _ in range(_MOST_DRAWS):
        try:
            with np.errstate(all="ignore"):
                value, log_density = draw()
        except NotImplementedError:
            # An improper prior has no draws. Try 1, which is valid for every parameter.
            value, log_density = np.ones(()), 0.0
        except (ValueError, OverflowError):
            continue
        if np.isfinite(log_density):
            is_valid = True
            yield value
    if not is_valid:
        raise InputError(
            f"The prior of {name!r} is no distribution: a scale must be positive, and a lower "
            "bound below the upper. To fix a parameter, give one number."
        )


def _not_a_prior(name: str, prior: object) -> InputError:
    return InputError(
        f"A prior is a number, a (low, high) pair with low < high, a distribution such as "
        f"pm.Normal.dist(0, 1), or a function of the name, but that of {name!r} is {prior!r}."
    )

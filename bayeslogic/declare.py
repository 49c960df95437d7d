"""Things to declare inside a ``pm.Model`` that PyMC lacks: scale priors, marks, named states."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.distributions import Reciprocal
from bayeslogic.errors import InputError, check_probability

STATES_SUFFIX = "_states"


def Likelihood(name: str, logp: TensorLike) -> TensorVariable:
    """A ``pm.Potential`` marked as data: ``logp`` is a log likelihood, with all its constants."""
    term = pm.Potential(name, pt.as_tensor(logp).copy())
    term.tag.role = "likelihood"
    return term


def Constraint(name: str, condition: TensorLike) -> TensorVariable:
    """A ``pm.Potential`` marked as part of the prior, which is normalised again afterwards.

    ``condition`` is a truth value, such as ``a < b``: the prior is zero where it is false.
    A real-valued expression is taken as the log of a weight on the prior.
    """
    if isinstance(condition, bool):
        raise InputError(
            f"The condition of {name!r} is the plain Python value {condition}, which depends on "
            "no variable. Write pt.eq(a, b) for a == b, and pt.neq(a, b) for a != b."
        )
    condition = pt.as_tensor(condition)
    is_weight = condition.dtype.startswith("float")
    term = pm.Potential(name, condition.copy() if is_weight else pt.switch(condition, 0.0, -np.inf))
    term.tag.role = "prior"
    return term


def Hypothesis(name: str, priors: Mapping[str, float]) -> TensorVariable:
    """A ``pm.Categorical`` whose states have names, for propositions such as ``"h == 'M1'"``.

    The names are the model's coordinate ``<name>_states``; any discrete variable with such a
    coordinate has named states.
    """
    p = np.array([check_probability(f"The prior of {k!r}", v) for k, v in priors.items()])
    if not np.isclose(p.sum(), 1, rtol=0, atol=1e-6):
        raise InputError(
            f"The priors of {name!r} must add up to 1, but they add up to {p.sum():g}. "
            "Divide them by their sum, or add the missing hypothesis."
        )
    variable = pm.Categorical(name, p / p.sum())
    pm.modelcontext(None).add_coord(variable.name + STATES_SUFFIX, [str(k) for k in priors])
    return variable


def Jeffreys(name: str, lower: TensorLike, upper: TensorLike, **kwargs: object) -> TensorVariable:
    """The scale prior ``1 / (x ln(upper / lower))``: equal probability in each decade."""
    _check_scales(name, "lower", lower, upper, ordered=True)
    return Reciprocal(name, lower, upper, 0.0, **kwargs)


def ModifiedJeffreys(
    name: str, knee: TensorLike, upper: TensorLike, **kwargs: object
) -> TensorVariable:
    """``1 / ((x + knee) ln(1 + upper / knee))`` on (0, upper): flat below the knee, 1/x above."""
    _check_scales(name, "knee", knee, upper, ordered=False)
    return Reciprocal(name, 0.0, upper, knee, **kwargs)


def _check_scales(name: str, what: str, low: TensorLike, upper: TensorLike, ordered: bool) -> None:
    if isinstance(low, pt.Variable) or isinstance(upper, pt.Variable):
        return
    low, upper = np.asarray(low), np.asarray(upper)
    if not np.all((low > 0) & (upper > (low if ordered else 0)) & np.isfinite(low + upper)):
        rule = f"0 < {what} < upper" if ordered else f"a positive {what} and upper"
        way_out = " For a prior that reaches zero use ModifiedJeffreys." if ordered else ""
        raise InputError(
            f"The prior of {name!r} needs {rule}, both finite, but {what} is {low} and upper is "
            f"{upper}.{way_out}"
        )

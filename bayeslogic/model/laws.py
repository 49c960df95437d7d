"""The distributions that a variable is built from, and which of them integrate to one."""

from collections.abc import Iterator

from pymc.logprob.transforms import ChainedTransform, IntervalTransform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.backend.fingerprint import Fingerprint, is_library_class
from bayeslogic.compat.pymc_internals import (
    LKJ_COVARIANCE,
    NORMALISED,
    default_transform,
    lkj_scales,
)
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.lifting import RANDOM


def kind_of(rv: TensorVariable) -> str:
    """The name of a variable's distribution. One that a user has defined is always a CustomDist."""
    kind = type(rv.owner.op)
    return kind.__name__ if is_library_class(kind) else "CustomDist"


def inputs_of(rv: TensorVariable) -> list[Variable]:
    """All that a random variable is drawn from: its parameters, its size and its generator."""
    return rv.owner.inputs


def laws(blueprint: Blueprint, variable: str | TensorVariable) -> Iterator[TensorVariable]:
    """A random variable, and the unnamed ones that it is built from."""
    named = {**blueprint.free, **blueprint.observed}
    rv = named[variable] if isinstance(variable, str) else variable
    others = set(named.values()) - {rv}
    for each in ancestors([rv], blockers=others):
        is_drawn = each.owner and isinstance(each.owner.op, RANDOM)
        if is_drawn and each not in others and isinstance(each, TensorVariable):
            yield each


def has_normalised_law(blueprint: Blueprint, name: str) -> bool:
    """Whether an unknown's density integrates to one wherever its parameters are valid."""
    rv = blueprint.free[name]
    if any(kind_of(each) not in NORMALISED for each in laws(blueprint, name)):
        return False
    if kind_of(rv) == LKJ_COVARIANCE and not _has_positive_scales(rv):
        return False
    return has_default_transform(blueprint, name)


def has_default_transform(blueprint: Blueprint, name: str) -> bool:
    """Whether the variable has its usual transform or none, and so its whole support."""
    rv, transform = blueprint.free[name], blueprint.transforms[name]
    if transform is None:
        return True
    default = default_transform(rv)
    if type(transform) is not type(default):
        return False
    # Only these have settings that change the support.
    has_bounds = isinstance(transform, IntervalTransform | ChainedTransform)
    return (
        not has_bounds or Fingerprint().add(transform).digest == Fingerprint().add(default).digest
    )


def _has_positive_scales(rv: TensorVariable) -> bool:
    return getattr(default_transform(lkj_scales(rv)), "name", None) == "log"

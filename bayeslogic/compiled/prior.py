"""Whether a model's prior integrates to one, to something else, or not at all."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import ChainedTransform, IntervalTransform
from pytensor.graph import Op
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.density import Density
from bayeslogic.compiled.fingerprint import Fingerprint, is_library_class
from bayeslogic.compiled.lifting import RANDOM
from bayeslogic.errors import ModelError

_IMPROPER = {"FlatRV", "HalfFlatRV"}
# PyMC leaves out ICAR's constant, and loses Truncated's far out in a tail.
_UNNORMALISED = {*_IMPROPER, "ICARRV", "TruncatedRV"}


def is_normalised(blueprint: Blueprint) -> bool:
    """Whether the declarations show that the prior integrates to one."""
    return not blueprint.constraints and all(_is_normalised(blueprint, n) for n in blueprint.free)


def doubtful_part(blueprint: Blueprint) -> Blueprint | None:
    """The part of the prior that may not integrate to one, or None if all of it does.

    The rest of the prior is a normalised distribution given this part.
    """
    doubtful = [rv for name, rv in blueprint.free.items() if not _is_normalised(blueprint, name)]
    if not doubtful and not blueprint.constraints:
        return None
    above = set(ancestors([*doubtful, *blueprint.constraints.values()]))
    free = {name: rv for name, rv in blueprint.free.items() if rv in above}
    if given := [name for name, rv in blueprint.observed.items() if rv in above]:
        raise ModelError(
            f"A cut or constrained prior cannot depend on data, but it depends on {given[0]!r}. "
            "Use the observed numbers themselves in the prior."
        )
    transforms = {name: blueprint.transforms[name] for name in free}
    return replace(blueprint.without_data(), free=free, transforms=transforms)


def _laws(blueprint: Blueprint, name: str) -> Iterator[Op]:
    """The distribution of a variable, and the unnamed ones that it is built from."""
    rv = blueprint.free[name]
    named = {*blueprint.free.values(), *blueprint.observed.values()} - {rv}
    for each in ancestors([rv], blockers=named):
        if each.owner and isinstance(each.owner.op, RANDOM) and each not in named:
            yield each.owner.op


def _is_normalised(blueprint: Blueprint, name: str) -> bool:
    rv = blueprint.free[name]
    kinds = [type(op) for op in _laws(blueprint, name)]
    if any(kind.__name__ in _UNNORMALISED or not is_library_class(kind) for kind in kinds):
        return False
    if "LKJCholeskyCov" in kinds[0].__name__ and not _has_positive_scales(rv):
        return False
    return has_default_transform(blueprint, name)


def has_default_transform(blueprint: Blueprint, name: str) -> bool:
    """Whether the variable has its usual transform or none, and so its whole support."""
    rv, transform = blueprint.free[name], blueprint.transforms[name]
    default = _default_transform(rv.owner.op, rv)
    if type(transform) is not type(default):
        return transform is None
    # Only these have settings that change the support.
    has_bounds = isinstance(transform, IntervalTransform | ChainedTransform)
    return (
        not has_bounds or Fingerprint().add(transform).digest == Fingerprint().add(default).digest
    )


def _has_positive_scales(rv: TensorVariable) -> bool:
    scales = rv.owner.inputs[-1]
    return getattr(_default_transform(scales.owner.op, scales), "name", None) == "log"


def check_continuous(blueprint: Blueprint) -> None:
    """Refuse unknowns that have a density on part of their range and point masses elsewhere."""
    for name in blueprint.free:
        if any(type(op).__name__ == "CensoredRV" for op in _laws(blueprint, name)):
            raise ModelError(
                f"An unknown cannot be censored, as {name!r} is: the probability piled on its "
                "bounds would be lost. Give it an uncensored prior, and use pt.clip of it."
            )


def check_declared_proper(blueprint: Blueprint) -> None:
    """Refuse a model that has no evidence, on what its declarations show."""
    if blueprint.unmarked:
        raise ModelError(
            f"The evidence depends on whether the Potential {next(iter(blueprint.unmarked))!r} is "
            "data or part of the prior, which is then normalised again. Replace pm.Potential by "
            "bl.Likelihood(name, logp) for data, or by bl.Constraint(name, condition) for a prior."
        )
    constrained = set(ancestors(blueprint.constraints.values()))
    for name, rv in blueprint.free.items():
        is_flat = any(type(op).__name__ in _IMPROPER for op in _laws(blueprint, name))
        # A constraint or a transform may bound it; the numerical check then decides.
        if is_flat and rv not in constrained and has_default_transform(blueprint, name):
            raise _improper(name)


def check_tails(part: Blueprint) -> None:
    """Refuse a prior that does not fall off fast enough along some coordinate."""
    density = Density(part)
    points, _ = density.draw_prior(256, np.random.default_rng(0))
    centre = points[np.nan_to_num(density.gradients(points)[:, 0], nan=-np.inf).argmax()]
    for name, where in density.slices.items():
        far = np.array([1e30, 1e60] if part.transforms[name] is None else [150.0, 300.0])
        # Each end of the variable alone, and all its elements together.
        directions = np.zeros((3, density.size))
        directions[0, where.start] = directions[1, where.stop - 1] = directions[2, where] = 1
        directions = np.vstack([directions, -directions])
        rays = centre + far[:, None, None] * directions
        heights = density.gradients(rays.reshape(-1, density.size))[:, 0].reshape(2, -1)
        with np.errstate(invalid="ignore"):
            # The mass in each decade of distance must shrink.
            if np.any(heights[1] - heights[0] + np.log(far[1] / far[0]) > -1e-3):
                raise _improper(name)


def _improper(name: str) -> ModelError:
    return ModelError(
        f"The evidence needs a proper prior, but that of {name!r} has no finite integral: any "
        "odds could be had by widening it. Give it bounds or a scale, for instance with "
        "pm.Uniform or bl.Jeffreys. infer() works as it is."
    )

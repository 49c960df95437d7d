"""Whether a model's prior integrates to one, to something else, or not at all."""

from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeslogic.compat.pymc_internals import (
    IMPROPER,
    MISSING_DATA,
    NORMALISED,
    PARTLY_OBSERVED,
    TRUNCATED,
)
from bayeslogic.errors import ModelError
from bayeslogic.model.atoms import has_atoms
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.model.forward import prior_values
from bayeslogic.model.indexing import moved_by
from bayeslogic.model.laws import has_default_transform, has_normalised_law, kind_of, laws
from bayeslogic.model.terms import natural_terms, parameter_checks
from bayeslogic.model.values import values_at

# As data, these have whatever constants their parts have, or their author gave them.
_COMPOUND = {"CustomDist", TRUNCATED, PARTLY_OBSERVED}


def is_normalised(blueprint: Blueprint) -> bool:
    """Whether the prior is known to be a density that integrates to one."""
    is_declared = not blueprint.constraints and all(
        has_normalised_law(blueprint, name) and not has_atoms(blueprint, name)
        for name in blueprint.free
    )
    return is_declared and not _cut_by_validity(blueprint)


def _cut_by_validity(blueprint: Blueprint) -> list[str]:
    """The unknowns whose parameters can be invalid, such as a scale that has a normal prior.

    PyMC gives those values zero density, which cuts the prior as a Constraint would.
    """
    continuous = [rv for name, rv in blueprint.free.items() if name not in blueprint.discrete]
    moved = moved_by(continuous, [i for rv in blueprint.free.values() for i in rv.owner.inputs])
    children = [
        name
        for name, rv in blueprint.free.items()
        if not moved.isdisjoint(rv.owner.inputs) and not name.endswith(MISSING_DATA)
    ]
    terms = natural_terms(blueprint) if children else {}
    conditions = [
        (name, condition)
        for name in children
        for node in parameter_checks(blueprint, terms[name])
        for condition in node.inputs[1:]
    ]
    if not conditions:
        return []
    above = set(ancestors([condition for _, condition in conditions]))
    parents = {name: rv for name, rv in blueprint.free.items() if rv in above}
    # Three times as wide, a thousand draws reach nine standard deviations of a normal prior.
    drawn = prior_values(replace(blueprint, free=parents), 1000, widening=3.0)
    holds = values_at(blueprint, [condition for _, condition in conditions], drawn)
    return [name for (name, _), each in zip(conditions, holds, strict=True) if not each.all()]


def doubtful_part(blueprint: Blueprint) -> Blueprint | None:
    """The part of the prior that may not integrate to one, or None if all of it does.

    The rest of the prior is a normalised distribution given this part.
    """
    cut = _cut_by_validity(blueprint)
    doubtful = [
        rv
        for name, rv in blueprint.free.items()
        if name in cut or not (has_normalised_law(blueprint, name) or name.endswith(MISSING_DATA))
    ]
    if not doubtful and not blueprint.constraints:
        return None
    above = set(ancestors([*doubtful, *blueprint.constraints.values()]))
    if given := [name for name, rv in blueprint.observed.items() if rv in above]:
        raise ModelError(
            f"A cut or constrained prior cannot depend on data, but it depends on {given[0]!r}. "
            "Use the observed numbers themselves in the prior."
        )
    free = {name: rv for name, rv in blueprint.free.items() if rv in above}
    transforms = {name: blueprint.transforms[name] for name in free}
    return replace(blueprint.without_data(), free=free, transforms=transforms)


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
        is_flat = any(kind_of(each) in IMPROPER for each in laws(blueprint, name))
        # A constraint or a transform may bound it; the numerical check then decides.
        if is_flat and rv not in constrained and has_default_transform(blueprint, name):
            raise _improper(name)
    for name in blueprint.observed:
        kinds = [kind_of(each) for each in laws(blueprint, name)]
        if doubtful := [kind for kind in kinds if kind not in NORMALISED | _COMPOUND]:
            raise ModelError(
                f"The evidence needs a likelihood with all its constants, but that of {name!r} is "
                f"a {doubtful[0].removesuffix('RV')}, which is not known to integrate to one. "
                "Write its log density in a bl.Likelihood. infer() works as it is."
            )


def check_tails(part: Blueprint) -> None:
    """Refuse a prior that does not fall off fast enough along some coordinate."""
    density = Density(part)
    points = density.draw_prior(256, np.random.default_rng(0))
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

"""A model with one prior made wider or narrower, to see how much the odds depend on it."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslogic.backend.fingerprint import is_library_class
from bayeslogic.compat.pymc_internals import SCALE_INPUTS, uniform_ends
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.model.atoms import has_atoms
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.coordinates import one_turn
from bayeslogic.model.density import Density


def rescaled(blueprint: Blueprint, name: str, factor: float) -> Blueprint:
    """``blueprint`` with the prior of ``name`` ``factor`` times as wide.

    A scale parameter is multiplied. A uniform prior is stretched from an end at zero, or else
    about its middle; a Jeffreys prior, from its lower end. Any other is stretched about its
    median, in the coordinates in which it is unbounded.
    """
    if name not in blueprint.free or name in blueprint.discrete:
        continuous = [each for each in blueprint.free if each not in blueprint.discrete]
        raise unknown_name("continuous unknown", name, continuous)
    if has_atoms(blueprint, name):
        raise InputError(
            f"The prior of {name!r} has point masses, and so no one width. Build the model again "
            "with another width for its continuous part."
        )
    if not 0 < factor < np.inf:
        raise InputError(f"A prior is widened by a positive, finite factor, but it is {factor}.")
    rv = blueprint.free[name]
    op, inputs = rv.owner.op, list(rv.owner.inputs)
    law = op.name if is_library_class(type(op)) else None
    times = pt.constant(np.array([factor, 0.0]))[0]
    if law in SCALE_INPUTS:
        inputs[SCALE_INPUTS[law]] = inputs[SCALE_INPUTS[law]] * times
    elif law == "uniform":
        lower, upper = uniform_ends(rv)
        anchor = pt.switch(pt.eq(lower * upper, 0), 0.0, (lower + upper) / 2)
        inputs[-2:] = (anchor + times * (end - anchor) for end in (lower, upper))
    elif law == "reciprocal":
        inputs[3] = inputs[2] + times * (inputs[3] - inputs[2])
    else:
        weight = _stretching_weight(blueprint, name, times)
        return replace(blueprint, constraints={**blueprint.constraints, f"{name} rescaled": weight})
    changed = op.make_node(*inputs).outputs[rv.index]
    return replace(blueprint.with_swapped({rv: changed}), model=None)


def _stretching_weight(blueprint: Blueprint, name: str, factor: TensorVariable) -> TensorVariable:
    """The log of the stretched prior over the original."""
    rv, transform = blueprint.free[name], one_turn(blueprint.transforms[name])
    inputs = rv.owner.inputs

    def log_density(u: TensorVariable) -> TensorVariable:
        if transform is None:
            return pm.logp(rv, u, warn_rvs=False).sum()
        value = transform.backward(u, *inputs)
        return pm.logp(rv, value, warn_rvs=False).sum() + transform.log_jac_det(u, *inputs).sum()

    u = rv if transform is None else transform.forward(rv, *inputs)
    density = Density(blueprint.without_data())
    draws = density.draw_prior(20_000, np.random.default_rng(0))[:, density.slices[name]]
    centre = pt.constant(np.median(draws, axis=0)).reshape(u.shape)
    return log_density(centre + (u - centre) / factor) - log_density(u) - u.size * pt.log(factor)

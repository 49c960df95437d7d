"""A first look at a posterior: the Gaussian at its mode. Nothing about it is checked."""

from typing import NoReturn

import numpy as np
import pymc as pm

from bayeslogic.beliefs.draws import Draws
from bayeslogic.errors import ModelError
from bayeslogic.inference.exploration import first_look
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.source import ModelSource, wrap
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.posterior import Posterior
from bayeslogic.sampling.density import NowhereFinite
from bayeslogic.sampling.tuning import MOST_DIMENSIONS
from bayeslogic.threads import serial_blas

_LAYOUT = 4, 100


def preview(model: pm.Model, seed: int) -> Posterior | None:
    """Something to show while ``infer`` works, never to quote. None if there is no mode to show."""
    blueprint = Blueprint.of(model)
    if blueprint.discrete or not blueprint.free:
        return None
    rng, target = np.random.default_rng(seed), Target.of(blueprint)
    with serial_blas(), np.errstate(all="ignore"):
        try:
            modes = first_look(target, rng).modes if target.size <= MOST_DIMENSIONS else []
        except NowhereFinite:
            modes = []
        if not modes:
            return None
        steps = rng.standard_normal((np.prod(_LAYOUT), target.size))
        values = target.density.expand(modes[0].point + steps @ modes[0].root.T)
    draws = Draws({name: each.reshape(*_LAYOUT, *each.shape[1:]) for name, each in values.items()})
    return wrap(Solution(draws, "preview"), ModelSource(blueprint, blueprint, None, _refuse), seed)


def _refuse(_: Blueprint) -> NoReturn:
    raise ModelError("A preview cannot draw from this prior. Use infer.")

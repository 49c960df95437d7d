"""A first look at a posterior: the Gaussian at its mode. Nothing about it is checked."""

from typing import NoReturn

import numpy as np
import pymc as pm

from bayeslogic.beliefs.draws import Draws
from bayeslogic.engines.search import NowhereFinite, search
from bayeslogic.errors import ModelError
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.source import ModelSource, wrap
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.posterior import Posterior
from bayeslogic.threads import serial_blas

_LAYOUT = 4, 100


def preview(model: pm.Model, seed: int) -> Posterior | None:
    """Something to show while ``infer`` works, never to quote. None if there is no mode to show."""
    blueprint = Blueprint.of(model)
    if blueprint.discrete or not blueprint.free:
        return None
    rng, target = np.random.default_rng(seed), Target.of(blueprint)
    with serial_blas():
        try:
            mode = search(target, rng, draws=256, most_climbs=1).modes[0]
        except NowhereFinite:
            return None
        steps = rng.standard_normal((np.prod(_LAYOUT), target.size))
        # Only past a thousand unknowns is the root a diagonal.
        root = mode.root if mode.root.ndim == 2 else np.diag(mode.root)
        values = target.density.expand(mode.point + steps @ root.T)
    draws = Draws({name: each.reshape(*_LAYOUT, *each.shape[1:]) for name, each in values.items()})
    return wrap(Solution(draws, "preview"), ModelSource(blueprint, blueprint, None, _refuse), seed)


def _refuse(_: Blueprint) -> NoReturn:
    raise ModelError("A preview cannot draw from this prior. Use infer.")

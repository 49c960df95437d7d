"""Graphs of shapes and spectra, evaluated without compiling."""

import numpy as np
import pymc as pm

from bayeslogic.backend.program import Program
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.values import values_at


def value(graph, given=None):
    rows = {key: np.asarray(each, float)[None] for key, each in (given or {}).items()}
    return Program({}).run([graph], rows)[0][0][0]


def log_likelihood(model, **unknowns):
    """The sum of the model's spectra at these values."""
    blueprint = Blueprint.of(model)
    rows = {name: np.asarray(each, float)[None] for name, each in unknowns.items()}
    return sum(each[0] for each in values_at(blueprint, [*blueprint.likelihoods.values()], rows))


def pointwise(model, **unknowns):
    """PyMC's own log likelihood of each event, bin or point of the spectrum "s"."""
    plain = pm.model.transform.remove_value_transforms(model)
    [graph] = plain.logp([plain["s"]], sum=False)
    return value(graph, {each: unknowns[each.name] for each in plain.value_vars})

"""A solution wrapped as a ``Posterior``, with the model behind it for plots and for learning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslogic.backend.program import Program
from bayeslogic.beliefs.belief import Variable
from bayeslogic.beliefs.draws import pooled
from bayeslogic.beliefs.tables import Tables
from bayeslogic.inference.solution import Solution
from bayeslogic.model import prior
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.coordinates import is_angle
from bayeslogic.model.density import Density
from bayeslogic.model.terms import placeholders
from bayeslogic.model.values import log_parts, values_at
from bayeslogic.model.wording import Wording
from bayeslogic.results.posterior import Posterior
from bayeslogic.spectrum.prediction import predictions
from bayeslogic.spectrum.spectrum import require_events

type Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ModelSource:
    """``blueprint`` includes what was learnt ``earlier``; ``own`` is the user's latest model."""

    blueprint: Blueprint
    own: Blueprint
    earlier: Posterior | None
    draws_of: Callable[[Blueprint], Values]

    def prior_draws(self, n: int) -> Values:
        part = self.blueprint.without_data()
        prior.check_declared_proper(part)
        if not part.discrete and prior.is_normalised(part):
            density = Density(part)
            values = density.unknowns(density.draw_prior(n, np.random.default_rng(0)))
        else:
            drawn = {name: pooled(each) for name, each in self.draws_of(part).items()}
            values = {name: np.resize(each, (n, *each.shape[1:])) for name, each in drawn.items()}
        graphs = self.blueprint.deterministics
        derived = values_at(self.blueprint, list(graphs.values()), values)
        return values | dict(zip(graphs, derived, strict=True))

    def log_density(self, name: str, values: Values, grid: np.ndarray) -> np.ndarray:
        rv = {**self.own.free, **self.own.observed}[name]
        term = pm.logp(rv, pt.constant(grid.reshape(-1, *[1] * rv.ndim)), warn_rvs=False)
        row = {key: np.asarray(value)[None] for key, value in values.items()}
        return values_at(self.own, [term], row)[0].reshape(-1)

    def log_likelihood(self, values: Values) -> np.ndarray:
        require_events(self.own, "a plot of the likelihood")
        return values_at(self.own, [log_parts(self.own)[1]], values)[0]


def observations(blueprint: Blueprint) -> dict[str, np.ndarray]:
    """The data of each observed variable."""
    values = Program(blueprint.shared).run(list(blueprint.observations.values()), {})[0]
    return {name: each[0] for name, each in zip(blueprint.observations, values, strict=True)}


def shapes_of(blueprint: Blueprint) -> dict[str, tuple[int, ...]]:
    known = placeholders(blueprint, Program(blueprint.shared))
    return {name: known[rv].shape[1:] for name, rv in blueprint.free.items()}


def _labelled(blueprint: Blueprint, name: str, shape: tuple[int, ...]) -> Variable:
    dims = tuple(blueprint.dims.get(name, ()))
    coords = {dim: blueprint.coords[dim] for dim in dims if dim and dim in blueprint.coords}
    return Variable(shape, dims, coords)


def wrap(solution: Solution, source: ModelSource, seed: int) -> Posterior:
    blueprint, draws = source.blueprint, solution.belief.draws()
    words, states = Wording(blueprint).priors(), blueprint.states
    if source.earlier is not None:
        learnt = [name for name in blueprint.free if name in source.earlier.variables]
        words |= {name: f"{words[name]}, and earlier data" for name in learnt}
    variables = {}
    for name, graph in {**blueprint.free, **blueprint.deterministics}.items():
        variables[name] = replace(
            _labelled(blueprint, name, draws[name].shape[2:]),
            states=tuple(states.get(name, ())),
            discrete=not graph.dtype.startswith("float"),
            prior=words.get(name, ""),
            is_angle=is_angle(blueprint, name) and bool(np.all(abs(draws[name]) <= np.pi + 1e-9)),
        )
    is_evidence = (
        source.earlier is None and not blueprint.unmarked and solution.log_integral is not None
    )
    is_partly_sampled = isinstance(solution.belief, Tables) and solution.belief.sampled
    observed, constants = observations(source.own), source.own.constants
    data = {**observed, **constants}
    return Posterior(
        solution.belief,
        variables,
        method="exact, partly sampled" if is_partly_sampled else solution.method,
        seed=seed,
        checks=solution.checks,
        compression_error=solution.compression_error,
        log_z=solution.log_integral if is_evidence and prior.is_normalised(blueprint) else None,
        sample_stats=solution.sample_stats,
        observed=observed,
        constants=constants,
        data_variables={n: _labelled(source.own, n, np.shape(v)) for n, v in data.items()},
        spectra=predictions(source.own, draws),
        source=source,
    )

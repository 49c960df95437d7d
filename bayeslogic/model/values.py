"""Any graph of a model's unknowns, at given values of them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslogic.backend.program import OUTSIDE, Program
from bayeslogic.errors import ModelError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.terms import placeholders, stable_terms


def values_at(
    blueprint: Blueprint, graphs: Sequence[TensorVariable], values: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """One row of each graph for each row of ``values``. Unknowns left out count as zero."""
    return _rows(blueprint, graphs, values)[0] if graphs else []


def _rows(
    blueprint: Blueprint, graphs: Sequence[TensorVariable], values: Mapping[str, np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    program = Program(blueprint.shared)
    given = {rv: np.asarray(values[name]) for name, rv in blueprint.free.items() if name in values}
    return program.rows(graphs, placeholders(blueprint, program) | given)


def with_deterministics(
    blueprint: Blueprint, values: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Rows of every unknown, in the model's order, followed by those of the Deterministics."""
    graphs = stable_terms(blueprint, blueprint.deterministics)
    derived, faults = _rows(blueprint, list(graphs.values()), values)
    if (faults == OUTSIDE).any():
        raise outside_table(graphs)
    return {name: values[name] for name in blueprint.free} | dict(zip(graphs, derived, strict=True))


def outside_table(deterministics: Iterable[str]) -> ModelError:
    return ModelError(
        "An index must lie inside its table, but at some draws one does not, among the "
        f"Deterministics ({', '.join(deterministics)}). Clip it, or make the table longer."
    )


def log_parts(blueprint: Blueprint) -> list[TensorVariable]:
    """The log prior and the log likelihood, as graphs of the model's own variables."""
    return blueprint.parts(stable_terms(blueprint))


def best_log_likelihood(blueprint: Blueprint, draws: Mapping[str, np.ndarray]) -> float:
    """The highest log likelihood near draws of few unknowns, of shape (chain, draw, ...)."""
    parts = log_parts(blueprint)
    pool = {name: np.concatenate(draws[name])[::8] for name in blueprint.free}
    steps = {
        name: (each[:100] - each.mean(axis=0)) * (name not in blueprint.discrete)
        for name, each in pool.items()
    }
    # A random search with shrinking steps. The likelihood may peak far from the posterior.
    reaches = [16, 4, 1, 0.2, 0.04] if len(blueprint.discrete) < len(blueprint.free) else []
    for reach in [*reaches, 0]:
        prior, likelihood = values_at(blueprint, parts, pool)
        likelihood = np.where((prior > -np.inf) & (likelihood < np.inf), likelihood, -np.inf)
        best = {name: each[likelihood.argmax()][None] for name, each in pool.items()}
        pool = {
            name: np.concatenate([at, at + (reach * steps[name]).astype(at.dtype)])
            for name, at in best.items()
        }
    return float(likelihood.max())

"""Any graph of a model's unknowns, at given values of them."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.program import Program
from bayeslogic.compiled.terms import placeholders


def values_at(
    blueprint: Blueprint, graphs: Sequence[TensorVariable], values: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    """One row of each graph for each row of ``values``. Unknowns left out count as zero."""
    program = Program(blueprint.shared)
    given = {rv: np.asarray(values[name]) for name, rv in blueprint.free.items() if name in values}
    return program.rows(graphs, placeholders(blueprint, program) | given)[0] if graphs else []

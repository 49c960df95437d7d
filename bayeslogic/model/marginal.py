"""Graph surgery for summing out: a graph in many discrete states, and stand-in priors."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from bayeslogic.compat.pytensor_internals import vectorised

type Replacements = Mapping[Variable, Variable]


def substituted(
    graphs: Sequence[Variable], replacements: Replacements, *, checks: bool = True
) -> list[TensorVariable]:
    """``graphs`` on other inputs, which may have a leading batch axis.

    Whatever depends on no changed input stays the same object. Without ``checks``, parameter
    checks are left out: one of them would speak for a whole batch.
    """
    new = dict(replacements)
    for node in toposort(graphs, blockers=list(replacements)):
        inputs = [new.get(each, each) for each in node.inputs]
        if isinstance(node.op, CheckAndRaise) and not checks:
            new[node.outputs[0]] = inputs[0]
        elif any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            new.update(zip(node.outputs, _remade(node, inputs), strict=True))
    return [new.get(graph, graph) for graph in graphs]


def _remade(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    pairs = zip(inputs, node.inputs, strict=True)
    if all(getattr(a.type, "ndim", 0) == getattr(b.type, "ndim", 0) for a, b in pairs):
        return node.op.make_node(*inputs).outputs
    return vectorised(node, inputs)


def with_parents(rv: TensorVariable, replacements: Replacements) -> TensorVariable:
    """The same distribution, standing on other variables."""
    inputs = substituted(rv.owner.inputs, replacements)
    if all(a is b for a, b in zip(inputs, rv.owner.inputs, strict=True)):
        return rv
    remade = rv.owner.op.make_node(*inputs).outputs[rv.index]
    remade.name = rv.name
    return remade


def blend(rv: TensorVariable, cases: Sequence[Replacements]) -> TensorVariable:
    """The equal mixture of a distribution in each of several cases."""
    components = [with_parents(rv, case) for case in cases]
    for component in components:
        component.name = None
    mixture = pm.Mixture.dist(np.full(len(cases), 1 / len(cases)), components)
    mixture.name = rv.name
    return mixture

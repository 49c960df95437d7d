"""A model's log terms as graphs of its own random variables, and its discrete supports."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pymc as pm
from pytensor.graph import Apply
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV
from pytensor.tensor.random.op import RandomVariable

from bayeslogic.backend.program import Key, Program
from bayeslogic.backend.stability import stabilised
from bayeslogic.compat.pymc_internals import Limit, discrete_limits, logp_given
from bayeslogic.errors import TooLargeError
from bayeslogic.model.blueprint import Blueprint, Graphs


def natural_terms(blueprint: Blueprint) -> dict[str, TensorVariable]:
    """Each variable's and potential's elementwise log density, with no transforms.

    A random variable in these graphs stands for its own value. Nothing is copied, so a model of
    standard distributions takes a time proportional to its size.
    """
    named = {**blueprint.free, **blueprint.observed}
    terms: dict[str, TensorVariable] = {}
    for name, rv in named.items():
        # Some read their parameters as constants, which only the slower way below provides.
        with suppress(AttributeError):
            terms |= {name: _term(rv)} if _is_standard(rv) else {}
    if others := [name for name in named if name not in terms]:
        values = {name: rv.type(name) for name, rv in blueprint.free.items()}
        bare = replace(blueprint, likelihoods={}, constraints={}, unmarked={})
        derived = bare.log_terms(values, {})
        back = {values[name]: rv for name, rv in blueprint.free.items()}
        graphs = graph_replace([derived[name] for name in others], back, strict=False)
        terms.update(zip(others, graphs, strict=True))
    potentials = {**blueprint.constraints, **blueprint.unmarked, **blueprint.likelihoods}
    return {name: terms[name] for name in named} | potentials


def logp_of(blueprint: Blueprint, rv: TensorVariable, value: TensorVariable) -> TensorVariable:
    """The log density of any distribution at ``value``, given the model's variables above it."""
    named = [*blueprint.free.values(), *blueprint.observed.values()]
    blanks = {each: each.type() for each in named if each is not rv}
    logp = pm.logp(graph_replace(rv, blanks, strict=False), value, warn_rvs=False)
    return graph_replace(logp, {blank: each for each, blank in blanks.items()}, strict=False)


def stable_terms(blueprint: Blueprint, terms: Graphs | None = None) -> dict[str, TensorVariable]:
    """The same, or other graphs of the model's variables, after the stabilising rewrites."""
    terms = natural_terms(blueprint) if terms is None else terms
    roots = [*blueprint.free.values(), *blueprint.observed.values()]
    return dict(zip(terms, stabilised(list(terms.values()), roots), strict=True))


def parameter_checks(blueprint: Blueprint, term: TensorVariable) -> list[Apply]:
    """The nodes of a term that check its parameters. Their inputs but the first must be true."""
    nodes = toposort([term], blockers=[*blueprint.free.values(), *blueprint.observed.values()])
    return [node for node in nodes if isinstance(node.op, CheckAndRaise)]


def _term(rv: TensorVariable) -> TensorVariable:
    """A network has hundreds of like terms, and copying one is far quicker than building it."""
    op = rv.owner.op
    if type(op) not in (BernoulliRV, CategoricalRV):
        return pm.logp(rv, rv)
    [p] = op.dist_params(rv.owner)
    blanks, nodes = _pattern(op, rv.type, p.type)
    new = dict(zip(blanks, (rv, p), strict=True))
    for node in nodes:
        copy = node.clone_with_new_inputs([new.get(each, each) for each in node.inputs])
        new.update(zip(node.outputs, copy.outputs, strict=True))
    return new[nodes[-1].outputs[0]]


@lru_cache(64)
def _pattern(op: RandomVariable, *types: TensorType) -> tuple[list[TensorVariable], list[Apply]]:
    value, p = blanks = [each() for each in types]
    return blanks, list(toposort([logp_given(op, value, p)]))


def _is_standard(rv: TensorVariable) -> bool:
    op = rv.owner.op
    return isinstance(op, RandomVariable) and not op.ndim_supp and "CustomDist" not in str(type(op))


def data_of(blueprint: Blueprint, program: Program) -> dict[Key, np.ndarray]:
    """One row of values: the data for each observed variable."""
    data = program.run(list(blueprint.observations.values()), {})[0]
    return dict(zip(blueprint.observed.values(), data, strict=True))


def placeholders(blueprint: Blueprint, program: Program) -> dict[Key, np.ndarray]:
    """The same, with zeros for each unknown."""
    known = data_of(blueprint, program)
    for rv in blueprint.free.values():
        shape = rv.type.shape
        if None in shape:
            shape = program.run([rv], known)[0][0].shape[1:]
        known[rv] = np.zeros((1, *shape), rv.dtype)
    return known


def bounds(name: str, rv: TensorVariable) -> tuple[Limit, Limit]:
    """The smallest and largest values of a discrete variable; None where there is no limit."""
    if getattr(rv.owner.op, "ndim_supp", 0):
        raise TooLargeError(
            f"The elements of {name!r} are drawn jointly, and their states cannot be listed one by "
            "one. Write it as a sequence of Binomials, or let the method be chosen automatically."
        )
    return discrete_limits(rv)

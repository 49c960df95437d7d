"""Refuse an invalid parameter, so that a mistyped number cannot silently remove a hypothesis."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslogic.discrete.elimination import Factor
from bayeslogic.errors import ModelError
from bayeslogic.inference.tabulation import Tabulation, Violation


def check_reachable(
    tabulation: Tabulation, factors: Mapping[str, list[Factor]], violations: Sequence[Violation]
) -> None:
    """Refuse a broken rule, unless the prior excludes every state that breaks it."""
    blueprint = tabulation.blueprint
    unknowns = list(blueprint.free)
    for term in dict.fromkeys(violation.term for violation in violations):
        own = [violation for violation in violations if violation.term == term]
        earlier = unknowns[: unknowns.index(term)] if term in unknowns else unknowns
        names = [*earlier, *blueprint.constraints, *blueprint.unmarked]
        tables = [table for name in names if name != term for table in factors.get(name, ())]
        prior = tabulation.scalars.eliminate(tables, {violation.where.scope for violation in own})
        for _, rule, where in own:
            reached = where.values & (prior.log_marginal(where.scope) > -np.inf)
            if prior.log_total > -np.inf and reached.any():
                state = _state(tabulation, Factor(where.scope, reached))
                raise ModelError(
                    f"{term!r} has an invalid parameter{state}: the rule is {rule}. Correct the "
                    "number, or rule that state out with a Constraint."
                )


def check_fixed_parameters(tabulation: Tabulation, terms: Mapping[str, TensorVariable]) -> None:
    """In a model with continuous unknowns too, check the parameters that do not depend on them."""
    violations = [
        Violation(name, rule, Factor(table.scope, table.values > 0))
        for name, term in terms.items()
        for condition, rule in conditions(tabulation, term)
        if tabulation.is_fixed(condition)
        for table in tabulation.factors(name, pt.eq(condition, 0))
        if table.values.any()
    ]
    fixed = {name: term for name, term in terms.items() if tabulation.is_fixed(term)}
    factors = {
        name: [Factor(t.scope, np.fmax(t.values, -np.inf)) for t in tabulation.factors(name, term)]
        for name, term in fixed.items()
        if violations
    }
    check_reachable(tabulation, factors, violations)


def conditions(
    tabulation: Tabulation, term: TensorVariable
) -> Iterator[tuple[TensorVariable, str]]:
    """The elementwise conditions that a term places on its parameters, each with its rule."""
    for step in tabulation.program.plan([term], tabulation.dependence.roots):
        yield from (
            (each, step.op.msg) for each in step.conditions if isinstance(each, pt.Variable)
        )


def _state(tabulation: Tabulation, where: Factor) -> str:
    states = dict(zip(where.scope, np.argwhere(where.values)[0], strict=True))
    parts = [
        f"{name}{list(index) if index else ''} = {tabulation.values[scalar][states[scalar]]}"
        for name in tabulation.blueprint.discrete
        for index, scalar in np.ndenumerate(tabulation.scalars_of(tabulation.blueprint.free[name]))
        if scalar in states
    ]
    return f" where {', '.join(parts)}" if parts else ""

"""Exact inference for a model whose unknowns are all discrete."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayeslogic.beliefs.tables import Tables
from bayeslogic.discrete.elimination import Elimination, Factor
from bayeslogic.errors import ContradictionError, ModelError, TooLargeError
from bayeslogic.inference import fidelity
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.tabulation import Tabulation, Violation
from bayeslogic.inference.validity import check_reachable
from bayeslogic.model.atoms import shown
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.reference import Reference
from bayeslogic.model.terms import bounds, stable_terms

CHAINS, DRAWS = 4, 1000
_MOST_DRAWN = 2 * 10**7
"""Numbers to draw when a Deterministic is too intricate for a table."""
_NEGLIGIBLE = 1e-16
_FURTHEST = 2**22
_CANDIDATES = 256

type Factors = Mapping[str, list[Factor]]


def eliminate(blueprint: Blueprint, seed: int) -> Solution:
    """The exact posterior, and the log of the sum of all the model's terms over all states."""
    if continuous := [name for name in blueprint.free if name not in blueprint.discrete]:
        raise ModelError(
            f"The exact method needs discrete unknowns, but {continuous[0]!r} is continuous. "
            "Use method='auto'."
        )
    reference = Reference(blueprint)
    terms = reference.stable_terms
    unbounded = [name for name, rv in blueprint.free.items() if bounds(name, rv)[1] is None]
    # One count is cheap to list, so list it far out in case the likelihood peaks there.
    is_lone = len(blueprint.free) == 1 and not any(rv.ndim for rv in blueprint.free.values())
    reach = dict.fromkeys(unbounded, 4096 if is_lone else 64)
    while True:
        network = _Network(blueprint, terms, reach)
        short = network.cut_short(reach)
        if not short:
            break
        if max(reach.values()) >= _FURTHEST:
            network.check_possible()
            raise TooLargeError(
                f"The posterior of {short[0]!r} reaches beyond {_FURTHEST:,} states. Treat it as "
                "continuous, or let the method be chosen automatically."
            )
        reach.update({name: 2 * reach[name] for name in short})
    network.check_possible()
    network.check_against(reference)
    belief = network.belief(np.random.default_rng(seed))
    return Solution(belief, "exact", log_integral=network.posterior.log_total)


class _Network:
    """A model's terms as checked tables."""

    def __init__(self, blueprint: Blueprint, terms: Mapping, reach: Mapping[str, int]) -> None:
        self.blueprint = blueprint
        self.tabulation = tabulation = Tabulation(blueprint, reach)
        self.scalars = tabulation.scalars
        self._derived = stable_terms(blueprint, blueprint.deterministics)
        graphs = {**terms, **self._derived}
        tabulation.program.check_determined(graphs.items(), tabulation.dependence.roots)
        factors = {name: tabulation.factors(name, term) for name, term in terms.items()}
        undefined = [
            Violation(name, "the log density must be a number, or -inf", Factor(t.scope, ~valid))
            for name, tables in factors.items()
            for t in tables
            if not (valid := t.values < np.inf).all()
        ]
        self.factors = {
            name: [Factor(t.scope, np.where(t.values < np.inf, t.values, -np.inf)) for t in tables]
            for name, tables in factors.items()
        }
        check_reachable(tabulation, self.factors, [*tabulation.violations, *undefined])
        self.posterior = self._given(list(terms))

    def _given(self, names: Sequence[str]) -> Elimination:
        return self.scalars.eliminate([table for name in names for table in self.factors[name]])

    def cut_short(self, reach: Mapping[str, int]) -> list[str]:
        """The unbounded unknowns whose listed states may leave out probability."""
        if not reach:
            return []
        prior = self._given(list(self.blueprint.free))
        if self.posterior.log_total == -np.inf:
            # Data may be possible only far out; but a contradiction must not be chased for ever.
            states = sum(t.values.size for tables in self.factors.values() for t in tables)
            return list(reach) if states < _FURTHEST / 2 else []
        short = [name for name in reach if self._at_edge(name, reach[name], self.posterior)]
        # Rounding in the log factorials of large counts limits how well the prior adds up to 1.
        rounding = 1e-13 * sum(reach.values())
        if short or prior.log_total > -rounding or self._is_cut():
            return short
        return [name for name in reach if self._at_edge(name, reach[name], prior)] or list(reach)

    def _is_cut(self) -> bool:
        """Whether the priors fail to add up for another reason: states with invalid parameters."""
        return any(each.term in self.blueprint.free for each in self.tabulation.violations)

    def _at_edge(self, name: str, reach: int, distribution: Elimination) -> bool:
        for scalar in self.tabulation.scalars_of(self.blueprint.free[name]).ravel().tolist():
            outer = abs(self.tabulation.values[scalar]) > 0.75 * reach
            if np.exp(distribution.log_marginal((scalar,))[outer]).sum() > _NEGLIGIBLE:
                return True
        return False

    def check_possible(self) -> None:
        """Refuse a model in which no state is possible, naming the terms at fault."""
        if self.posterior.log_total > -np.inf:
            return
        hard = [
            n
            for n, tables in self.factors.items()
            if any(t.values.min() == -np.inf for t in tables)
        ]
        guilty = self._conflict([], hard)
        subject = ", ".join(map(repr, guilty))
        verb = "contradict one another" if guilty[1:] else "is impossible in every state"
        raise ContradictionError(
            f"The model and its data have probability zero: {subject} {verb}. Correct the data, "
            "or allow for a small probability of error in place of a certainty."
        )

    def _conflict(self, assumed: list[str], names: list[str]) -> list[str]:
        """A set of ``names``, none to spare, that contradict ``assumed``; found by halving."""
        if self._given(assumed).log_total == -np.inf:
            return []
        if len(names) == 1:
            return names
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        second = self._conflict(assumed + first, second)
        return self._conflict(assumed + second, first) + second

    def check_against(self, reference: Reference) -> None:
        """Compare the tables with PyMC's density, at draws of the posterior and of the prior."""
        rng, free = np.random.default_rng(0), self.blueprint.free
        if not free:
            return
        tables = [table for tables in self.factors.values() for table in tables]
        prior = self.scalars.draw(self._given(list(free)), fidelity.PRIOR_PROBES, rng)
        drawn = self.scalars.draw(self.posterior, _CANDIDATES, rng)
        states = {scalar: np.concatenate([drawn[scalar], prior[scalar]]) for scalar in drawn}
        logs = sum((table.at(states) for table in tables), np.zeros(_CANDIDATES + len(prior[0])))
        chosen = fidelity.probes(np.empty((_CANDIDATES, 0)), logs[:_CANDIDATES])
        rows = np.append(chosen, np.arange(_CANDIDATES, len(logs)))
        values = self.tabulation.discrete_values({s: each[rows] for s, each in states.items()})
        named = {name: values[rv] for name, rv in free.items()}
        fidelity.check_agreement(reference, named, logs[rows], "elimination")

    def belief(self, rng: np.random.Generator) -> Tables:
        """The posterior, with a table for every element that can have one."""
        values, free = self.tabulation.values, self.blueprint.free
        columns = {
            name: [Factor((s,), values[s]) for s in self.tabulation.scalars_of(rv).ravel().tolist()]
            for name, rv in free.items()
        }
        factors = [table for tables in self.factors.values() for table in tables]
        self.tabulation.violations.clear()
        for name, graph in self._derived.items():
            with suppress(TooLargeError):
                tables = self.tabulation.elements(name, graph)
                if any(t.scope[1:] or self.scalars.definitions.keys() & t.scope for t in tables):
                    self.scalars.eliminate(factors, {table.scope for table in tables})
                columns[name] = tables
        check_reachable(self.tabulation, self.factors, self.tabulation.violations)
        draws = shown(self._draws(columns, rng))
        columns = {name: tables for name, tables in columns.items() if name in draws}
        return Tables(self.scalars, factors, columns, draws, self.posterior)

    def _draws(self, columns: Factors, rng: np.random.Generator) -> dict[str, np.ndarray]:
        graphs = {**self.blueprint.free, **self._derived}
        dependence = self.tabulation.dependence
        shapes = {name: dependence.value(graph).shape[1:] for name, graph in graphs.items()}
        untabled = [name for name in graphs if name not in columns]
        numbers = CHAINS * sum(map(math.prod, shapes.values()))
        length = int(np.clip(_MOST_DRAWN // numbers, DRAWS, 100 * DRAWS)) if untabled else DRAWS
        n = CHAINS * length
        states = self.scalars.draw(self.posterior, n, rng)
        drawn = {
            name: np.array([np.broadcast_to(t.at(states), n) for t in tables]).T.reshape(
                n, *shapes[name]
            )
            for name, tables in columns.items()
        }
        given = {rv: dependence.roots[rv] for rv in self.blueprint.observed.values()}
        given |= {rv: drawn[name] for name, rv in self.blueprint.free.items()}
        computed = self.tabulation.program.rows([graphs[name] for name in untabled], given)[0]
        drawn.update(zip(untabled, computed, strict=True))
        return {name: drawn[name].reshape(CHAINS, length, *shapes[name]) for name in graphs}

"""PyMC's own log density of a model as it was written, with which every engine is checked.

It shares nothing with the engines' restatements: no lifted numbers, other coordinates, tables or
machine code. It is not compiled either, as that would take longer than the fit.
"""

import copy
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise

from bayeslogic.backend.program import OUTSIDE, Program
from bayeslogic.backend.stability import stabilised
from bayeslogic.model.blueprint import Blueprint, Graphs
from bayeslogic.model.laws import laws
from bayeslogic.model.terms import data_of, natural_terms, stable_terms

type Values = Mapping[str, np.ndarray]

_HUGE = 1e300


class Reference:
    """``data`` replaces the values of some shared variables, such as a spectrum's events."""

    def __init__(self, blueprint: Blueprint, data: Mapping[Variable, np.ndarray] | None = None):
        self.blueprint = blueprint
        self._program = Program({**blueprint.shared, **(data or {})}, is_literal=True)
        self.terms = natural_terms(blueprint)

    @cached_property
    def stable_terms(self) -> Graphs:
        return stable_terms(self.blueprint, self.terms)

    def of(self, names: Collection[str]) -> Self:
        """The density that these terms make up."""
        part = copy.copy(self)
        part.terms = {name: self.terms[name] for name in names}
        vars(part).pop("stable_terms", None)
        return part

    def parts(self, values: Values, is_stable: bool = True) -> np.ndarray:
        """Rows of the log prior and the log joint density, with no Jacobians.

        A row is NaN if a term is, or an index is outside its table, and no term rules it out.
        The stabilising rewrites take most of the time, and seldom change anything.
        """
        terms, blueprint = self.stable_terms if is_stable else self.terms, self.blueprint
        prior = {
            n: t for n, t in terms.items() if n in blueprint.free or n in blueprint.constraints
        }
        first = self._total(prior, values)
        second = self._total({n: term for n, term in terms.items() if n not in prior}, values)
        return np.column_stack([first, added(np.column_stack([first, second]))])

    def undefined(self, values: Values) -> tuple[int, str] | None:
        """The first of some points at which the density has no value, and why.

        PyMC takes a parameter that is NaN for an invalid one, and so for zero density.
        """
        given, reasons, is_excluded = self._given(values), {}, np.zeros(1, bool)
        for name, term in self.stable_terms.items():
            graphs = [term, *self._parameters(name)]
            results, faults = self._program.rows(graphs, given)
            logs, *parameters = (each.reshape(len(each), -1) for each in results)
            is_lost = np.isnan(np.hstack([np.zeros((len(logs), 1)), *parameters])).any(axis=1)
            total = np.where(is_lost, np.nan, with_faults(added(logs), faults))
            reasons[f"an index in {name!r} lies outside its table"] = faults == OUTSIDE
            reasons[f"the log density of {name!r} is NaN"] = np.isnan(total)
            is_excluded = is_excluded | (total == -np.inf)
        for reason, holds in reasons.items():
            if (rows := np.flatnonzero(holds & ~is_excluded)).size:
                return int(rows[0]), reason
        return None

    def _parameters(self, name: str) -> list[TensorVariable]:
        if name not in self.blueprint.free and name not in self.blueprint.observed:
            return []
        own = list(laws(self.blueprint, name))
        inputs = [each for rv in own for each in rv.owner.inputs if each not in own]
        real = [each for each in inputs if "float" in getattr(each.type, "dtype", "")]
        return stabilised(real, [*self.blueprint.free.values(), *self.blueprint.observed.values()])

    def overflowing(self, before: Values, after: Values) -> str | None:
        """The term, if any, in which a number leaves the range of floats between close points."""
        for name, term in self.stable_terms.items():
            given = [self._given(before), self._given(after)]
            plan = self._program.plan([term], given[0])
            old, new = (self._program.trace(plan, each)[0] for each in given)
            for step in plan:
                if not isinstance(step.op, Elemwise):
                    continue
                size, reached = abs(1.0 * old[step.outputs[0]]), new[step.outputs[0]]
                is_huge, is_tiny = (size > _HUGE) & (size < np.inf), (size > 0) & (size < 1 / _HUGE)
                if np.any(is_huge & np.isinf(reached) | is_tiny & (reached == 0)):
                    return name
        return None

    def _total(self, terms: Graphs, values: Values) -> np.ndarray:
        n = len(next(iter(values.values()), [0]))
        logs, faults = self._program.rows(list(terms.values()), self._given(values))
        columns = [added(each.reshape(len(each), -1)) for each in logs]
        return with_faults(added(np.column_stack([np.zeros(n), *columns])), faults)

    def _given(self, values: Values) -> dict:
        free = {rv: values[name] for name, rv in self.blueprint.free.items()}
        return data_of(self.blueprint, self._program) | free


def added(logs: np.ndarray) -> np.ndarray:
    """The sum of each row. What one term rules out is impossible, whatever the others are."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where((logs == -np.inf).any(axis=1), -np.inf, logs.sum(axis=1))


def with_faults(logs: np.ndarray, faults: np.ndarray) -> np.ndarray:
    """PyMC gives an invalid parameter zero density. An index outside its table has none."""
    is_undefined = (faults == OUTSIDE) & (logs != -np.inf)
    return np.where(is_undefined, np.nan, np.where(faults, -np.inf, logs))

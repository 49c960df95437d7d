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

from bayeslogic.compiled.blueprint import Blueprint, Graphs
from bayeslogic.compiled.program import OUTSIDE, Program
from bayeslogic.compiled.terms import data_of, natural_terms, stable_terms

type Values = Mapping[str, np.ndarray]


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

    def undefined(self, values: Values) -> str | None:
        """What is wrong at the first of some points, if the density has no value there."""
        point = {name: each[:1] for name, each in values.items()}
        if not np.isnan(self.parts(point)[0, 1]):
            return None
        for name, term in self.stable_terms.items():
            [logs], faults = self._program.rows([term], self._given(point))
            if faults[0] == OUTSIDE:
                return f"an index in {name!r} lies outside its table"
            if np.isnan(logs).any():
                return f"the log density of {name!r} is NaN"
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

"""Discrete scalar variables, known by number. Some are functions of others."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslogic.discrete.elimination import Elimination, Factor, check_cells


@dataclass
class Scalars:
    """The number of states of each scalar, and the state of each defined scalar given its scope.

    Defined scalars hold partial results. They turn a sum or an "or" of fifty terms, whose table
    would have 2**50 cells, into a chain of small tables.
    """

    sizes: list[int] = field(default_factory=list)
    definitions: dict[int, Factor] = field(default_factory=dict)

    def add(self, size: int, count: int = 1) -> range:
        """New scalars, of ``size`` states each."""
        self.sizes += [size] * count
        return range(len(self.sizes) - count, len(self.sizes))

    def copy(self) -> "Scalars":
        """The same scalars, to which more can be added."""
        return Scalars(list(self.sizes), dict(self.definitions))

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        """The shape of a table."""
        return tuple(self.sizes[scalar] for scalar in scope)

    def states(self, scope: Iterable[int]) -> int:
        """The number of joint states."""
        return math.prod(self.shape(scope))

    def define(self, table: Factor) -> Factor:
        """The same quantity over one new scalar, which has a state for each distinct value."""
        values, codes = np.unique(table.values, return_inverse=True)
        check_cells(16 * values.size * codes.size, "a quantity with many possible values")
        [scalar] = self.add(values.size)
        self.definitions[scalar] = Factor(table.scope, codes.reshape(table.values.shape))
        return Factor((scalar,), values)

    def fold(self, function: Callable[..., np.ndarray], tables: Sequence[Factor]) -> Factor:
        """``function`` of the tables, two at a time, as a table over one new scalar."""
        result = self.define(tables[0])
        for table in tables[1:]:
            scope = joined([result, table])
            check_cells(self.states(scope), "a quantity that depends on many unknowns")
            result = self.define(Factor(scope, function(result.over(scope), table.over(scope))))
        return result

    def eliminate(
        self, factors: Sequence[Factor], asked: Iterable[tuple[int, ...]] = ()
    ) -> Elimination:
        """The distribution of ``factors``, ready to give the marginal of each scope ``asked``."""
        tables = [*factors, *(Factor(s, np.broadcast_to(0.0, self.shape(s))) for s in asked)]
        for scalar in self._defined_in(tables):
            scope, codes = self.definitions[scalar]
            holds = codes[..., None] == np.arange(self.sizes[scalar])
            tables.append(Factor((*scope, scalar), np.where(holds, 0.0, -np.inf)))
        return Elimination(tables)

    def draw(
        self, distribution: Elimination, n: int, rng: np.random.Generator
    ) -> dict[int, np.ndarray]:
        """The states of all scalars, defined ones too, in ``n`` independent draws."""
        states = distribution.draw(n, rng)
        for scalar, codes in self.definitions.items():
            states[scalar] = np.broadcast_to(codes.at(states), n)
        return states

    def _defined_in(self, tables: Sequence[Factor]) -> list[int]:
        needed = {scalar for table in tables for scalar in table.scope}
        for scalar in reversed(self.definitions):
            if scalar in needed:
                needed.update(self.definitions[scalar].scope)
        return [scalar for scalar in self.definitions if scalar in needed]


def joined(tables: Iterable[Factor]) -> tuple[int, ...]:
    """The scope that covers all the tables."""
    return tuple(sorted({scalar for table in tables for scalar in table.scope}))


def only_where(truth: Factor) -> Factor:
    """The factor that rules out the states in which ``truth`` is false."""
    return Factor(truth.scope, np.where(truth.values, 0.0, -np.inf))

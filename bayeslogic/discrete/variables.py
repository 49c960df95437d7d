"""Discrete unknowns with numbered states, some of which are defined by others."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslogic.discrete.elimination import Elimination, Table, check_cells


@dataclass
class Sites:
    """The number of states of each site, and the state of each defined site given its scope.

    Defined sites hold partial results. They turn a sum or an "or" of fifty terms, whose table
    would have 2**50 cells, into a chain of small tables.
    """

    sizes: list[int] = field(default_factory=list)
    definitions: dict[int, Table] = field(default_factory=dict)

    def add(self, size: int, count: int = 1) -> range:
        """New sites, of ``size`` states each."""
        self.sizes += [size] * count
        return range(len(self.sizes) - count, len(self.sizes))

    def copy(self) -> "Sites":
        """The same sites, to which more can be added."""
        return Sites(list(self.sizes), dict(self.definitions))

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        """The shape of a table."""
        return tuple(self.sizes[site] for site in scope)

    def states(self, scope: Iterable[int]) -> int:
        """The number of joint states."""
        return math.prod(self.shape(scope))

    def define(self, table: Table) -> Table:
        """The same quantity as a table over one new site, with a state for each distinct value."""
        values, codes = np.unique(table.values, return_inverse=True)
        check_cells(16 * values.size * codes.size, "a quantity with many possible values")
        [site] = self.add(values.size)
        self.definitions[site] = Table(table.scope, codes.reshape(table.values.shape))
        return Table((site,), values)

    def fold(self, function: Callable[..., np.ndarray], tables: Sequence[Table]) -> Table:
        """``function`` of the tables, two at a time, as a table over one new site."""
        result = self.define(tables[0])
        for table in tables[1:]:
            scope = joined([result, table])
            check_cells(self.states(scope), "a quantity that depends on many unknowns")
            result = self.define(Table(scope, function(result.over(scope), table.over(scope))))
        return result

    def eliminate(
        self, factors: Sequence[Table], asked: Iterable[tuple[int, ...]] = ()
    ) -> Elimination:
        """The distribution of ``factors``, ready to give the marginal of each scope ``asked``."""
        tables = [*factors, *(Table(s, np.broadcast_to(0.0, self.shape(s))) for s in asked)]
        for site in self._defined_in(tables):
            scope, codes = self.definitions[site]
            holds = codes[..., None] == np.arange(self.sizes[site])
            tables.append(Table((*scope, site), np.where(holds, 0.0, -np.inf)))
        return Elimination(tables)

    def draw(
        self, distribution: Elimination, n: int, rng: np.random.Generator
    ) -> dict[int, np.ndarray]:
        """The states of all sites, defined ones too, in ``n`` independent draws."""
        states = distribution.draw(n, rng)
        for site, codes in self.definitions.items():
            states[site] = np.broadcast_to(codes.at(states), n)
        return states

    def _defined_in(self, tables: Sequence[Table]) -> list[int]:
        needed = {site for table in tables for site in table.scope}
        for site in reversed(self.definitions):
            if site in needed:
                needed.update(self.definitions[site].scope)
        return [site for site in self.definitions if site in needed]


def joined(tables: Iterable[Table]) -> tuple[int, ...]:
    """The scope that covers all the tables."""
    return tuple(sorted({site for table in tables for site in table.scope}))


def only_where(truth: Table) -> Table:
    """The factor that rules out the states in which ``truth`` is false."""
    return Table(truth.scope, np.where(truth.values, 0.0, -np.inf))

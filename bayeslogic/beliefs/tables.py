"""An exact posterior over discrete unknowns, held as the tables that multiply to give it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayeslogic.beliefs.belief import Chance, Element, Statement
from bayeslogic.beliefs.connectives import split
from bayeslogic.beliefs.draws import Draws, pooled
from bayeslogic.discrete.elimination import Elimination, Factor
from bayeslogic.discrete.scalars import Scalars, joined, only_where
from bayeslogic.errors import InputError, TooLargeError

_MOST_STATES = 2**22
_FEW_STATES = 2**14
_SAMPLE = 200_000
_CHUNK = 2**22


class Tables:
    """An exact belief.

    ``factors`` are log weights over ``scalars``, and ``columns`` hold each variable's elements as
    tables of values. A variable that is too intricate for tables is known by its draws alone.
    """

    kind: ClassVar[str] = "tables"

    def __init__(
        self,
        scalars: Scalars,
        factors: Sequence[Factor],
        columns: Mapping[str, Sequence[Factor]],
        draws: Mapping[str, np.ndarray],
        distribution: Elimination | None = None,
    ) -> None:
        self._scalars, self._factors, self._columns = scalars, factors, columns
        self._sample = Draws(draws)
        self._shapes = {name: value.shape[2:] for name, value in draws.items()}
        self._marginals: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        if distribution is not None:
            self._distribution = distribution

    @cached_property
    def _distribution(self) -> Elimination:
        return self._scalars.eliminate(self._factors)

    @property
    def sampled(self) -> list[str]:
        """The variables that are known by their draws alone."""
        return [name for name in self._shapes if name not in self._columns]

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, each of the variable's shape."""
        if name not in self._columns:
            return self._sample.moments(name)
        means, sds = [], []
        with np.errstate(invalid="ignore"):
            for values, p in self._marginal(name):
                means.append(p @ values)
                sds.append(np.sqrt(p @ (values - means[-1]) ** 2))
        return np.reshape(means, self._shapes[name]), np.reshape(sds, self._shapes[name])

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        """Quantiles, of shape (len(probs), *shape): always values that the variable can take."""
        if name not in self._columns:
            return self._sample.quantiles(name, probs)
        columns = [discrete_quantiles(values, p, probs) for values, p in self._marginal(name)]
        return np.array(columns).T.reshape(len(probs), *self._shapes[name])

    def chance(self, statement: Statement, given: Statement | None) -> Chance | None:
        """P(statement | given): exact if tables allow it, and otherwise from exact draws."""
        elements = statement.elements | (given.elements if given else frozenset())
        if any(name not in self._columns for name, _ in elements):
            return self._from_draws(statement, given)
        scalars, factors = self._scalars.copy(), list(self._factors)
        try:
            if given is not None:
                conditioned = [*factors, only_where(self._truth(given, scalars, factors))]
                if scalars.eliminate(conditioned).log_total == -np.inf:
                    return None
                factors, given = conditioned, None
            truth = self._truth(statement, scalars, factors)
            logs = self._log_marginal(truth.scope, scalars, factors)
        except TooLargeError:
            return self._sampled(statement, given, scalars, factors)
        true, false = (float(np.exp(logs[side]).sum()) for side in (truth.values, ~truth.values))
        return Chance(true / (true + false), false / (true + false))

    def draws(self) -> Mapping[str, np.ndarray]:
        """Independent draws of every variable, of shape (chain, draw, *shape)."""
        return self._sample.draws()

    def to_dataset(self) -> xr.Dataset:
        """The tables, as flat arrays."""
        arrays = {
            "sizes": self._scalars.sizes,
            "defined": list(self._scalars.definitions),
            **_packed("definition", self._scalars.definitions.values()),
            **_packed("factor", self._factors),
            **_packed("column", (t for tables in self._columns.values() for t in tables)),
        }
        dataset = xr.Dataset({key: (f"{key}_index", np.asarray(a)) for key, a in arrays.items()})
        return dataset.assign(tabled=("tabled_index", np.array(list(self._columns), dtype=str)))

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, draws: Mapping[str, np.ndarray]) -> Self:
        """The inverse of ``to_dataset``."""
        scalars = Scalars(dataset["sizes"].values.astype(int).tolist())
        codes = (
            Factor(t.scope, t.values.astype(int)) for t in _unpacked("definition", dataset, scalars)
        )
        defined = dataset["defined"].values.astype(int).tolist()
        scalars.definitions.update(zip(defined, codes, strict=True))
        remaining = iter(_unpacked("column", dataset, scalars))
        columns = {
            name: [next(remaining) for _ in np.ndindex(draws[name].shape[2:])]
            for name in map(str, dataset["tabled"].values)
        }
        return cls(scalars, _unpacked("factor", dataset, scalars), columns, draws)

    def _marginal(self, name: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each element, its possible values and their probabilities."""
        if name not in self._marginals:
            scopes = {table.scope for table in self._columns[name]}
            distribution = self._covering(scopes, self._scalars, self._factors)
            p = {scope: np.exp(distribution.log_marginal(scope)) for scope in scopes}
            self._marginals[name] = [
                (values[p[scope] > 0].astype(float), p[scope][p[scope] > 0])
                for scope, values in self._columns[name]
            ]
        return self._marginals[name]

    def _covering(
        self, scopes: set[tuple[int, ...]], scalars: Scalars, factors: Sequence[Factor]
    ) -> Elimination:
        if len(factors) == len(self._factors) and all(map(self._distribution.covers, scopes)):
            return self._distribution
        return scalars.eliminate(factors, scopes)

    def _log_marginal(
        self, scope: tuple[int, ...], scalars: Scalars, factors: Sequence[Factor]
    ) -> np.ndarray:
        return self._covering({scope}, scalars, factors).log_marginal(scope)

    def _table(self, element: Element) -> Factor:
        name, index = element
        return self._columns[name][int(np.ravel_multi_index(index, self._shapes[name]))]

    def _truth(self, statement: Statement, scalars: Scalars, factors: Sequence[Factor]) -> Factor:
        """The table of a statement; a long one adds scalars for its partial results."""
        scope = joined(map(self._table, statement.elements))
        if scalars.states(scope) > _FEW_STATES and len(scope) > 2 and (parts := split(statement)):
            join, tables = parts[0], [self._truth(part, scalars, factors) for part in parts[1]]
            if len(tables) == 1:
                return Factor(tables[0].scope, join(tables[0].values))
            # Joining in the model's order keeps the elimination's tables small on a Markov chain.
            return scalars.fold(join, sorted(tables, key=lambda table: table.scope))
        if scalars.states(scope) > _MOST_STATES:
            raise TooLargeError("The proposition depends on too many states to list.")
        try:
            return self._listed(statement, scope, np.ones(scalars.shape(scope), bool))
        except InputError:
            # It need only make sense in the states that are possible.
            possible = self._log_marginal(scope, scalars, factors) > -np.inf
            return self._listed(statement, scope, np.asarray(possible))

    def _listed(self, statement: Statement, scope: tuple[int, ...], where: np.ndarray) -> Factor:
        states = dict(zip(scope, np.argwhere(where).T, strict=True))
        truth = np.zeros(where.shape, bool)
        truth[where] = self._ask(statement, states, int(where.sum()))
        return Factor(scope, truth)

    def _ask(self, statement: Statement, states: Mapping[int, np.ndarray], n: int) -> np.ndarray:
        elements, draws = statement.elements, self.draws()
        names = {name for name, _ in elements}
        size = max(_CHUNK // sum(math.prod(self._shapes[name]) for name in names), 1)
        truth = np.zeros(n, bool)
        for start in range(0, n, size):
            chunk = {scalar: state[start : start + size] for scalar, state in states.items()}
            count = min(size, n - start)
            values = {k: np.zeros((count, *self._shapes[k]), draws[k].dtype) for k in names}
            for name, index in elements:
                values[name].T[index[::-1]] = self._table((name, index)).at(chunk)
            truth[start : start + size] = statement(values)
        return truth

    def _sampled(
        self,
        statement: Statement,
        given: Statement | None,
        scalars: Scalars,
        factors: Sequence[Factor],
    ) -> Chance | None:
        """From fresh draws, under as much of the condition as ``factors`` already hold."""
        distribution = scalars.eliminate(factors)
        n = min(_SAMPLE, 250 * _SAMPLE // len(scalars.sizes))
        states = scalars.draw(distribution, n, np.random.default_rng(0))
        if given is not None:
            kept = self._ask(given, states, n)
            states = {scalar: state[kept] for scalar, state in states.items()}
            n = int(kept.sum())
        return _share(self._ask(statement, states, n))

    def _from_draws(self, statement: Statement, given: Statement | None) -> Chance | None:
        values = {name: pooled(value) for name, value in self.draws().items()}
        if given is not None:
            kept = given(values)
            values = {name: value[kept] for name, value in values.items()}
            if not kept.any():
                return _share(kept[kept])
        return _share(statement(values))


def _share(truth: np.ndarray) -> Chance:
    """The chance that independent draws give."""
    if not (n := truth.size):
        raise TooLargeError(
            "The condition involves too many unknowns for an exact answer, and no draw satisfies "
            "it: it is impossible or very rare. Put it in the model as a Constraint."
        )
    p = float(truth.mean())
    return Chance(p, 1 - p, max(math.sqrt(p * (1 - p) / n), 1 / n), 1 / n)


def discrete_quantiles(values: np.ndarray, p: np.ndarray, probs: ArrayLike) -> np.ndarray:
    """The smallest of ``values`` at which the probability so far reaches each of ``probs``."""
    order = np.argsort(values)
    levels, p = np.asarray(probs), p[order] / p.sum()
    # Each tail is added up from its own end, and rounding must not step past an exact tie.
    from_below = np.searchsorted(np.cumsum(p), levels * (1 - 1e-12))
    from_above = np.searchsorted(np.cumsum(p[::-1]), (1 - levels) * (1 + 1e-12), side="right")
    position = np.where(levels <= 0.5, from_below, p.size - 1 - from_above)
    return values[order][position.clip(0, p.size - 1)]


def _packed(role: str, tables: Iterable[Factor]) -> dict[str, np.ndarray]:
    tables = list(tables)
    return {
        f"{role}_ranks": np.array([len(table.scope) for table in tables], dtype=int),
        f"{role}_scopes": np.array(
            [scalar for table in tables for scalar in table.scope], dtype=int
        ),
        f"{role}_values": np.concatenate([[], *(table.values.ravel() for table in tables)]),
    }


def _unpacked(role: str, dataset: xr.Dataset, scalars: Scalars) -> list[Factor]:
    def pieces(part: str, lengths: Sequence[int] | np.ndarray) -> list[np.ndarray]:
        return np.split(dataset[f"{role}_{part}"].values, np.cumsum(lengths, dtype=int))[:-1]

    scopes = [tuple(each.tolist()) for each in pieces("scopes", dataset[f"{role}_ranks"].values)]
    values = pieces("values", [scalars.states(scope) for scope in scopes])
    return [Factor(s, v.reshape(scalars.shape(s))) for s, v in zip(scopes, values, strict=True)]

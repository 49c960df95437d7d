"""Variable elimination on tables of log weights: the total, every marginal, and exact draws."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from bayeslogic.errors import TooLargeError

MAX_CELLS = 2**25
"""The most numbers in all intermediate tables together; a few copies of them are held."""


class Table(NamedTuple):
    """An array with one axis for each site of ``scope``, which is in increasing order."""

    scope: tuple[int, ...]
    values: np.ndarray

    def over(self, scope: Sequence[int]) -> np.ndarray:
        """The values, arranged to broadcast against a table with a wider scope."""
        sizes = dict(zip(self.scope, self.values.shape, strict=True))
        return self.values.reshape([sizes.get(site, 1) for site in scope])

    def at(self, states: Mapping[int, np.ndarray]) -> np.ndarray:
        """The values at the given states of the sites."""
        return self.values[tuple(states[site] for site in self.scope)]


@dataclass
class _Bucket:
    """One site's turn: the product of all that mentions it, given the sites still to go."""

    site: int
    scope: tuple[int, ...]
    inbox: list[Table] = field(default_factory=list)
    conditional: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def rest(self) -> tuple[int, ...]:
        return tuple(site for site in self.scope if site != self.site)


class Elimination:
    """The distribution proportional to the exponential of a sum of tables.

    Summing out the sites one at a time leaves each one's distribution given the later ones.
    A second pass, backwards, turns those into marginals or draws. Both take a time proportional
    to the tables' sizes: linear in the length of a chain.
    """

    def __init__(self, factors: Sequence[Table]) -> None:
        sizes = {s: n for f in factors for s, n in zip(f.scope, f.values.shape, strict=True)}
        self._buckets = _buckets([factor.scope for factor in factors], sizes)
        self._turn = {bucket.site: turn for turn, bucket in enumerate(self._buckets)}
        self._constants: list[float] = []
        for factor in factors:
            self._deliver(factor)
        for bucket in self._buckets:
            self._sum_out(bucket)
        self.log_total = math.fsum(self._constants)
        """Minus infinity if no state is possible."""

    def covers(self, scope: tuple[int, ...]) -> bool:
        """Whether the sites share a table, as those of any one factor do."""
        if not all(site in self._turn for site in scope):
            return False
        return not scope or set(scope) <= set(self._buckets[self._first(scope)].scope)

    def log_marginal(self, scope: tuple[int, ...]) -> np.ndarray:
        """The joint log probabilities of sites that it ``covers``."""
        return _project(self._joints[self._first(scope)], scope) if scope else np.zeros(())

    def draw(self, n: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """The states of every site in ``n`` independent draws."""
        states: dict[int, np.ndarray] = {}
        for bucket in reversed(self._buckets):
            table = np.moveaxis(bucket.conditional, bucket.scope.index(bucket.site), -1)
            size = table.shape[-1]
            rows = Table(bucket.rest, np.arange(table.size // size).reshape(table.shape[:-1]))
            drawn = choose(
                np.exp(table).reshape(-1, size), np.broadcast_to(rows.at(states), n), rng
            )
            states[bucket.site] = drawn.astype(np.min_scalar_type(size))
        return states

    def _first(self, scope: tuple[int, ...]) -> int:
        return min(self._turn[site] for site in scope)

    def _deliver(self, table: Table) -> None:
        if table.scope:
            self._buckets[self._first(table.scope)].inbox.append(table)
        else:
            self._constants.append(float(table.values))

    def _sum_out(self, bucket: _Bucket) -> None:
        logs = reduce(np.add, (table.over(bucket.scope) for table in bucket.inbox))
        bucket.inbox = []
        axis = bucket.scope.index(bucket.site)
        total = _log_sum(logs, (axis,))
        bucket.conditional = logs - np.where(total > -np.inf, total, 0)
        self._deliver(Table(bucket.rest, total.squeeze(axis)))

    @cached_property
    def _joints(self) -> dict[int, Table]:
        joints: dict[int, Table] = {}
        for turn, bucket in reversed(list(enumerate(self._buckets))):
            joint = bucket.conditional
            if rest := bucket.rest:
                later = Table(rest, _project(joints[self._first(rest)], rest))
                joint = joint + later.over(bucket.scope)
            joints[turn] = Table(bucket.scope, joint)
        return joints


def choose(weights: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of ``rows``, a column drawn with the weights of that row."""
    cumulative = weights.cumsum(axis=1)
    target = rng.random(rows.shape) * cumulative[rows, -1]
    low, high = np.zeros(rows.shape, int), np.full(rows.shape, weights.shape[1] - 1)
    for _ in range((weights.shape[1] - 1).bit_length()):
        middle = (low + high) // 2
        is_above = cumulative[rows, middle] <= target
        low, high = np.where(is_above, middle + 1, low), np.where(is_above, high, middle)
    return high


def check_cells(cells: float, what: str) -> None:
    """Refuse tables past the limit, before they are made."""
    if cells > MAX_CELLS:
        raise TooLargeError(
            f"An exact answer needs more than {MAX_CELLS:,} numbers for {what}. Let each term "
            "depend on fewer unknowns, or let the method be chosen automatically."
        )


def _project(joint: Table, scope: tuple[int, ...]) -> np.ndarray:
    axes = tuple(i for i, site in enumerate(joint.scope) if site not in scope)
    return _log_sum(joint.values, axes).squeeze(axes) if axes else joint.values


def _log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    # SciPy's logsumexp takes ten times as long on the small tables of a chain.
    peak = logs.max(axes, keepdims=True)
    weights = np.exp(logs - np.where(peak > -np.inf, peak, 0))
    return peak + np.log(np.maximum(weights.sum(axes, keepdims=True), 1))


def _buckets(scopes: Sequence[tuple[int, ...]], sizes: Mapping[int, int]) -> list[_Bucket]:
    """An order of elimination: the cheaper of a greedy one and the order of declaration."""
    plans = [_ordered(scopes, sizes, greedy=True)]
    # Greed does badly on lattices, where a sweep is best.
    if plans[0][0] > 1000 * len(sizes):
        plans.append(_ordered(scopes, sizes, greedy=False))
    cells, buckets = min(plans, key=lambda plan: plan[0])
    check_cells(cells, "this densely connected model")
    return buckets


def _ordered(
    scopes: Iterable[tuple[int, ...]], sizes: Mapping[int, int], greedy: bool
) -> tuple[int, list[_Bucket]]:
    cliques: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for site in scope:
            cliques[site].update(scope)

    def cells(site: int) -> int:
        # A hub is never next, and counting its neighbours at every turn would take quadratic time.
        clique = cliques[site]
        return math.prod(sizes[s] for s in clique) if len(clique) <= 32 else MAX_CELLS + 1

    def priority(site: int) -> tuple[int, int, int]:
        clique = cliques[site]
        if not greedy or (cost := cells(site)) > MAX_CELLS:
            return MAX_CELLS, 0, site
        return sum(len(clique - cliques[other]) for other in clique), cost, site

    current = {site: priority(site) for site in cliques}
    queue = sorted(current.values())
    total, buckets = 0, []
    while queue and total <= MAX_CELLS:
        entry = heapq.heappop(queue)
        if current.get(site := entry[-1]) != entry:
            continue
        total += cells(site)
        buckets.append(_Bucket(site, tuple(sorted(cliques[site]))))
        others = cliques.pop(site) - {site}
        del current[site]
        for other in others:
            cliques[other] |= others
            cliques[other].discard(site)
        for other in others:
            current[other] = priority(other)
            heapq.heappush(queue, current[other])
    return total, buckets

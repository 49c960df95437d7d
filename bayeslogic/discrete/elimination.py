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


class Factor(NamedTuple):
    """An array with one axis for each scalar of ``scope``, which is in increasing order."""

    scope: tuple[int, ...]
    values: np.ndarray

    def over(self, scope: Sequence[int]) -> np.ndarray:
        """The values, arranged to broadcast against a table with a wider scope."""
        sizes = dict(zip(self.scope, self.values.shape, strict=True))
        return self.values.reshape([sizes.get(scalar, 1) for scalar in scope])

    def at(self, states: Mapping[int, np.ndarray]) -> np.ndarray:
        """The values at the given states of the scalars."""
        return self.values[tuple(states[scalar] for scalar in self.scope)]


@dataclass
class _Bucket:
    """The tables that mention one scalar, and its distribution given those eliminated later."""

    scalar: int
    scope: tuple[int, ...]
    inbox: list[Factor] = field(default_factory=list)
    conditional: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def rest(self) -> tuple[int, ...]:
        return tuple(scalar for scalar in self.scope if scalar != self.scalar)


class Elimination:
    """The distribution proportional to the exponential of a sum of tables.

    Summing out the scalars one at a time leaves each one's distribution given the later ones.
    A second pass, backwards, turns those into marginals or draws. Both take a time proportional
    to the tables' sizes: linear in the length of a chain.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        sizes = {s: n for f in factors for s, n in zip(f.scope, f.values.shape, strict=True)}
        self._buckets = _buckets([factor.scope for factor in factors], sizes)
        self._turn = {bucket.scalar: turn for turn, bucket in enumerate(self._buckets)}
        self._constants: list[float] = []
        for factor in factors:
            self._deliver(factor)
        for bucket in self._buckets:
            self._sum_out(bucket)
        self.log_total = math.fsum(self._constants)
        """Minus infinity if no state is possible."""

    def covers(self, scope: tuple[int, ...]) -> bool:
        """Whether the scalars share a table, as those of any one factor do."""
        if not all(scalar in self._turn for scalar in scope):
            return False
        return not scope or set(scope) <= set(self._buckets[self._first(scope)].scope)

    def log_marginal(self, scope: tuple[int, ...]) -> np.ndarray:
        """The joint log probabilities of scalars that it ``covers``."""
        return _project(self._joints[self._first(scope)], scope) if scope else np.zeros(())

    def draw(self, n: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """The states of every scalar in ``n`` independent draws."""
        states: dict[int, np.ndarray] = {}
        for bucket in reversed(self._buckets):
            table = np.moveaxis(bucket.conditional, bucket.scope.index(bucket.scalar), -1)
            size = table.shape[-1]
            rows = Factor(bucket.rest, np.arange(table.size // size).reshape(table.shape[:-1]))
            drawn = choose(
                np.exp(table).reshape(-1, size), np.broadcast_to(rows.at(states), n), rng
            )
            states[bucket.scalar] = drawn.astype(np.min_scalar_type(size))
        return states

    def _first(self, scope: tuple[int, ...]) -> int:
        return min(self._turn[scalar] for scalar in scope)

    def _deliver(self, table: Factor) -> None:
        if table.scope:
            self._buckets[self._first(table.scope)].inbox.append(table)
        else:
            self._constants.append(float(table.values))

    def _sum_out(self, bucket: _Bucket) -> None:
        logs = reduce(np.add, (table.over(bucket.scope) for table in bucket.inbox))
        bucket.inbox = []
        axis = bucket.scope.index(bucket.scalar)
        total = _log_sum(logs, (axis,))
        bucket.conditional = logs - np.where(total > -np.inf, total, 0)
        self._deliver(Factor(bucket.rest, total.squeeze(axis)))

    @cached_property
    def _joints(self) -> dict[int, Factor]:
        joints: dict[int, Factor] = {}
        for turn, bucket in reversed(list(enumerate(self._buckets))):
            joint = bucket.conditional
            if rest := bucket.rest:
                later = Factor(rest, _project(joints[self._first(rest)], rest))
                joint = joint + later.over(bucket.scope)
            joints[turn] = Factor(bucket.scope, joint)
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


def _project(joint: Factor, scope: tuple[int, ...]) -> np.ndarray:
    axes = tuple(i for i, scalar in enumerate(joint.scope) if scalar not in scope)
    return _log_sum(joint.values, axes).squeeze(axes) if axes else joint.values


def _log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    # SciPy's logsumexp takes ten times as long on the small tables of a chain.
    peak = logs.max(axes, keepdims=True)
    weights = np.exp(logs - np.where(peak > -np.inf, peak, 0))
    return peak + np.log(np.maximum(weights.sum(axes, keepdims=True), 1))


def _buckets(scopes: Sequence[tuple[int, ...]], sizes: Mapping[int, int]) -> list[_Bucket]:
    """An order of elimination: the cheaper of a greedy one and the order of declaration."""
    plans = [_ordered(scopes, sizes, greedy=True)]
    # The greedy (minimum fill) order does badly on lattices, where a sweep is best.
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
        for scalar in scope:
            cliques[scalar].update(scope)

    def cells(scalar: int) -> int:
        # A hub is never next, and counting its neighbours at every turn would take quadratic time.
        clique = cliques[scalar]
        return math.prod(sizes[s] for s in clique) if len(clique) <= 32 else MAX_CELLS + 1

    def priority(scalar: int) -> tuple[int, int, int]:
        clique = cliques[scalar]
        if not greedy or (cost := cells(scalar)) > MAX_CELLS:
            return MAX_CELLS, 0, scalar
        return sum(len(clique - cliques[other]) for other in clique), cost, scalar

    current = {scalar: priority(scalar) for scalar in cliques}
    queue = sorted(current.values())
    total, buckets = 0, []
    while queue and total <= MAX_CELLS:
        entry = heapq.heappop(queue)
        if current.get(scalar := entry[-1]) != entry:
            continue
        total += cells(scalar)
        buckets.append(_Bucket(scalar, tuple(sorted(cliques[scalar]))))
        others = cliques.pop(scalar) - {scalar}
        del current[scalar]
        for other in others:
            cliques[other] |= others
            cliques[other].discard(scalar)
        for other in others:
            current[other] = priority(other)
            heapq.heappush(queue, current[other])
    return total, buckets

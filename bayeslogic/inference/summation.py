"""How the sum over a mixed model's discrete unknowns is arranged.

A few scalars are shared, and all their joint states are listed. Given those, the others fall into
small independent groups or into a chain. Each group, or each link of the chain, is a block, and
all blocks go through their few states side by side.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp, softmax

from bayeslogic.discrete.elimination import choose
from bayeslogic.discrete.scalars import Scalars
from bayeslogic.errors import TooLargeError
from bayeslogic.model.dependence import Scope

MAX_ROWS = 2**14
FLOOR = -1e200
"""Stands for log 0, whose gradient would be NaN."""
UNDEFINED = -1e100
"""Stands for NaN. Added to ``FLOOR`` it vanishes, as the state is then impossible anyway."""


class Groups:
    """Independent groups of scalars."""

    def __init__(self, scalars: Scalars, groups: Sequence[Sequence[int]]) -> None:
        counts = np.array([scalars.states(group) for group in groups])
        self.rows, self.count = int(counts.max()), len(groups)
        self.blocks = {scalar: block for block, group in enumerate(groups) for scalar in group}
        self.is_used = np.arange(self.rows)[:, None] < counts
        self.states: dict[int, np.ndarray] = {}
        """The state of each scalar in each row."""
        for group, count in zip(groups, counts, strict=True):
            digits = np.unravel_index(np.arange(self.rows) % count, scalars.shape(group))
            self.states.update(zip(group, digits, strict=True))

    def total(self, logs: TensorVariable) -> TensorVariable:
        """The log of the sum over all states, from log weights of shape (shared, row, block)."""
        return pt.logsumexp(logs, axis=1).sum(axis=1)

    def draw(self, logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row for each block, from log weights of shape (draw, row, block)."""
        return pick(logs.swapaxes(1, 2), rng)


class Chain:
    """Scalars in a line. A row gives one state to the even scalars, and one to the odd ones."""

    def __init__(self, scalars: Scalars, order: Sequence[int]) -> None:
        sizes = np.array([*scalars.shape(order), 1])
        self._width = int(sizes.max())
        self.rows, self.count = self._width**2, len(order)
        self.blocks = {scalar: block for block, scalar in enumerate(order)}
        pairs = np.array(np.divmod(np.arange(self.rows), self._width))
        own, following = (pairs[(np.arange(self.count) + shift) % 2].T for shift in (0, 1))
        self.is_used = (own < sizes[:-1]) & (following < sizes[1:])
        self.states = {scalar: own[:, block] % sizes[block] for block, scalar in enumerate(order)}
        # The row of each block that holds each pair (own state, following state).
        self._links = np.argsort(own * self._width + following, axis=0).T

    def _matrices[T: (np.ndarray, TensorVariable)](self, logs: T) -> T:
        links = logs[:, self._links, np.arange(self.count)[:, None]]
        return links.reshape((-1, self.count, self._width, self._width))

    def total(self, logs: TensorVariable) -> TensorVariable:
        """The log of the sum over all states: a product of matrices, taken pair by pair."""
        links, count = self._matrices(logs), self.count
        while count > 1:
            left, right = links[:, 0 : count - 1 : 2], links[:, 1:count:2]
            products = pt.logsumexp(left[..., None] + right[:, :, None], axis=3)
            links = pt.concatenate([products, links[:, -1:]], axis=1) if count % 2 else products
            count = (count + 1) // 2
        return pt.logsumexp(links[:, 0, :, 0], axis=1)

    def draw(self, logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row for each block, from log weights of shape (draw, row, block)."""
        links = self._matrices(logs)
        for block in reversed(range(self.count - 1)):
            links[:, block] += logsumexp(links[:, block + 1], axis=2)[:, None]
        state, rows = pick(logsumexp(links[:, 0], axis=2), rng), []
        for block in range(self.count):
            following = pick(links[np.arange(len(links)), block, state], rng)
            rows.append(self._links[block, state * self._width + following])
            state = following
        return np.stack(rows, axis=1)


@dataclass(frozen=True)
class Summation:
    """The state of each shared scalar in each of ``count`` joint states, and the other scalars."""

    shared: Mapping[int, np.ndarray]
    count: int
    local: Groups | Chain


def arrange(scalars: Scalars, scopes: set[Scope]) -> Summation:
    """The arrangement with the fewest rows, among those that share the best-connected scalars."""
    options = list(_options(scalars, scopes))
    rows, shared, kind, parts = min(options, key=lambda option: option[0])
    if rows > MAX_ROWS:
        raise TooLargeError(
            f"The discrete unknowns are too entangled to sum out: it would take more than "
            f"{MAX_ROWS:,} joint states. Let each term depend on fewer of them."
        )
    count = scalars.states(shared)
    digits = np.unravel_index(np.arange(count), scalars.shape(shared)) if shared else ()
    return Summation(dict(zip(shared, digits, strict=True)), count, kind(scalars, parts))


def _options(scalars: Scalars, scopes: set[Scope]) -> Iterator[tuple[int, list[int], type, list]]:
    from scipy.cluster.hierarchy import DisjointSet

    shared: list[int] = []
    while (count := scalars.states(shared)) <= MAX_ROWS:
        linked = DisjointSet(sorted({scalar for scope in scopes for scalar in scope}))
        for first, *others in filter(None, scopes):
            for other in others:
                linked.merge(first, other)
        groups = [sorted(group) for group in linked.subsets()]
        yield count * max(map(scalars.states, groups)), shared, Groups, groups
        if len(groups) == len(linked):
            return
        if order := _line(scopes):
            yield count * max(scalars.shape(order)) ** 2, shared, Chain, order
        ties = Counter(scalar for scope in scopes if len(scope) > 1 for scalar in scope)
        hub = max(ties, key=lambda scalar: (ties[scalar], -scalar))
        shared, scopes = [*shared, hub], {scope - {hub} for scope in scopes}


def _line(scopes: set[Scope]) -> list[int] | None:
    """An order in which each scope is one scalar or two neighbours, if there is one."""
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for scalar in scope:
            neighbours[scalar] |= scope - {scalar}
    if max(map(len, neighbours.values())) > 2:
        return None
    order: dict[int, None] = {}
    for end in sorted(scalar for scalar, near in neighbours.items() if len(near) < 2):
        following = [end]
        while following := [scalar for scalar in following if scalar not in order]:
            order[following[0]] = None
            following = list(neighbours[following[0]])
    return list(order) if len(order) == len(neighbours) else None


def pick(logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position along the last axis, drawn with the given log weights."""
    rows = np.arange(math.prod(logs.shape[:-1])).reshape(logs.shape[:-1])
    return choose(softmax(logs, axis=-1).reshape(rows.size, -1), rows, rng)

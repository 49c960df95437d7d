"""Events reduced to a few moments in each cell, and the Gauss rules of those moments.

A Gauss rule of n weighted points sums any polynomial of degree below 2n just as the events do.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayeslogic.backend.native import compiled, inner
from bayeslogic.threads import in_slices

ORDER = 6
"""The points in a rule."""
_MOMENTS = 2 * ORDER
_GUIDE = 8192
# Fixed, so that the rounding of the sums does not depend on the number of cores.
_CHUNK = 1 << 17


@dataclass(frozen=True)
class Moments:
    """For each cell: sums of Chebyshev polynomials, and its distinct values while they are few.

    Moments of the same cells add, so data can be reduced in pieces.
    """

    sums: np.ndarray
    values: np.ndarray
    repeats: np.ndarray
    distinct: np.ndarray
    """How many distinct values; above ``ORDER`` once there are too many to list."""

    @classmethod
    def empty(cls, cells: int) -> "Moments":
        values, repeats = np.zeros((2, cells, ORDER))
        return cls(np.zeros((cells, _MOMENTS)), values, repeats, np.zeros(cells, np.int64))

    @classmethod
    def of(
        cls,
        events: np.ndarray,
        edges: np.ndarray,
        wanted: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Moments":
        """The moments of events that all lie within ``edges``, in one pass on all cores.

        Those of cells that are not ``wanted`` may be incomplete.
        """
        marks = np.linspace(edges[0], edges[-1], _GUIDE + 1)
        guide = np.clip(np.searchsorted(edges, marks, side="right") - 1, 0, len(edges) - 2)
        before = np.cumsum(np.append(0, np.ones(len(edges) - 1) if wanted is None else wanted))
        around = np.pad(guide, 1, mode="edge")
        is_needed = before[around[3:] + 1] > before[around[:-3]]
        chunk = max(_CHUNK, 256 * len(edges))

        def of_chunk(index: int) -> Moments:
            moments = cls.empty(len(edges) - 1)
            part = events[index * chunk :][:chunk].view()
            part.flags.writeable = False
            times = np.empty(0) if weights is None else weights[index * chunk :][:chunk]
            _accumulate(part, times, edges, guide, is_needed, moments.sums, *moments._listing)
            return moments

        count = 1 + len(events) // chunk
        parts = in_slices(lambda some: [of_chunk(i) for i in range(count)[some]], count)
        return reduce(cls.__add__, (each for part in parts for each in part))

    @property
    def _listing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values, self.repeats, self.distinct

    def __add__(self, other: "Moments") -> "Moments":
        total = Moments(self.sums + other.sums, *(each.copy() for each in self._listing))
        _merge(*total._listing, *other._listing)
        return total

    @property
    def is_listed(self) -> np.ndarray:
        return self.distinct <= ORDER

    def __getitem__(self, cells: np.ndarray) -> "Moments":
        return Moments(self.sums[cells], *(each[cells] for each in self._listing))

    def rules(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's points and weights: its own values if listed. Spare weights are 0."""
        points, weights = self.values.copy(), self.repeats.copy()
        full = ~self.is_listed
        points[full], weights[full] = _gauss(self.sums[full], lower[full], upper[full])
        return points, weights

    def is_uneven(self) -> np.ndarray:
        """Which cells show structure of their own, beyond a slope."""
        k, counts = np.arange(2, _MOMENTS), np.maximum(self.sums[:, :1], 1)
        # The means of the Chebyshev polynomials under a linear density.
        slope = 3 * self.sums[:, 1:2] / counts
        even, odd = k[::2], k[1::2]
        linear = np.empty((len(counts), len(k)))
        linear[:, ::2], linear[:, 1::2] = 1 / (1 - even**2), slope / (4 - odd**2)
        excess = abs(self.sums[:, 2:] / counts - linear)
        return ~self.is_listed & (excess > np.maximum(3.6 / np.sqrt(counts), 0.002)).any(axis=1)


def merged_rules(
    points: np.ndarray, weights: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One rule for each row of weighted points between ``lower`` and ``upper``."""
    order = np.argsort(weights == 0, axis=1, kind="stable")[:, :ORDER]
    few_points, few_weights = (np.take_along_axis(a, order, 1) for a in (points, weights))
    full = np.count_nonzero(weights, axis=1) > ORDER
    lower, upper = lower[full], upper[full]
    t = np.clip(2 * (points[full] - lower[:, None]) / (upper - lower)[:, None] - 1, -1, 1)
    sums = np.einsum(
        "np,npk->nk", weights[full], np.polynomial.chebyshev.chebvander(t, _MOMENTS - 1)
    )
    few_points[full], few_weights[full] = _gauss(sums, lower, upper)
    return few_points, few_weights


def _gauss(sums: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of the Jacobi matrix are the points (Golub and Welsch 1969)."""
    nodes, vectors = np.linalg.eigh(_jacobi(np.ascontiguousarray(sums)))
    points = lower[:, None] + (upper - lower)[:, None] * (np.clip(nodes, -1, 1) + 1) / 2
    return points, sums[:, :1] * vectors[:, 0, :] ** 2


@compiled
def _jacobi(sums: np.ndarray) -> np.ndarray:
    """Gautschi's modified Chebyshev algorithm. It stops early where the values are too few or too
    close for more points, which leaves the spare ones with no weight."""
    matrices = np.zeros((len(sums), ORDER, ORDER))
    table = np.zeros((ORDER + 1, _MOMENTS))
    for cell in range(len(sums)):
        for j in range(_MOMENTS):
            table[1, j] = sums[cell, j] / sums[cell, 0] * 0.5 ** max(j - 1, 0)
        alpha, beta = table[1, 1], 0.0
        matrices[cell, 0, 0] = alpha
        for k in range(1, ORDER):
            for j in range(k, _MOMENTS - k):
                known = (0.5 if j == 1 else 0.25) * table[k, j - 1] - beta * table[k - 1, j]
                table[k + 1, j] = table[k, j + 1] - alpha * table[k, j] + known
            if table[k + 1, k] < 1e-11:
                break
            alpha = table[k + 1, k + 1] / table[k + 1, k] - table[k, k] / table[k, k - 1]
            beta = table[k + 1, k] / table[k, k - 1]
            matrices[cell, k, k] = alpha
            matrices[cell, k, k - 1] = matrices[cell, k - 1, k] = np.sqrt(beta)
    return matrices


@compiled
def _accumulate(
    events: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    guide: np.ndarray,
    is_needed: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
    repeats: np.ndarray,
    distinct: np.ndarray,
) -> None:
    marks_per_unit = _GUIDE / (edges[-1] - edges[0])
    for i, x in enumerate(events):
        mark = min(int((x - edges[0]) * marks_per_unit), _GUIDE - 1)
        if not is_needed[mark]:
            continue
        cell = guide[mark]
        if not edges[cell] <= x < edges[cell + 1]:
            cell, last = guide[max(mark - 1, 0)], guide[min(mark + 2, _GUIDE)]
            while cell < last:
                middle = (cell + last + 1) // 2
                cell, last = (middle, last) if edges[middle] <= x else (cell, middle - 1)
        t = 2 * (x - edges[cell]) / (edges[cell + 1] - edges[cell]) - 1
        # Even and odd polynomials each follow a recurrence of their own, side by side.
        step, n = 4 * t * t - 2, weights[i] if len(weights) else 1.0
        even, odd, even_before, odd_before = n, n * t, n * step / 2, n * t
        for k in range(ORDER):
            sums[cell, 2 * k] += even
            sums[cell, 2 * k + 1] += odd
            even, even_before = step * even - even_before, even
            odd, odd_before = step * odd - odd_before, odd
        if distinct[cell] <= ORDER:
            _list(values, repeats, distinct, cell, x, n)


@inner
def _list(
    values: np.ndarray, repeats: np.ndarray, distinct: np.ndarray, cell: int, x: float, n: float
) -> None:
    place = 0
    while place < distinct[cell] and values[cell, place] != x:
        place += 1
    distinct[cell] = max(distinct[cell], place + 1)
    if place < ORDER:
        values[cell, place] = x
        repeats[cell, place] += n


@compiled
def _merge(
    values: np.ndarray,
    repeats: np.ndarray,
    distinct: np.ndarray,
    other_values: np.ndarray,
    other_repeats: np.ndarray,
    other_distinct: np.ndarray,
) -> None:
    for cell in range(len(distinct)):
        if other_distinct[cell] > ORDER:
            distinct[cell] = ORDER + 1
        for i in range(other_distinct[cell]):
            if distinct[cell] <= ORDER:
                _list(
                    values, repeats, distinct, cell, other_values[cell, i], other_repeats[cell, i]
                )

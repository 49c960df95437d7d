"""Permutations of the coordinates that leave a density as it is: interchangeable unknowns."""

import numpy as np

from bayeslogic.sampling.density import Density, log_density
from bayeslogic.sampling.modes import Mode
from bayeslogic.sampling.tuning import MOST_MODES

_BASE = 0.31
"""Any value will do that is no special case of a formula."""


def swaps_of(density: Density, probes: np.ndarray) -> list[np.ndarray]:
    """Permutations that are their own inverses and keep the likelihood at ``probes``.

    Every permutation fixes a point whose coordinates are all equal. So the gradient there has
    equal elements for any two coordinates that can be interchanged.
    """
    base, found = np.full(density.size, _BASE), list[np.ndarray]()
    slopes = density.gradients(base[None])[0, 2:]
    for i, is_tied in enumerate(np.triu(_are_close(slopes[:, None], slopes), 1)):
        if any(swap[i] > i for swap in found):
            continue
        for j in np.flatnonzero(is_tied)[:3]:
            swap = _completed(density, base, i, int(j))
            if keeps(density, swap, probes, 1):
                found.append(swap)
                break
    return found


def keeps(density: Density, swap: np.ndarray, probes: np.ndarray, part: int) -> bool:
    """Whether a swap keeps the prior (part 0) or the likelihood (part 1)."""
    return bool(
        _are_close(*(density.gradients(x)[:, part] for x in (probes, probes[:, swap]))).all()
    )


def _completed(density: Density, base: np.ndarray, i: int, j: int) -> np.ndarray:
    """The swap of two coordinates, with the further pairs whose gradients it exchanges."""
    swap, point, rng = np.arange(len(base)), base.copy(), np.random.default_rng(0)
    while True:
        swap[[i, j]], point[[i, j]] = (j, i), _BASE + rng.uniform(0.05, 0.5, 2) * (1, -1)
        before, after = density.gradients(np.array([point, point[swap]]))[:, 2:]
        is_open = (swap == np.arange(len(swap))) & ~_are_close(before, after)
        i = int(is_open.argmax())
        partners = np.flatnonzero(is_open & _are_close(before[i], after))
        if not len(partners):
            return swap
        j = int(partners[0])


def _are_close(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.isclose(a, b, rtol=1e-9, atol=0)


def with_images(modes: list[Mode], swaps: list[np.ndarray]) -> list[Mode]:
    """The modes and all that the swaps make of them, heaviest first."""
    listed: list[Mode] = []
    points = np.empty((MOST_MODES, len(modes[0].point)))
    waiting = modes[::-1]
    while waiting and len(listed) < MOST_MODES:
        mode = waiting.pop()
        if not np.any(mode.distances(points[: len(listed)]) < 0.7):
            points[len(listed)] = mode.point
            listed.append(mode)
            waiting += [Mode(mode.point[s], mode.log_density, mode.root[s], 2) for s in swaps]
    return listed


def labellings(swaps: list[np.ndarray], size: int) -> np.ndarray:
    """Every permutation that the swaps make, a row for each; the identity alone if over 24."""
    found = [tuple(range(size))]
    for order in found:
        found += {tuple(np.take(order, swap)) for swap in swaps} - set(found)
        if len(found) > 24:
            return np.array(found[:1])
    return np.array(sorted(found))


class Relabelled:
    """A density that goes on past a constraint on the order of interchangeable components.

    Otherwise one that is found first keeps its label, and bars the others from half of their range.
    """

    def __init__(self, density: Density, swaps: list[np.ndarray]) -> None:
        self._density, self.size, self.bounded = density, density.size, density.bounded
        self.orders = labellings(swaps, density.size)

    def gradients(self, points: np.ndarray) -> np.ndarray:
        return self.allowed(points)[1]

    def allowed(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point in the first labelling that has any density, and its row in its own."""
        moved, rows = points.copy(), self._density.gradients(points)
        for order in self.orders[1:]:
            if not len(barred := np.flatnonzero(log_density(rows) == -np.inf)):
                break
            moved[barred] = points[barred][:, order]
            rows[np.ix_(barred, [0, 1, *(2 + order)])] = self._density.gradients(moved[barred])
        return moved, rows

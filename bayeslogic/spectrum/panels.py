"""A binary tree of panels over the range, each with a Gauss rule that can stand for its events."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayeslogic.errors import TooLargeError
from bayeslogic.spectrum.moments import ORDER, Moments, merged_rules

type Measure = Callable[[np.ndarray, np.ndarray], Moments]
"""One pass over the events: the edges of cells, and which are wanted, to their moments."""

_FIRST_LEAVES = 512
_LEVELS_AT_ONCE = 4
MOST_LEAVES = 1 << 18


@dataclass(frozen=True)
class Panels:
    """Panel i has the children ``left[i]`` and ``left[i] + 1``, or is a leaf if that is -1."""

    lower: np.ndarray
    upper: np.ndarray
    depth: np.ndarray
    left: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    is_exact: np.ndarray
    """Whether a leaf's rule is its events themselves."""
    is_uneven: np.ndarray

    @classmethod
    def over(cls, breaks: np.ndarray, measure: Measure) -> "Panels":
        """One tree between each pair of ``breaks``, deep enough that its leaves look smooth."""
        n = len(breaks) - 1
        rules, flags = np.zeros((n, ORDER)), np.zeros(n, bool)
        panels = cls(
            breaks[:-1], breaks[1:], np.zeros(n, int), np.full(n, -1), rules, rules, flags, flags
        )
        longest = 1.4 * (breaks[-1] - breaks[0]) / _FIRST_LEAVES
        while (wide := (panels.left < 0) & (panels.widths > longest)).any():
            panels = panels._halved(wide)
        panels = panels._measured(measure, 0)
        # A Gauss rule misses structure between its nodes, so split where the events are uneven.
        while (uneven := panels.is_uneven & panels.can_divide).any():
            if len(panels.left) + (2 << _LEVELS_AT_ONCE) * uneven.sum() > MOST_LEAVES // 4:
                break
            panels = panels.deepened(uneven, measure)
        return panels

    @property
    def widths(self) -> np.ndarray:
        return self.upper - self.lower

    @property
    def can_divide(self) -> np.ndarray:
        has_digits = self.widths > 256 * np.spacing(np.maximum(abs(self.lower), abs(self.upper)))
        return (self.left < 0) & ~self.is_exact & has_digits & (self.depth < 60)

    def deepened(self, leaves: np.ndarray, measure: Measure) -> "Panels":
        """With these leaves divided, which takes another pass over the events."""
        if len(self.left) + (2 << _LEVELS_AT_ONCE) * leaves.sum() > 2 * MOST_LEAVES:
            raise TooLargeError(
                f"Compressing these events would take more than {MOST_LEAVES:,} panels, as the "
                "priors allow extremely narrow peaks. Bound the widths, narrow the range, or pass "
                "compress=False."
            )
        panels = self
        for _ in range(_LEVELS_AT_ONCE):
            known = len(panels.left)
            panels = panels._halved(leaves)
            leaves = np.arange(len(panels.left)) >= known
        return panels._measured(measure, len(self.left))

    def _halved(self, leaves: np.ndarray) -> "Panels":
        lower, upper, n = self.lower[leaves], self.upper[leaves], leaves.sum()
        left = self.left.copy()
        left[leaves] = len(left) + 2 * np.arange(n)
        middle = (lower + upper) / 2
        return replace(
            self,
            lower=np.append(self.lower, np.column_stack([lower, middle])),
            upper=np.append(self.upper, np.column_stack([middle, upper])),
            depth=np.append(self.depth, np.repeat(self.depth[leaves] + 1, 2)),
            left=np.append(left, np.full(2 * n, -1)),
        )

    def _measured(self, measure: Measure, known: int) -> "Panels":
        """With rules for the panels after the first ``known``."""
        leaves = np.flatnonzero(self.left < 0)
        leaves = leaves[np.argsort(self.lower[leaves])]
        edges = np.append(self.lower[leaves], self.upper[leaves[-1]])
        is_new, n = leaves >= known, len(self.left)
        new, moments = leaves[is_new], measure(edges, is_new)[is_new]
        points, weights = (np.resize(each, (n, ORDER)) for each in (self.points, self.weights))
        points[new], weights[new] = moments.rules(self.lower[new], self.upper[new])
        for parents in self.upwards():
            parents = parents[parents >= known]
            children = self.left[parents, None] + np.arange(2)
            x, w = (each[children].reshape(-1, 2 * ORDER) for each in (points, weights))
            bounds = self.lower[parents], self.upper[parents]
            points[parents], weights[parents] = merged_rules(x, w, *bounds)
        # Spare points are evaluated with the rest, so they must at least lie in the range.
        points = np.where(weights > 0, points, ((self.lower + self.upper) / 2)[:, None])
        is_exact, is_uneven = (np.resize(each, n) for each in (self.is_exact, self.is_uneven))
        is_exact[new], is_uneven[new] = moments.is_listed, moments.is_uneven()
        return replace(self, points=points, weights=weights, is_exact=is_exact, is_uneven=is_uneven)

    def upwards(self) -> list[np.ndarray]:
        """The panels that have children, level by level from the deepest."""
        levels = range(self.depth.max() - 1, -1, -1)
        return [np.flatnonzero((self.depth == level) & (self.left >= 0)) for level in levels]

    def frontier(self, split: np.ndarray) -> np.ndarray:
        """The panels that tile the range when those in ``split``, and all above them, are split."""
        split = self.with_ancestors(split) & (self.left >= 0)
        reached = self.depth == 0
        reached[self.left[split]] = reached[self.left[split] + 1] = True
        return np.flatnonzero(reached & ~split)

    def with_ancestors(self, chosen: np.ndarray) -> np.ndarray:
        chosen = chosen.copy()
        for parents in self.upwards():
            chosen[parents] |= chosen[self.left[parents]] | chosen[self.left[parents] + 1]
        return chosen

    def rule(self, panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points and weights of these panels."""
        used = self.weights[panels] > 0
        return self.points[panels][used], self.weights[panels][used]

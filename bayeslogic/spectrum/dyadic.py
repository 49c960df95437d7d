"""Panels of neighbouring bins or points, whose lengths are powers of two."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from bayeslogic.spectrum.compression import InputValues
from bayeslogic.spectrum.likelihood import BinInputs, PointInputs

ORDER = 8
"""The weighted bins or points that stand for a panel."""
_SHORTEST_PANEL = 32
_FIRST_PANELS = 4
LEAST_SIGMAS = 3.5
"""Of a narrow candidate that the search's histogram must show."""

type Splits = dict[int, np.ndarray]
"""By the length of the panels, longest first: which are left to their halves."""


class DyadicCompression(ABC):
    """What ``Compression`` is to events. The reference is the data themselves."""

    is_short = False
    inputs: BinInputs | PointInputs

    def __init__(self, edges: np.ndarray) -> None:
        self._edges, count = edges, len(edges) - 1
        levels = max(int(np.log2(count / _FIRST_PANELS / _SHORTEST_PANEL)), 0)
        sizes = [_SHORTEST_PANEL << level for level in range(levels, -1, -1)]
        self._split: Splits = {size: np.zeros(count // size, bool) for size in sizes}

    @abstractmethod
    def histogram(self, fewest_bins: int) -> InputValues:
        """A cheap likeness for the search, which is finer around each narrow candidate."""

    @abstractmethod
    def working(self) -> InputValues: ...

    @abstractmethod
    def _errors(self, logs_with: Callable[[InputValues, int], np.ndarray]) -> dict[int, np.ndarray]:
        """In nats, by the length of the panels, by probe and by panel."""

    def reference(self) -> InputValues:
        return {}

    def refine(self, logs_with: Callable[[InputValues, int], np.ndarray], tolerance: float) -> bool:
        errors, before = self._errors(logs_with), dict(self._split)
        for share in 0.3 ** np.arange(1, 20):
            for size, each in errors.items():
                self._split[size] = before[size] | (each.max(axis=0) > share * tolerance)
            total = sum(errors[size][:, used].sum(axis=1) for size, used in frontier(self._split))
            if np.max(total) <= tolerance:
                break
        return any((self._split[size] != each).any() for size, each in before.items())

    def resolve(self, lower: np.ndarray, upper: np.ndarray, longest: np.ndarray) -> bool:
        coarse = self._coarse(lower, upper, longest)
        changed = any((coarse[size] & ~split).any() for size, split in self._split.items())
        self._split = {size: split | coarse[size] for size, split in self._split.items()}
        return changed

    def _coarse(self, lower: np.ndarray, upper: np.ndarray, longest: np.ndarray) -> Splits:
        """The panels that meet one of some intervals, and are longer than it allows."""
        found = {}
        for size, split in self._split.items():
            ends = self._edges[::size][: len(split) + 1, None]
            is_near = (ends[:-1] < upper) & (ends[1:] > lower)
            found[size] = (is_near & (ends[1:] - ends[:-1] > longest)).any(axis=1)
        return found

    def refine_everywhere(self) -> None:
        for size, used in list(frontier(self._split)):
            self._split[size] |= used


def frontier(splits: Mapping[int, np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Which panels of each length are in use. What none covers stands for itself."""
    is_covered = np.zeros(0, bool)
    for size, split in splits.items():
        is_covered = np.pad(is_covered.repeat(2), (0, len(split) - 2 * len(is_covered)))
        yield size, ~is_covered & ~split
        is_covered = is_covered | ~split

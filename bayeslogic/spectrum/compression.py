"""Event compression: a few weighted points that give the likelihood of all the events.

The sum over events is the integral of a smooth function against their empirical measure, so a
Gauss rule of that measure can replace it. Which panels are fine enough depends on the function,
and so on the posterior: the rule is refined at the parameters that an engine asks about.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from pytensor.compile import SharedVariable

from bayeslogic.data import Events
from bayeslogic.spectrum.cells import Cells
from bayeslogic.spectrum.likelihood import CellInputs, EventInputs
from bayeslogic.spectrum.moments import Moments
from bayeslogic.spectrum.panels import Measure, Panels

type InputValues = dict[SharedVariable, np.ndarray]

FEWEST_EVENTS = 200
"""Fewer events cost no more than their rule would."""
_SHORT = 3000
_FIRST_PANELS = 8
_TELLING_SIGMAS = 3.0

_trees: WeakKeyDictionary[Events, dict[bytes, Panels]] = WeakKeyDictionary()


class Compression(ABC):
    """Three stand-ins for one spectrum's events: a histogram, a working rule and a reference.

    The reference is the leaves' rule. The working rule is always coarser, or else the events
    themselves, so that the difference between the two measures its error.
    """

    inputs: EventInputs | CellInputs
    is_short: bool

    def __init__(self, events: Events, breaks: np.ndarray, measure: Measure) -> None:
        self._intervals, self._measure = events.intervals, measure
        low, high = events.range
        breaks = np.union1d(events.intervals, breaks[(breaks > low) & (breaks < high)])
        # Rival models of the same events share the pass over them.
        known = _trees.setdefault(events, {})
        if breaks.tobytes() not in known:
            known[breaks.tobytes()] = Panels.over(breaks, self._measure)
        self._panels = known[breaks.tobytes()]
        self._length = high - low
        self._split = self._panels.widths > 1.4 * self._length / _FIRST_PANELS
        self._keep_reference_finer()

    @abstractmethod
    def histogram(self, fewest_bins: int) -> InputValues:
        """Bins that are narrow where the events show structure. It has no false peaks."""

    @abstractmethod
    def _input_values(self, points: np.ndarray, weights: np.ndarray) -> InputValues:
        """The inputs' values, for events at these points."""

    def _bins(self, fewest: int, counts: np.ndarray) -> np.ndarray:
        """The panels of the histogram, given the events in every panel."""
        panels = self._panels
        a, b = counts[panels.left], counts[panels.left + 1]
        is_telling = (panels.left >= 0) & (abs(a - b) > _TELLING_SIGMAS * np.sqrt(a + b))
        return panels.frontier(is_telling | (panels.widths > 1.4 * self._length / fewest))

    def working(self) -> InputValues:
        return self._input_values(*self._panels.rule(self._panels.frontier(self._split)))

    def reference(self) -> InputValues:
        return self._input_values(*self._panels.rule(self._panels.left < 0))

    def refine(self, logs_with: Callable[[InputValues, int], np.ndarray], tolerance: float) -> bool:
        """Split panels until their errors add up to less than ``tolerance``, if any need it.

        ``logs_with`` takes the inputs' values and their length. It gives the log intensity at their
        points, in a row for each set of parameters.
        """
        panels = self._panels
        used = panels.weights > 0
        logs = logs_with(
            self._input_values(panels.points[used], panels.weights[used]), int(used.sum())
        )
        terms = np.zeros((*used.shape, len(logs)))
        terms[used] = np.nan_to_num(logs.T, nan=-1e3, neginf=-1e3)
        sums = np.einsum("npj,np->nj", terms, panels.weights)
        truth = sums.copy()
        for parents in panels.upwards():
            truth[parents] = truth[panels.left[parents]] + truth[panels.left[parents] + 1]
        # Differences at the level of rounding are not the rule's fault, and splitting keeps them.
        errors = np.maximum(abs(sums - truth) - 2e-15 * abs(truth), 0)
        worst, before = errors.max(axis=1), self._split
        for share in 0.3 ** np.arange(1, 20):
            self._split = before | (worst > share * tolerance)
            if errors[panels.frontier(self._split)].sum(axis=0).max() <= tolerance:
                break
        changed = bool((self._split != before).any())
        # A rule nearly as long as the events saves little, and could go on failing its checks.
        count = np.count_nonzero(panels.weights[panels.frontier(self._split)])
        if 2 * count > panels.weights[panels.depth == 0].sum():
            self._split = panels.left >= 0
        self._keep_reference_finer()
        return changed

    def resolve(self, lower: np.ndarray, upper: np.ndarray, longest: np.ndarray) -> bool:
        """Split the panels that overlap each interval to ``longest``. Returns whether any were."""
        changed = False
        while True:
            panels = self._panels
            used = panels.frontier(self._split)
            is_near = (panels.lower[used, None] < upper) & (panels.upper[used, None] > lower)
            is_coarse = (is_near & (panels.widths[used, None] > longest)).any(axis=1)
            if not len(coarse := used[is_coarse & (panels.left[used] >= 0)]):
                return changed
            self._split[coarse], changed = True, True
            self._keep_reference_finer()

    def refine_everywhere(self) -> None:
        """Halve every working panel: for posteriors so diffuse that no few draws cover them."""
        self._split[self._panels.frontier(self._split)] = True
        self._keep_reference_finer()

    def _keep_reference_finer(self) -> None:
        panels = self._panels
        self._split &= panels.left >= 0
        in_use = np.zeros(len(panels.left), bool)
        in_use[panels.frontier(self._split)] = True
        if (unchecked := in_use & panels.can_divide).any():
            self._panels = panels.deepened(unchecked, self._measure)
            self._split = np.pad(self._split, (0, len(self._panels.left) - len(self._split)))


class PointCompression(Compression):
    """Of events that are points."""

    inputs: EventInputs

    def __init__(self, events: Events, inputs: EventInputs, breaks: np.ndarray) -> None:
        def measure(edges: np.ndarray, wanted: np.ndarray) -> Moments:
            return events.total(partial(Moments.of, edges=edges, wanted=wanted))

        super().__init__(events, breaks, measure)
        self.inputs, self.is_short = inputs, len(events) <= _SHORT and not events.is_streamed

    def histogram(self, fewest_bins: int) -> InputValues:
        panels, counts = self._panels, self._panels.weights.sum(axis=1)
        bins = self._bins(fewest_bins, counts)
        centres = (panels.lower[bins] + panels.upper[bins]) / 2
        seen = (np.searchsorted(self._intervals.ravel(), centres) % 2 == 1) | (counts[bins] > 0)
        # A bin's centre misses this much of an exponential with the bin's mean, less the noise.
        offsets = (panels.points[bins] - centres[:, None]) / panels.widths[bins, None]
        moments = np.sum(panels.weights[bins] * offsets, axis=1)
        missed = 6 * moments**2 / np.maximum(counts[bins], 1) - 0.5 * (counts[bins] > 0)
        share = 1 - (np.sqrt(2 * len(bins)) + 2 * max(missed.sum(), 0)) / max(
            counts[bins].sum(), 10
        )
        input_values = self._input_values(centres[seen], counts[bins][seen])
        input_values[self.inputs.widths] = panels.widths[bins][seen]
        return input_values | {self.inputs.least_share: np.array(max(share, 0.9))}

    def _input_values(self, points: np.ndarray, weights: np.ndarray) -> InputValues:
        inputs = self.inputs
        return {
            inputs.points: points,
            inputs.weights: weights,
            inputs.widths: np.zeros(len(points)),
        }


class CellCompression(Compression):
    """Of digitised events on one lattice: the mean over a cell is as smooth as the intensity."""

    inputs: CellInputs

    def __init__(
        self, events: Events, cells: Cells, inputs: CellInputs, breaks: np.ndarray
    ) -> None:
        super().__init__(events, breaks, partial(Moments.of, cells.centres, weights=cells.counts))
        self.inputs, self._cells, self.is_short = inputs, cells, len(cells.counts) <= _SHORT / 3

    def histogram(self, fewest_bins: int) -> InputValues:
        panels, below = self._panels, self._cells.below
        bins = self._bins(fewest_bins, below(panels.upper) - below(panels.lower))
        edges = np.concatenate(self._cells.aligned(panels.lower[bins]))
        counts = np.diff(below(edges))
        used = counts > 1e-3
        return self._of_cells(edges[:-1][used], edges[1:][used], counts[used])

    def _input_values(self, points: np.ndarray, weights: np.ndarray) -> InputValues:
        cells = self._cells
        halves = np.interp(points, cells.centres, cells.upper - cells.lower) / 2
        ends = np.clip([points - halves, points + halves], cells.lower[0], cells.upper[-1])
        return self._of_cells(ends[0], ends[1], weights)

    def _of_cells(self, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray) -> InputValues:
        contents = CellInputs.contents(self._cells, lower, upper, weights)
        return dict(zip(vars(self.inputs).values(), contents, strict=True))

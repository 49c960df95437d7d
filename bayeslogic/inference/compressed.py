"""A density whose long spectra are compressed, and which is refined wherever it is found to err."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial

import numpy as np

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.errors import ConvergenceError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.spectrum.bin_compression import FEWEST_BINS, BinCompression
from bayeslogic.spectrum.compression import (
    FEWEST_EVENTS,
    CellCompression,
    Compression,
    InputValues,
    PointCompression,
)
from bayeslogic.spectrum.dyadic import DyadicCompression
from bayeslogic.spectrum.graphs import PEAKS
from bayeslogic.spectrum.likelihood import BinInputs, CellInputs, EventInputs, PointInputs
from bayeslogic.spectrum.measurement_compression import FEWEST_POINTS, MeasurementCompression
from bayeslogic.spectrum.rounding import cells_of
from bayeslogic.spectrum.spectrum import spectra_of

type Compressions = Mapping[str, Compression | DyadicCompression]

TOLERANCE = 1e-3
"""The largest error, in nats, that compression may make in the log likelihood of a draw."""
# Tighter while the rule is being built, so that fresh draws pass the final check.
_WORKING_TOLERANCE = TOLERANCE / 5
_MOST_PROBES, _MOST_CHECKED = 96, 320
_MOST_PANELS_ACROSS = 400
_PROBED_NUMBERS = 100_000


def compressions_of(blueprint: Blueprint) -> Compressions:
    """One for each spectrum that is long enough to gain by it."""
    found: dict[str, Compression | DyadicCompression] = {}
    for name, spectrum in spectra_of(blueprint).items():
        match spectrum.data, spectrum.inputs:
            case Events() as data, EventInputs() as inputs:
                if len(data) > FEWEST_EVENTS or data.is_streamed:
                    found[name] = PointCompression(data, inputs, spectrum.intensity.breaks)
            case Events() as data, CellInputs() as inputs:
                if (cells := cells_of(data)) and len(cells.counts) > FEWEST_EVENTS:
                    found[name] = CellCompression(data, cells, inputs, spectrum.intensity.breaks)
            case Counts() as data, BinInputs() as inputs if len(data) > FEWEST_BINS:
                found[name] = BinCompression(data, inputs)
            case Measurements() as data, PointInputs() as inputs if len(data) > FEWEST_POINTS:
                found[name] = MeasurementCompression(data, inputs)
    return found


def merged(parts: Iterable[InputValues]) -> InputValues:
    return {shared: values for part in parts for shared, values in part.items()}


def peaks(density: Density, spectrum: str, points: np.ndarray) -> np.ndarray:
    """(yield, position, width), by point and by peak; none for a spectrum with many peaks."""
    if PEAKS + spectrum not in density.auxiliaries:
        return np.empty((len(points), 0, 3))
    return density.auxiliary(PEAKS + spectrum, points).reshape(len(points), -1, 3)


class Compressed:
    """``exact`` with working rules in place of its data, and the finer ones that check them."""

    def __init__(self, exact: Density, compressions: Compressions) -> None:
        self.exact, self.compressions = exact, compressions

    @cached_property
    def working(self) -> Density:
        rules = merged(each.working() for each in self.compressions.values())
        density = self.exact.with_data(rules)
        return density.checked_by(self.reference) if self.compressions else density

    @cached_property
    def reference(self) -> Density:
        return self.exact.with_data(merged(each.reference() for each in self.compressions.values()))

    def _outdate(self) -> None:
        vars(self).pop("working", None)
        vars(self).pop("reference", None)

    def errors(self, points: np.ndarray) -> np.ndarray:
        """Of the log likelihood before this call, which may refine the rules to measure them."""
        if not self.compressions:
            return np.zeros(len(points))
        used, before = self.working.gradients(points)[:, 1], self.reference
        errors = abs(_difference(used, before.gradients(points)[:, 1]))
        # The two rules also agree where a peak hides between the points of both.
        for name in self.compressions if (agrees := errors <= TOLERANCE).any() else ():
            _, positions, widths = peaks(self.exact, name, points[agrees]).reshape(-1, 3).T
            self._resolve(name, positions - 3 * widths, positions + 3 * widths, 64 * widths)
        if self.reference is before:
            return errors
        return abs(_difference(used, self.reference.gradients(points)[:, 1]))

    def excess(self, points: np.ndarray) -> np.ndarray:
        if not self.compressions:
            return np.zeros(len(points))
        used, truth = (each.gradients(points)[:, 1] for each in (self.working, self.reference))
        return _difference(used, truth)

    def refine(self, points: np.ndarray) -> bool:
        """Make the working rule accurate at ``points``. Returns whether that changed it."""
        if not self.compressions or not len(points):
            return False
        probes = points[np.unique(np.linspace(0, len(points) - 1, _MOST_PROBES).astype(int))]
        for rounds in range(40):
            before, errors = self.working, self.errors(probes)
            wrong = probes[np.argsort(-errors)[: np.sum(errors > _WORKING_TOLERANCE)]]
            if not len(wrong) or (self.working is before and not self._split(wrong)):
                return rounds > 0
        raise ConvergenceError("the compressed data did not converge; pass compress=False")

    def refine_around(self, draws: np.ndarray) -> bool:
        changed, others = self.refine(draws[:_MOST_PROBES]), draws[_MOST_PROBES:][:_MOST_CHECKED]
        if not len(others) or not (is_wrong := self.errors(others) > TOLERANCE).any():
            return changed
        # Draws that still fail have narrow peaks, and the next such may lie anywhere that any do.
        for name in self.compressions:
            _, positions, widths = peaks(self.exact, name, others).transpose(2, 0, 1)
            lower, upper = positions.min(axis=0), positions.max(axis=0)
            longest = 2 * np.quantile(widths[is_wrong], 0.25, axis=0)
            self._resolve(
                name, lower, upper, np.maximum(longest, (upper - lower) / _MOST_PANELS_ACROSS)
            )
        self.refine(others[is_wrong])
        return True

    def refine_everywhere(self) -> None:
        for each in self.compressions.values():
            each.refine_everywhere()
        self._outdate()

    def _resolve(self, name: str, *intervals: np.ndarray) -> None:
        if self.compressions[name].resolve(*intervals):
            self._outdate()

    def _split(self, worst_first: np.ndarray) -> bool:
        def logs_with(name: str, input_values: InputValues, length: int) -> np.ndarray:
            some = worst_first[: max(_PROBED_NUMBERS // length, 4)]
            return self.exact.with_data(input_values).auxiliary(name, some)

        tolerance, pairs = (
            _WORKING_TOLERANCE / 4 / len(self.compressions),
            self.compressions.items(),
        )
        changes = [each.refine(partial(logs_with, name), tolerance) for name, each in pairs]
        self._outdate()
        return any(changes)


def _difference(used: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Zero where neither is finite, and infinite where only one is."""
    both = np.isfinite(used) & np.isfinite(truth)
    difference = np.where(np.isfinite(used), np.inf, np.where(np.isfinite(truth), -np.inf, 0.0))
    difference[both] = used[both] - truth[both]
    return difference

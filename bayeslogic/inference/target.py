"""A model as the engines see it: compiled, with its events compressed and the error checked."""

import copy
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bayeslogic.compiled import prior
from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.density import Density
from bayeslogic.compiled.native import Bound
from bayeslogic.engines.climb import climb
from bayeslogic.errors import ConvergenceError
from bayeslogic.spectrum.compression import FEWEST_EVENTS, Compression, Filling
from bayeslogic.spectrum.data import Counts, Events
from bayeslogic.spectrum.merging import fewer_bins
from bayeslogic.spectrum.spectrum import PEAKS, require_events, spectra_of

COMPRESSION_TOLERANCE = 1e-3
"""The largest error, in nats, that compression may make in the log likelihood of a draw."""
# Tighter while the rule is being built, so that fresh draws pass the final check.
_WORKING_TOLERANCE = COMPRESSION_TOLERANCE / 5
_QUICK_BINS, _FINE_BINS = 64, 512
_MOST_PROBES, _MOST_CHECKED = 96, 320
_MOST_ACROSS = 400
_PROBED_NUMBERS = 100_000


class Target:
    """The joint density of a blueprint's continuous unknowns, in unconstrained coordinates.

    ``values`` and ``gradients`` evaluate batches of points; ``density.expand`` turns them into
    named variables. See ``engines.target`` for the rest.
    """

    def __init__(self, blueprint: Blueprint, compress: bool = True) -> None:
        if not compress:
            require_events(blueprint, "compress=False")
        self.blueprint = blueprint
        self._compressions = {
            name: Compression(each.data, each.slots, each.intensity.breaks)
            for name, each in spectra_of(blueprint).items()
            if each.slots
            and isinstance(each.data, Events)
            and (len(each.data) > FEWEST_EVENTS or each.data.is_streamed)
        }
        self._merged_bins = _merged(
            fewer_bins(each.data, each.bins)
            for each in spectra_of(blueprint).values()
            if each.bins and isinstance(each.data, Counts)
        )
        slots = [v for each in self._compressions.values() for v in vars(each.slots).values()]
        self._base = Density(blueprint, [*slots, *self._merged_bins])
        self.size = self._base.size
        # Even exact likelihoods are searched on a histogram, which is quick and cannot mislead.
        self._binnings = self._compressions
        self._histograms = _merged(each.histogram(_QUICK_BINS) for each in self._binnings.values())
        if not compress:
            self._compressions = {}
        self._may_compress = bool(self._compressions)
        self._standardised: Target | None = None

    def thorough(self) -> "Target":
        """The same posterior, for when no one peak stands out and every small bump may count."""
        # Short lists of events cost less as they are than a rule that is fine everywhere.
        long = [name for name, each in self._binnings.items() if not each.is_short]
        return self._variant(
            _binnings={},
            _histograms=_merged(self._binnings[name].histogram(_FINE_BINS) for name in long),
            _compressions={name: each for name, each in self._compressions.items() if name in long},
        )

    @property
    def is_quick(self) -> bool:
        """Whether ``thorough`` would differ."""
        return bool(self._binnings)

    def _variant(self, **changes: object) -> "Target":
        other = copy.copy(self)
        vars(other).update(changes)
        other._forget("density", "reference", "rough")
        return other

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    @cached_property
    def density(self) -> Density:
        return self._base.with_data(_merged(c.working() for c in self._compressions.values()))

    @cached_property
    def reference(self) -> Density:
        return self._base.with_data(_merged(c.reference() for c in self._compressions.values()))

    @cached_property
    def rough(self) -> "Target":
        if not (stand_ins := self._histograms | self._merged_bins):
            return self
        base = self._base.with_data(stand_ins)
        return self._variant(_base=base, _histograms={}, _merged_bins={}, _compressions={})

    @property
    def values(self) -> Bound:
        return self.density.values

    @property
    def gradients(self) -> Bound:
        return self.density.gradients

    @cached_property
    def _is_normalised(self) -> bool:
        return prior.is_normalised(self.blueprint)

    def draw_prior(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        points, faithful = self._base.draw_prior(n, rng)
        return points, faithful and self._is_normalised

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return self._base.start(rng)

    def centred(self, where: np.ndarray) -> "Target":
        """The same posterior, with these coordinates of its funnels left centred."""
        return self._variant(_base=self._base.with_centred(where), _standardised=self)

    def approach(self, starts: np.ndarray) -> np.ndarray:
        # Centred, a funnel's neck is infinitely high, and would swallow a climb from afar.
        if self._standardised is None:
            return starts
        other = self._standardised.rough
        points = other.density.locate(self.density.unknowns(starts))
        points, _ = climb(other.gradients, points, np.maximum(points.std(axis=0), 1e-300))
        return self.density.locate(other.density.unknowns(points))

    def compression_error(self, points: np.ndarray) -> float | None:
        """The largest error of the log likelihood at ``points``; None with nothing to compress."""
        if self._compressions:
            return float(self._errors(points).max())
        return 0.0 if self._may_compress else None

    def _errors(self, points: np.ndarray) -> np.ndarray:
        """The errors before this call, which may refine the rules in order to measure them."""
        used = self.density.gradients(points)[:, 1]
        before = self.reference
        errors = abs(_difference(used, before.gradients(points)[:, 1]))
        # The two rules also agree where a peak hides between the points of both.
        if (agrees := errors <= COMPRESSION_TOLERANCE).any():
            self._resolve_peaks(points[agrees])
        if self.reference is before:
            return errors
        return abs(_difference(used, self.reference.gradients(points)[:, 1]))

    def overstatement(self, points: np.ndarray) -> np.ndarray:
        if not self._compressions:
            return np.zeros(len(points))
        used, truth = (each.values(points)[:, 1] for each in (self.density, self.reference))
        return np.maximum(_difference(used, truth), 0)

    def peaks(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """For each spectrum with few peaks: (yield, position, width), by point and by peak."""
        names = [
            name for name in spectra_of(self.blueprint) if PEAKS + name in self.blueprint.gauges
        ]
        return {
            name: self._base.gauge(PEAKS + name, points).reshape(len(points), -1, 3)
            for name in names
        }

    def _resolve_peaks(self, points: np.ndarray) -> None:
        for name, table in self.peaks(points).items():
            _, positions, widths = table.reshape(-1, 3).T
            self._resolve(name, positions - 3 * widths, positions + 3 * widths, 64 * widths)

    def _resolve(self, name: str, *intervals: np.ndarray) -> None:
        if name in self._compressions and self._compressions[name].resolve(*intervals):
            self._forget("density", "reference")

    def sharpen(self, points: np.ndarray) -> bool:
        if not self._compressions:
            return False
        probes = points[np.unique(np.linspace(0, len(points) - 1, _MOST_PROBES).astype(int))]
        for rounds in range(40):
            before, errors = self.density, self._errors(probes)
            if errors.max() <= _WORKING_TOLERANCE:
                return rounds > 0
            if self.density is before and not self._refine(probes, errors):
                return rounds > 0
            self._forget("density", "reference")
        raise ConvergenceError("the compressed events did not converge; pass compress=False")

    def sharpen_around(self, draws: np.ndarray) -> bool:
        if not self._compressions:
            return False
        changed, others = self.sharpen(draws[:_MOST_PROBES]), draws[_MOST_PROBES:][:_MOST_CHECKED]
        if not len(others) or not (is_wrong := self._errors(others) > COMPRESSION_TOLERANCE).any():
            return changed
        # Draws that still fail have narrow peaks, and the next such may lie anywhere that any do.
        for name, table in self.peaks(others).items():
            _, positions, widths = table.transpose(2, 0, 1)
            lower, upper = positions.min(axis=0), positions.max(axis=0)
            longest = 2 * np.quantile(widths[is_wrong], 0.25, axis=0)
            self._resolve(name, lower, upper, np.maximum(longest, (upper - lower) / _MOST_ACROSS))
        self.sharpen(others[is_wrong])
        return True

    def _refine(self, probes: np.ndarray, errors: np.ndarray) -> bool:
        changed = False
        for name, compression in self._compressions.items():

            def log_intensity(x: np.ndarray, name: str = name) -> np.ndarray:
                count = np.clip(_PROBED_NUMBERS // len(x), 4, np.sum(errors > _WORKING_TOLERANCE))
                at_x = self.density.with_data({self._compressions[name].slots.points: x})
                return at_x.gauge(name, probes[np.argsort(-errors)[:count]])

            tolerance = _WORKING_TOLERANCE / 4 / len(self._compressions)
            changed |= compression.refine(log_intensity, tolerance)
        return changed

    def sharpen_everywhere(self) -> None:
        for compression in self._compressions.values():
            compression.refine_everywhere()
        self._forget("density", "reference")


def _merged(fillings: Iterable[Filling]) -> Filling:
    return {slot: values for filling in fillings for slot, values in filling.items()}


def _difference(used: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Zero where neither is finite, and infinite where only one is."""
    both = np.isfinite(used) & np.isfinite(truth)
    difference = np.where(np.isfinite(used), np.inf, np.where(np.isfinite(truth), -np.inf, 0.0))
    difference[both] = used[both] - truth[both]
    return difference

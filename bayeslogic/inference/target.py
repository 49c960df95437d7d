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
from bayeslogic.spectrum.data import Events
from bayeslogic.spectrum.spectrum import require_events, spectra_of

COMPRESSION_TOLERANCE = 1e-3
"""The largest error, in nats, that compression may make in the log likelihood of a draw."""
# Tighter while the rule is being built, so that fresh draws pass the final check.
_WORKING_TOLERANCE = COMPRESSION_TOLERANCE / 5
_QUICK_BINS, _FINE_BINS = 64, 512
_MOST_PROBES = 96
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
        slots = [each.slots for each in self._compressions.values()]
        self._base = Density(blueprint, [v for s in slots for v in (s.points, s.weights, s.widths)])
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
        if not self._histograms:
            return self
        base = self._base.with_data(self._histograms)
        return self._variant(_base=base, _histograms={}, _compressions={})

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
        used, truth = (each.gradients(points)[:, 1] for each in (self.density, self.reference))
        both = np.isfinite(used) & np.isfinite(truth)
        errors = np.where(np.isfinite(used) | np.isfinite(truth), np.inf, 0.0)
        errors[both] = abs(used[both] - truth[both])
        return errors

    def sharpen(self, points: np.ndarray) -> bool:
        if not self._compressions:
            return False
        probes = points[np.unique(np.linspace(0, len(points) - 1, _MOST_PROBES).astype(int))]
        changed = False
        for _ in range(40):
            errors = self._errors(probes)
            if errors.max() <= _WORKING_TOLERANCE or not self._refine(probes, errors):
                return changed
            changed = True
            self._forget("density", "reference")
        raise ConvergenceError("the compressed events did not converge; pass compress=False")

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

    def resolve(self, spectrum: str, positions: np.ndarray, widths: np.ndarray) -> None:
        """Make a spectrum's compressed events fine enough for peaks that no point has shown yet."""
        if spectrum in self._compressions:
            self._compressions[spectrum].resolve(positions, widths)
            self._forget("density", "reference")

    def sharpen_everywhere(self) -> None:
        for compression in self._compressions.values():
            compression.refine_everywhere()
        self._forget("density", "reference")


def _merged(fillings: Iterable[Filling]) -> Filling:
    return {slot: values for filling in fillings for slot, values in filling.items()}

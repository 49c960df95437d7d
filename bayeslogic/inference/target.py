"""A model as the engines see it: compiled, compressed, and with a cheap likeness for searching."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeslogic.backend.native import Bound
from bayeslogic.engines.climb import climb
from bayeslogic.inference.compressed import Compressed, Compressions, compressions_of, merged
from bayeslogic.model import prior
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.spectrum.spectrum import require_events

_QUICK_BINS, _FINE_BINS = 64, 512


@dataclass(frozen=True)
class Target:
    """The joint density of a blueprint's continuous unknowns, in unconstrained coordinates.

    ``values`` and ``gradients`` evaluate batches of points; ``density.expand`` turns them into
    named variables. See ``engines.target`` for the rest.
    """

    blueprint: Blueprint
    compressed: Compressed
    may_compress: bool = False
    binned: Compressions = field(default_factory=dict)
    """The spectra that ``rough`` takes as histograms, of at least ``bins`` bins."""
    bins: int = _QUICK_BINS
    standardised: "Target | None" = None

    @classmethod
    def of(cls, blueprint: Blueprint, compress: bool = True, is_literal: bool = False) -> "Target":
        if not compress:
            require_events(blueprint, "compress=False")
        found = compressions_of(blueprint)
        inputs = [v for each in found.values() for v in vars(each.inputs).values()]
        exact = Density(blueprint, inputs, is_literal)
        used = found if compress else {}
        # Even exact likelihoods are searched on a histogram, which is quick and cannot mislead.
        return cls(blueprint, Compressed(exact, used), bool(used), binned=found)

    @property
    def is_quick(self) -> bool:
        """Whether ``thorough`` would differ."""
        return bool(self.binned) and self.bins < _FINE_BINS

    def thorough(self) -> "Target":
        """The same posterior, for when no one peak stands out and every small bump may count."""
        # Short lists of events cost less as they are than a rule that is fine everywhere.
        long = {name: each for name, each in self.binned.items() if not each.is_short}
        compressed = Compressed(self.compressed.exact, long if self.may_compress else {})
        return replace(self, compressed=compressed, binned=long, bins=_FINE_BINS)

    @cached_property
    def rough(self) -> "Target":
        if not self.binned:
            return self
        histograms = merged(each.histogram(self.bins) for each in self.binned.values())
        compressed = Compressed(self.compressed.exact.with_data(histograms), {})
        return replace(self, compressed=compressed, binned={})

    def centred(self, where: np.ndarray) -> "Target":
        """The same posterior, with these coordinates of its funnels left centred."""
        exact, compressions = (
            self.compressed.exact.with_centred(where),
            self.compressed.compressions,
        )
        return replace(self, compressed=Compressed(exact, compressions), standardised=self)

    @property
    def density(self) -> Density:
        return self.compressed.working

    @property
    def size(self) -> int:
        return self.compressed.exact.size

    @property
    def values(self) -> Bound:
        return self.density.values

    @property
    def gradients(self) -> Bound:
        return self.density.gradients

    @cached_property
    def _is_normalised(self) -> bool:
        return prior.is_declared_normalised(self.blueprint)

    def draw_prior(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        points, faithful = self.compressed.exact.draw_prior(n, rng)
        return points, faithful and self._is_normalised

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return self.compressed.exact.start(rng)

    def approach(self, starts: np.ndarray) -> np.ndarray:
        # Centred, a funnel's neck is infinitely high, and would swallow a climb from afar.
        if self.standardised is None:
            return starts
        other = self.standardised.rough
        points = other.density.locate(self.density.unknowns(starts))
        points, _ = climb(other.gradients, points, np.maximum(points.std(axis=0), 1e-300))
        return self.density.locate(other.density.unknowns(points))

    def sharpen(self, points: np.ndarray) -> bool:
        return self.compressed.sharpen(points)

    def sharpen_around(self, draws: np.ndarray) -> bool:
        return self.compressed.sharpen_around(draws)

    def excess(self, points: np.ndarray) -> np.ndarray:
        return self.compressed.excess(points)

"""A model's densities: on compressed data, and on the histograms that the search takes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeslogic.inference.compressed import Compressed, Compressions, compressions_of, merged
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.sampling.optimiser import maximise
from bayeslogic.spectrum.spectrum import require_events

_COARSE_BINS, _FINE_BINS = 64, 512


@dataclass(frozen=True)
class Target:
    """The joint density of a blueprint's continuous unknowns, in unconstrained coordinates."""

    blueprint: Blueprint
    compressed: Compressed
    may_compress: bool = False
    histograms: Compressions = field(default_factory=dict)
    """The spectra that ``binned`` takes as histograms, of at least ``bins`` bins."""
    bins: int = _COARSE_BINS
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
        return cls(blueprint, Compressed(exact, used), bool(used), histograms=found)

    @property
    def size(self) -> int:
        return self.compressed.exact.size

    @property
    def density(self) -> Density:
        """As finely compressed as it has been asked to be so far."""
        return self.compressed.working

    @cached_property
    def binned(self) -> Density:
        """A cheap likeness that has no spurious modes, even far from the posterior."""
        if not self.histograms:
            return self.density
        histograms = merged(each.histogram(self.bins) for each in self.histograms.values())
        return self.compressed.exact.with_data(histograms)

    @property
    def is_coarse(self) -> bool:
        """Whether ``finer`` would differ."""
        return bool(self.histograms) and self.bins < _FINE_BINS

    def finer(self) -> "Target":
        """The same posterior, for when no one peak stands out and every small bump may count."""
        # Short lists of events cost less as they are than a rule that is fine everywhere.
        long = {name: each for name, each in self.histograms.items() if not each.is_short}
        compressed = Compressed(self.compressed.exact, long if self.may_compress else {})
        return replace(self, compressed=compressed, histograms=long, bins=_FINE_BINS)

    def centred(self, where: np.ndarray) -> "Target":
        """The same posterior, with these coordinates of its funnels left centred."""
        exact = self.compressed.exact.with_centred(where)
        compressed = Compressed(exact, self.compressed.compressions)
        return replace(self, compressed=compressed, standardised=self)

    def approach(self, starts: np.ndarray) -> np.ndarray:
        """Centred, a funnel's neck is infinitely high, and would draw in an optimiser from afar."""
        if self.standardised is None:
            return starts
        own, other = self.binned, self.standardised.binned
        points = other.locate(own.unknowns(starts))
        points, _ = maximise(other.gradients, points, np.maximum(points.std(axis=0), 1e-300))
        return own.locate(other.unknowns(points))

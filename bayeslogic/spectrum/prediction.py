"""What a posterior predicts for a spectrum: curves, bin contents and a goodness of fit."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.values import values_at
from bayeslogic.spectrum import accuracy, goodness, margins, prior_bounds
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.rounding import cells_of, histogram
from bayeslogic.spectrum.spectrum import Spectrum, SpectrumData, spectra_of

USUAL_BINS = 150
"""Of very many events, unless a peak is narrower than they are."""
_MOST_BINS = 1000
_SAMPLES = 200
_CURVE_NUMBERS = 8_000_000
_BIN_NUMBERS = 700_000
_EDGE_SAMPLES = 2000

type Expectation = Callable[[Counts | Measurements, int], list[np.ndarray]]
"""Rows of what so many posterior draws expect of some data; for measurements, also of sigma."""

# Binning ten million events takes as long as fitting them, and their models mostly bin them alike.
_histograms: WeakKeyDictionary[Events, dict[int, Counts]] = WeakKeyDictionary()


class Prediction:
    """A ``beliefs.fitted.FittedSpectrum``. Its curves are computed when they are asked for."""

    def __init__(
        self, spectrum: Spectrum, blueprint: Blueprint, draws: Mapping[str, np.ndarray]
    ) -> None:
        self.data = spectrum.data
        self._spectrum, self._blueprint, self._draws = spectrum, blueprint, draws
        if spectrum.quadrature_errors:
            errors = self._at_draws(spectrum.quadrature_errors, accuracy.DRAWS)
            accuracy.check(spectrum.name, errors, "posterior")

    def predict(self, bins: int | None = None) -> xr.Dataset:
        if bins is None or not isinstance(self.data, Events):
            return self._default
        shown = histogram(self.data, bins)
        graph = self._spectrum.intensity.in_bins(shown.lower, shown.upper)
        [expected] = self._at_draws([graph], self._count)
        return self._default.drop_dims("bin").assign(_counted(shown, expected))

    def _at_draws(self, graphs: list[TensorVariable], count: int = _SAMPLES) -> list[np.ndarray]:
        some = {}
        for name in self._blueprint.free:
            values = self._draws[name].reshape(-1, *self._draws[name].shape[2:])
            some[name] = values[np.linspace(0, len(values) - 1, count).astype(int)]
        results = values_at(self._blueprint, graphs, some)
        return [np.broadcast_to(each, (count, *each.shape[1:])) for each in results]

    @cached_property
    def _landmarks(self) -> np.ndarray:
        """The typical position and width of each narrow feature."""
        graphs = [each for pair in self._spectrum.intensity.landmarks for each in pair]
        return (
            np.median(self._at_draws(graphs), axis=1).reshape(-1, 2) if graphs else np.empty((0, 2))
        )

    @cached_property
    def goodness(self) -> Mapping[str, Any]:
        return goodness_of(self.data, self._expectation)

    @cached_property
    def at_bound(self) -> Mapping[str, float]:
        at_draws = partial(self._at_draws, count=_EDGE_SAMPLES)
        return prior_bounds.at_bound(self._spectrum, self._blueprint, at_draws)

    @cached_property
    def _count(self) -> int:
        """How many draws are used: fewer where each gives many numbers."""
        in_curves = len(self._grid) * len(self._spectrum.intensity.components)
        in_bins = 0 if isinstance(self.data, Events) else len(self.data)
        affordable = min(_CURVE_NUMBERS // in_curves, _BIN_NUMBERS // max(in_bins, 1))
        return int(np.clip(affordable, 40, _SAMPLES))

    def _expectation(self, data: Counts | Measurements, count: int) -> list[np.ndarray]:
        intensity = self._spectrum.intensity
        if isinstance(data, Counts):
            return self._at_draws([intensity.in_bins(data.lower, data.upper)], count)
        sigma = pt.broadcast_to(self._spectrum.sigma, (len(data),))
        return self._at_draws([intensity.density(as_input(data.x)), sigma], count)

    @cached_property
    def _default(self) -> xr.Dataset:
        intensity, points = self._spectrum.intensity, as_input(self._grid)
        graphs = {label: intensity.density(points, label) for label in intensity.components}
        curves = self._at_draws(list(graphs.values()), self._count)
        shown = shown_form(self.data, self._landmarks)
        bins = compared(self.data, shown, self._expectation(shown, self._count), self.goodness)
        return with_curves(bins, self._grid, dict(zip(graphs, curves, strict=True)))

    @cached_property
    def _grid(self) -> np.ndarray:
        """With points on both sides of each break, and through the features of formulas."""
        intensity = self._spectrum.intensity
        more = [np.nextafter(intensity.breaks, way) for way in (-np.inf, np.inf)]
        for draws in self._at_draws(intensity.knots, 9) if self._spectrum.quadrature_errors else ():
            knots = np.median(draws, axis=0)
            more.append(np.linspace(knots[:-1], knots[1:], 8).ravel())
        return grid(self.data, self._landmarks, *more)


def predictions(blueprint: Blueprint, draws: Mapping[str, np.ndarray]) -> dict[str, Prediction]:
    """Of each spectrum of a model, whose integrals are checked at the draws."""
    spectra = spectra_of(blueprint).items()
    return {name: Prediction(spectrum, blueprint, draws) for name, spectrum in spectra}


def _counted(data: Counts, expected: np.ndarray) -> dict[str, tuple]:
    """The part of a prediction that is about bins."""
    columns = {"lower": data.lower, "upper": data.upper, "observed": data.counts}
    return {n: ("bin", v) for n, v in columns.items()} | {"expected": (("sample", "bin"), expected)}


def goodness_of(data: SpectrumData, expectation: Expectation) -> dict[str, Any]:
    """The goodness of fit. Events are binned by their number alone, alike for all their models."""

    def rows(of: Counts | Measurements) -> list[np.ndarray]:
        return expectation(of, int(np.clip(_BIN_NUMBERS // len(of), 40, 1000)))

    if isinstance(data, Measurements):
        return goodness.of_measurements(data.y, *rows(data))
    if isinstance(data, Events):
        binned = _binned(data, int(np.clip(len(data) / 20, _usual_bins(data), _MOST_BINS)))
    else:
        binned = data
    [expected] = rows(binned)
    return goodness.of_counts(binned.counts, expected) | margins.empty(data, binned, expected)


def compared(
    data: SpectrumData, shown: Counts | Measurements, rows: list[np.ndarray], fit: Mapping[str, Any]
) -> xr.Dataset:
    """A prediction without its curves, from the ``Expectation`` of ``shown`` and the goodness."""
    if isinstance(shown, Counts):
        bins = _counted(shown, *rows)
    else:
        expected, sigmas = rows
        columns = {"lower": shown.x, "upper": shown.x, "observed": shown.y, "sigma": sigmas.mean(0)}
        bins = {name: ("bin", values) for name, values in columns.items()}
        bins["expected"] = (("sample", "bin"), expected)
    digitised = int(isinstance(data, Events) and cells_of(data) is not None)
    attrs = {"kind": type(data).__name__.lower(), "digitised": digitised, **fit}
    return xr.Dataset(bins, attrs=attrs)


def with_curves(bins: xr.Dataset, x: np.ndarray, curves: Mapping[str, np.ndarray]) -> xr.Dataset:
    """The whole prediction, from what ``compared`` gives and from rows of ``curves`` at ``x``."""
    density = ("sample", "component", "x"), np.stack([*curves.values()], axis=1)
    return bins.assign(density=density).assign_coords(component=[*map(str, curves)], x=x)


def grid(data: SpectrumData, landmarks: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """Even over the range, and dense through each peak, given by a row of position and width."""
    through = [c + w * np.sinh(np.linspace(-3.4, 3.4, 161)) for c, w in landmarks]
    x = np.concatenate([np.linspace(*data.range, 801), *through, *more])
    return np.unique(np.clip(x[np.isfinite(x)], *data.range))


def shown_form(data: SpectrumData, landmarks: np.ndarray) -> Counts | Measurements:
    """Events get more bins if they are more, and enough for the narrowest peak if they can."""
    if not isinstance(data, Events):
        return data
    for_peaks = np.ptp(data.range) / landmarks[:, 1].min(initial=np.inf)
    return _binned(data, int(max(_usual_bins(data), min(for_peaks, len(data) / 20, _MOST_BINS))))


def _usual_bins(events: Events) -> float:
    return min(2.5 * len(events) ** (1 / 3) + 10, USUAL_BINS)


def _binned(events: Events, bins: int) -> Counts:
    if bins not in _histograms.get(events, {}):
        keep_histogram(events, bins, histogram(events, bins))
    return _histograms[events][bins]


def keep_histogram(events: Events, bins: int, counts: Counts) -> None:
    """Spare predictions a pass over the events: ``counts`` is ``histogram(events, bins)``."""
    _histograms.setdefault(events, {})[bins] = counts

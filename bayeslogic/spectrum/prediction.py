"""What a posterior predicts for a spectrum: curves, bin contents and a goodness of fit."""

from collections.abc import Mapping
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.values import values_at
from bayeslogic.spectrum import accuracy, edges, goodness
from bayeslogic.spectrum.data import Counts, Events, Measurements
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.rounding import histogram
from bayeslogic.spectrum.spectrum import Spectrum, SpectrumData, spectra_of

USUAL_BINS = 150
"""Of very many events, unless a peak is narrower than they are."""
_SAMPLES = 200
_CURVE_NUMBERS = 8_000_000
_BIN_NUMBERS = 700_000
_EDGE_SAMPLES = 2000

# Binning ten million events takes as long as fitting them, and their models mostly bin them alike.
_last_histogram: WeakKeyDictionary[Events, tuple[int, Counts]] = WeakKeyDictionary()


class Prediction:
    """A ``results.sources.FittedSpectrum``. Its curves are computed when they are asked for."""

    def __init__(
        self, spectrum: Spectrum, blueprint: Blueprint, draws: Mapping[str, np.ndarray], seed: int
    ) -> None:
        self.data = spectrum.data
        self._spectrum, self._blueprint, self._draws, self._seed = spectrum, blueprint, draws, seed
        if spectrum.doubts:
            errors = self._at_draws(spectrum.doubts, accuracy.DRAWS)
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

    @property
    def goodness(self) -> Mapping[str, float]:
        return self._compared.attrs

    @cached_property
    def pressed(self) -> Mapping[str, float]:
        at_draws = partial(self._at_draws, count=_EDGE_SAMPLES)
        return edges.pressed(self._spectrum, self._blueprint, at_draws)

    @cached_property
    def _count(self) -> int:
        """How many draws are used: fewer where each gives many numbers."""
        in_curves = len(self._grid) * len(self._spectrum.intensity.components)
        in_bins = 0 if isinstance(self.data, Events) else len(self.data)
        affordable = min(_CURVE_NUMBERS // in_curves, _BIN_NUMBERS // max(in_bins, 1))
        return int(np.clip(affordable, 40, _SAMPLES))

    @cached_property
    def _compared(self) -> xr.Dataset:
        intensity, count = self._spectrum.intensity, self._count
        unknowns = sum(self._draws[name][0, 0].size for name in self._blueprint.free)
        shown, sigmas = shown_form(self.data, self._landmarks), None
        if isinstance(shown, Counts):
            [expected] = self._at_draws([intensity.in_bins(shown.lower, shown.upper)], count)
        else:
            sigma = pt.broadcast_to(self._spectrum.sigma, (len(shown),))
            expected, sigmas = self._at_draws([intensity.density(as_input(shown.x)), sigma], count)
        rng = np.random.default_rng(self._seed)
        return compared(self.data, shown, expected, sigmas, unknowns, rng)

    @cached_property
    def _default(self) -> xr.Dataset:
        intensity, points = self._spectrum.intensity, as_input(self._grid)
        graphs = {label: intensity.density(points, label) for label in intensity.components}
        curves = self._at_draws(list(graphs.values()), self._count)
        return with_curves(self._compared, self._grid, dict(zip(graphs, curves, strict=True)))

    @cached_property
    def _grid(self) -> np.ndarray:
        """With points on both sides of each break, and through the features of formulas."""
        intensity = self._spectrum.intensity
        more = [np.nextafter(intensity.breaks, way) for way in (-np.inf, np.inf)]
        for draws in self._at_draws(intensity.knots, 9) if self._spectrum.doubts else ():
            knots = np.median(draws, axis=0)
            more.append(np.linspace(knots[:-1], knots[1:], 8).ravel())
        return grid(self.data, self._landmarks, *more)


def predictions(
    blueprint: Blueprint, draws: Mapping[str, np.ndarray], seed: int
) -> dict[str, Prediction]:
    """Of each spectrum of a model, whose integrals are checked at the draws."""
    spectra = spectra_of(blueprint).items()
    return {name: Prediction(spectrum, blueprint, draws, seed) for name, spectrum in spectra}


def _counted(data: Counts, expected: np.ndarray) -> dict[str, tuple]:
    """The part of a prediction that is about bins."""
    columns = {"lower": data.lower, "upper": data.upper, "observed": data.counts}
    return {n: ("bin", v) for n, v in columns.items()} | {"expected": (("sample", "bin"), expected)}


def compared(
    data: SpectrumData,
    shown: Counts | Measurements,
    expected: np.ndarray,
    sigmas: np.ndarray | None,
    unknowns: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """A prediction without its curves, from rows of what is expected of ``shown``."""
    if isinstance(shown, Counts):
        bins = _counted(shown, expected)
        fit = goodness.of_counts(shown.counts, expected, unknowns, rng)
    else:
        assert sigmas is not None
        columns = {"lower": shown.x, "upper": shown.x, "observed": shown.y, "sigma": sigmas.mean(0)}
        bins = {name: ("bin", values) for name, values in columns.items()}
        bins["expected"] = (("sample", "bin"), expected)
        fit = goodness.of_measurements(shown.y, expected, sigmas, unknowns, shown.sigma is None)
    return xr.Dataset(bins, attrs={"kind": type(data).__name__.lower(), **fit})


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
    usual = 2.5 * len(data) ** (1 / 3) + 10
    for_peaks = np.ptp(data.range) / landmarks[:, 1].min(initial=np.inf)
    bins = int(max(min(usual, USUAL_BINS), min(for_peaks, len(data) / 20, 1000)))
    known, counts = _last_histogram.get(data, (0, None))
    if counts is None or known != bins:
        keep_histogram(data, bins, counts := histogram(data, bins))
    return counts


def keep_histogram(events: Events, bins: int, counts: Counts) -> None:
    """Spare predictions a pass over the events: ``counts`` is ``histogram(events, bins)``."""
    _last_histogram[events] = bins, counts

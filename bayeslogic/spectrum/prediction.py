"""What a posterior predicts for a spectrum: curves, bin contents and a goodness of fit."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.compiled.values import values_at
from bayeslogic.errors import InputError
from bayeslogic.spectrum import accuracy, goodness
from bayeslogic.spectrum.data import Counts, Events, Measurements
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.rounding import histogram
from bayeslogic.spectrum.spectrum import Spectrum, SpectrumData

_SAMPLES = 200
_CURVE_NUMBERS = 8_000_000
_MOST_BINS = 100_000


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
        if not isinstance(bins, int | np.integer) or not 0 < bins <= _MOST_BINS:
            raise InputError(
                f"bins is a whole number from 1 to {_MOST_BINS:,}, but it is {bins!r}."
            )
        shown = histogram(self.data, bins)
        graph = self._spectrum.intensity.in_bins(shown.lower, shown.upper)
        [expected] = self._at_draws([graph], self._default.sizes["sample"])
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
    def _default(self) -> xr.Dataset:
        return self._predicted(with_curves=True)

    def p_value(self) -> float:
        """The goodness of fit that ``predict`` gives, without the cost of its curves."""
        return float(self._predicted(with_curves=False).attrs["p_value"])

    def _predicted(self, with_curves: bool) -> xr.Dataset:
        data, intensity = self.data, self._spectrum.intensity
        x, labels = self._grid(), list(intensity.components)
        count = int(np.clip(_CURVE_NUMBERS // (len(x) * len(labels)), 40, _SAMPLES))
        if with_curves:
            points = as_input(x)
            curves = self._at_draws([intensity.density(points, label) for label in labels], count)
        else:
            x, curves = x[:0], [np.empty((count, 0))] * len(labels)
        unknowns = sum(self._draws[name][0, 0].size for name in self._blueprint.free)
        shown, sigmas = shown_form(data, self._landmarks), None
        if isinstance(shown, Counts):
            [expected] = self._at_draws([intensity.in_bins(shown.lower, shown.upper)], count)
        else:
            sigma = pt.broadcast_to(self._spectrum.sigma, (len(shown),))
            expected, sigmas = self._at_draws([intensity.density(as_input(shown.x)), sigma], count)
        named, rng = dict(zip(labels, curves, strict=True)), np.random.default_rng(self._seed)
        return assembled(data, x, named, shown, expected, sigmas, unknowns, rng)

    def _grid(self) -> np.ndarray:
        """With points on both sides of each break, and through the features of formulas."""
        intensity = self._spectrum.intensity
        more = [np.nextafter(intensity.breaks, way) for way in (-np.inf, np.inf)]
        for draws in self._at_draws(intensity.knots, 9) if self._spectrum.doubts else ():
            knots = np.median(draws, axis=0)
            more.append(np.linspace(knots[:-1], knots[1:], 8).ravel())
        return grid(self.data, self._landmarks, *more)


def _counted(data: Counts, expected: np.ndarray) -> dict[str, tuple]:
    """The part of a prediction that is about bins."""
    columns = {"lower": data.lower, "upper": data.upper, "observed": data.counts}
    return {n: ("bin", v) for n, v in columns.items()} | {"expected": (("sample", "bin"), expected)}


def assembled(
    data: SpectrumData,
    x: np.ndarray,
    curves: Mapping[str, np.ndarray],
    shown: Counts | Measurements,
    expected: np.ndarray,
    sigmas: np.ndarray | None,
    unknowns: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """A prediction, from rows of ``curves`` at ``x`` and of what is expected of ``shown``."""
    if isinstance(shown, Counts):
        bins = _counted(shown, expected)
        fit = goodness.of_counts(shown.counts, expected, unknowns, rng)
    else:
        assert sigmas is not None
        columns = {"lower": shown.x, "upper": shown.x, "observed": shown.y, "sigma": sigmas.mean(0)}
        bins = {name: ("bin", values) for name, values in columns.items()}
        bins["expected"] = (("sample", "bin"), expected)
        fit = goodness.of_measurements(shown.y, expected, sigmas, unknowns, shown.sigma is None)
    return xr.Dataset(
        {"density": (("sample", "component", "x"), np.stack([*curves.values()], axis=1)), **bins},
        coords={"component": [str(label) for label in curves], "x": x},
        attrs={"kind": type(data).__name__.lower(), **fit},
    )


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
    return histogram(data, int(max(min(usual, 150), min(for_peaks, len(data) / 20, 1000))))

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
from bayeslogic.spectrum import goodness
from bayeslogic.spectrum.data import Counts, Events
from bayeslogic.spectrum.likelihood import as_input
from bayeslogic.spectrum.rounding import on_lattice, rounding_step
from bayeslogic.spectrum.spectrum import Spectrum

_SAMPLES = 200
_CURVE_NUMBERS = 8_000_000
_MOST_BINS = 100_000


class Prediction:
    """A ``results.sources.FittedSpectrum``. Nothing is computed until it is asked for."""

    def __init__(
        self, spectrum: Spectrum, blueprint: Blueprint, draws: Mapping[str, np.ndarray], seed: int
    ) -> None:
        self.data = spectrum.data
        self._spectrum, self._blueprint, self._draws, self._seed = spectrum, blueprint, draws, seed

    def predict(self, bins: int | None = None) -> xr.Dataset:
        if bins is None or not isinstance(self.data, Events):
            return self._default
        if not isinstance(bins, int | np.integer) or not 0 < bins <= _MOST_BINS:
            raise InputError(
                f"bins is a whole number from 1 to {_MOST_BINS:,}, but it is {bins!r}."
            )
        return self._default.drop_dims("bin").assign(self._binned(self._even_edges(bins)))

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
        data, intensity = self.data, self._spectrum.intensity
        x, labels = self._grid(), list(intensity.components)
        count = int(np.clip(_CURVE_NUMBERS // (len(x) * len(labels)), 40, _SAMPLES))
        points = as_input(x)
        curves = self._at_draws([intensity.density(points, label) for label in labels], count)
        unknowns = sum(self._draws[name][0, 0].size for name in self._blueprint.free)
        if isinstance(data, Events | Counts):
            bins = self._binned(
                self._even_edges(self._bin_count()) if isinstance(data, Events) else None, count
            )
            rng = np.random.default_rng(self._seed)
            fit = goodness.of_counts(bins["observed"][1], bins["expected"][1], unknowns, rng)
        else:
            sigma = pt.broadcast_to(self._spectrum.sigma, len(data))
            expected, sigmas = self._at_draws([intensity.density(as_input(data.x)), sigma], count)
            columns = {
                "lower": data.x,
                "upper": data.x,
                "observed": data.y,
                "sigma": sigmas.mean(0),
            }
            bins = {name: ("bin", values) for name, values in columns.items()}
            bins["expected"] = (("sample", "bin"), expected)
            fit = goodness.of_measurements(data.y, expected, sigmas, unknowns, data.sigma is None)
        return xr.Dataset(
            {"density": (("sample", "component", "x"), np.stack(curves, axis=1)), **bins},
            coords={"component": [str(label) for label in labels], "x": x},
            attrs={"kind": type(data).__name__.lower(), **fit},
        )

    def _grid(self) -> np.ndarray:
        """Even over the range, dense through each peak, and on both sides of each break."""
        low, high = self.data.range
        through = [c + w * np.sinh(np.linspace(-3.4, 3.4, 161)) for c, w in self._landmarks]
        sides = [np.nextafter(self._spectrum.intensity.breaks, way) for way in (-np.inf, np.inf)]
        x = np.concatenate([np.linspace(low, high, 801), *through, *sides])
        return np.unique(np.clip(x, low, high))

    def _bin_count(self) -> int:
        """More bins for more events, and enough to show the narrowest peak if they can fill them."""
        low, high = self.data.range
        usual = 2.5 * len(self.data) ** (1 / 3) + 10
        for_peaks = (high - low) / self._landmarks[:, 1].min(initial=np.inf)
        return int(max(min(usual, 150), min(for_peaks, len(self.data) / 20, 1000)))

    def _even_edges(self, bins: int) -> list[np.ndarray]:
        lengths = np.diff(self.data.intervals).ravel()
        counts = np.maximum(1, np.round(bins * lengths / lengths.sum())).astype(int)
        return [
            np.linspace(*ends, n + 1) for ends, n in zip(self.data.intervals, counts, strict=True)
        ]

    def _binned(
        self, pieces: list[np.ndarray] | None, count: int | None = None
    ) -> dict[str, tuple]:
        data = self.data
        if isinstance(data, Counts):
            lower, upper, observed = data.lower, data.upper, data.counts
        else:
            pieces = [on_lattice(edges, rounding_step(data.values)) for edges in pieces]
            lower, upper = (np.concatenate([e[s] for e in pieces]) for s in (np.s_[:-1], np.s_[1:]))
            observed = np.concatenate([np.histogram(data.values, edges)[0] for edges in pieces])
        graph = self._spectrum.expected_counts(lower, upper)
        [expected] = self._at_draws([graph], count or self._default.sizes["sample"])
        columns = {"lower": lower, "upper": upper, "observed": observed}
        return {n: ("bin", v) for n, v in columns.items()} | {
            "expected": (("sample", "bin"), expected)
        }

"""Data drawn from a spectrum, at given values of the model's unknowns."""

import copy
from collections.abc import Callable
from functools import cached_property, partial, reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslogic.errors import ModelError, TooLargeError
from bayeslogic.spectrum.data import Counts, Events, Measurements
from bayeslogic.spectrum.data.arrays import frozen
from bayeslogic.spectrum.data.ranges import within
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.spectrum import Spectrum, SpectrumData

type Evaluate = Callable[..., list[np.ndarray]]
"""Graphs, and optionally values for some of their inputs, to their values."""
type Sampler = Callable[[np.random.Generator], SpectrumData]

MOST_EVENTS = 200_000_000
_MOST_COUNTS = 2.0**53
_MISPLACED = 1e-8
"""The share of all events by which a straight line may miss the content of a cell."""
_PROBES = np.array([0.05, 0.95])


class Simulation:
    """The graphs that simulating one spectrum takes, built once."""

    def __init__(self, spectrum: Spectrum) -> None:
        self._name, self._spectrum, self._data = spectrum.name, spectrum, spectrum.data
        self._edges, self._points = pt.dvector(), pt.dvector()
        self._is_valid = reduce(pt.and_, spectrum.conditions, pt.as_tensor(np.array(True)))

    def sampler(self, evaluate: Evaluate) -> Sampler:
        """What draws data sets at the values of the unknowns that ``evaluate`` holds."""
        data = self._data
        self._require(evaluate([self._is_valid])[0])
        if isinstance(data, Events):
            cells = self._cells(evaluate)
            self._check_size(cells[2].sum(), MOST_EVENTS)
            return partial(_events, data, *cells)
        expected, *sigma = evaluate(self._graphs)
        self._require(np.isfinite(expected).all())
        if isinstance(data, Counts):
            self._require(_are_expectations(expected))
            self._check_size(expected.max(), _MOST_COUNTS)
            return lambda rng: _with(data, "counts", rng.poisson(np.maximum(expected, 0)))
        return lambda rng: _with(data, "y", rng.normal(expected, sigma[0]))

    @cached_property
    def _graphs(self) -> list[TensorVariable]:
        spectrum, data = self._spectrum, self._data
        if isinstance(data, Counts):
            return [spectrum.intensity.in_bins(data.lower, data.upper)]
        if isinstance(data, Measurements):
            return [spectrum.intensity.density(as_input(data.x)), spectrum.sigma]
        return [spectrum.intensity.counts(self._edges), spectrum.intensity.density(self._points)]

    def _cells(self, evaluate: Evaluate) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Cells so fine that the density is straight in each: starts, widths, contents, tilts."""
        data = self._data
        breaks = np.clip(self._spectrum.intensity.breaks, *data.range)
        edges = np.unique([*np.linspace(*data.range, 513), *data.intervals.ravel(), *breaks])
        for _ in range(24):
            lower, widths = edges[:-1], np.diff(edges)
            points = (lower + _PROBES[:, None] * widths).ravel()
            contents, heights = evaluate(self._graphs, {self._edges: edges, self._points: points})
            self._require(_are_expectations(contents))
            left, right = heights.reshape(2, -1)
            contents = np.maximum(contents, 0) * within(data.intervals, lower, edges[1:])
            misses = abs(contents - widths * (left + right) / 2) * (contents > 0)
            if not (bent := misses > _MISPLACED * contents.sum()).any() or len(edges) > 100_000:
                break
            edges = np.union1d(edges, lower[bent] + np.arange(1, 6)[:, None] / 6 * widths[bent])
        tilts = (right - left) / np.maximum(right + left, 1e-300) / np.ptp(_PROBES)
        return lower, widths, contents, np.clip(np.nan_to_num(tilts), -1, 1)

    def _require(self, holds: object) -> None:
        if not holds:
            raise ModelError(
                f"The spectrum {self._name!r} cannot be simulated at these values: a shape's "
                "parameter is not valid, or the density is negative. Check widths and yields."
            )

    def _check_size(self, expected: float, most: float) -> None:
        if expected > most:
            raise TooLargeError(
                f"A simulation holds at most {most:,.0f} events, but {self._name!r} expects "
                f"{expected:.3g}. Give the yields smaller values, or simulate Counts."
            )


def _are_expectations(contents: np.ndarray) -> bool:
    """The likelihood takes a yield's sign from its prior, but a user's value may lie outside it."""
    return bool(np.isfinite(contents).all() and contents.min() >= -1e-12 * contents.max())


def _events(
    like: Events,
    lower: np.ndarray,
    widths: np.ndarray,
    contents: np.ndarray,
    tilts: np.ndarray,
    rng: np.random.Generator,
) -> Events:
    cells = np.repeat(np.arange(len(lower)), rng.poisson(contents))
    rng.shuffle(cells)
    u, tilt = 1 - rng.random(len(cells)), tilts[cells]
    # The quantile of the density 1 + tilt * (2 t - 1), in a form that holds at zero tilt.
    place = 2 * u / (1 - tilt + np.sqrt((1 - tilt) ** 2 + 4 * tilt * u))
    values = lower[cells] + widths[cells] * place
    return Events(values, like.intervals, label=like.label, unit=like.unit)


def _with[T: (Counts, Measurements)](like: T, field: str, values: np.ndarray) -> T:
    data = copy.copy(like)
    setattr(data, field, frozen(values.astype(float)))
    data.dropped = 0
    return data

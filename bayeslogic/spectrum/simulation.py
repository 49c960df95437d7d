"""Data drawn from a spectrum, at given values of the model's unknowns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from bayeslogic.backend.program import Program
from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.data.ranges import within
from bayeslogic.errors import ModelError, TooLargeError
from bayeslogic.spectrum.graphs import SpectrumData, SpectrumGraphs
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.rounding import cells_of

type Values = Mapping[Variable, np.ndarray]
type Sampler = Callable[[np.random.Generator], SpectrumData]

MOST_EVENTS = 200_000_000
_MOST_COUNTS = 2.0**53
_MISPLACED = 1e-8
"""The share of all events by which a straight line may miss the content of a cell."""
_PROBES = np.array([0.05, 0.95])


class Simulation:
    """The graphs that simulating one spectrum takes, built once."""

    def __init__(self, spectrum: SpectrumGraphs) -> None:
        self._name, self._spectrum, self._data = spectrum.name, spectrum, spectrum.data
        self._edges, self._points = pt.dvector(), pt.dvector()
        self._is_valid = reduce(pt.and_, spectrum.conditions, pt.as_tensor(np.array(True)))

    def sampler(self, program: Program, known: Values) -> Sampler:
        """What draws data sets at the ``known`` values of the model's variables."""
        data = self._data
        if isinstance(data, Events):
            cells = self._cells(program, known, _MISPLACED)
            self._check_size(cells[2].sum(), MOST_EVENTS)
            return lambda rng: _events(data, _placed(cells, rng.poisson(cells[2]), rng))
        is_valid, expected, *sigma = evaluate(program, known, self._graphs)
        self._require(is_valid and np.isfinite(expected).all())
        if isinstance(data, Counts):
            self._require(_are_expectations(expected))
            self._check_size(expected.max(), _MOST_COUNTS)
            return lambda rng: data.with_observations(rng.poisson(np.maximum(expected, 0)))
        return lambda rng: data.with_observations(rng.normal(expected, sigma[0]))

    def observations(self, program: Program, known: Values, rng: np.random.Generator) -> np.ndarray:
        """One draw of the model's variable, which has as many events as were observed."""
        data = self._data
        if not isinstance(data, Events):
            return self.sampler(program, known)(rng).observations
        if not (count := len(data.observations)):
            return data.observations
        # The cells are so fine that far less than one event is expected to be misplaced.
        cells = self._cells(program, known, max(_MISPLACED, 1e-3 / count))
        self._require(cells[2].any())
        exact = _placed(cells, rng.multinomial(count, cells[2] / cells[2].sum()), rng)
        values = _recorded(data, exact)[0]
        return np.where(within(data.intervals, values, values), values, exact)

    @cached_property
    def _graphs(self) -> list[TensorVariable]:
        intensity, data = self._spectrum.intensity, self._data
        if isinstance(data, Counts):
            return [self._is_valid, intensity.in_bins(data.lower, data.upper)]
        if isinstance(data, Measurements):
            return [self._is_valid, intensity.density(as_input(data.x)), self._spectrum.sigma]
        return [self._is_valid, intensity.counts(self._edges), intensity.density(self._points)]

    def _cells(self, program: Program, known: Values, misplaced: float) -> tuple[np.ndarray, ...]:
        """Cells so fine that the density is straight in each: starts, widths, contents, tilts."""
        data = self._data
        breaks = np.clip(self._spectrum.intensity.breaks, *data.range)
        edges = np.unique([*np.linspace(*data.range, 513), *data.intervals.ravel(), *breaks])
        for _ in range(24):
            lower, widths = edges[:-1], np.diff(edges)
            points = (lower + _PROBES[:, None] * widths).ravel()
            given = {**known, self._edges: edges, self._points: points}
            is_valid, contents, heights = evaluate(program, given, self._graphs)
            self._require(is_valid and _are_expectations(contents))
            left, right = heights.reshape(2, -1)
            contents = np.maximum(contents, 0) * within(data.intervals, lower, edges[1:])
            misses = abs(contents - widths * (left + right) / 2) * (contents > 0)
            if not (bent := misses > misplaced * contents.sum()).any() or len(edges) > 100_000:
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


def evaluate(program: Program, known: Values, graphs: Sequence[Variable]) -> list[np.ndarray]:
    """The graphs at one set of values."""
    rows = {key: np.asarray(value)[None] for key, value in known.items()}
    return [each[0] for each in program.run(graphs, rows)[0]]


def _are_expectations(contents: np.ndarray) -> bool:
    """The likelihood takes a yield's sign from its prior, but a user's value may lie outside it."""
    return bool(np.isfinite(contents).all() and contents.min() >= -1e-12 * contents.max())


def _placed(
    mesh: tuple[np.ndarray, ...], counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """So many events in each cell, in a random order."""
    lower, widths, _, tilts = mesh
    cells = np.repeat(np.arange(len(lower)), counts)
    rng.shuffle(cells)
    u, tilt = 1 - rng.random(len(cells)), tilts[cells]
    # The quantile of the density 1 + tilt * (2 t - 1), in a form that holds at zero tilt.
    place = 2 * u / (1 - tilt + np.sqrt((1 - tilt) ** 2 + 4 * tilt * u))
    return lower[cells] + widths[cells] * place


def _recorded(like: Events, values: np.ndarray) -> tuple[np.ndarray, float | None]:
    """The values, rounded as the data are if those have one lattice; and the step to state."""
    if (cells := cells_of(like)) and cells.is_one_lattice:
        return cells.rounded(values), like.step
    return values, None


def _events(like: Events, exact: np.ndarray) -> Events:
    values, step = _recorded(like, exact)
    return Events(values, like.intervals, step=step, label=like.label, unit=like.unit)

"""The likelihood of each kind of data, with all its constants."""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from scipy.special import gammaln, xlogy

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.errors import ModelError
from bayeslogic.spectrum.cells import Cells
from bayeslogic.spectrum.histogram_charge import HistogramCharge
from bayeslogic.spectrum.intensity import Intensity, as_input

# As long as real data, since short arrays may be compiled in as constants.
_STAND_INS = 1024
_LEAST_AREA = 1e-280
_NOT_HELD = (
    "Streamed events are not in the model, so PyMC cannot evaluate its likelihood. Use bl.infer, "
    "bl.evidence or bl.compare on the model as it was built, or give it events in memory."
)


@dataclass(frozen=True)
class EventInputs:
    """The inputs through which compression swaps the events for fewer, weighted points.

    The last two are those of a ``HistogramCharge``.
    """

    points: SharedVariable
    weights: SharedVariable
    widths: SharedVariable
    least_share: SharedVariable


@dataclass(frozen=True)
class BinInputs:
    """The inputs through which compression swaps many bins for fewer."""

    edges: SharedVariable
    counts: SharedVariable
    constant: SharedVariable


@dataclass(frozen=True)
class CellInputs:
    """The inputs that hold weighted cells. These may overlap, so each is a sum of pieces.

    The pieces lie between the ``edges``, and piece ``pieces[i]`` is part of cell ``cells[i]``.
    """

    edges: SharedVariable
    is_seen: SharedVariable
    pieces: SharedVariable
    cells: SharedVariable
    centres: SharedVariable
    widths: SharedVariable
    weights: SharedVariable

    @staticmethod
    def contents(
        of: Cells, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """What the inputs hold for these cells, in order."""
        edges, pieces, cells = of.pieces(lower, upper)
        is_seen = np.searchsorted(of.intervals.ravel(), (edges[1:] + edges[:-1]) / 2) % 2 * 1.0
        widths = np.bincount(cells, np.diff(edges)[pieces], len(lower))
        return [edges, is_seen, pieces, cells, (lower + upper) / 2, widths, weights]


@dataclass(frozen=True)
class PointInputs:
    """The inputs through which compression swaps many measurements for fewer.

    ``rest`` is the chi-square that those leave out.
    """

    x: SharedVariable
    y: SharedVariable
    inverse_sigma: SharedVariable
    rest: SharedVariable


type DataInputs = EventInputs | BinInputs | CellInputs | PointInputs


class Parts(NamedTuple):
    """A log likelihood: its sum, and what makes its term for each event, bin or point.

    ``logs`` is the log of what is expected at each place in the ``inputs``; for measurements, that
    itself.
    """

    total: TensorVariable
    pointwise: Callable[[], TensorVariable]
    inputs: DataInputs | None = None
    logs: TensorVariable | None = None
    search_charge: TensorVariable | None = None


def of_events(intensity: Intensity, events: Events) -> Parts:
    """``-m - ln N! + sum of ln(intensity)``, of a marked Poisson process."""
    # The inputs of streamed events hold placeholders until compression sets them.
    values = np.linspace(*events.range, _STAND_INS) if events.is_streamed else events.values
    points, weight = as_input(values), np.nan if events.is_streamed else 1.0
    weights = as_input(np.broadcast_to(weight, len(values)))
    density, log_density = intensity.density_and_log(points)
    expected = intensity.total
    if len(events.intervals) > 1:
        expected = intensity.counts(as_input(events.intervals.ravel()))[::2].sum()
    factorial = lgamma(len(events) + 1)
    logp = pt.sum(weights * log_density) - expected - as_input(factorial)
    if events.is_streamed:
        logp = CheckAndRaise(ModelError, _NOT_HELD)(logp, pt.all(weights >= 0))

    def pointwise() -> TensorVariable:
        if events.is_streamed or not len(events):
            return logp[None]
        return log_density - (expected + as_input(factorial)) / as_input(len(events))

    charge = HistogramCharge(density, expected, len(values))
    inputs = EventInputs(points, weights, charge.widths, charge.least_share)
    return Parts(logp, pointwise, inputs, log_density, charge.nats)


def of_cells(intensity: Intensity, events: Events, cells: Cells) -> Parts:
    """That of events, with the intensity averaged over the cell that each value stands for."""
    held = CellInputs.contents(cells, cells.lower, cells.upper, cells.counts)
    inputs = CellInputs(*(pytensor.shared(each, borrow=True) for each in held))
    areas = intensity.counts(inputs.edges)
    sums = pt.inc_subtensor(pt.zeros_like(inputs.widths)[inputs.cells], areas[inputs.pieces])
    logs = pt.log(pt.maximum(sums, _LEAST_AREA) / inputs.widths)
    # With no background under it, the area in an outlier's cell may round to zero.
    faint = intensity.density_and_log(inputs.centres)[1] if intensity.may_vanish else -np.inf
    logs = pt.switch(sums > _LEAST_AREA, logs, faint)
    rest = pt.sum(inputs.is_seen * areas) + as_input(lgamma(cells.counts.sum() + 1))
    logp = pt.sum(inputs.weights * logs) - rest

    def pointwise() -> TensorVariable:
        if events.is_streamed:
            return logp[None]
        each = logs * as_input(cells.counts / cells.repeats[cells.owners])
        by_value = pt.inc_subtensor(pt.zeros(len(cells.values))[cells.owners], each)
        places = pytensor.shared(np.searchsorted(cells.values, events.values), borrow=True)
        return by_value[places] - rest / as_input(len(events))

    return Parts(logp, pointwise, inputs if cells.is_one_lattice else None, logs)


def of_counts(intensity: Intensity, data: Counts) -> tuple[Parts, TensorVariable]:
    """Independent Poisson bins, with inputs if they can be merged; and what each bin expects."""
    n, edges = as_input(data.counts), np.union1d(data.lower, data.upper)
    perfect = as_input(_perfect_fit(data.counts).sum())
    if len(edges) == len(data) + 1 and not len(intensity.breaks):
        inputs = BinInputs(as_input(edges), n, perfect)
        expected = intensity.counts(inputs.edges)
    else:
        inputs, expected = None, intensity.in_bins(data.lower, data.upper)
    # Measured from a perfect fit, so that huge counts lose no digits.
    is_empty = pt.eq(n, 0).astype("float64")
    ratio = expected * ((1 - is_empty) / (n + is_empty)) + is_empty
    # Both terms take the one ratio, so that its rounding cancels between them.
    misfits = n * (pt.log(ratio) - (ratio - 1)) - is_empty * expected

    def pointwise() -> TensorVariable:
        return misfits + as_input(_perfect_fit(data.counts))

    return Parts(pt.sum(misfits) + perfect, pointwise, inputs, pt.log(expected)), expected


def _perfect_fit(n: np.ndarray) -> np.ndarray:
    large = np.maximum(n, 1)
    stirling = -0.5 * np.log(2 * np.pi * large) - 1 / (12 * large)
    return np.where(n > 1e4, stirling, xlogy(n, n) - n - gammaln(n + 1))


def of_measurements(intensity: Intensity, sigma: TensorVariable, data: Measurements) -> Parts:
    """Independent Gaussian errors, with inputs if their ratios are fixed."""
    is_stated = data.sigma is not None and sigma.owner is None
    own = data.sigma if data.sigma is not None and is_stated else np.ones(len(data))
    inputs = PointInputs(as_input(data.x), as_input(data.y), as_input(1 / own), as_input(0.0))
    expected, scale = intensity.density(inputs.x), pt.ones(()) if is_stated else sigma
    squares = pt.sqr((inputs.y - expected) * inputs.inverse_sigma / scale)
    log_root = np.log(2 * np.pi) / 2
    each = pt.mean(pt.log(scale)) + as_input(np.log(own).mean() + log_root)
    total = -0.5 * pt.sum(squares) - as_input(len(data)) * each

    def pointwise() -> TensorVariable:
        return -0.5 * squares - pt.log(sigma) - log_root

    if scale.ndim or len(intensity.breaks):
        return Parts(total, pointwise)
    return Parts(total - 0.5 * inputs.rest / scale / scale, pointwise, inputs, expected)

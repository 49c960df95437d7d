"""Any number of Gaussian peaks over a background, as arrays that compiled loops can read.

The model and its priors are those of ``spectral_fit``, with each peak anywhere in the range.
A Gaussian copula ties the peaks' widths together, and leaves the prior of each as it is there.
"""

import math
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import special, stats

from bayeslogic.backend.native import compiled
from bayeslogic.data import Counts, Measurements
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.values import values_at
from bayeslogic.models._spectral_priors import DEGREES, WIDTH_SPREAD

SIZE, POSITION, WIDTH, NOISE, BACKGROUND = range(5)
"""The rows of the table of priors. Those of the background's other parameters follow."""
FLAT, FALLING, WEIGHTED, TILTED = range(4)
_REACH = 7.5
_DEEPEST = 7.0
_LEVELS = special.ndtr(np.linspace(-_DEEPEST, _DEEPEST, 2801))


class Axis(NamedTuple):
    """Bins, or points if the two ends are the same; and the background's basis on them."""

    lower: np.ndarray
    upper: np.ndarray
    is_binned: bool
    low: float
    high: float
    kind: int
    basis: np.ndarray


class Problem(NamedTuple):
    axis: Axis
    observed: np.ndarray
    sigma: np.ndarray
    """Empty for counts, and ones if the noise is unknown."""
    has_noise: bool
    quantiles: np.ndarray
    """Of each prior, which is taken as uniform between them."""
    levels: np.ndarray
    log_rate: float
    """The log of the mean of the Poisson prior on the number of peaks."""
    correlation: float
    """Of the Gaussian copula that ties the peaks' widths together."""


def problem_of(
    data: Counts | Measurements,
    background: str,
    model: Blueprint,
    expected: float,
    width_spread: float | None,
) -> Problem:
    """``model`` is ``spectral_fit`` with one peak anywhere in the range, and gives the priors."""
    if isinstance(data, Counts):
        axis = axis_of(data.lower, data.upper, data.range, background, is_signed=False)
        observed, sigma = data.counts, np.empty(0)
    else:
        axis = axis_of(data.x, data.x, data.range, background, is_signed=True)
        observed, sigma = data.y, np.ones(len(data)) if data.sigma is None else data.sigma
    return Problem(
        axis,
        observed.copy(),
        sigma.copy(),
        "noise" in model.free,
        _quantiles(axis, model),
        _LEVELS,
        np.log(expected),
        0.0 if width_spread is None else max(0.0, 1 - (width_spread / WIDTH_SPREAD) ** 2),
    )


def axis_of(
    lower: np.ndarray,
    upper: np.ndarray,
    range: tuple[float, float],
    background: str,
    is_signed: bool,
) -> Axis:
    """A falling background's basis is a coordinate from 0 to 1, and its step or slope."""
    is_binned, (low, high) = upper is not lower, range
    if background == "powerlaw":
        length = np.log(high / low)
        start, step = np.log(lower / low), np.log(upper / lower) if is_binned else 1 / lower
    else:
        length = high - low
        start, step = lower - low, upper - lower if is_binned else np.ones(len(lower))
    kind, basis = FALLING, np.array([start, step]) / length
    if background not in ("exponential", "powerlaw"):
        n, (t, dt) = DEGREES[background], basis
        law = stats.beta(np.arange(1, n + 2)[:, None], np.arange(n + 1, 0, -1)[:, None])
        basis = law.cdf(t + dt) - law.cdf(t) if is_binned else law.pdf(t) * dt
        kind = FLAT if n == 0 else TILTED if is_signed else WEIGHTED
    return Axis(lower.copy(), upper.copy(), is_binned, low, high, kind, np.array(basis, order="C"))


def _quantiles(axis: Axis, model: Blueprint) -> np.ndarray:
    scalars = {name: rv for name, rv in model.free.items() if not rv.ndim}
    graphs = [pm.icdf(rv, _LEVELS) for rv in scalars.values()]
    of = {name: each[0] for name, each in zip(scalars, values_at(model, graphs, {}), strict=True)}
    if "background_rate" in of:
        others = [of["background_rate"] * (axis.high - axis.low)]
    elif "background_index" in of:
        others = [(of["background_index"] - 1) * np.log(axis.high / axis.low)]
    elif axis.kind == WEIGHTED:
        # Exponential weights, once normalised, are a flat Dirichlet.
        others = [stats.expon.ppf(_LEVELS)] * len(axis.basis)
    else:
        others = [of[f"background_tilt{i}"] for i in range(1, len(axis.basis))]
    peak = [of[f"peak1_{name}"] for name in ("yield", "position", "width")]
    return np.array([*peak, of.get("noise", 1 + _LEVELS), of["background_yield"], *others])


@compiled
def log_prior(problem: Problem, row: int, value: float) -> float:
    quantiles = problem.quantiles[row]
    i = np.searchsorted(quantiles, value)
    if not 0 < i < len(quantiles):
        return -np.inf
    return math.log((problem.levels[i] - problem.levels[i - 1]) / (quantiles[i] - quantiles[i - 1]))


@compiled
def log_peak_prior(problem: Problem, peak: np.ndarray) -> float:
    total = 0.0
    for row in range(3):
        total += log_prior(problem, row, peak[row])
    return total


@compiled
def quantile(problem: Problem, row: int, level: float) -> float:
    levels, quantiles = problem.levels, problem.quantiles[row]
    i = min(max(int(np.searchsorted(levels, level)), 1), len(levels) - 1)
    share = (level - levels[i - 1]) / (levels[i] - levels[i - 1])
    return quantiles[i - 1] + share * (quantiles[i] - quantiles[i - 1])


@compiled
def width_score(problem: Problem, width: float) -> float:
    """The standard normal value that has the same quantile as ``width``."""
    quantiles = problem.quantiles[WIDTH]
    i = min(max(int(np.searchsorted(quantiles, width)), 1), len(quantiles) - 1)
    place = i - (quantiles[i] - width) / (quantiles[i] - quantiles[i - 1])
    return _DEEPEST * (2 * place / (len(quantiles) - 1) - 1)


@compiled
def log_copula(problem: Problem, count: int, total: float, squares: float) -> float:
    """From the sum of the widths' scores, and of their squares."""
    alike, common = problem.correlation, 1 + (count - 1) * problem.correlation
    volume = (count - 1) * math.log(1 - alike) + math.log(common)
    return -0.5 * (volume + alike * (squares - total**2 / common) / (1 - alike))


@compiled
def reach(axis: Axis, peak: np.ndarray) -> tuple[int, int]:
    """The slice of the bins in which a peak has anything."""
    below, above = peak[POSITION] - _REACH * peak[WIDTH], peak[POSITION] + _REACH * peak[WIDTH]
    return np.searchsorted(axis.upper, below), np.searchsorted(axis.lower, above)


@compiled
def add_peak(axis: Axis, peak: np.ndarray, sign: float, out: np.ndarray) -> None:
    mean, scale = peak[POSITION], 1 / (peak[WIDTH] * math.sqrt(2))
    inside = math.erf((axis.high - mean) * scale) - math.erf((axis.low - mean) * scale)
    size = sign * peak[SIZE] / inside
    start, stop = reach(axis, peak)
    edge, after = np.nan, 0.0
    for i in range(start, stop):
        z = (axis.lower[i] - mean) * scale
        if axis.is_binned:
            before = after if axis.lower[i] == edge else math.erf(z)
            edge = axis.upper[i]
            after = math.erf((edge - mean) * scale)
            out[i] += size * (after - before)
        else:
            out[i] += size * scale * 2 / math.sqrt(math.pi) * math.exp(-z * z)


@compiled
def fill_background(axis: Axis, values: np.ndarray, out: np.ndarray) -> None:
    """Rows of what each unit of the yield ``values[0]`` adds, and of what does not depend on it."""
    basis = axis.basis
    out[:] = 0.0
    if axis.kind == FALLING:
        rate = max(abs(values[1]), 1e-12)
        scale = -1 / math.expm1(-rate)
        last, share = np.nan, 0.0
        for i in range(out.shape[1]):
            start, step = basis[0, i], basis[1, i]
            if not abs(step - last) < 1e-12 * step:
                last, share = step, -math.expm1(-rate * step) if axis.is_binned else rate * step
            fallen = start if values[1] > 0 else 1 - start - step * axis.is_binned
            out[0, i] = scale * share * math.exp(-rate * fallen)
        return
    for j in range(len(basis)):
        weight = values[1 + j] / values[1:].sum() if axis.kind == WEIGHTED else 1 / len(basis)
        moved = 0.0
        if axis.kind == TILTED:
            moved = (values[j] if j else 0.0) - (values[j + 1] if j + 1 < len(basis) else 0.0)
        for i in range(out.shape[1]):
            out[0, i] += weight * basis[j, i]
            out[1, i] += moved * basis[j, i]


@compiled
def log_term(observed: float, expected: float, sigma: float) -> float:
    """One bin's log likelihood, up to a constant. A ``sigma`` of zero stands for Poisson noise."""
    if sigma:
        return -0.5 * ((observed - expected) / sigma) ** 2 - math.log(sigma)
    if not observed:
        return -expected
    return observed * math.log(max(expected / observed, 1e-300)) + (observed - expected)


def curves(axis: Axis, peaks: np.ndarray, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the peaks and the background of one draw expect."""
    signal, parts = np.zeros(len(axis.lower)), np.empty((2, len(axis.lower)))
    for peak in peaks:
        add_peak(axis, peak, 1.0, signal)
    fill_background(axis, background, parts)
    return signal, background[0] * parts[0] + parts[1]

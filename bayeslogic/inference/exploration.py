"""Find a model's modes: on a histogram of any long spectra, and then on the compressed data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayeslogic.inference.peak_starts import peak_starts
from bayeslogic.inference.target import Target
from bayeslogic.sampling.density import log_density
from bayeslogic.sampling.modes import leading
from bayeslogic.sampling.optimiser import maximise
from bayeslogic.sampling.search import Landscape, Search
from bayeslogic.sampling.tuning import FIRST_STARTS, MOST_DIMENSIONS, NEGLIGIBLE_NATS

_WELL_MEASURED = 20.0
"""The squared signal-to-noise ratio of an effect above which it is better left centred."""


def parametrisations(target: Target, rng: np.random.Generator) -> Iterator[Target]:
    """The same posterior with its funnels centred or not, the most promising first."""
    funnels = target.density.funnels
    likely = funnels & False
    if funnels.any() and target.size <= MOST_DIMENSIONS:
        for mode in Search(target.binned, rng, 512, FIRST_STARTS // 4).found.modes[:1]:
            # The joint mode overstates the scale and understates the effects; not their product.
            signal = mode.precisions.copy()
            for where in target.density.slices.values():
                signal[where] *= np.mean(mode.point[where] ** 2)
            likely = funnels & (signal > _WELL_MEASURED)
    for mask in {each.tobytes(): each for each in (likely, funnels & False, funnels)}.values():
        yield target.centred(mask) if mask.any() else target


def first_look(target: Target, rng: np.random.Generator) -> Landscape:
    """After a few optimisations, and no further search."""
    return _polished(target, Search(target.binned, rng, 256, FIRST_STARTS // 2).found)


def explore(target: Target, draws: int, rng: np.random.Generator) -> tuple[Target, Landscape]:
    """The whole search, and the target to sample: one with finer data if no mode stands out."""
    if target.size > MOST_DIMENSIONS:
        return target, Search(target.binned, rng, 256, 0).with_one_point()
    search, known = Search(target.binned, rng, draws, approach=target.approach), []
    if not target.is_coarse or len(leading(search.found.modes)) == 1:
        landscape = _with_peaks_moved(target, _polished(target, search.completed()))
        if landscape.is_unimodal or not target.is_coarse:
            return target, landscape
        known = leading(landscape.modes)
    target = target.finer()
    search = Search(target.binned, rng, min(draws, 4096), approach=target.approach)
    landscape = _polished(target, search.completed())
    landscape = with_starts(target, landscape, [mode.point for mode in known])
    return target, _with_peaks_moved(target, landscape)


def with_starts(target: Target, landscape: Landscape, starts: list[np.ndarray]) -> Landscape:
    """With the modes above some more points, where those are new."""
    if not starts or not landscape.modes:
        return landscape
    # Short first steps, so as to stay on a narrow hill.
    scale = np.minimum(landscape.modes[0].widths, landscape.scale / 10)
    maxima = _maximised(target, np.array(starts), scale)
    return landscape.with_maxima(target.density, maxima)


def _with_peaks_moved(target: Target, landscape: Landscape) -> Landscape:
    if not landscape.modes:
        return landscape
    return with_starts(target, landscape, list(peak_starts(target, landscape)))


def _polished(target: Target, landscape: Landscape) -> Landscape:
    """The histogram's modes, moved to those of the data."""
    if not target.histograms or not (modes := landscape.modes):
        return landscape
    # A histogram may misjudge a few strong modes by far more than it does the many weak.
    count = max(len(leading(modes)), len(leading(modes, 4 * NEGLIGIBLE_NATS)[:4]))
    starts = np.array([mode.point for mode in modes[:count]])
    target.compressed.refine(np.vstack([modes[0].outline(3), starts]))
    maxima = _maximised(target, starts, landscape.scale)
    return replace(landscape, modes=[]).with_maxima(target.density, maxima)


def _maximised(target: Target, starts: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Optimise and refine the compression in turn, until it holds at the maxima."""

    def heights(at: np.ndarray) -> np.ndarray:
        excess = target.compressed.excess(at)
        return log_density(target.density.gradients(at)) - np.maximum(excess, 0)

    starts, points, moving = starts.copy(), starts.copy(), np.arange(len(starts))
    for _ in range(6):
        begun = starts[moving]
        ends, before = maximise(target.density.gradients, begun, scale)[0], heights(begun)
        # A coarse rule has spurious maxima at its own nodes, so step only part of the way to one.
        is_false = heights(ends) < before - 1
        ends[is_false] = (0.85 * begun + 0.15 * ends)[is_false]
        is_stuck = is_false.copy()
        is_stuck[is_false] = heights(ends[is_false]) < before[is_false]
        points[moving] = np.where(is_stuck[:, None], begun, ends)
        starts[moving[is_false]] = points[moving[is_false]]
        has_changed = target.compressed.refine(points)
        if not len(moving := moving[~is_stuck & (is_false | has_changed)]):
            break
    return points


def best_fit(target: Target, landscape: Landscape) -> tuple[np.ndarray, float]:
    """The point of highest likelihood uphill of the modes, and its log likelihood."""
    from scipy.optimize import minimize

    # NUTS needs no kernel but that of the gradient.
    modes, values = leading(landscape.modes), target.density.gradients
    likelihoods = values(np.array([mode.point for mode in modes]))[:, 1]
    mode, start = modes[likelihoods.argmax()], likelihoods.max()
    steps = 1e-4 * np.vstack([np.zeros(target.size), np.eye(target.size)])

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        rows = values(mode.point + (z + steps) @ mode.root.T)
        if not np.isfinite(rows[:, :2]).all():
            return 1e10, np.zeros(len(z))
        return start - rows[0, 1], (rows[0, 1] - rows[1:, 1]) / 1e-4

    options = {"maxfun": 60, "gtol": 0.002}
    found = minimize(loss, np.zeros(target.size), jac=True, method="L-BFGS-B", options=options)
    point = (mode.point + mode.root @ found.x)[None]
    reached = target.compressed.reference.gradients(point)[0, 1]
    return (point[0], float(reached)) if reached > start else (mode.point, float(start))

"""Starting points that put a spectrum's peaks on the narrow candidates in its data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslogic.inference.compressed import peaks
from bayeslogic.inference.target import Target
from bayeslogic.sampling.search import Landscape
from bayeslogic.spectrum.narrow_candidates import narrow_candidates
from bayeslogic.spectrum.spectrum import SpectrumData, spectra_of

type Peak = Callable[[np.ndarray], np.ndarray]
"""Points to rows of one peak's (yield, position, width)."""

_UNRIVALLED_SIGMAS = 40.0
"""A candidate that could rival so strong a peak shows in the search's own histogram."""
_LIGHTEST_NATS = 8.0
_MOST_FOR_EACH_PEAK = 8
_STEPS = 14


def peak_starts(target: Target, landscape: Landscape) -> np.ndarray:
    """The leading mode with one peak moved, for each candidate that may matter.

    The compressed data are made fine enough to show those candidates.
    """
    found = [np.empty((0, target.size))]
    for name, spectrum in spectra_of(target.blueprint).items():
        table = partial(peaks, target.compressed.exact, name)
        for index in range(table(landscape.modes[0].point[None]).shape[1]):
            found.append(_of_peak(target, landscape, partial(_one_of, table, index), spectrum.data))
    if len(points := np.vstack(found)):
        target.compressed.refine(points)
    return points


def _one_of(table: Peak, index: int, points: np.ndarray) -> np.ndarray:
    return table(points)[:, index]


def _of_peak(target: Target, landscape: Landscape, peak: Peak, data: SpectrumData) -> np.ndarray:
    mode, none = landscape.modes[0], np.empty((0, target.size))
    now, *nearby = peak(mode.outline(0.01))
    error = np.linalg.norm(np.array(nearby)[: target.size, 0] - now[0]) / 0.01
    held = abs(now[0]) / error if error > 0 else 0.0
    if held > _UNRIVALLED_SIGMAS or not (candidates := np.array(narrow_candidates(data))).size:
        return none
    _, position, width, sigmas = candidates.T
    # Rough log odds against where the peak is now. Half of its gain may be chance or prior.
    merit = sigmas**2 / 2 + np.log(width / np.ptp(data.range)) - held**2 / 4
    is_known = (abs(position - now[1]) < 2 * now[2]) & ((width > now[2] / 4) | (sigmas < held))
    if not (worthy := (merit > -_LIGHTEST_NATS) & ~is_known).any():
        return none
    wanted, merit = candidates[worthy, :3], merit[worthy]
    points = _moved(peak, mode.point, landscape.scale, wanted, np.ptp(data.range))
    priors = target.binned.gradients(np.vstack([mode.point, points]))[:, 0]
    merit += np.minimum(priors[1:] - priors[0], 0)
    reached = peak(points)
    has_arrived = abs(reached[:, 1] - wanted[:, 1]) < 2 * np.maximum(wanted[:, 2], reached[:, 2])
    kept: list[int] = []
    for i in np.argsort(-merit):
        is_new = all(abs(wanted[i, 1] - wanted[j, 1]) > 3 * wanted[i, 2] for j in kept)
        if has_arrived[i] and merit[i] > -_LIGHTEST_NATS and is_new:
            kept.append(i)
    return points[kept[:_MOST_FOR_EACH_PEAK]]


def _moved(
    peak: Peak, start: np.ndarray, scale: np.ndarray, wanted: np.ndarray, length: float
) -> np.ndarray:
    """The points nearest ``start`` at which the peak is most like each row of ``wanted``.

    Gauss-Newton steps find them, however the model derives the peak from its unknowns.
    """
    points = np.tile(start, (len(wanted), 1))
    nudges = 1e-6 * np.vstack([0 * scale, np.diag(scale)])
    size, position, width = wanted.T[:, :, None]
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            rows = peak((points[:, None] + nudges).reshape(-1, len(start)))
            now = rows.reshape(len(points), -1, 3).transpose(2, 0, 1)
            misses = [
                np.arcsinh(4 * now[0] / abs(size)) - np.arcsinh(4 * np.sign(size)),
                100 * (now[1] - position) / length,
                np.log(now[2] / width),
            ]
            miss = np.nan_to_num(np.stack(misses, axis=1), posinf=0, neginf=0)
            slopes = (miss[:, :, 1:] - miss[:, :, :1]) / 1e-6
            steps = np.linalg.pinv(slopes, rtol=1e-6) @ miss[:, :, :1]
            points -= scale * np.clip(steps[:, :, 0], -1, 1)
    return points

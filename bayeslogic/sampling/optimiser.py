"""Local maximisation, and the Gaussian that matches a maximum.

SciPy's optimisers spend far longer in Python than our kernels take, and a global search makes
hundreds of runs. So BFGS is compiled here, next to the kernel.
"""

import numpy as np

from bayeslogic import interrupts
from bayeslogic.backend.native import compiled, dot, inner, run
from bayeslogic.sampling.density import Kernel, log_density
from bayeslogic.threads import in_slices

_GAIN_WORTH_A_STEP = 1e-4
_MOST_FOR_CAUTIOUS_START = 60


def maximise(
    gradients: Kernel, starts: np.ndarray, scale: np.ndarray, steps: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The maxima reached from ``starts``, and the log density at each.

    ``scale`` is the width of the region to search, in each coordinate.
    """
    points, heights = np.array(starts, order="C"), np.empty(len(starts))
    most = steps or 150 + 15 * len(scale)

    def work(rows: slice) -> None:
        for i in range(rows.start, rows.stop):
            interrupts.check()
            heights[i] = _bfgs(gradients.address, gradients.table, points[i], scale.copy(), most)

    in_slices(work, len(points))
    gradients.check()
    return points, heights


@compiled
def _bfgs(address: int, table: int, x: np.ndarray, scale: np.ndarray, steps: int) -> float:
    d = len(x)
    out, trial, step, change = np.empty(d + 2), np.empty(d), np.empty(d), np.empty(d)
    slope, image, inverse = np.empty(d), np.empty(d), np.zeros((d, d))
    height = run(address, table, x, out)
    for i in range(d):
        slope[i], inverse[i, i] = out[2 + i] * scale[i], 1.0
    reach = 0.1
    for iteration in range(steps):
        _multiply(inverse, slope, step)
        gain = dot(step, slope)
        if not _GAIN_WORTH_A_STEP < gain < np.inf:
            break
        # Bracket a step that rises enough and flattens the slope enough (weak Wolfe).
        low, high, t = 0.0, np.inf, min(1.0, reach / np.sqrt(dot(step, step)))
        for _ in range(60):
            for i in range(d):
                trial[i] = x[i] + t * step[i] * scale[i]
            reached = run(address, table, trial, out)
            for i in range(d):
                change[i] = slope[i] - out[2 + i] * scale[i]
            bend = dot(change, step)
            rose = reached >= height + 1e-4 * t * gain and abs(bend) < np.inf
            if rose and (bend > 0.1 * gain or high < 1.2 * t):
                break
            low, high = (t, high) if rose else (low, t)
            t = 4 * t if high == np.inf else high / 4 if low == 0 else (low + high) / 2
        if not rose:
            break
        for i in range(d):
            x[i], slope[i], step[i] = trial[i], slope[i] - change[i], t * step[i]
        height, reach = reached, max(0.3, 2 * np.sqrt(dot(step, step)))
        if bend > 0:
            _update(inverse, step, change, image, iteration == 0 and d > _MOST_FOR_CAUTIOUS_START)
    return height


@inner
def _update(
    inverse: np.ndarray, step: np.ndarray, change: np.ndarray, image: np.ndarray, rescale: bool
) -> None:
    # A wide first guess never stops early, but takes a step for each dimension to unlearn.
    curvature = dot(step, change)
    if rescale:
        for i in range(len(step)):
            inverse[i, i] = curvature / dot(change, change)
    _multiply(inverse, change, image)
    factor = (1 + dot(change, image) / curvature) / curvature
    for i in range(len(step)):
        a, b = factor * step[i] - image[i] / curvature, step[i] / curvature
        for j in range(len(step)):
            inverse[i, j] += a * step[j] - b * image[j]


@inner
def _multiply(symmetric: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(out)):
        for j in range(len(out)):
            out[j] += symmetric[i, j] * vector[i]


def laplace_root(gradients: Kernel, point: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """A matrix R such that R R' is the covariance of the Gaussian that matches a maximum.

    Gradients are differenced across the width found so far, starting from the root ``guess``.
    That holds in any units, and gives a usable width at kinks, boundaries and flat tops too.
    """
    d, step, root, widest = len(point), 0.3, guess, 5.0
    for _ in range(12):
        rows = gradients(point + step * np.vstack([np.zeros(d), root.T, -root.T]))
        with np.errstate(all="ignore"):
            slopes = rows[:, 2:] @ root
        heights = log_density(rows)
        valid = np.isfinite(heights) & (abs(slopes) < 1e150).all(axis=1)
        centre = slopes[0] if valid[0] else np.zeros(d)
        slopes = np.where(valid[:, None], slopes, centre)
        sides = valid[1:].reshape(2, d).sum(axis=0)
        bends = (slopes[d + 1 :] - slopes[1 : d + 1]) / (step * np.maximum(sides, 1)[:, None])
        precision = (bends + bends.T) / 2 + np.diag(25.0 * (sides == 0))
        # Slopes taken beyond a spike know nothing of it, but the fall in height does.
        falls = np.where(valid[1:], heights[0] - np.where(valid, heights, 0)[1:], 0)
        seen = np.clip(falls.reshape(2, d).sum(axis=0) / step**2, 0, 1e12)
        precision += np.diag(np.where(seen > 4 * abs(precision.diagonal()) + 4, seen, 0))
        if sides.min() < 2:
            # Against a boundary, the slope sets the width.
            precision, widest = precision + np.outer(centre, centre), 1.0
        values, vectors = np.linalg.eigh(precision)
        stretch = np.clip(np.maximum(abs(values), 1e-12) ** -0.5, 1e-3, widest)
        root = root @ (vectors * stretch)
        if abs(np.log(stretch)).max() < 0.4:
            break
    return root

"""Sequential Monte Carlo from the prior to the posterior, to find where the mass lies.

Optimisation finds regions by their height, so it runs past the mouth of a funnel or a broad
component with no mode of its own. Tempered particles stay in those, and miss narrow modes.
"""

from copy import deepcopy
from functools import partial

import numpy as np

from bayeslogic import progress
from bayeslogic.sampling.density import Density, Kernel, log_density
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.moves import Metrics, Walkers
from bayeslogic.sampling.search import Landscape
from bayeslogic.sampling.tuning import PARTICLES, SURVIVING_SHARE
from bayeslogic.sampling.weights import effective_size, resample

_DEGREES = 5
_MOST_STAGES = 400


def temper(density: Density, landscape: Landscape, rng: np.random.Generator) -> np.ndarray:
    """Points spread like the posterior; none if its support was not found.

    The path starts from a t distribution like the prior, which itself may be improper.
    """

    def reference(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = (points - landscape.centre) / landscape.scale
        logs = -(_DEGREES + 1) / 2 * np.log1p(z**2 / _DEGREES).sum(axis=1)
        return logs, -(_DEGREES + 1) * z / (_DEGREES + z**2) / landscape.scale

    def tempered(kernel: Kernel, beta: float, points: np.ndarray) -> np.ndarray:
        rows, (logs, slopes) = beta * kernel(points), reference(points)
        rows[:, 0] += (1 - beta) * logs
        rows[:, 2:] += (1 - beta) * slopes[:, : rows.shape[1] - 2]
        return rows

    # Many at first, since the likelihood may be zero on nearly all of the prior.
    noise = rng.standard_t(_DEGREES, (8 * PARTICLES, density.size))
    walkers, beta = Walkers(landscape.centre + landscape.scale * noise, np.empty(0)), 0.0
    leap = 0.5
    for _ in range(_MOST_STAGES):
        progress.report("Tempering from the prior")
        origins = reference(walkers.points)[0]
        ratios = log_density(density.values(walkers.points)) - origins
        if np.isfinite(ratios).sum() < 3:
            break
        step = _next_step(ratios, 1 - beta)
        beta = 1.0 if step == 1 - beta else beta + step
        chosen = resample(step * ratios, PARTICLES, rng)
        walkers.points, walkers.heights = walkers.points[chosen], (origins + beta * ratios)[chosen]
        before = deepcopy(walkers)
        values = partial(tempered, density.values, beta)
        metrics = Metrics(Mixture.around(walkers.points), leap)
        walkers.hamiltonian(partial(tempered, density.gradients, beta), metrics, rng)
        leap = metrics.typical_step
        walkers.redraw(values, landscape.prior, rng)
        walkers.differential(values, walkers.points.copy(), density.bounded, rng)
        walkers.confirm(density, before, walkers.heights > before.heights.max(), rng)
        if beta == 1:
            return walkers.points
    return noise[:0]


def _next_step(ratios: np.ndarray, rest: float) -> float:
    """The longest step in temperature after which enough particles survive."""
    ratios = np.maximum(ratios[np.isfinite(ratios)], -1e300)
    wanted = SURVIVING_SHARE * min(len(ratios), PARTICLES)
    if effective_size(rest * ratios) >= wanted:
        return rest
    low, high = -690.0, 0.0
    for _ in range(13):
        middle = (low + high) / 2
        enough = effective_size(rest * np.exp(middle) * ratios) >= wanted
        low, high = (middle, high) if enough else (low, middle)
    return float(rest * np.exp(low))

"""The ridges along which two interchangeable components coincide.

A spare component may share a strong one's place and its size. Such a ridge can hold much of the
mass, though it has no maximum and chains seldom stray onto it.
"""

from itertools import product

import numpy as np

from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density, log_density
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.modes import Mode, laplace_mixture
from bayeslogic.sampling.moves import Metrics, Walkers
from bayeslogic.sampling.optimiser import maximise


def saddles(
    density: Density, modes: list[Mode], swaps: list[np.ndarray], orders: np.ndarray
) -> list[Mode]:
    """Those that may matter, on ridges that are not one another's images under ``orders``."""
    starts, own, found = [], np.arange(density.size), list[Mode]()
    for mode, swap in product(modes[: tuning.TIED_MODES], swaps[:4]):
        for source in (np.minimum(swap, own), np.maximum(swap, own)):
            # Nearly symmetric starts stay so, and the rest keeps any order that the prior demands.
            starts.append(mode.point[source] + 1e-9 * (mode.point - mode.point[source]))
    widths = np.min([modes[0].widths[each] for each in [own, *swaps]], axis=0)
    ends, heights = maximise(density.gradients, np.array(starts), 3 * widths, steps=30)
    rows = np.argsort(-heights)[
        : np.sum(heights > modes[0].log_density - 2 * tuning.NEGLIGIBLE_NATS)
    ]
    for end in ends[rows]:
        is_new = len(found) < 4 and all(x.distances(end[orders]).min() > 3 for x in found)
        if is_new and (saddle := Mode.at(density, end, np.diag(widths))):
            found.append(saddle)
    return [each for each in found if each.log_mass > modes[0].log_mass - tuning.NEGLIGIBLE_NATS]


def ridges(
    density: Density, starts: list[Mode], orders: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """A mixture that follows chains as they spread from these saddles, in every labelling."""
    points = np.resize([each.point for each in starts], (tuning.CHAINS, density.size))
    walkers = Walkers(points, log_density(density.gradients(points)))
    metrics = Metrics(mixture := laplace_mixture(starts).flattened(0), 0.3)
    count = max(tuning.MOST_COMPONENTS // max(len(orders), 6), 1)
    for _ in range(tuning.RIDGE_ROUNDS):
        visited = []
        for _ in range(4):
            walkers.hamiltonian(density.gradients, metrics, rng)
            visited.append(walkers.points.copy())
        outermost = np.argsort(mixture.log_density(walkers.points))[: tuning.CHAINS // 4]
        seeds = walkers.points[rng.choice(outermost, count, replace=False)]
        mixture = mixture.seeded(seeds).refitted(np.vstack(visited), 4, 0.5)
        metrics = Metrics(mixture, metrics.typical_step)
    images = [Mixture(mixture.weights, mixture.means[:, o], mixture.roots[:, o]) for o in orders]
    return Mixture.of(*((1, each) for each in images)).flattened(0.5)

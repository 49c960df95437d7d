"""Metropolis moves of many independent chains at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density, log_density, verified
from bayeslogic.sampling.marginals import Marginals
from bayeslogic.sampling.mixture import Mixture

type Batched = Callable[[np.ndarray], np.ndarray]


class Metrics:
    """The covariances of a mixture's components, each with the leapfrog step that suits it."""

    def __init__(self, mixture: Mixture, step: float) -> None:
        self.mixture, self.steps, self._rounds = mixture, np.full(len(mixture.weights), step), 0

    @property
    def typical_step(self) -> float:
        return float(np.exp(self.mixture.weights @ np.log(self.steps)))

    def tune(self, labels: np.ndarray, acceptances: np.ndarray) -> None:
        """By less and less, so that the chains' distribution does not feel it."""
        self._rounds += 1
        counts = np.bincount(labels, minlength=len(self.steps))
        surplus = np.bincount(labels, acceptances - tuning.ACCEPTANCE, len(self.steps))
        factors = np.exp(2.5 / self._rounds**0.7 * surplus / (counts + 2))
        self.steps = np.minimum(self.steps * factors, 1.5)


@dataclass
class Walkers:
    """A point for each chain and its log density, which the moves change in place."""

    points: np.ndarray
    heights: np.ndarray

    def hamiltonian(self, gradients: Batched, metrics: Metrics, rng: np.random.Generator) -> None:
        """Each chain takes the metric of a component that could have given its point."""
        n, before = len(self.points), metrics.mixture.log_shares(self.points)
        labels = (np.exp(before).cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
        to_points, to_metric = metrics.mixture.products(labels)
        # Some steps are far shorter, for the places where the density is narrower than the metric.
        steps = metrics.steps[labels, None] * 1.3 * rng.random((n, 1)) ** 0.6
        most = max(tuning.MOST_LEAPFROGS, self.points.shape[1] // 5)
        count = min(2 + int(tuning.TRAJECTORY / np.median(steps)), most)
        momenta, points = rng.standard_normal(self.points.shape), self.points
        gains = np.sum(momenta**2, axis=1) / 2
        momenta += steps / 2 * to_metric(gradients(points)[:, 2:])
        for left in reversed(range(count)):
            points = points + steps * to_points(momenta)
            rows = gradients(points)
            momenta += steps / (1 if left else 2) * to_metric(rows[:, 2:])
        gains -= np.sum(momenta**2, axis=1) / 2
        heights = log_density(rows)
        metrics.tune(labels, np.nan_to_num(np.exp(heights - self.heights + gains)).clip(max=1))
        gains += (metrics.mixture.log_shares(points) - before)[np.arange(n), labels]
        self._decide(points, heights, gains, rng)

    def redraw(self, values: Batched, prior: Marginals, rng: np.random.Generator) -> None:
        """Try one coordinate elsewhere in its prior. Groups of chains take the same one."""
        points, gains = self.points.copy(), np.empty(len(self.points))
        coordinates = rng.permutation(points.shape[1])[:8]
        groups = np.array_split(rng.permutation(len(points)), len(coordinates))
        for rows, i in zip(groups, coordinates, strict=True):
            points[rows, i] = prior.at(i, rng.standard_normal(len(rows)))
            old, new = (prior.log_density(i, each[rows, i]) for each in (self.points, points))
            gains[rows] = old - new
        self._decide(points, log_density(values(points)), gains, rng)

    def differential(
        self, values: Batched, archive: np.ndarray, bounded: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Step by the difference of two earlier points (ter Braak and Vrugt 2008)."""
        a, b = archive[rng.integers(len(archive), size=(2, len(self.points)))]
        share = np.minimum(rng.lognormal(-np.log(len(bounded)) / 2, 1, (len(a), 1)), 1)
        points, gains, _ = wrapped_step(bounded, self.points, share * (b - a), (a + b) / 2)
        self._decide(points, log_density(values(points)), gains, rng)

    def hop(self, values: Batched, steps: np.ndarray, rng: np.random.Generator) -> None:
        """Take one of these steps, forwards or backwards."""
        n = len(self.points)
        points = self.points + rng.choice([-1, 1], (n, 1)) * steps[rng.integers(len(steps), size=n)]
        self._decide(points, log_density(values(points)), 0.0, rng)

    def relabel(self, values: Batched, swaps: list[np.ndarray], rng: np.random.Generator) -> None:
        orders = np.array([np.arange(self.points.shape[1]), *swaps])
        chosen = orders[rng.integers(len(orders), size=len(self.points))]
        points = np.take_along_axis(self.points, chosen, axis=1)
        self._decide(points, log_density(values(points)), 0.0, rng)

    def confirm(
        self, density: Density, before: "Walkers", suspects: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Undo the moves of ``suspects`` by as much as they gained from an error. Returns those."""
        claimed = log_density(density.values(self.points[suspects]))
        errors = np.zeros(len(suspects))
        errors[suspects] = claimed - verified(
            density, self.points[suspects], claimed, claimed < np.inf
        )
        undone = rng.exponential(size=len(errors)) < errors
        self.points[undone], self.heights[undone] = before.points[undone], before.heights[undone]
        return undone

    def _decide(
        self,
        points: np.ndarray,
        heights: np.ndarray,
        gains: np.ndarray | float,
        rng: np.random.Generator,
    ) -> None:
        """``gains`` is the rest of the log of the Metropolis-Hastings ratio."""
        taken = -rng.exponential(size=len(points)) < heights - self.heights + gains
        self.points[taken], self.heights[taken] = points[taken], heights[taken]


def wrapped_step(
    bounded: np.ndarray, points: np.ndarray, steps: np.ndarray, origins: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take steps in the intervals themselves, and re-enter each at its other end.

    That is a valid move whether or not the interval is a circle. The steps are measured at
    ``origins``, by default the points. Returns where they end, the logs of the Jacobian, and
    which have wrapped.
    """
    moved, old = points + steps, expit(points[:, bounded])
    at = old if origins is None else expit(origins[:, bounded])
    new = old + steps[:, bounded] * at * (1 - at)
    moved[:, bounded] = np.where(new == old, points[:, bounded], logit(new % 1))
    log_slopes = np.log(old * (1 - old)) - np.log(new % 1 * (1 - new % 1))
    return moved, log_slopes.sum(axis=1), np.any(new != new % 1, axis=1)

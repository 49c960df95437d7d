"""What the sampling engines need of a posterior."""

from typing import Protocol

import numpy as np

from bayeslogic.backend.native import Bound

NOISE_NATS = 0.5
"""A point with larger rounding errors counts for nothing."""
_SUSPECTS = 16
_HARMLESS_NATS = 0.05


class Target(Protocol):
    """A density on unconstrained vectors, in two parts: a prior and a likelihood."""

    @property
    def size(self) -> int: ...

    @property
    def values(self) -> Bound:
        """Points to rows that begin with the log prior and the log likelihood."""

    @property
    def gradients(self) -> Bound:
        """Points to rows of those two and the gradient of their sum."""

    @property
    def rough(self) -> "Target":
        """A cheap likeness that is safe far from the posterior; itself, if it needs none."""

    def draw_prior(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """Points spread like the prior, and whether they are true draws of a normalised one."""

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """The points, if any, that the model suggests starting from."""

    def approach(self, starts: np.ndarray) -> np.ndarray:
        """Points from which climbing is safe, one for each of ``starts``."""

    def sharpen(self, points: np.ndarray) -> bool:
        """Make the density accurate at ``points``. Returns whether that changed it."""

    def sharpen_around(self, draws: np.ndarray) -> bool:
        """The same for a posterior's draws, and for others like them."""

    def excess(self, points: np.ndarray) -> np.ndarray:
        """By how much the log density exceeds a more accurate one, at each point."""


def log_density(rows: np.ndarray) -> np.ndarray:
    """The sum of the two parts in ``rows``; -inf where it is not a number."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = rows[:, 0] + rows[:, 1]
    return np.where(total < np.inf, total, -np.inf)


def log_ratio(target: Target, points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The log density less ``reference``.

    Inaccuracy does most harm as a high ratio, so the highest are checked until some hold.
    """
    ratios = log_density(target.values(points)) - reference
    order, is_doubted = (
        np.argsort(-ratios)[: np.isfinite(ratios).sum()],
        np.zeros(len(ratios), bool),
    )
    for start in range(0, len(order), _SUSPECTS):
        rows = order[start : start + _SUSPECTS]
        is_noise = rounding_errors(target.values, points[rows]) > NOISE_NATS
        excess = np.where(is_noise, np.inf, target.excess(points[rows]))
        ratios[rows] -= np.maximum(excess, 0)
        is_doubted[rows] = abs(excess) > _HARMLESS_NATS
        if not is_doubted[rows].any():
            break
    # The finer density may be wrong as well, which matters only if the ratio is still the highest.
    if (is_open := is_doubted & (ratios > ratios[~is_doubted].max(initial=-np.inf))).any():
        target.sharpen(points[is_open])
        ratios[is_open] = log_density(target.values(points[is_open])) - reference[is_open]
    return ratios


def rounding_errors(kernel: Bound, points: np.ndarray) -> np.ndarray:
    """How far the log density moves with the last digits of each point.

    Far out in a tail, huge terms cancel and leave noise that can outweigh the whole posterior.
    """
    nudged = points * (1 + 1e-15 * np.array([0, 3, -7, 12]))[:, None, None]
    heights = log_density(kernel(np.vstack(nudged))).reshape(4, -1)
    with np.errstate(invalid="ignore"):
        # The edge of a wall is no noise.
        return np.nan_to_num(np.ptp(heights, axis=0), nan=0, posinf=0)

"""What the samplers see of a posterior."""

from typing import Protocol

import numpy as np

from bayeslogic.sampling.tuning import NOISE_NATS

_NUDGES = np.array([0, 3, -7, 12, -16, 21, -29, 34])
"""Noise takes few values, and fewer nudges would often all give the same one."""


class Kernel(Protocol):
    """A function of a batch of points, which machine code can also call on one at a time."""

    address: int
    table: int

    def __call__(self, points: np.ndarray) -> np.ndarray: ...

    def check(self) -> None:
        """Raise any exception that calls by ``address`` have met."""


class Density(Protocol):
    """A density on unconstrained vectors. It never changes."""

    size: int
    bounded: np.ndarray
    """The coordinates that are the logit of a place in an interval, which may be a circle."""

    @property
    def values(self) -> Kernel:
        """Points to rows that begin with the log prior and the log likelihood."""

    @property
    def gradients(self) -> Kernel:
        """Points to rows of those two and the gradient of their sum."""

    @property
    def accurate(self) -> Kernel:
        """The same as ``values``, or a costlier version if those are an approximation."""

    def draw_prior(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Points that are spread like the prior."""

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """The points, if any, that the model suggests starting from."""


class NowhereFinite(Exception):
    """The density is zero or invalid wherever the search looked, for instance at ``point``."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point


def log_density(rows: np.ndarray) -> np.ndarray:
    """The sum of the two parts in ``rows``; -inf where it is not a number."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = rows[:, 0] + rows[:, 1]
    return np.where(total < np.inf, total, -np.inf)


def rounding_errors(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """How far the log density moves with the last digits of each point.

    Far out in a tail, huge terms cancel and leave noise that can outweigh the whole posterior.
    """
    nudged = points * (1 + 1e-15 * _NUDGES)[:, None, None]
    logs = log_density(kernel(np.vstack(nudged))).reshape(len(_NUDGES), -1)
    with np.errstate(invalid="ignore"):
        # The boundary of the support is no noise.
        return np.nan_to_num(np.ptp(logs, axis=0), nan=0, posinf=0)


def verified(
    density: Density, points: np.ndarray, logs: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """``logs``, lowered for those of the ``suspects`` that are too high through some error.

    Samplers are drawn to such points, however few there are.
    """
    if not len(rows := np.flatnonzero(suspects)):
        return logs
    logs, some = logs.copy(), points[rows]
    is_noise = rounding_errors(density.values, some) > NOISE_NATS
    accurate = np.where(is_noise, -np.inf, log_density(density.accurate(some)))
    logs[rows] = np.where(accurate < logs[rows] - NOISE_NATS / 10, accurate, logs[rows])
    return logs

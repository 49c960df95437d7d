"""What the sampling engines need of a posterior."""

from typing import Protocol

import numpy as np

from bayeslogic.compiled.native import Bound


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


def log_density(rows: np.ndarray) -> np.ndarray:
    """The sum of the two parts in ``rows``; -inf where it is not a number."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = rows[:, 0] + rows[:, 1]
    return np.where(total < np.inf, total, -np.inf)


def log_ratio(target: Target, points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The log density less ``reference``. Inaccuracy shows first as a high one, so is checked."""
    while True:
        ratios = log_density(target.values(points)) - reference
        if not target.sharpen(points[np.argsort(ratios)[-16:]]):
            return ratios

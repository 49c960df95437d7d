"""A model with a known answer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pymc as pm


class Truth(NamedTuple):
    """ln Z, its numerical error, and the probability of each of a problem's regions.

    The error of a probability p is about ``error * sqrt(p (1 - p))``.
    """

    log_z: float
    error: float = 0.0
    probabilities: Sequence[float] = ()


class Problem(NamedTuple):
    """``truth()`` computes the answer. ``regions`` are propositions for ``Posterior.prob``."""

    model: pm.Model
    truth: Callable[[], Truth]
    regions: Sequence[str | Callable] = ()


def in_turn(seed, *structures):
    """Consecutive seeds cycle through a few structures, since each one must be compiled."""
    return structures[seed % len(structures)]

"""A peak of the explorer, with what keeps it on its line when the range changes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayeslogic.explorer.priors import Prior
from bayeslogic.spectrum.windows import WINDOW

type Interval = tuple[float, float]
type Where = float | Interval

EVERYWHERE = (-math.inf, math.inf)


@dataclass(frozen=True)
class ChosenPeak:
    """A rough position or an interval. Its priors stay with it when the peaks are renumbered.

    Attributes
    ----------
    home
        The range in which it was put.
    bounds
        Where a rough position lets it lie. They never grow, or another line could come inside.
    slack
        How far a click may have missed its line. Zooming in leaves that much.
    """

    where: Where
    priors: Mapping[str, Prior] = field(default_factory=dict)
    home: Interval = EVERYWHERE
    bounds: Interval = EVERYWHERE
    slack: float = 0.0

    @property
    def centre(self) -> float:
        return float(np.mean(self.where))

    def lies_in(self, range: Interval) -> bool:
        if isinstance(self.where, tuple):
            return self.where[0] < range[1] and self.where[1] > range[0]
        return range[0] <= self.where <= range[1]

    def seen_in(self, range: Interval, others: Iterable["ChosenPeak"] = ()) -> "ChosenPeak":
        """With its bounds narrowed to suit a range, and clear of the ``others`` that it hides."""
        if isinstance(self.where, tuple) or not self.lies_in(range):
            return self
        x, reach = self.where, WINDOW * (range[1] - range[0])
        # A range may cut through the line itself, so the bounds may pass its ends a little.
        least, most = reach / 3, max(reach, self.slack)
        low = max(self.bounds[0], x - most, min(range[0], x - least))
        high = min(self.bounds[1], x + most, max(range[1], x + least))
        halfway = [(x + each.centre) / 2 for each in others if not each.lies_in(range)]
        low = max([low, *(each for each in halfway if each < x)])
        high = min([high, *(each for each in halfway if each > x)])
        return replace(self, bounds=(low, high))

    def is_far_from_home(self, range: Interval) -> bool:
        """Whether this range's default widths would let it spread over other lines."""
        return range[1] - range[0] > 2 * (self.home[1] - self.home[0])

    def __str__(self) -> str:
        return ":".join(map(in_full, np.atleast_1d(self.where)))


def in_full(number: float) -> str:
    """The shortest text that reads back as the very same number.

    >>> in_full(125.0), in_full(1700000000.000125)
    ('125', '1700000000.000125')
    """
    return str(number + 0).removesuffix(".0")

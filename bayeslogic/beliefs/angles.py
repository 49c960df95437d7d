"""Angles, whose figures are given on the turn that is centred on their circular mean.

A belief holds an angle as the model does, between -π and π. A posterior that straddles π would
then have its mean on the wrong side of the circle.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bayeslogic.beliefs.belief import Belief, Element, Marginals, Variable
from bayeslogic.beliefs.draws import Draws, pooled
from bayeslogic.beliefs.elements import column
from bayeslogic.beliefs.grid import Grid

TURN = 2 * np.pi
_LEAST_RESULTANT = 0.08
"""The mean direction of a nearly uniform angle is noise, and leaves the cut at π."""


def turned(angles: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """The same angles, within π of ``centre``.

    >>> turned(np.array([-3.0, 3.0]), centre=3).round(2)
    array([3.28, 3.  ])
    """
    return angles - TURN * np.round((angles - centre) / TURN)


def principal(
    values: Mapping[str, np.ndarray], variables: Mapping[str, Variable]
) -> dict[str, np.ndarray]:
    """The values as the model has them: with every angle between -π and π."""
    angles = {name for name, variable in variables.items() if variable.is_angle}
    return {name: turned(each) if name in angles else each for name, each in values.items()}


def recentred(belief: Belief, variables: Mapping[str, Variable]) -> Marginals:
    """The belief's marginals, with the cut of each angle opposite its circular mean."""
    names = [name for name, variable in variables.items() if variable.is_angle]
    return Recentred(belief, names) if names else belief


class Recentred:
    """See ``recentred``. The answers of quadrature stay exact."""

    def __init__(self, belief: Belief, names: Sequence[str]) -> None:
        self.belief = belief
        self.centres = {name: _centre(*self._weighted(name)) for name in names}

    def _weighted(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.belief, Grid):
            return self.belief.nodes(name)
        values = pooled(self.belief.draws()[name])
        return values, np.full(len(values), 1 / len(values))

    @cached_property
    def _sample(self) -> Draws:
        draws = self.belief.draws()
        return Draws({**draws, **{n: turned(draws[n], at) for n, at in self.centres.items()}})

    def draws(self) -> Mapping[str, np.ndarray]:
        return self._sample.draws()

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name not in self.centres:
            return self.belief.moments(name)
        if not isinstance(self.belief, Grid):
            return self._sample.moments(name)
        (values, weights), centre = self._weighted(name), self.centres[name]
        mean = self.belief.moments(name)[0] + TURN * (self._below_cut[name] - (centre < 0))
        # The angle jumps at the cut, but its squared distance from the centre does not.
        square = np.tensordot(weights, (turned(values, centre) - centre) ** 2, 1)
        return mean, np.sqrt(np.maximum(square - (mean - centre) ** 2, 0))

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        if name not in self.centres:
            return self.belief.quantiles(name, probs)
        if not isinstance(self.belief, Grid):
            return self._sample.quantiles(name, probs)
        centre = self.centres[name]
        found = np.empty((len(probs), *centre.shape))
        for index, below in np.ndenumerate(self._below_cut[name]):
            laps, levels = np.divmod(below + np.asarray(probs), 1)
            own = column(self.belief.quantiles(name, levels.tolist()), index)
            column(found, index)[:] = own + TURN * (laps - (centre[index] < 0))
        return found

    @cached_property
    def _below_cut(self) -> dict[str, np.ndarray]:
        """For each angle, the probability between -π and its cut."""
        found = {name: np.zeros(centre.shape) for name, centre in self.centres.items()}
        for name, centres in self.centres.items():
            for index, centre in np.ndenumerate(centres):
                cut = centre + (np.pi if centre < 0 else -np.pi)
                chance = self.belief.chance(_Below((name, index), cut), None)
                found[name][index] = chance.true if chance else 0.0
        return found


class _Below:
    """The statement that an element is less than a value."""

    def __init__(self, element: Element, value: float) -> None:
        self.elements, self._value = frozenset([element]), value

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        [(name, index)] = self.elements
        return column(values[name], index) < self._value


def _centre(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    resultant = np.tensordot(weights, np.exp(1j * values), 1)
    return np.where(abs(resultant) < _LEAST_RESULTANT, 0.0, np.angle(resultant))

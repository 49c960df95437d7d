"""Floats that know their error, and that show no more certainty than they have."""

import math
from typing import Self

from bayeslogic.beliefs.belief import Chance
from bayeslogic.digits import exponential, measured

_LARGEST_LOG = 709.0


class Estimate(float):
    """A float with ``error``: one standard deviation of numerical error, zero if exact."""

    error: float
    _text: str

    def __new__(cls, value: float, error: float = 0.0, text: str = "") -> Self:
        self = super().__new__(cls, value)
        self.error = float(error)
        self._text = text
        return self

    def __repr__(self) -> str:
        return self._text or measured(float(self), self.error)


def probability(chance: Chance) -> Estimate:
    """The probability, shown as a bound where it cannot be told from 0 or 1."""
    if chance.true < chance.resolution / 2:
        text = f"below {_fraction(chance.resolution)}"
    elif chance.false < chance.resolution / 2:
        text = f"above 1 - {_fraction(chance.resolution)}"
    elif 0 < chance.false < 1e-4:
        rest = _small(chance.false, chance.error)
        text = f"1 - ({rest})" if "±" in rest else f"1 - {rest}"
    else:
        text = _small(chance.true, chance.error)
    return Estimate(chance.true, chance.error, text)


def odds(chance: Chance) -> Estimate:
    """The odds for a proposition, shown as a bound where one side was never seen."""
    value = chance.true / chance.false if chance.false else math.inf
    if chance.true < chance.resolution / 2:
        return Estimate(value, chance.error, f"below {_fraction(chance.resolution)}")
    if chance.false < chance.resolution / 2:
        return Estimate(value, math.inf, f"above {1 / chance.resolution:.6g}")
    error = chance.error / chance.false / chance.false if chance.false else 0.0
    return Estimate(value, error, _small(value, error))


def odds_from_log(log_odds: float, error: float) -> Estimate:
    """The odds, shown in full even where the float has overflowed or underflowed."""
    value = math.exp(log_odds) if log_odds < _LARGEST_LOG else math.inf
    spread = value * error if error else 0.0
    if abs(log_odds) < _LARGEST_LOG or math.isinf(log_odds):
        return Estimate(value, spread, _small(value, spread))
    return Estimate(value, spread, f"{exponential(log_odds)} (ln = {measured(log_odds, error)})")


def _small(value: float, error: float) -> str:
    return measured(value, error) if error > 1e-6 * value else f"{value:.5g}"


def _fraction(resolution: float) -> str:
    return f"1/{1 / resolution:.0f}" if resolution > 1e-7 else f"{resolution:.1g}"

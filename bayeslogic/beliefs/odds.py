"""Odds in words."""

import math

from bayeslogic.digits import exponential

# For odds of at least 150, 20 and 3 to 1: the steps of Kass and Raftery's scale.
_STRENGTHS = {150: "very strongly", 20: "strongly", 3: "moderately"}


def in_words(log_odds: float) -> str:
    """The odds for something, as a bookmaker gives them.

    >>> in_words(math.log(20)), in_words(math.log(0.25))
    ('20 to 1', '1 to 4')
    """
    size = exponential(abs(log_odds))
    return f"{size} to 1" if log_odds >= 0 else f"1 to {size}"


def strength(log_odds: float) -> str | None:
    """How firmly the odds point either way; None if they hardly do."""
    return next((w for least, w in _STRENGTHS.items() if abs(log_odds) >= math.log(least)), None)


def verdict(log_odds: float) -> str:
    """What the odds say of their subject.

    >>> verdict(4), verdict(-1.5), verdict(0.5)
    ('strongly favoured', 'moderately disfavoured', 'undecided')
    """
    firmly = strength(log_odds)
    return f"{firmly} {'dis' if log_odds < 0 else ''}favoured" if firmly else "undecided"

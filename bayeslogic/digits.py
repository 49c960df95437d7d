"""Numbers for display: the uncertainty sets the digits shown, at any scale."""

import math
from collections.abc import Sequence
from decimal import Decimal

_PLAIN_POWERS = range(-3, 7)
_FLOAT_DIGITS = 15


def aligned(values: Sequence[float], error: float) -> list[str]:
    """The values, rounded to the second significant digit of ``error``, on one power of ten.

    >>> aligned([1.60218e-19, 3.1e-23], 3.1e-23)
    ['1.60218e-19', '0.00031e-19']
    """
    if not (error > 0 and all(map(math.isfinite, [*values, error]))):
        return [f"{value:.6g}" for value in values]
    power = Decimal(max(error, *map(abs, values))).adjusted()
    last = max(Decimal(f"{error:.1e}").adjusted() - 1, power - _FLOAT_DIGITS + 1)
    rounded = [Decimal(value).quantize(Decimal(1).scaleb(last)) for value in values]
    if power in _PLAIN_POWERS:
        return [f"{value:zf}" for value in rounded]
    return [f"{value.scaleb(-power):zf}e{power}" for value in rounded]


def measured(value: float, error: float) -> str:
    """A value with its error, or alone if it is exact but for rounding.

    >>> measured(125000.015, 0.005)
    '125000.0150 ± 0.0050'
    >>> measured(0.03, 7e-18)
    '0.03'
    """
    if error <= abs(value) * 10.0**-_FLOAT_DIGITS or not math.isfinite(value):
        return f"{value:.6g}"
    return " ± ".join(aligned([float(value), float(error)], float(error)))


def exponential(log_value: float, digits: int = 3) -> str:
    """``exp(log_value)``, also beyond the range of floats.

    >>> exponential(2000), exponential(1.875)
    ('3.88e+868', '6.52')
    """
    if abs(log_value) < 700 or not math.isfinite(log_value):
        return f"{math.exp(log_value):.{digits}g}"
    power, fraction = divmod(log_value / math.log(10), 1)
    return f"{10**fraction:.{digits}g}e{power:+.0f}"


def percent(prob: float) -> str:
    """A level such as 0.9 or 0.9973, as a percentage."""
    return f"{100 * prob:.12g}%"

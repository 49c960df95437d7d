"""The kinds of value that options take."""

import math
from collections.abc import Callable
from typing import Any

import click

type Interval = tuple[float, float]


def number(text: str) -> float:
    """A finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise click.BadParameter(f"{text!r} is not a finite number. Write it as 3.1 or -2e-3.")
    return value


def point_or_interval(text: str) -> float | Interval:
    """``X`` or ``LO:HI``."""
    low, colon, high = text.partition(":")
    return _ordered(number(low), number(high)) if colon else number(text)


def fixed_value(text: str) -> tuple[str, float]:
    """``NAME=VALUE``."""
    name, value = _sides(text, "NAME=VALUE, such as peak1_width=0.03")
    return name, number(value)


def uniform_prior(text: str) -> tuple[str, Interval]:
    """``NAME=LO:HI``."""
    form = "NAME=LO:HI, such as peak1_yield=0:500"
    name, ends = _sides(text, form)
    low, high = _sides(ends, form, ":")
    return name, _ordered(number(low), number(high))


def noise(text: str) -> str | float:
    """A number, or else a column's name. Whole numbers stay so: they may be a column's position."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def calibration(text: str) -> str | list[float] | dict[float, float]:
    """``channels``, ``OFFSET,GAIN,...`` or ``CHANNEL=ENERGY,...``."""
    if text == "channels":
        return text
    if "=" not in text:
        return [number(part) for part in text.split(",")]
    pairs = [_sides(part, "CHANNEL=ENERGY, such as 712=661.7") for part in text.split(",")]
    points = {number(channel): number(energy) for channel, energy in pairs}
    if len(points) < len(pairs):
        raise click.BadParameter(f"Each channel has one energy, but {text!r} repeats a channel.")
    return points


def interval_option(*names: str, help: str) -> Callable[[Any], Any]:
    """A repeatable option of two numbers in order. Its value is a list of them, or None."""

    def checked(_context: object, _option: object, pairs: list[Interval]) -> list[Interval] | None:
        return [_ordered(*pair) for pair in pairs] or None

    return click.option(
        *names, type=number, nargs=2, multiple=True, metavar="LO HI", callback=checked, help=help
    )


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator, listed by ``--help`` in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _ordered(low: float, high: float) -> Interval:
    if not low < high:
        raise click.BadParameter(f"The lower end comes first, but the ends are {low} and {high}.")
    return low, high


def _sides(text: str, form: str, sign: str = "=") -> tuple[str, str]:
    left, _, right = text.partition(sign)
    if not (left.strip() and right.strip()):
        raise click.BadParameter(f"{text!r} is not of the form {form}.")
    return left.strip(), right.strip()

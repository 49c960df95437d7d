"""The options of the model, which all commands share."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from bayeslogic.cli import arguments

# The model's own lists cannot be read without loading PyMC. A test keeps these equal to them.
SHAPES = (
    "gaussian",
    "voigt",
    "crystalball",
    "doublecrystalball",
    "tailedgaussian",
    "breitwigner",
    "relativisticbreitwigner",
    "gamma",
)
BACKGROUNDS = ("exponential", "flat", "linear", "quadratic", "cubic", "powerlaw", "none")


class _Name(click.Choice):
    """A choice in which "Crystal-Ball" is "crystalball"."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return re.sub(r"[\W_]", "", str(choice).lower())


def choice_option(flag: str, names: Sequence[str]) -> Callable[[Any], Any]:
    """An option that takes one of the names, and by default the first."""
    listed = f"{names[0]} (the default), {', '.join(names[1:])}."
    return click.option(flag, type=_Name(names), default=names[0], metavar="NAME", help=listed)


shape_options = arguments.together(
    choice_option("--shape", SHAPES), choice_option("--background", BACKGROUNDS)
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Makes the result repeatable."
)

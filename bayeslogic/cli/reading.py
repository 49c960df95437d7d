"""The options that say how to read a spectrum, which all commands share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from bayeslogic.cli import arguments

if TYPE_CHECKING:
    from bayeslogic.spectrum.spectrum import SpectrumData

options = arguments.together(
    click.option("--column", metavar="C", help="The column to fit: a name, or a position from 0."),
    click.option("--where", metavar="EXPR", help="Keep the rows that pass, such as 'Q1 != Q2'."),
    arguments.interval_option("--range", help="The part to fit. Repeat it for several parts."),
    arguments.interval_option("--exclude", help="A part to leave out. Repeatable."),
    click.option(
        "--kind",
        type=click.Choice(["events", "counts", "measurements"]),
        help="What a table holds, where it could be more than one of these.",
    ),
    click.option(
        "--step", type=float, metavar="S", help="The events' rounding; 0 if they are exact."
    ),
    click.option("--x", metavar="C", help="The column of bin centres, or of measured positions."),
    click.option("--y", metavar="C", help="The column of measured values."),
    click.option(
        "--sigma",
        type=arguments.noise,
        metavar="C|NUMBER",
        help="Their noise: a column's name, or one number. Inferred if left out.",
    ),
    click.option("--sigma-column", metavar="C", help="The column of the noise, by its position."),
    click.option("--lower", metavar="C", help="The column of the bins' lower edges."),
    click.option("--upper", metavar="C", help="The column of the bins' upper edges."),
    click.option(
        "--calibration",
        type=arguments.calibration,
        metavar="SCALE",
        help="OFFSET,GAIN[,...], or CHANNEL=ENERGY,CHANNEL=ENERGY[,...], or 'channels'.",
    ),
    click.option("--detector", metavar="NAME", help="Which one, in an instrument file."),
    click.option(
        "--sample", type=int, multiple=True, metavar="N", help="Likewise. Repeat it to sum several."
    ),
    click.option("--tree", metavar="NAME", help="Which one, in a ROOT file."),
    click.option("--histogram", metavar="NAME", help="Likewise."),
    click.option("--block", metavar="N|TITLE", help="Which table, in a file that has several."),
    click.option("--header", type=int, metavar="LINE", help="The line of names; 0 for none."),
    click.option("--delimiter", metavar="CHAR", help="The separator; ' ' for any spaces."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="If it is neither UTF-8 nor UTF-16."),
    click.option("--label", metavar="TEXT", help="The name of the x axis."),
    click.option("--unit", metavar="TEXT", help="Its unit."),
)


def keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of ``options`` as the keywords of ``read_spectrum``."""
    found = {name: value for name, value in given.items() if value not in (None, ())}
    if "sigma_column" in found:
        if "sigma" in found:
            raise click.UsageError("Give the noise with --sigma or --sigma-column, not both.")
        found["sigma"] = found.pop("sigma_column")
    for name in found.keys() & {"range", "exclude", "sample"}:
        found[name] = found[name][0] if len(found[name]) == 1 else list(found[name])
    return found


def read(path: str, keywords: Mapping[str, Any]) -> "SpectrumData":
    """The data in a file."""
    from bayeslogic.io import read_spectrum

    return read_spectrum(path, **keywords)

"""``bayeslogic peaks``."""

from typing import Any

import click

from bayeslogic.cli import modelling, output, reading


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@modelling.choice_option("--background", [b for b in modelling.BACKGROUNDS if b != "none"])
@modelling.seed_option
@output.json_option
@reading.options
def peaks(file: str, background: str, seed: int | None, as_json: bool, **how_to_read: Any) -> None:
    """Count the Gaussian peaks in a spectrum, and find them.

    It gives the probability of 0, 1, 2, ... peaks anywhere in the range. Whatever the background
    cannot describe is taken for peaks. FILE is as for fit.

    \b
      bayeslogic peaks pairs.csv --column M --range 8.5 11.5
    """
    data = reading.read(file, reading.keywords(how_to_read))

    from bayeslogic import find_peaks

    summary = find_peaks(data, background=background, seed=seed).summary()
    if as_json:
        output.print_json({"file": file, **summary.to_dict()})
    else:
        click.echo(repr(summary))

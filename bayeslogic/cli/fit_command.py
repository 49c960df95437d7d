"""``bayeslogic fit``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from bayeslogic.cli import arguments, many, modelling, output, reading, report
from bayeslogic.cli.one_file import Recipe, fit_file


@click.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False),
)
@click.option(
    "--peak",
    "peaks",
    type=arguments.point_or_interval,
    multiple=True,
    metavar="X|LO:HI",
    help="A peak's rough position, or the interval that holds it. Repeatable.",
)
@modelling.shape_options
@click.option(
    "--fix",
    type=arguments.fixed_value,
    multiple=True,
    metavar="NAME=VALUE",
    help="Fix a parameter, such as peak1_width=0.03. Repeatable.",
)
@click.option(
    "--prior",
    type=arguments.uniform_prior,
    multiple=True,
    metavar="NAME=LO:HI",
    help="Give a parameter a uniform prior. Repeatable.",
)
@modelling.seed_option
@click.option("--no-odds", is_flag=True, help="Skip the odds of the peaks against none.")
@click.option("--no-compress", is_flag=True, help="Sum over every event, however many there are.")
@output.json_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a report, the figure and the result there; or the table.",
)
@click.option("--overwrite", is_flag=True, help="Let --out replace those of an earlier fit.")
@many.options
@reading.options
@click.pass_obj
def fit(
    command: str,
    files: Sequence[str],
    peaks: Sequence[float | arguments.Interval],
    shape: str,
    background: str,
    fix: Sequence[tuple[str, float]],
    prior: Sequence[tuple[str, arguments.Interval]],
    seed: int | None,
    no_odds: bool,
    no_compress: bool,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
    table: bool,
    scheduler: str | None,
    checkpoint: str | None,
    **how_to_read: Any,
) -> int:
    """Fit peaks over a background, and give their odds against none.

    FILE holds events, counts or measurements: delimited text, Parquet, .npy, ROOT, or a Spe, Chn,
    Spc, cnf, N42 or mca file. Several files are fitted one by one, and give a table.

    \b
      bayeslogic fit pairs.csv --column M --range 2.8 3.4 --peak 3.1
    """
    recipe = Recipe(
        reading.keywords(how_to_read),
        peaks,
        shape,
        background,
        _by_name([*fix, *prior]),
        seed,
        compress=not no_compress,
        odds=not no_odds,
    )
    is_table = len(files) > 1 or table or scheduler is not None or checkpoint is not None
    if out is not None:
        report.check_folder(out, [many.TABLE] if is_table else report.FILES, overwrite)
    if is_table:
        return many.deliver(
            many.fit_files(files, recipe, scheduler, checkpoint), as_json, out, overwrite
        )
    result = fit_file(files[0], recipe)
    if out is not None:
        report.write(result, command, out, overwrite)
        click.echo(f"The report is {out / report.PAGE}", err=True)
    if as_json:
        output.print_json(result.to_dict())
    else:
        click.echo("\n\n".join(map(repr, result.summaries())))
    return 0


def _by_name[T](priors: Sequence[tuple[str, T]]) -> dict[str, T]:
    names = [name for name, _ in priors]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise click.UsageError(f"A parameter has one prior, but {repeated[0]!r} is given several.")
    return dict(priors)

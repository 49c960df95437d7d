"""``bayeslogic fit`` on many files: one table, with a row for each."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayeslogic.cli import arguments, output, report
from bayeslogic.cli.one_file import Recipe, models_of
from bayeslogic.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TABLE = "table.csv"
_CONNECT_SECONDS = 10

options = arguments.together(
    click.option("--table", is_flag=True, help="Give a table even for one file."),
    click.option("--scheduler", metavar="ADDRESS", help="Fit the files on this Dask cluster."),
    click.option(
        "--checkpoint",
        type=click.Path(dir_okay=False),
        metavar="FILE",
        help="Keep each finished fit there, so that the command can be resumed.",
    ),
)


def fit_files(
    files: Sequence[str], recipe: Recipe, scheduler: str | None, checkpoint: str | None
) -> "pd.DataFrame":
    """The table, by file. A file that is refused has the reason in its row."""
    from bayeslogic import study

    # A cluster's workers have a working folder of their own.
    paths = {file: str(Path(file).absolute()) for file in files}
    with _connected(scheduler) as client:
        table = study(
            partial(models_of, recipe=recipe),
            paths,
            executor=client,
            seed=recipe.seed,
            checkpoint=checkpoint,
            compress=recipe.compress,
        )
    table["error"] = table["error"].map(output.in_flags, na_action="ignore")
    return table.rename_axis("file")


def deliver(table: "pd.DataFrame", as_json: bool, out: Path | None, overwrite: bool) -> int:
    """Write or print the table, and give the exit status."""
    seed, refused = table.attrs["seed"], int(table["error"].notna().sum())
    if out is not None:
        report.fill(out, {TABLE: as_csv(table).encode("utf-8-sig", "replace")}, overwrite)
        click.echo(f"The table is {out / TABLE}", err=True)
    if as_json:
        output.print_json({"seed": seed, "rows": _records(table)})
    elif out is None:
        click.echo(as_csv(table), nl=False)
    click.echo(f"Fitted {len(table) - refused} of {len(table)} files, with seed {seed}.", err=True)
    if refused:
        click.echo("Error: the column 'error' says why the others were refused.", err=True)
    return 1 if refused else 0


def as_csv(table: "pd.DataFrame") -> str:
    """With a mark before any text that a spreadsheet would take for a formula."""
    cells = table.reset_index()
    texts = cells.select_dtypes(exclude="number")
    return cells.assign(**texts.map(_as_text)).to_csv(index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-+=@]", cell) else cell


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    # Pandas' own JSON would round the numbers.
    plain = table.reset_index().astype(object)
    rows = plain.where(plain.notna(), None).to_dict("records")
    return json.loads(json.dumps(rows), parse_constant=lambda _: None)


def _connected(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs the extra 'cluster'. In a clone of bayeslogic, run: "
            'pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check that it is running, "
            "and give the address that it prints, such as tcp://HOST:8786."
        ) from None

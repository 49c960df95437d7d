"""What the commands print."""

import json
import re
from collections.abc import Mapping
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_KEYWORDS = (
    "block|calibration|column|decimal|delimiter|detector|encoding|exclude|header|histogram|kind|"
    "lower|range|sample|sigma|step|tree|upper|where|x|y"
)
_REWORDINGS = {
    r"sigma='(\d+)'": r"--sigma-column \1",
    r"\bcompress=False": "--no-compress",
    rf"(?<!\S)({_KEYWORDS})=(?=[\d'\"])": r"--\1 ",
    rf"(?<!\S)({_KEYWORDS})=(?=[ .,:;]|$)": r"--\1",
    rf"(?<=The option )'({_KEYWORDS})'": r"--\1",
}


def in_flags(message: str) -> str:
    """A refusal of the library, with its keywords spelt as the command's options.

    >>> in_flags("Give header=0, or choose one with detector=.")
    'Give --header 0, or choose one with --detector.'
    """
    for keyword, flag in _REWORDINGS.items():
        message = re.sub(keyword, flag, message)
    return message


def print_json(record: Mapping[str, Any]) -> None:
    """One object of strict JSON."""
    click.echo(json.dumps(record, indent=2, allow_nan=False))

"""A spectrum from a format that states its own axis, as a table."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from bayeslogic.errors import DataError
from bayeslogic.io.table import Chunk, Table


class Curve(Table):
    """The columns x and y, and the channel's number for a calibration of the user's own."""

    def __init__(
        self, path: Path, x: np.ndarray, y: np.ndarray, names: tuple[str, str], may_count: bool
    ) -> None:
        super().__init__(path, [*names, "Channel"])
        self._arrays = x, y, np.arange(len(x))
        self.roles = {"x": 0, "y": 1}
        is_whole = not ((y < 0) | (y - np.floor(y) > 0)).any()
        is_rate = re.search(r"(?i)/|cps|\bper\b", names[1])
        self.kind = "counts" if may_count and is_whole and not is_rate else "measurements"

    def chunks(self, columns: list[int]) -> Iterator[Chunk]:
        yield Chunk({i: pa.array(self._arrays[i]) for i in columns}, self._arrays[2])

    def place(self, row: int) -> str:
        return f"point {row} (counting from 0) of {self.path.name}"


def stated_number(
    path: Path, fields: dict[str, str], key: str, default: float | None = None
) -> float:
    """The number in a field of the header. Without a default, the field is required."""
    text = fields.get(key, "")
    if not text and default is not None:
        return default
    found = re.fullmatch(r"([-+]?(\d+[.,]?\d*|[.,]\d+)(?: ?[eE][-+]?\d+)?)(\s+[^\d\s].*)?", text)
    if not found:
        raise DataError(
            f"{path.name} must state {key} as a number, but "
            f"{f'has {text[:40]!r}' if text else 'does not'}. Correct it, or export it again."
        )
    return float(found[1].replace(",", ".").replace(" ", ""))


def listed_numbers(path: Path, text: str) -> np.ndarray:
    """Numbers parted by commas, semicolons or white space. A question mark is a missing one."""
    try:
        return np.array(re.findall(r"[^\s,;\x1a]+", text.replace("?", "nan")), dtype=float)
    except ValueError as error:
        raise DataError(
            f"The data of {path.name} must be numbers, but have {str(error).split(': ')[-1][:40]}. "
            "Correct it, or export it again."
        ) from None

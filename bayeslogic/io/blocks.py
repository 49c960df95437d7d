"""A file, perhaps compressed, as bytes or as blocks of whole lines."""

import io
import json
import re
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TextIO

import pyarrow as pa

from bayeslogic.errors import TooLargeError

MOST_LINE = 1 << 20
MOST_EXPANSION = 500
FREELY_UNPACKED = 1 << 25

_COMPRESSIONS = {
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh\d1AY&SY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_LINES_IN_A_CELL = 1000


def first_bytes(path: Path, most: int) -> bytes:
    """The unpacked content, or its start if there are more than ``most`` bytes."""
    parts, length = [], 0
    with path.open("rb") as packed, _unpacked(packed) as file:
        while part := file.read(min(most - length, MOST_LINE)):
            parts.append(part)
            _check_expansion(path, length := length + len(part), packed.tell())
    return b"".join(parts)


def blocks_of_lines(
    path: Path, encoding: str | None, size: int, skip: int = 0, stop: int | None = None
) -> Generator[str, None, None]:
    """About ``size`` characters at a time, of the lines from index ``skip`` to ``stop``."""
    with path.open("rb") as packed, _unpacked(packed) as unpacked:
        # It tells UTF-8, -16 and -32 apart in any text that starts with a mark or with ASCII.
        encoding = encoding or json.detect_encoding(unpacked.peek(4))
        with io.TextIOWrapper(unpacked, encoding, errors="replace") as file:
            length, line = sum(map(len, islice(file, skip))), skip
            while block := _whole_lines(file, size):
                length += len(block)
                _check_lines(path, block)
                _check_expansion(path, length, packed.tell())
                if stop is not None and (line := line + block.count("\n")) >= stop:
                    yield block.rsplit("\n", line - stop + 1)[0]
                    return
                yield block


def _unpacked(packed: BinaryIO) -> io.BufferedReader:
    start = packed.read(10)
    packed.seek(0)
    compression = next(
        (name for mark, name in _COMPRESSIONS.items() if re.match(mark, start)), None
    )
    return io.BufferedReader(pa.input_stream(packed, compression=compression))


def _whole_lines(file: TextIO, size: int) -> str:
    """About ``size`` characters, up to a line end that is not inside quotation marks."""
    parts, room = [file.read(size)], 2 * MOST_LINE
    quotes = parts[0].count('"') if '"' in parts[0] else 0
    for _ in range(_LINES_IN_A_CELL):
        parts.append(line := file.readline(MOST_LINE + 1))
        quotes, room = quotes + line.count('"'), room - len(line)
        if quotes % 2 == 0 or room < 0:
            break
    return "".join(parts)


def _check_lines(path: Path, block: str) -> None:
    start = 0
    while len(block) - start > MOST_LINE:
        # Every line before the last line end in this stretch is short enough.
        if not (start := block.rfind("\n", start, start + MOST_LINE + 1) + 1):
            raise TooLargeError(
                f"{path.name} has a line of over {MOST_LINE:,} characters. "
                "Each event, bin or point needs a line of its own."
            )


def _check_expansion(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > max(FREELY_UNPACKED, MOST_EXPANSION * packed):
        raise TooLargeError(
            f"{path.name} unpacks to over {MOST_EXPANSION} times its size, as measured data hardly "
            "do. If you trust it, unpack it first."
        )

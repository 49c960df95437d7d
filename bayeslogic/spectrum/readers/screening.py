"""Checks of an instrument's file before SandiaSpecUtils parses it.

That library rightly accepts the ill-formed XML that instruments write, so a strict parser cannot do
these checks. But it also accepts half a spectrum, and deep nesting crashes it.
"""

import re
from itertools import accumulate
from pathlib import Path

from bayeslogic.errors import DataError, TooLargeError
from bayeslogic.spectrum.readers.files import check_held

MOST_BYTES = 250_000_000
MOST_CHANNELS = 131_072
"""The library's own limit."""
MOST_LEVELS = 100

SPE_DATA = re.compile(rb"\$DATA:\s+(\d+)[ \t]+(\d+)([^$\x1a\0]*)")

_NOT_MARKUP = re.compile(rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)", re.DOTALL)
_TAG = re.compile(rb"<(/?)([^\s<>/?!]++)([^<>]*+)>([^<]*)")
_NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![^\s,])"
_NUMBERS = re.compile(rb"(?:[\s,]++|%b)*+" % _NUMBER)
_RUN_OF_ZEROS = re.compile(rb"(?<![^\s,])0(?:\.0*+)?[\s,]++(%b)" % _NUMBER)


def check(path: Path) -> None:
    """Refuse a file that is cut off, damaged, or past a limit."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise TooLargeError(
            f"An instrument's file may have {MOST_BYTES:,} bytes, but {path.name} has {size:,}. "
            "Export fewer samples."
        )
    ending, content = path.suffix.lower(), path.read_bytes()
    if ending == ".n42":
        _check_n42(path, content)
    elif ending == ".spe" and (block := SPE_DATA.search(content)):
        _checked_channels(path, block[3])
    elif ending == ".mca":
        counts, end, _ = content.partition(b"<<DATA>>")[2].partition(b"<<END>>")
        if not end:
            raise DataError(f"{path.name} is cut off: its data have no <<END>>. Copy it again.")
        _checked_channels(path, counts)


def _check_n42(path: Path, content: bytes) -> None:
    # Without its zero bytes, UTF-16 markup reads as ASCII.
    content = _NOT_MARKUP.sub(b"", content.replace(b"\0", b""))
    if b"<!ENTITY" in content:
        raise DataError(f"{path.name} declares XML entities, which are not read. Write them out.")
    tags = _TAG.findall(content)
    steps = (-1 if end else 0 if rest.endswith(b"/") else 1 for end, _, rest, _ in tags)
    if max(accumulate(steps), default=0) > MOST_LEVELS:
        raise TooLargeError(
            f"{path.name} nests its elements more than {MOST_LEVELS} deep, as no instrument does. "
            "Export it again."
        )
    if tags and not any(end and name == tags[0][1] for end, name, _, _ in tags):
        raise DataError(f"{path.name} is cut off: its first element never ends. Copy it again.")
    channels = sum(
        _checked_channels(path, counts, has_runs=b"counted" in attributes.lower())
        for end, name, attributes, counts in tags
        if not end and name.endswith(b"ChannelData")
    )
    check_held(path, channels, "Export fewer samples.")


def _checked_channels(path: Path, counts: bytes, has_runs: bool = False) -> float:
    """The number of channels in a spectrum. With runs, "0 7" stands for seven empty ones."""
    if rest := _NUMBERS.sub(b"", counts, count=1):
        raise DataError(
            f"Channels hold numbers, but a spectrum in {path.name} has "
            f"{rest[:20].split()[0].decode(errors='replace')!r}. Correct it, or export it again."
        )
    runs = _RUN_OF_ZEROS.findall(counts) if has_runs else []
    channels = len(counts.split()) + sum(abs(float(run)) - 2 for run in runs)
    if channels > MOST_CHANNELS:
        raise TooLargeError(
            f"An instrument's spectrum may have {MOST_CHANNELS:,} channels, but one in {path.name} "
            f"has {channels:,.0f}. Export it as a text table."
        )
    return channels

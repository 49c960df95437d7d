"""Checks of an instrument's file before SandiaSpecUtils parses it.

That library rightly accepts the ill-formed XML that instruments write, so a strict parser cannot do
these checks. But it also accepts half a spectrum, and deep nesting crashes it.
"""

import re
from itertools import accumulate
from pathlib import Path

from bayeslogic.errors import DataError, TooLargeError
from bayeslogic.io import formats
from bayeslogic.io.blocks import first_bytes
from bayeslogic.io.files import check_held, cut_off

MOST_BYTES = 250_000_000
MOST_CHANNELS = 131_072
"""The library's own limit."""
MOST_LEVELS = 100

SPE_DATA = re.compile(rb"\$DATA:\s+(\d+)[ \t]+(\d+)([^$\x1a\0]*)", re.IGNORECASE)

_RECORD_BYTES = {b"ZZZZ0\x02A": 560, b"ZZZZA": 2099, b"ZZZZ1350A": 2124}
"""Of a spectrum from an Exploranium GR-130, and from the two versions of the GR-135."""
_SPECTRUM_STARTS = {
    "SpeIaea": rb"(?i)\$DATA:",
    "AmptekMca": rb"<<DATA>>",
    "Phd": rb"(?i)#g_Spectrum",
    "RadiaCode": rb"<Spectrum>",
    "Spc": rb"SpectrumText",
}

_NOT_MARKUP = re.compile(rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)", re.DOTALL)
_TAG = re.compile(rb"<(/?)([^\s<>/?!]++)([^<>]*+)>([^<]*)")
_NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?![^\s,])"
_NUMBERS = re.compile(rb"(?:[\s,]++|%b)*+" % _NUMBER)
_RUN_OF_ZEROS = re.compile(rb"(?<![^\s,])0(?:\.0*+)?[\s,]++(%b)" % _NUMBER)


def whole_content(path: Path) -> bytes:
    """All of an instrument's file, unpacked."""
    if len(content := first_bytes(path, MOST_BYTES + 1)) > MOST_BYTES:
        raise TooLargeError(
            f"An instrument's file may have {MOST_BYTES:,} bytes, but {path.name} has more. "
            "Export fewer samples."
        )
    return content


def checked_content(path: Path, its_format: formats.Format) -> bytes:
    """The file, in UTF-8 if it is text, unless it is cut off, damaged or past a limit."""
    content = whole_content(path)
    if its_format is formats.LSRM:
        _check_lsrm(path, content)
    elif isinstance(its_format.signature, str) or its_format is formats.TKA:
        content = formats.decoded(content).encode()
    if its_format in (formats.N42, formats.RADIACODE, formats.XML):
        _check_xml(path, content)
    if its_format is formats.RADIACODE:
        points = re.findall(rb"<DataPoint>([^<]*)", content)
        announced = sum(map(int, re.findall(rb"<NumberOfChannels>([^<]*)", content)))
        _check_count(path, announced, _checked_channels(path, b" ".join(points)))
    elif its_format is formats.SPE and (block := SPE_DATA.search(content)):
        _checked_channels(path, block[3])
    elif its_format is formats.MCA:
        counts, end, _ = content.partition(b"<<DATA>>")[2].partition(b"<<END>>")
        if not end:
            raise cut_off(path, "its data have no <<END>>")
        _checked_channels(path, counts)
    elif its_format is formats.EXPLORANIUM:
        last = content[max(content.rfind(b"ZZZZ"), 0) :]
        if any(last.startswith(mark) and len(last) < size for mark, size in _RECORD_BYTES.items()):
            raise cut_off(path, "its last record is too short")
    return content


def check_none_is_lost(path: Path, parser: str, content: bytes, found: int) -> None:
    """Of several spectra in a format that is meant for one, the library keeps one."""
    if parser in _SPECTRUM_STARTS and len(re.findall(_SPECTRUM_STARTS[parser], content)) > found:
        raise _several(path)


def _several(path: Path) -> DataError:
    return DataError(
        f"{path.name} holds more spectra than can be told apart. Save each in a file of its own."
    )


def _check_count(path: Path, announced: int, found: float) -> None:
    if announced and announced != found:
        raise cut_off(path, f"it announces {announced} channels, but holds {found:g}")


def _check_lsrm(path: Path, content: bytes) -> None:
    header, _, counts = content.partition(b"SPECTR=")
    size = re.search(rb"SPECTRSIZE=(\d+)", header)
    _check_count(path, int(size[1]) if size else len(counts) // 4, len(counts) / 4)


def _check_xml(path: Path, content: bytes) -> None:
    content = _NOT_MARKUP.sub(b"", content)
    if b"<!ENTITY" in content:
        raise DataError(f"{path.name} declares XML entities, which are not read. Write them out.")
    tags = _TAG.findall(content)
    steps = (-1 if end else 0 if rest.endswith(b"/") else 1 for end, _, rest, _ in tags)
    if max(accumulate(steps), default=0) > MOST_LEVELS:
        raise TooLargeError(
            f"{path.name} nests its elements more than {MOST_LEVELS} deep, as no instrument does. "
            "Export it again."
        )
    ends = sum(bool(end) and name == tags[0][1] for end, name, _, _ in tags)
    if tags and not ends:
        raise cut_off(path, "its first element never ends")
    if ends > 1:
        raise _several(path)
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

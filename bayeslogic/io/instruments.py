"""Files from multichannel analysers, read by SandiaSpecUtils."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bayeslogic.data.energy_scale import channel_edges
from bayeslogic.errors import DataError
from bayeslogic.io import formats, screening
from bayeslogic.io.binning import Binned
from bayeslogic.io.energies import energy_scale
from bayeslogic.io.files import choose, cut_off, optional_library, reading
from bayeslogic.io.own_axis import listed_numbers


def read_instrument(
    path: Path,
    its_format: formats.Format,
    detector: str | None,
    sample: int | Sequence[int] | None,
    in_channels: bool,
) -> Binned:
    """One detector's spectrum, summed over the chosen samples."""
    library = optional_library("SpecUtils", "gamma", path)
    with reading(path):
        content = screening.checked_content(path, its_format)
        parser, file = _parsed(library, path, its_format, content)
        screening.check_none_is_lost(path, parser, content, file.numMeasurements())
        records = _choose_records(file, detector, sample, path)
        counts = np.sum([record.gammaCounts() for record in records], axis=0)
        first, counts = _mended(path, parser, content, counts, records[0])
        channels = channel_edges(len(counts), first)
        # RadiaCode files have one time, from which the library would guess another.
        times = (each.realTime() if parser == "RadiaCode" else each.liveTime() for each in records)
        live_time = sum(times) or None
        is_assumed = re.search("Default.*assumed", str(file.parseWarnings()))
        is_scaled = not (in_channels or is_assumed)
        scale = energy_scale(path, parser, content, records, channels) if is_scaled else None
    if scale is None:
        return Binned(counts, channels, "Channel", "", live_time)
    return Binned(counts, scale[0], "Energy", scale[1], live_time)


def _parsed(
    library: Any, path: Path, its_format: formats.Format, content: bytes
) -> tuple[str, Any]:
    """The first of the format's parsers that accepts the content, and what it read."""
    # The library's own search among all its parsers takes nearly any text for a spectrum.
    with TemporaryDirectory() as folder:
        (copy := Path(folder, "spectrum")).write_bytes(content)
        for parser in its_format.parsers.split():
            with suppress(RuntimeError):
                file = library.SpecFile()
                file.loadFile(str(copy), library.ParserType[parser])
                return parser, file
    raise DataError(
        f"No spectrum can be read from {path.name} as {its_format.name}. If it is cut off or "
        "damaged, copy it again; otherwise export the data as a text table."
    )


def _choose_records(
    file: Any, detector: str | None, sample: int | Sequence[int] | None, path: Path
) -> list[Any]:
    records = [record for record in file.measurements() if record.numGammaChannels() > 1]
    name = choose("detector", detector, sorted({each.detectorName() for each in records}), path)
    records = [record for record in records if record.detectorName() == name]
    numbers = [record.sampleNumber() for record in records]
    wanted = np.atleast_1d(np.array(sample, dtype=object))
    chosen = {choose("sample", number, numbers, path) for number in wanted}
    return [record for record in records if record.sampleNumber() in chosen]


def _mended(
    path: Path, parser: str, content: bytes, counts: np.ndarray, record: Any
) -> tuple[int, np.ndarray]:
    """The first channel's number, and the counts.

    The library numbers channels from 0, accepts cut-off files, and empties a Chn's end channels.
    """
    if parser == "Chn":
        first = int.from_bytes(content[28:30], "little")
        return first, np.frombuffer(content, "<u4", len(counts), offset=32)
    if parser == "Phd":
        return _phd_channels(path, content.decode(), len(counts))
    if parser == "SpeIaea" and (block := screening.SPE_DATA.search(content)):
        return _first_spe_channel(path, block, len(counts)), counts
    # Canberra's programs write the live and the real time over the first two channels.
    if parser == "Tka" and (len(counts) + 2).bit_count() == 1:
        return 2, counts
    times = record.liveTime(), record.realTime()
    if parser == "Cnf" and counts[0] and np.allclose(counts[:2], times, rtol=0, atol=1):
        return 2, counts[2:]
    return 0, counts


def _first_spe_channel(path: Path, match: re.Match[bytes], count: int) -> int:
    first, last, found = int(match[1]), int(match[2]), len(match[3].split())
    # Some programs write the number of channels in place of the last one.
    if found != count or count not in (last - first + 1, last - first):
        raise cut_off(path, f"it announces channels {first} to {last}, but holds {found} values")
    return first


def _phd_channels(path: Path, text: str, count: int) -> tuple[int, np.ndarray]:
    """Each row starts with the number of its first channel, which may count from 0 or from 1."""
    section = re.split(r"(?i)#g_Spectrum\s+.*", text)[1]
    lines = re.split("#|STOP", section)[0].strip().split("\n")
    rows = [listed_numbers(path, line) for line in lines if line.strip()]
    counts = np.concatenate([row[1:] for row in rows])
    starts = rows[0][0] + np.cumsum([0, *(len(row) - 1 for row in rows[:-1])])
    if len(counts) < count or not np.array_equal(starts, [row[0] for row in rows]):
        raise cut_off(path, f"its rows do not hold the {count} channels that it announces")
    return int(starts[0]), counts[:count]

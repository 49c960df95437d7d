"""Files from multichannel analysers, read by SandiaSpecUtils."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bayeslogic.errors import DataError
from bayeslogic.spectrum.data.calibration import as_function, channel_edges
from bayeslogic.spectrum.readers import screening
from bayeslogic.spectrum.readers.binning import Binned
from bayeslogic.spectrum.readers.files import choose, optional_library, reading

PARSERS = {
    ".spe": "SpeIaea",
    ".chn": "Chn",
    ".spc": "Spc",
    ".cnf": "Cnf",
    ".n42": "N42_2012",
    ".mca": "AmptekMca",
}


def read_instrument(
    path: Path, detector: str | None, sample: int | Sequence[int] | None, in_channels: bool
) -> Binned:
    """One detector's spectrum, summed over the chosen samples."""
    library = optional_library("SpecUtils", "gamma", path)
    with reading(path):
        screening.check(path)
        file = library.SpecFile()
        file.loadFile(str(path), library.ParserType[PARSERS[path.suffix.lower()]])
        records = _choose_records(file, detector, sample, path)
        counts = np.sum([record.gammaCounts() for record in records], axis=0)
        first, counts = _mended(path, counts)
        channels = channel_edges(len(counts), first)
        live_time = sum(record.liveTime() for record in records) or None
        energies, unit = (None, "") if in_channels else _energies(path, records, channels)
    if energies is None:
        return Binned(counts, channels, "Channel", "", live_time)
    return Binned(counts, energies, "Energy", unit, live_time)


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


def _mended(path: Path, counts: np.ndarray) -> tuple[int, np.ndarray]:
    """The first channel's number, and the counts.

    The library numbers channels from 0, accepts cut-off files, and empties a Chn's end channels.
    """
    ending, content = path.suffix.lower(), path.read_bytes()
    if ending == ".chn":
        first = int.from_bytes(content[28:30], "little")
        return first, np.frombuffer(content, "<u4", len(counts), offset=32)
    block = screening.SPE_DATA.search(content) if ending == ".spe" else None
    return (_first_spe_channel(path, block, len(counts)) if block else 0), counts


def _first_spe_channel(path: Path, match: re.Match[bytes], count: int) -> int:
    first, last, found = int(match[1]), int(match[2]), len(match[3].split())
    # Some programs write the number of channels in place of the last one.
    if found != count or count not in (last - first + 1, last - first):
        raise DataError(
            f"{path.name} announces channels {first} to {last}, but holds {found} values. "
            "It is cut off or damaged: copy it again."
        )
    return first


def _energies(path: Path, records: list[Any], channels: np.ndarray) -> tuple[Any, str]:
    """The edges in energy, or None if the file has no calibration, and their unit."""
    if path.suffix.lower() == ".mca":
        return _amptek_energies(path, channels)
    record, *others = records
    if any(other.channelEnergies() != record.channelEnergies() for other in others):
        raise DataError(
            f"The samples of {path.name} have different calibrations. Read them one by one, "
            "or give your own calibration=."
        )
    model, coefficients = record.energyCalibrationModel().name, record.calibrationCoeffs()
    if model in ("LowerChannelEdge", "FullRangeFraction"):
        return np.array(record.channelEnergies()), "keV"
    # The library makes up a scale for files without one, and instruments store the identity.
    if model != "Polynomial" or np.trim_zeros(coefficients, "b") == [0, 1]:
        return None, ""
    return _polynomial_edges(record, channels), "keV"


def _polynomial_edges(record: Any, channels: np.ndarray) -> np.ndarray:
    """Edges for a polynomial that gives channels' centres, with any non-linear corrections.

    The library's own energies are in single precision, which makes the widths jitter.
    """
    polynomial = Polynomial(record.calibrationCoeffs())
    stored = np.array(record.channelEnergies())
    numbers = np.arange(len(stored))
    correction = stored - polynomial(numbers)
    if np.abs(correction).max() < 1e-6 * np.abs(stored).max():
        return polynomial(channels)
    return polynomial(channels) + np.interp(channels, numbers, correction)


def _amptek_energies(path: Path, channels: np.ndarray) -> tuple[Any, str]:
    """The line through the file's calibration points; the library mistakes GAIN for one."""
    section = re.search(r"<<CALIBRATION>>\s+LABEL -(.*)([^<]*)", path.read_text("latin-1"))
    if not section:
        return None, ""
    points = np.array(section[2].replace(",", ".").split(), dtype=float).reshape(-1, 2)
    if len(points) < 2:
        return None, ""
    label = section[1].strip()
    return as_function(dict(points))(channels), "keV" if label in ("", "Channel") else label

"""The energy scale in a multichannel analyser's file, by the convention of its format."""

import re
import string
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bayeslogic.data.energy_scale import as_function
from bayeslogic.errors import DataError
from bayeslogic.io.files import cut_off
from bayeslogic.io.own_axis import listed_numbers

type Scale = tuple[np.ndarray, str] | None
"""The channels' edges in energy, and their unit; None if the file has no calibration."""

# What a polynomial takes for the centre of our channel 0. Genie 2000 counts from 1. In N42 and the
# spectrum URI that derives from it, channel 0 spans 0 to 1.
_FIRST_CENTRE = {"Cnf": 1.0, "N42_2012": 0.5, "Uri": 0.5}
_POINTS_FOR_A_PARABOLA = 5
_UNITS = {"": "keV", "ev": "eV", "kev": "keV", "mev": "MeV"}
# The library drops some calibrations without a word, such as those with a large offset.
_STATED = re.compile(
    r"<(?:\w+:)?(?:CoefficientValues|EnergyBoundaryValues|Coefficient|energyB)>([^<]*)"
    r'|Type="Energy"[^>]*[^/]>\s*<[^<]*<(?:\w+:)?Coefficients[^<>]*>([^<]*)'
    r"|^CalibCoeff *:(.*)",
    re.MULTILINE,
)


def energy_scale(
    path: Path, parser: str, content: bytes, records: list[Any], channels: np.ndarray
) -> Scale:
    """The scale of ``records``, whose channels have the edges ``channels``."""
    record, *others = records
    if any(other.channelEnergies() != record.channelEnergies() for other in others):
        raise _unusable(path, "it differs between the samples")
    # Deviation pairs, lists of edges and the scales of several records are left to the library.
    is_listed = record.energyCalibrationModel().name == "LowerChannelEdge"
    is_plain = not (is_listed or np.any(_deviations(record, channels)) or b"$ENDRECORD" in content)
    if parser in _FROM_TEXT and is_plain:
        scale = _FROM_TEXT[parser](path, content.decode("latin-1"), channels)
    elif parser == "Chn" or (parser == "Spc" and content.startswith(b"\x01")):
        scale = _ortec(path, parser, content, channels)
    else:
        scale = _from_library(path, parser, content.decode("latin-1"), record, channels)
    if scale and (falls := ~(np.diff(scale[0]) > 0)).any():
        raise _unusable(
            path, f"its energies stop rising at channel {channels[1:][falls][0] - 0.5:g}"
        )
    return scale


def _unusable(path: Path, reason: str) -> DataError:
    return DataError(
        f"The calibration of {path.name} cannot be used: {reason}. Give your own with "
        "calibration=, or stay in channels with calibration='channels'."
    )


def _is_set(coefficients: Any) -> bool:
    """Instruments that were never calibrated store zeros, or the identity."""
    return list(np.trim_zeros(coefficients, "b")) not in ([], [0, 1])


def _from_library(path: Path, parser: str, text: str, record: Any, channels: np.ndarray) -> Scale:
    model, coefficients = record.energyCalibrationModel().name, record.calibrationCoeffs()
    if model in ("LowerChannelEdge", "FullRangeFraction"):
        return np.array(record.channelEnergies()), "keV"
    if model == "Polynomial":
        where = channels + _FIRST_CENTRE.get(parser, 0)
        edges = Polynomial(coefficients)(where) + _deviations(record, where)
        return (edges, "keV") if _is_set(coefficients) else None
    # Any other scale is a default that SandiaSpecUtils has filled in.
    for stated in map("".join, _STATED.findall(text)):
        if re.search(r"(?<![eE\d+-])[-+]?0*\.?0*[1-9]", stated):
            raise _unusable(path, f"{stated.strip()[:60]!r} is no plausible scale in keV")
    return None


def _deviations(record: Any, channels: np.ndarray) -> np.ndarray | float:
    """The non-linear corrections to a polynomial.

    The library's own energies include them, but their single precision makes the widths jitter.
    """
    if record.energyCalibrationModel().name != "Polynomial":
        return 0.0
    stored = np.array(record.channelEnergies())
    numbers = np.arange(len(stored))
    correction = stored - Polynomial(record.calibrationCoeffs())(numbers)
    if np.abs(correction).max() < 1e-6 * np.abs(stored).max():
        return 0.0
    return np.interp(channels, numbers, correction)


def _ortec(path: Path, parser: str, content: bytes, channels: np.ndarray) -> Scale:
    """Three coefficients: in a Chn's trailer, or in the record that a Spc's header points to."""
    if parser == "Chn":
        trailer = content[32 + 4 * (len(channels) - 1) :]
        # The older kind of trailer, marked -101, has no quadratic term.
        start, size = trailer[4:], 8 if trailer.startswith(b"\x9b\xff") else 12
        is_absent = not trailer
    else:
        record = int.from_bytes(content[34:36], "little")
        start, size, is_absent = content[128 * (record - 1) + 20 :], 12, not record
    if is_absent:
        return None
    if len(start) < size:
        raise cut_off(path, "its calibration is incomplete")
    coefficients = np.frombuffer(start[:size], "<f4").tolist()
    if not np.isfinite(coefficients).all():
        raise _unusable(path, f"its coefficients are {coefficients}")
    return (Polynomial(coefficients)(channels), "keV") if _is_set(coefficients) else None


def _spe(path: Path, text: str, channels: np.ndarray) -> Scale:
    """The first calibration that is set: either polynomial, or else the line through points."""
    for name in ("MCA_CAL", "ENER_FIT", "ENER_DATA_X", "ENER_DATA", "ENER_TABLE"):
        if not (section := re.search(rf"(?i)\${name}:([^$]*)", text)):
            continue
        numbers, unit = _without_unit(section[1])
        values = _with_any_decimal_mark(path, numbers)
        # All but $ENER_FIT start with the number of their entries.
        count, values = (2, values) if name == "ENER_FIT" else (sum(values[:1]), values[1:])
        if len(values) < count if numbers.strip() else section.end() == len(text):
            raise cut_off(path, f"its ${name} is incomplete")
        if name in ("MCA_CAL", "ENER_FIT") and _is_set(values):
            return Polynomial(values)(channels), unit
        if name not in ("MCA_CAL", "ENER_FIT") and values[1::2].any():
            return _through(path, values.reshape(-1, 2), channels), "keV"
    return None


def _without_unit(text: str) -> tuple[str, str]:
    numbers = text.rstrip(string.whitespace + "\0\x1a").rstrip(string.ascii_letters)
    unit = text[len(numbers) :].strip(string.whitespace + "\0\x1a")
    return numbers, _UNITS.get(unit.lower(), unit)


def _with_any_decimal_mark(path: Path, text: str) -> np.ndarray:
    return listed_numbers(path, text if "." in text else text.replace(",", "."))


def _amptek(path: Path, text: str, channels: np.ndarray) -> Scale:
    """The line through the file's points; the library mistakes GAIN for a calibration."""
    section = re.search(r"<<CALIBRATION>>\s+LABEL -(.*)([^<]*)", text)
    if not (section and section[2].strip()):
        return None
    points, label = _with_any_decimal_mark(path, section[2]), section[1].strip()
    edges = _through(path, points.reshape(-1, 2), channels)
    return edges, "keV" if label in ("", "Channel") else label


def _phd(path: Path, text: str, channels: np.ndarray) -> Scale:
    """From rows of energy, channel and uncertainty, which the library mostly overlooks."""
    if not (section := re.search(r"(?i)#g_Energy([^#]*?)(#|STOP)", text)):
        return None
    points = listed_numbers(path, section[1]).reshape(-1, 3)[:, 1::-1]
    if len(points) < _POINTS_FOR_A_PARABOLA:
        return _through(path, points, channels), "keV"
    return Polynomial.fit(points[:, 0], points[:, 1], 2)(channels), "keV"


def _lsrm(path: Path, text: str, channels: np.ndarray) -> Scale:
    """The polynomial's degree comes first, and the library takes it for the offset."""
    found = re.search(r"(?m)^ENERGY=\d,(.*)", text)
    coefficients = listed_numbers(path, found[1] if found else "")
    return (Polynomial(coefficients)(channels), "keV") if _is_set(coefficients) else None


def _through(path: Path, points: np.ndarray, channels: np.ndarray) -> np.ndarray:
    if len(dict(points)) < 2:
        raise _unusable(path, "it has only one point")
    return as_function(dict(points))(channels)


_FROM_TEXT = {"SpeIaea": _spe, "AmptekMca": _amptek, "Phd": _phd, "LsrmSpe": _lsrm}

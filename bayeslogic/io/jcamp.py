"""JCAMP-DX files (McDonald and Wilks, Applied Spectroscopy 42, 151, 1988)."""

import math
import re
from array import array
from pathlib import Path

import numpy as np

from bayeslogic.errors import DataError
from bayeslogic.io.files import check_held, cut_off
from bayeslogic.io.own_axis import Curve, listed_numbers, stated_number
from bayeslogic.io.parts import Block, choose_block
from bayeslogic.io.table import heading

_TABLES = ("XYDATA", "XYPOINTS")
_AXES = {
    "1/CM": ("Wavenumber", "1/cm"),
    "NANOMETERS": ("Wavelength", "nm"),
    "MICROMETERS": ("Wavelength", "\N{MICRO SIGN}m"),
    "HZ": ("Frequency", "Hz"),
    "SECONDS": ("Time", "s"),
}

# In the compressed forms (ASDF), one character stands for a number's sign and first digit. It also
# says whether that is a value (SQZ), a difference (DIF) or a number of repeats (DUP).
_LEADS = {
    character: (form, f"{sign}{digit}")
    for form, sign, first, characters in [
        ("SQZ", "", 0, "@ABCDEFGHI"),
        ("SQZ", "-", 1, "abcdefghi"),
        ("DIF", "", 0, "%JKLMNOPQR"),
        ("DIF", "-", 1, "jklmnopqr"),
        ("DUP", "", 1, "STUVWXYZs"),
    ]
    for digit, character in enumerate(characters, first)
}
_PLAIN = r"[-+]?(?:\d++\.?\d*+|\.\d++)"
# The exponent needs its sign, since E and e also lead numbers.
_TOKEN = re.compile(rf"{_PLAIN}(?:[Ee][-+]\d+)?|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
_UNCOMPRESSED = re.compile(rf"(?:[\s,;]++|{_PLAIN}(?:[Ee][-+]?\d+)?(?![^\s,;]))*+")


def read_jcamp(path: Path, text: str, block: Block | None) -> Curve:
    blocks = [fields for fields in _blocks(path, text) if fields.keys() & _TABLES]
    if not blocks:
        raise DataError(
            f"{path.name} is a JCAMP-DX file without XYDATA or XYPOINTS. Peak tables and NTUPLES "
            "are not read: export the spectrum as XYDATA, or as a text table."
        )
    titles = [fields["TITLE"].partition("\n")[0].strip() for fields in blocks]
    sizes = [f"{fields.get('NPOINTS')} points" for fields in blocks]
    fields = blocks[choose_block(path, block, titles, sizes)]
    x, y = _points(path, fields)
    unit, y_unit = fields.get("XUNITS", ""), fields.get("YUNITS", "").capitalize()
    names = heading(*_AXES.get(unit.upper(), ("x", unit))), y_unit or "y"
    return Curve(path, x, y * stated_number(path, fields, "YFACTOR", 1), names, "Count" in y_unit)


def _blocks(path: Path, text: str) -> list[dict[str, str]]:
    """The fields from each TITLE to its END. A link block holds further blocks."""
    closed, unclosed = [], list[dict[str, str]]()
    for record in re.split(r"(?m)^[ \t]*##", re.sub(r"\$\$.*", "", text))[1:]:
        label, _, value = record.partition("=")
        label = re.sub(r"[-/_\s]", "", label).upper()
        if label == "TITLE" or (not unclosed and label in ("JCAMPDX", *_TABLES)):
            unclosed.append({"TITLE": ""})
        if label == "END" and unclosed:
            closed.append(unclosed.pop())
        elif unclosed:
            if label in _TABLES and unclosed[-1].keys() & _TABLES:
                raise cut_off(path, "two of its tables have no ##END= between them")
            unclosed[-1][label] = value.strip()
    if unclosed:
        raise cut_off(path, "a block has no ##END=")
    return closed


def _points(path: Path, fields: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    form, _, data = (fields.get("XYDATA") or fields.get("XYPOINTS", "")).partition("\n")
    form, factor = "".join(form.split()).upper(), stated_number(path, fields, "XFACTOR", 1)
    points = int(stated_number(path, fields, "NPOINTS"))
    check_held(path, 2 * points, "Export a part of the spectrum.")
    if form == "(XY..XY)":
        values = listed_numbers(path, data)
        _check_count(path, points, len(values) / 2)
        return values[::2] * factor, values[1::2]
    if form != "(X++(Y..Y))":
        raise DataError(
            f"Tables of the forms (X++(Y..Y)) and (XY..XY) are read, but that of {path.name} is "
            f"{form[:40]!r}. Export it as a text table."
        )
    y, line_starts = _ordinates(path, data, points)
    _check_count(path, points, len(y))
    first, last = (stated_number(path, fields, key) for key in ("FIRSTX", "LASTX"))
    x = np.linspace(first, last, points)
    # Lines start with a rounded x, and some programs give that of the neighbouring point.
    tolerance = 2 * np.ptp(x) / points + abs(factor)
    for index, start in line_starts.items():
        if abs(start * factor - x[index]) > tolerance:
            raise cut_off(path, f"a line starts at {start * factor:g}, where {x[index]:g} is due")
    return x, y


def _check_count(path: Path, points: int, found: float) -> None:
    if found != points:
        amount = "more" if found > points else f"{found:g}"
        raise cut_off(path, f"it announces {points} points, but has {amount}")


def _ordinates(path: Path, data: str, points: int) -> tuple[np.ndarray, dict[int, float]]:
    """All y, and the x that each line states for its first point, by that point's index."""
    lines = [line for line in data.split("\n") if line.strip()]
    is_plain = _UNCOMPRESSED.fullmatch(data) and all(re.search(r"\d\.?[\s,;]+\S", x) for x in lines)
    y, starts, is_checked = array("d"), {}, False
    for line in lines:
        x, *tokens = re.findall(r"[^\s,;]+", line) if is_plain else _TOKEN.findall(line)
        try:
            start, (values, ends_in_difference) = float(x), _decoded(tokens, points + 1 - len(y))
        except (ValueError, IndexError):
            raise cut_off(path, f"the line {line[:40]!r} does not hold its data") from None
        # After a difference, the next line repeats the last value as a check.
        if is_checked and values and not math.isclose(y.pop(), values[0], abs_tol=1e-6):
            raise cut_off(path, f"the line {line[:40]!r} fails the check of the line above it")
        if values:
            starts[len(y)], is_checked = start, ends_in_difference
            y.extend(values)
    return np.array(y), starts


def _decoded(tokens: list[str], most: int) -> tuple["array[float]", bool]:
    """The values on one line, and whether the last one is given as a difference."""
    values, step = array("d"), None
    for token in tokens:
        form, lead = _LEADS.get(token[0], ("SQZ", token[0]))
        number = math.nan if token == "?" else float(lead + token[1:])
        if form == "DUP":
            last, repeats = values[-1], min(int(number), most + 2 - len(values))
            values.extend(last + (step or 0) * i for i in range(1, repeats))
        else:
            step = number if form == "DIF" else None
            values.append(number if step is None else values[-1] + step)
    return values, step is not None

"""EMSA/MAS files (ISO 22029), from electron microscopes and X-ray spectrometers."""

import re
from pathlib import Path

import numpy as np

from bayeslogic.errors import DataError
from bayeslogic.io.files import cut_off
from bayeslogic.io.own_axis import Curve, listed_numbers, stated_number
from bayeslogic.io.parts import Block, choose_block
from bayeslogic.io.table import heading, label_and_unit

# A unit may follow the keyword, as in "#LIVETIME -s: 60".
_FIELD = re.compile(r"^[ \t]*#([A-Za-z]+)[^:\n]*:(.*)", re.MULTILINE)
_COUNTED = ("EDS", "WDS", "XRF", "GAM")


def read_emsa(path: Path, text: str, block: Block | None) -> Curve:
    *spectra, rest = re.split(r"(?im)^[ \t]*#ENDOFDATA.*", text)
    if not spectra or re.search(r"(?im)^[ \t]*(#FORMAT|[-\d])", rest):
        raise cut_off(path, "its data do not end in #ENDOFDATA")
    headers = [
        {key.upper(): value.strip() for key, value in _FIELD.findall(each)} for each in spectra
    ]
    titles = [fields.get("TITLE", "") for fields in headers]
    sizes = [f"{fields.get('NPOINTS')} points" for fields in headers]
    chosen = choose_block(path, block, titles, sizes)
    fields = headers[chosen]
    x, y = _points(path, fields, re.split(r"(?im)^[ \t]*#SPECTRUM\b.*", spectra[chosen])[-1])
    unit, y_unit = fields.get("XUNITS", ""), fields.get("YUNITS", "")
    label = label_and_unit(fields.get("XLABEL", ""))[0] or ("Energy" if "eV" in unit else "x")
    is_counted = "count" in y_unit.lower() or fields.get("SIGNALTYPE", "").startswith(_COUNTED)
    curve = Curve(path, x, y, (heading(label, unit), y_unit or "y"), is_counted or not y_unit)
    curve.live_time = stated_number(path, fields, "LIVETIME", 0) or None
    return curve


def _points(path: Path, fields: dict[str, str], data: str) -> tuple[np.ndarray, np.ndarray]:
    values, points = listed_numbers(path, data), stated_number(path, fields, "NPOINTS")
    layout = fields.get("DATATYPE", "Y").upper()
    if layout not in ("Y", "XY"):
        raise DataError(f"DATATYPE is Y or XY, but {path.name} has {layout!r}. Correct it.")
    if len(values) != points * len(layout):
        raise cut_off(
            path, f"it announces {points:g} points, but has {len(values) / len(layout):g}"
        )
    if layout == "XY":
        return values[::2], values[1::2]
    # OFFSET is the first channel's position. CHOFFSET only says the same in channels.
    offset, step = (stated_number(path, fields, key) for key in ("OFFSET", "XPERCHAN"))
    return offset + step * np.arange(len(values)), values

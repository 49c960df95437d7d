"""Telling a row of units from a row of names."""

import re
import unicodedata

_SYMBOL = (
    r"[fpn\N{GREEK SMALL LETTER MU}umcdkMGT]?(eV|Hz|Pa|Bq|Gy|Sv|mol|bar|rad|sr|Da|[msgAVWJKNTCLM])"
    r"|[\N{DEGREE SIGN}%\N{LATIN CAPITAL LETTER A WITH RING ABOVE}][CF]?|[1ceh]"
    r"|(?i:counts?|cts|cps|cpm|ppm|deg(rees?)?|angstroms?|sec(onds?)?|min|days?|adu|abs|px"
    r"|a\.? ?u\.?|arb(itr(ary)?)?\.?( ?u(nits?)?\.?)?)"
)
_POWER = rf"({_SYMBOL})(\^?[-\N{{MINUS SIGN}}]?\d)?"
_UNIT = re.compile(rf"{_POWER}([/* ]{_POWER}){{0,4}}|-+|[(\[].*[)\]]")


def are_units(row: list[str]) -> bool:
    """Whether most of the filled cells are usual units, or stand in brackets.

    >>> are_units(["1/cm", "counts/s", "(mine)"]), are_units(["channel", "counts"])
    (True, False)
    """
    # Below a title, a lone "counts" or "m" is the name of the column.
    if len(row) == 1 and re.fullmatch(r"(?i)\w|c(oun)?ts?", row[0]):
        return False
    cells = [cell for cell in row if cell]
    known = sum(bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", cell))) for cell in cells)
    return known > len(cells) / 2


def bare(unit: str) -> str:
    """A unit without its brackets; nothing for a dash."""
    return re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit).strip("-")

"""Where one table of a text file ends and the next begins.

Rows come in runs, between which lie empty lines, comments or other text. Such a gap parts two
tables only if the rows or the lines in it show a new start; ``_parts_tables`` has the signs.
"""

import re
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslogic.io.sniffing import has_content, is_number, is_value, split

_WINDOW = 8
"""The rows on each side of a gap that show the course of the axis."""
_LEAST_ROWS = 3
_LEAST_IN_ORDER = 6
"""Fewer rows are often in order by chance, unless they are also evenly spaced."""
_MOST_STEPS_SKIPPED = 10
_BLANK = ' \t,;|"\x1a\0'


@dataclass
class RowRun:
    """Rows on the lines from index ``start`` to ``stop``, and the lines of the gap above them."""

    gap: list[str]
    start: int
    stop: int
    size: int
    top: list[str]
    bottom: list[str]


@dataclass
class Section:
    """A table with its heading, on the lines from index ``start`` to ``stop``."""

    heading: list[str]
    start: int
    stop: int
    size: int


def find_runs(blocks: Iterable[str], delimiter: str, column: int) -> list[RowRun]:
    """The runs of lines that have a number, or a missing one, in ``column``."""
    mark = r" \t" if delimiter == " " else rf"\x{{{ord(delimiter):x}}}"
    cell = r"\S+\s+" if delimiter == " " else f"[^{mark}]*[{mark}]"
    number = r'"?([-+\x{2212}]?[.,]?\pN[\pN.,]*([eE][-+]?\d+)?|(?i:nan))([\s",;|' + mark + "]|$)"
    pattern = rf"^\s*({cell}){{{min(column, 100)}}}\s*{number}"
    runs: list[RowRun] = []
    gap, line = list[str](), 0
    for block in blocks:
        lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").values
        is_comment = pc.starts_with(pc.ascii_ltrim_whitespace(lines), "#")
        rows = np.flatnonzero(pc.and_not(pc.match_substring_regex(lines, pattern), is_comment))
        filled = np.cumsum(pc.not_equal(pc.ascii_ltrim(lines, _BLANK), "")) if len(rows) else rows
        # Empty lines between all rows are no gaps.
        steps = np.diff(rows)
        is_break = (steps > steps.min(initial=2)) | (np.diff(filled[rows]) > 1)
        done = 0
        for part in np.split(rows, np.flatnonzero(is_break) + 1) if len(rows) else ():
            gap += lines[done : part[0]].to_pylist()
            top, bottom = (
                lines.take(ends).to_pylist() for ends in (part[:_WINDOW], part[-_WINDOW:])
            )
            done = int(part[-1]) + 1
            runs.append(RowRun(gap, line + int(part[0]), line + done, len(part), top, bottom))
            gap = []
        gap += lines[done:].to_pylist()
        line += len(lines)
    return runs


def find_sections(runs: list[RowRun], delimiter: str, first_row: int) -> list[Section]:
    """The tables. Runs above the line ``first_row`` may be mere settings."""
    runs = _without_settings(runs, delimiter, first_row)
    times = Counter(line for run in runs for line in run.gap)
    sections = [Section(_text(run.gap), 0, run.stop, run.size) for run in runs[:1]]
    for before, run in pairwise(runs):
        last = sections[-1]
        if run.gap and _parts_tables(last.heading, before, run, delimiter, times):
            # Lines that adjoin a table stay with it, so that a damaged last row is reported.
            own = next((i for i, line in enumerate(run.gap) if not line.strip(_BLANK)), 0)
            while own < len(run.gap) and not run.gap[own].strip(_BLANK):
                own += 1
            last.stop = run.start - len(run.gap) + own
            sections.append(Section(_text(run.gap[own:]), last.stop, run.stop, run.size))
        else:
            last.stop, last.size = run.stop, last.size + run.size
    return sections


def titles(sections: list[Section]) -> list[str]:
    """For each table, the line of its heading that best tells it from the others."""
    lines = Counter(line for section in sections for line in set(section.heading))
    keys = Counter(key for section in sections for key in set(map(_key, section.heading)))
    best = (
        min(section.heading, key=lambda line: (lines[line], -keys[_key(line)]), default="")
        for section in sections
    )
    return [" ".join(line.strip("#%" + _BLANK).split()) for line in best]


def _without_settings(runs: list[RowRun], delimiter: str, first_row: int) -> list[RowRun]:
    """The runs, less those that are numbers in the heading of the next."""
    for run, following in pairwise(runs):
        rows, others = _cells(run.top, delimiter), _cells(following.top, delimiter)
        if run.stop <= first_row:
            numbers = [is_number(cell) for row in rows for cell in row if cell]
            is_table = run.size >= _LEAST_ROWS and sum(numbers) > len(numbers) / 2
        else:
            is_table = run.size >= _LEAST_ROWS or _width(rows) == _width(others)
        if not is_table and following.gap:
            own = (run.top + [""] * (run.stop - run.start))[: run.stop - run.start]
            following.gap, run.size = run.gap + own + following.gap, 0
    return [run for run in runs if run.size]


def _parts_tables(
    heading: list[str], before: RowRun, after: RowRun, delimiter: str, times: Counter[str]
) -> bool:
    above, below = _cells(before.bottom, delimiter), _cells(after.top, delimiter)
    leap = _leap(above, below)
    if leap is not None and leap <= 0:
        return True
    if min(len(above), len(below)) >= _LEAST_ROWS and _width(above) != _width(below):
        return True
    if any(has_content(line) and line.count('"') % 2 for line in after.gap):
        return False  # The rest of a quoted cell.
    runs_on = leap is not None and leap <= _MOST_STEPS_SKIPPED
    lines = [x for x in _text(after.gap) if not _is_row(x, delimiter, below[0])]
    new = [line for line in lines if line not in heading]
    if any(has_content(line) and line in heading for line in lines):
        return bool(new) or not runs_on
    if any(map(has_content, lines)):
        return not all(line.strip(_BLANK) for line in after.gap)
    # Only comments are left. They head a table if they do what the first one's heading does.
    if not (new and heading) or has_content(heading[-1]):
        return False
    is_like_the_heading = _key(lines[-1]) == _key(heading[-1])
    return is_like_the_heading or (not runs_on and any(times[line] == 1 for line in new))


def _leap(above: list[list[str]], below: list[list[str]]) -> float | None:
    """How many steps the axis takes across a gap; 0 or less if it starts anew, None if none shows.

    The axis is a column that is in order on both sides, and by preference evenly spaced.
    """
    if (rows := min(len(above), len(below))) < _LEAST_ROWS:
        return None
    leaps = []
    for upper, lower in zip(_first_columns(above), _first_columns(below), strict=False):
        sides = np.diff(upper), np.diff(lower)
        if not all((steps > 0).all() or (steps < 0).all() for steps in sides):
            continue
        is_even = all(np.ptp(steps) < 0.05 * abs(steps[0]) for steps in sides)
        ratio = sides[1].mean() / sides[0].mean()
        is_new = ratio < 0 or (is_even and not 0.6 < ratio < 1.7)
        leap = 0.0 if is_new else (lower[0] - upper[-1]) / sides[0].mean()
        if is_even:
            return leap
        if rows >= _LEAST_IN_ORDER:
            leaps.append(leap)
    return leaps[0] if leaps else None


def _first_columns(rows: list[list[str]]) -> list[list[float]]:
    return [[*map(_number, column)] for column in zip(*(row[:4] for row in rows), strict=False)]


def _number(cell: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan
    return value if abs(value) < 1e300 else np.nan


def _is_row(line: str, delimiter: str, other: list[str]) -> bool:
    """Whether a line is a row like ``other``, with values missing or made a comment."""
    cells = split(line.lstrip("# "), delimiter)
    pairs = zip(cells, other, strict=False)
    return len(cells) == len(other) and all(not a or is_value(a) for a, b in pairs if is_number(b))


def _cells(lines: list[str], delimiter: str) -> list[list[str]]:
    return [split(line, delimiter) for line in lines]


def _width(rows: list[list[str]]) -> int:
    return statistics.mode(map(len, rows))


def _text(lines: list[str]) -> list[str]:
    return [line for line in lines if re.search(r"[^\W\d]", line)]


def _key(line: str) -> str:
    """What a line is about: its words up to a colon or an equals sign, or else the first."""
    words = re.search(r"[^\W\d][^\d:=]*[:=]", line[:100]) or re.search(r"[^\W\d]+", line)
    return words[0].casefold() if words else ""

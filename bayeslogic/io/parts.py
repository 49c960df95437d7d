"""Choosing one of the tables or spectra in a file, with ``block=``."""

import re
from pathlib import Path

from bayeslogic.errors import DataError
from bayeslogic.io.table import folded

type Block = int | str

_MOST_LISTED = 30


def choose_block(
    path: Path, wanted: Block | None, titles: list[str], sizes: list[str], or_else: str = ""
) -> int:
    """The position of the block with that position or those words in its title, or the only one."""
    if wanted is None and len(titles) == 1:
        return 0
    if str(wanted) in map(str, range(len(titles))):
        return int(str(wanted))
    if isinstance(wanted, str) and not wanted.isdecimal():
        words = re.escape(folded(wanted))
        for pattern in (rf"^(.*[:=] ?)?{words}$", rf"(?<!\w){words}(?!\w)"):
            found = [i for i, title in enumerate(titles) if re.search(pattern, folded(title))]
            if len(found) == 1:
                return found[0]
    listed = [
        f"{i}: {repr(title[:60]) if title else 'no title'} ({size})"
        for i, (title, size) in enumerate(zip(titles[:_MOST_LISTED], sizes, strict=False))
    ]
    problem = (
        f"{path.name} holds {len(titles)} separate tables"
        if wanted is None
        else f"{wanted!r} does not single out a table of {path.name}"
    )
    raise DataError(
        f"{problem}. Choose one with block=, by its number or its title: {'; '.join(listed)}"
        f"{'; ...' if len(titles) > _MOST_LISTED else ''}. {or_else}".strip()
    )

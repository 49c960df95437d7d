"""Opening a saved result of any kind."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from bayeslogic import interrupts
from bayeslogic.errors import DataError
from bayeslogic.results import checkpoint
from bayeslogic.results.comparison import Comparison
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.peaks import Peaks
from bayeslogic.results.posterior import Posterior
from bayeslogic.results.scan import Scan
from bayeslogic.results.storage import Saveable, decoded

_TYPES: dict[str, type[Saveable]] = {
    each.__name__: each for each in (Comparison, Evidence, Peaks, Posterior, Scan)
}
_DAMAGE = OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, sqlite3.Error


@interrupts.guarded()
@interrupts.held
def load(path: str | os.PathLike[str]) -> Any:
    """Open a result that its ``save`` wrote, or the table of a study's checkpoint.

    A result summarises, plots and answers propositions as before. Only what needs the model
    itself is gone: the plots of updates and predictions, and ``Comparison.sensitivity``.
    """
    source = Path(path).expanduser()
    if not source.is_file():
        raise DataError(f"There is no file {source}. Check the path.")
    try:
        if checkpoint.is_database(source):
            return checkpoint.read(source)
        record, groups = decoded(source)
        return _TYPES[record["type"]].unpack(record, groups)
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(
            f"Cannot load {source}: it is damaged, or was not written by save() ({error}). "
            "Restore it from a copy, or save the result again."
        ) from error

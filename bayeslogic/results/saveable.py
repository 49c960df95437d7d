"""What every result that can be saved shares."""

import os
from typing import Any

from bayeslogic import interrupts


class Saveable:
    """A result that ``layout`` can pack."""

    @interrupts.guarded()
    def save(self: Any, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a netCDF file, which ``load`` and ArviZ open."""
        # Here, since storage imports every kind of result.
        from bayeslogic.results.storage import save

        save(self, path, overwrite)

"""Whole posteriors and trustworthy odds for physical scientists, over PyMC and ArviZ."""

import lazy_loader

from bayeslogic import collector, interrupts

# The public names are listed in __init__.pyi. They load on first use, so that the command line
# can answer --help without importing PyMC.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with interrupts.guarded(), collector.paused():
        return _load(name)

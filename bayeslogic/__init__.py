"""Whole posteriors and trustworthy odds for physical scientists, over PyMC and ArviZ."""

import lazy_loader

from bayeslogic import collector

# The public names are listed in __init__.pyi. They load on first use, so that the command line
# can answer --help without importing PyMC.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = collector.paused()(_load)

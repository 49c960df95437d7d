"""Whole posteriors and trustworthy odds for physical scientists, over PyMC and ArviZ."""

import lazy_loader

# The public names are listed in __init__.pyi. They load on first use, so that the command line
# can answer --help without importing PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

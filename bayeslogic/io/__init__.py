"""Spectrum data from files."""

from bayeslogic.io.any_kind import read_spectrum
from bayeslogic.io.readers import read_counts, read_events, read_measurements

__all__ = ["read_counts", "read_events", "read_measurements", "read_spectrum"]

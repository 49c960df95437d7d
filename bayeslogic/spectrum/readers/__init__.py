"""Spectrum data from files."""

from bayeslogic.spectrum.readers.any_kind import read_spectrum
from bayeslogic.spectrum.readers.kinds import read_counts, read_events, read_measurements

__all__ = ["read_counts", "read_events", "read_measurements", "read_spectrum"]

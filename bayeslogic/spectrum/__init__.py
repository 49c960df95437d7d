"""Spectra: data, readers, the likelihood and event compression."""

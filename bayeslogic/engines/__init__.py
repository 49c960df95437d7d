"""Algorithms on arrays. They know nothing of spectra or of PyMC."""

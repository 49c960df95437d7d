"""Samplers of a density that they cannot change. They know nothing of models or spectra."""

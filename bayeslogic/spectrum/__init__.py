"""Spectra as graphs: the likelihood, its compression, predictions and simulations."""

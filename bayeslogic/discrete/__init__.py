"""Exact inference on tables of discrete variables. It knows nothing of PyMC."""

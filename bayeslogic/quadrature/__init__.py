"""Adaptive quadrature in one or two dimensions. It knows nothing of PyMC."""

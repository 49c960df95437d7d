"""Densities in NumPy, for the samplers' tests."""

import numpy as np

from bayeslogic.backend.callbacks import PythonKernel
from bayeslogic.backend.native import Block, Bound


class Kernel:
    def __init__(self, rows, size):
        self._rows = rows
        self._one = Bound(
            PythonKernel(lambda x, _: rows(x[None])[0], size), Block(np.zeros(1, int)), 2 + size
        )
        self.address, self.table, self.check = self._one.address, self._one.table, self._one.check

    def __call__(self, points):
        return self._rows(points)


class NumPyDensity:
    """A normal prior of this width, and a likelihood that gives its log and its gradient."""

    def __init__(self, likelihood, size, width=3.0):
        def rows(x):
            prior = -0.5 * np.sum((x / width) ** 2, axis=1) - size * np.log(width * 2.50662827463)
            logs, slopes = likelihood(x)
            return np.column_stack([prior, logs, slopes - x / width**2])

        self.size, self.width, self.bounded = size, width, np.zeros(size, bool)
        self.values = self.gradients = self.accurate = Kernel(rows, size)

    def draw_prior(self, n, rng):
        return rng.normal(0, self.width, (n, self.size))

    def start(self, rng):
        return np.empty((0, self.size))


def gaussians(weights, centres, widths):
    """A likelihood that is a mixture of round Gaussians; with the terms of its integral."""
    weights, centres, widths = map(np.asarray, (weights, centres, widths))
    size = centres.shape[1]

    def likelihood(x):
        z = (x[:, None] - centres) / widths[:, None]
        logs = np.log(weights) - np.sum(z**2, axis=2) / 2 - size * np.log(widths * 2.50662827463)
        total = np.logaddexp.reduce(logs, axis=1)
        return total, -np.einsum("nk,nkd->nd", np.exp(logs - total[:, None]) / widths, z)

    variances = 9 + widths**2
    masses = weights * np.exp(-np.sum(centres**2, axis=1) / variances / 2)
    return NumPyDensity(likelihood, size), masses / (2 * np.pi * variances) ** (size / 2)


def sinusoid(t, y):
    """Of the frequency, which has a prior of 0 +- 3 too, and the two amplitudes."""

    def likelihood(x):
        cos, sin = np.cos(x[:, :1] * t), np.sin(x[:, :1] * t)
        misses = y - x[:, 1:2] * cos - x[:, 2:] * sin
        slopes = [t * (x[:, 2:] * cos - x[:, 1:2] * sin), cos, sin]
        return -0.5 * np.sum(misses**2, axis=1), np.sum(misses * slopes, axis=2).T

    return NumPyDensity(likelihood, 3)

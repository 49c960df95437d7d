"""A few weighted points that give the chi-square of thousands of measurements.

In a panel, y is its least-squares polynomial plus residuals to which no smooth curve responds.
The polynomial's values at the points of Gauss's rule then stand for the panel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslogic.data import Measurements
from bayeslogic.spectrum.compression import InputValues
from bayeslogic.spectrum.dyadic import LEAST_SIGMAS, ORDER, DyadicCompression, Splits, frontier
from bayeslogic.spectrum.likelihood import PointInputs
from bayeslogic.spectrum.narrow_candidates import narrow_candidates

FEWEST_POINTS = 4000
"""Fewer cost little more than their rule would."""


class _Rules(NamedTuple):
    """A row of points for each panel, and the chi-square that its residuals add."""

    x: np.ndarray
    y: np.ndarray
    inverse_sigma: np.ndarray
    rest: np.ndarray

    def merged(self, count: int) -> "_Rules":
        """For panels of so many of these."""
        n = len(self.x) // count
        x, y, roots, rest = (each[: n * count].reshape(n, -1) for each in self)
        low, length = x.min(axis=1, keepdims=True), np.ptp(x, axis=1, keepdims=True)
        t = 2 * (x - low) / np.where(length > 0, length, 1) - 1
        basis = np.linalg.qr(roots[..., None] * np.polynomial.legendre.legvander(t, ORDER - 1))[0]
        # The eigenvalues of the Jacobi matrix are the points (Golub and Welsch 1969).
        nodes, turn = np.linalg.eigh(basis.mT @ (t[..., None] * basis))
        # Measured from the best known point, a large level costs no digits.
        basis, level = basis @ turn, np.take_along_axis(y, roots.argmax(axis=1)[:, None], axis=1)
        new, parts = (np.einsum("npk,np->nk", basis, each) for each in (roots, roots * (y - level)))
        # Where few x are distinct, the spare points have no weight.
        is_used = abs(new) > 1e-7 * abs(new).max(axis=1, keepdims=True)
        misses = roots * (y - level) - np.einsum("npk,nk->np", basis, parts * is_used)
        return _Rules(
            low + length * (nodes.clip(-1, 1) + 1) / 2,
            level + parts * is_used / np.where(is_used, new, 1),
            abs(new) * is_used,
            rest.sum(axis=1) + np.sum(misses**2, axis=1),
        )

    def squares(self, expected: np.ndarray) -> np.ndarray:
        """By row of ``expected``, which has a value for each point, and by panel."""
        pulls = (self.y - expected.reshape(-1, *self.x.shape)) * self.inverse_sigma
        return np.sum(pulls**2, axis=2) + self.rest


class MeasurementCompression(DyadicCompression):
    inputs: PointInputs

    def __init__(self, data: Measurements, inputs: PointInputs) -> None:
        super().__init__(np.append(data.x, data.x[-1]))
        self.inputs, self._data = inputs, data
        roots = inputs.inverse_sigma.get_value(borrow=True)
        rules = _Rules(data.x[:, None], data.y[:, None], roots[:, None], np.zeros(len(data)))
        self._own = rules
        self._rules: dict[int, _Rules] = {}
        for size in reversed(self._split):
            self._rules[size] = rules = rules.merged(2 if self._rules else size)

    def histogram(self, fewest_bins: int) -> InputValues:
        found = [each for each in narrow_candidates(self._data) if each.sigmas > LEAST_SIGMAS]
        low, high = self._data.range
        parts = [(low, high, 2 * (high - low) / fewest_bins)]
        parts += [(x.position - x.width, x.position + x.width, 8 * x.width) for x in found]
        return self._input_values(self._coarse(*np.transpose(parts)))

    def working(self) -> InputValues:
        return self._input_values(self._split)

    def _input_values(self, splits: Splits) -> InputValues:
        parts, is_plain = [], np.ones(len(self._data), bool)
        for size, used in frontier(splits):
            parts.append([each[used] for each in self._rules[size]])
            is_plain[: size * len(used)] &= ~used.repeat(size)
        parts.append([each[is_plain] for each in self._own])
        x, y, roots, rest = (np.concatenate(each, axis=None) for each in zip(*parts, strict=True))
        inputs, order = self.inputs, np.argsort(x)
        points = {inputs.x: x[order], inputs.y: y[order], inputs.inverse_sigma: roots[order]}
        return points | {inputs.rest: np.array(rest.sum())}

    def _errors(self, logs_with: Callable[[InputValues, int], np.ndarray]) -> dict[int, np.ndarray]:
        def squares(rules: _Rules) -> np.ndarray:
            return rules.squares(logs_with({self.inputs.x: rules.x.ravel()}, len(self._data)))

        exact = squares(self._own)
        variance = exact.mean(axis=1, keepdims=True) if self._data.sigma is None else 1.0
        errors = {}
        for size, rules in self._rules.items():
            own = exact[:, : size * len(rules.x)].reshape(len(exact), -1, size).sum(axis=2)
            errors[size] = np.nan_to_num(abs(squares(rules) - own) / (2 * variance))
        return errors

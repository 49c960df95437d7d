"""A posterior held as equally weighted draws."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from bayeslogic.beliefs.belief import Chance, Statement


class Draws:
    """A sampled belief. ``values[name]`` has shape (chain, draw, *shape)."""

    kind: ClassVar[str] = "draws"

    def __init__(self, values: Mapping[str, np.ndarray]) -> None:
        self._values = {name: np.asarray(value) for name, value in values.items()}

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, each of the variable's shape."""
        values = pooled(self._values[name]).astype(float, copy=False)
        # A Deterministic may be infinite at some draws, and then has no moments to report.
        with np.errstate(invalid="ignore"):
            return values.mean(axis=0), values.std(axis=0)

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        """Quantiles, of shape (len(probs), *shape): always values that the variable took."""
        values = pooled(self._values[name]).astype(float, copy=False)
        return np.quantile(values, probs, axis=0, method="inverted_cdf")

    def chance(self, statement: Statement, given: Statement | None) -> Chance | None:
        """The share of the draws that satisfy ``given`` which also satisfy ``statement``."""
        values = {name: pooled(value) for name, value in self._values.items()}
        layout = next(iter(self._values.values())).shape[:2]
        kept = np.ones(layout[0] * layout[1], bool) if given is None else given(values)
        count = int(kept.sum())
        if count == 0:
            return None
        # The statement need only make sense where the condition holds.
        truth = statement(values if given is None else {n: v[kept] for n, v in values.items()})
        hits = int(truth.sum())
        if hits in (0, count):
            return Chance(hits / count, 1 - hits / count, 1 / count, 1 / count)
        # To first order, the error of a ratio of means is that of the mean of this residual.
        residual = np.zeros(kept.size)
        residual[kept] = truth - hits / count
        error = _error_of_mean(residual.reshape(layout)) * kept.size / count
        return Chance(hits / count, (count - hits) / count, error, 1 / count)

    def draws(self) -> Mapping[str, np.ndarray]:
        """Draws of every variable, of shape (chain, draw, *shape)."""
        return self._values

    def to_dataset(self) -> xr.Dataset:
        """Nothing: the draws are all that it holds."""
        return xr.Dataset()

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, draws: Mapping[str, np.ndarray]) -> Self:
        """The inverse of ``to_dataset``."""
        return cls(draws)


def pooled(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, *shape) as (sample, *shape)."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def is_split(draws: np.ndarray) -> bool:
    """Whether real draws of one number fall into groups, each of 2% or more, with a wide gap."""
    ordered = np.sort(draws, axis=None)
    bulk = ordered[ordered.size // 50 : ordered.size - ordered.size // 50]
    if bulk.dtype.kind != "f" or bulk.size < 500 or not np.isfinite(bulk).all():
        return False
    return bool(np.diff(bulk).max() > 0.2 * (bulk[-1] - bulk[0]))


def _error_of_mean(series: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    effective = float(array_stats.ess(series, method="mean"))
    return float(series.std() / np.sqrt(effective))

"""The belief that one of several models holds, each with its own posterior."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from bayeslogic.beliefs.belief import Belief, Chance, Element, Statement
from bayeslogic.beliefs.draws import pooled

_DRAWS = 4000


@dataclass(frozen=True)
class _InModel:
    """A statement, with the model's variable fixed."""

    statement: Statement
    label: str
    code: int

    @property
    def elements(self) -> frozenset[Element]:
        return self.statement.elements - {(self.label, ())}

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        size = len(next(iter(values.values()))) if values else 1
        return self.statement({**values, self.label: np.full(size, self.code)})


@dataclass(frozen=True)
class AveragedBelief:
    """Beliefs weighted by their models' probabilities, which stay exact.

    A model that lacks a variable is left out of the answers about it, so ``names`` must hold only
    variables that every model of any weight has.
    """

    kind: ClassVar[str] = "mixture"

    label: str
    """The name of the variable whose code says which model holds."""
    names: Sequence[str]
    weights: np.ndarray
    log_errors: np.ndarray
    """The error of the logarithm of each weight."""
    holds: np.ndarray
    """Whether each model has each variable: shape (model, name)."""
    parts: Mapping[int, Belief]
    """By code; a model that has none of the variables needs none."""

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, within and between the models."""
        codes, weights = self._having([name])
        each = [(c, 0) if name == self.label else self.parts[c].moments(name) for c in codes]
        means, sds = np.moveaxis(np.array(each, dtype=float), 1, 0)
        mean = np.tensordot(weights, means, 1)
        return mean, np.sqrt(np.tensordot(weights, sds**2 + (means - mean) ** 2, 1))

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        """Quantiles of all the models' draws, weighted."""
        codes, weights = self._having([name])
        draws = [self._pooled(code, name) for code in codes]
        sizes = [len(each) for each in draws]
        values = np.concatenate(draws, dtype=float)
        each = np.repeat(weights / sizes, sizes)
        return np.quantile(values, probs, axis=0, weights=each, method="inverted_cdf")

    def chance(self, statement: Statement, given: Statement | None) -> Chance | None:
        """The models' chances, weighted by their probabilities given the condition."""
        elements = statement.elements | (given.elements if given else frozenset())
        codes, weights = self._having(name for name, _ in elements)
        rows = []
        for code, weight in zip(codes, weights, strict=True):
            met = Chance(1, 0) if given is None else self._within(code, given, None)
            if (
                met
                and met.true
                and (c := self._within(code, statement, given if met.false else None))
            ):
                log_error = np.hypot(self.log_errors[code], met.error / met.true)
                rows.append((weight * met.true, log_error, c.true, c.false, c.error, c.resolution))
        if not rows:
            return None
        shares, log_errors, true, false, errors, resolutions = np.array(rows).T
        shares /= shares.sum()
        # Work with the smaller of P and 1 - P, since the larger may have rounded to 1.
        rare = min(true, false, key=lambda side: shares @ side)
        error = np.linalg.norm(shares * np.hypot(errors, (rare - shares @ rare) * log_errors))
        return Chance(*map(float, (shares @ true, shares @ false, error, shares @ resolutions)))

    def draws(self) -> Mapping[str, np.ndarray]:
        """One chain of draws, in which each model has its share."""
        return self._resampled

    def to_dataset(self) -> xr.Dataset:
        """The weights. The parts are stored beside it."""
        arrays = {
            "weights": ("model", self.weights),
            "log_errors": ("model", self.log_errors),
            "holds": (("model", "name"), self.holds),
        }
        return xr.Dataset(arrays)

    @classmethod
    def from_dataset(
        cls,
        dataset: xr.Dataset,
        draws: Mapping[str, np.ndarray],
        parts: Mapping[int, Belief] | None = None,
    ) -> Self:
        """The inverse of ``to_dataset``, given the parts."""
        label, *names = draws
        arrays = (dataset[key].values for key in ("weights", "log_errors", "holds"))
        weights, log_errors, holds = arrays
        return cls(label, names, weights, log_errors, holds, parts or {})

    @cached_property
    def _resampled(self) -> dict[str, np.ndarray]:
        codes, weights = self._having(self.names)
        counts = np.diff(np.round(np.cumsum([0, *weights]) * _DRAWS)).astype(int)
        order = np.random.default_rng(0).permutation(_DRAWS)

        def mixed(name: str) -> np.ndarray:
            draws = (self._pooled(code, name) for code in codes)
            thinned = [
                each[np.linspace(0, len(each), count, endpoint=False).astype(int)]
                for each, count in zip(draws, counts, strict=True)
            ]
            return np.concatenate(thinned)[None, order]

        return {name: mixed(name) for name in (self.label, *self.names)}

    def _having(self, names: Iterable[str]) -> tuple[list[int], np.ndarray]:
        columns = [self.names.index(name) for name in set(names) - {self.label}]
        kept = self.holds[:, columns].all(axis=1) & (self.weights > 0)
        return np.flatnonzero(kept).tolist(), self.weights[kept] / self.weights[kept].sum()

    def _pooled(self, code: int, name: str) -> np.ndarray:
        return np.array([code]) if name == self.label else pooled(self.parts[code].draws()[name])

    def _within(self, code: int, statement: Statement, given: Statement | None) -> Chance | None:
        fixed = _InModel(statement, self.label, code)
        if not fixed.elements:
            truth = float(fixed({})[0])
            return Chance(truth, 1 - truth)
        condition = None if given is None else _InModel(given, self.label, code)
        return self.parts[code].chance(fixed, condition)

"""The questions that a posterior answers, however it is held: draws, tables or a grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import xarray as xr

type Element = tuple[str, tuple[int, ...]]
"""One number of a variable: its name and its index, which is () for a scalar."""


@dataclass(frozen=True)
class Variable:
    """What a result knows of one unknown or Deterministic, apart from its distribution."""

    shape: tuple[int, ...] = ()
    dims: tuple[str | None, ...] = ()
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    states: tuple[str, ...] = ()
    discrete: bool = False
    prior: str = ""
    """The prior in words; empty for a Deterministic."""
    is_angle: bool = False

    @property
    def is_fixed(self) -> bool:
        return self.prior.startswith("fixed at ")


class Statement(Protocol):
    """A parsed proposition."""

    @property
    def elements(self) -> frozenset[Element]:
        """Every element that its truth can depend on."""

    def __call__(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Its truth at n points. ``values[name]`` has shape (n, *shape); states are codes."""


@dataclass(frozen=True)
class Chance:
    """A probability, with its complement kept apart so that odds stay exact near 1."""

    true: float
    false: float
    error: float = 0.0
    """One standard deviation of Monte Carlo error; zero if exact."""
    resolution: float = 0.0
    """The smallest probability that can be told from zero: 1/n for n draws."""


class Marginals(Protocol):
    """The distribution of each named variable."""

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, each of the variable's shape."""

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        """Quantiles, of shape (len(probs), *shape)."""

    def draws(self) -> Mapping[str, np.ndarray]:
        """Draws of every variable, of shape (chain, draw, *shape); the same on every call."""


class Belief(Marginals, Protocol):
    """A joint distribution over named variables."""

    kind: ClassVar[str]
    """Its name in saved files."""

    def chance(self, statement: Statement, given: Statement | None) -> Chance | None:
        """P(statement | given), or None if ``given`` is never true."""

    def to_dataset(self) -> xr.Dataset:
        """All that it holds beyond ``draws()``, as plain arrays that netCDF can store."""

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, draws: Mapping[str, np.ndarray]) -> Self:
        """The inverse of ``to_dataset``."""

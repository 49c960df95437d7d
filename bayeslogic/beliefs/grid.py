"""A posterior over one or two continuous unknowns, held as piecewise polynomials."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from bayeslogic.beliefs.belief import Chance, Element, Statement
from bayeslogic.beliefs.connectives import boundaries
from bayeslogic.beliefs.tables import discrete_quantiles
from bayeslogic.errors import ContradictionError
from bayeslogic.quadrature.mesh import Mesh

RESOLUTION = 1e-12
"""The smallest probability that the mesh tells from zero."""


class Grid:
    """A belief from quadrature.

    The mesh's quantities are the elements of all variables, in the order of ``draws``; so are
    ``means`` and ``sds``.
    """

    kind: ClassVar[str] = "grid"

    def __init__(
        self, mesh: Mesh, means: np.ndarray, sds: np.ndarray, draws: Mapping[str, np.ndarray]
    ) -> None:
        self._mesh, self._means, self._sds, self._draws = mesh, means, sds, draws
        self._columns = _columns({name: value.shape[2:] for name, value in draws.items()})

    @classmethod
    def drawn(
        cls,
        mesh: Mesh,
        means: np.ndarray,
        sds: np.ndarray,
        like: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> Self:
        """The belief, with draws of the shape (chain, draw, ...) and type of those in ``like``."""
        layout = next(iter(like.values())).shape[:2]
        nodes = np.moveaxis(mesh.values, 1, 0).reshape(len(means), -1)
        sample = mesh.draw(math.prod(layout), rng).clip(nodes.min(axis=1), nodes.max(axis=1))
        columns = _columns({name: value.shape[2:] for name, value in like.items()})
        draws = {
            k: _typed(sample[:, columns[k]], v.dtype).reshape(v.shape) for k, v in like.items()
        }
        return cls(mesh, means, sds, draws)

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation; NaN and infinity where the tails are too long for them."""
        return np.asarray(self._means[self._columns[name]]), np.asarray(
            self._sds[self._columns[name]]
        )

    def nodes(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A rule for smooth functions of a variable: values (node, *shape), and their weights."""
        rows = np.moveaxis(self._mesh.values, 1, -1).reshape(-1, len(self._means))
        return rows[:, self._columns[name]], self._mesh.node_weights.ravel()

    def quantiles(self, name: str, probs: Sequence[float]) -> np.ndarray:
        """Quantiles, of shape (len(probs), *shape)."""
        columns, levels = self._columns[name], np.asarray(probs, float)
        results = [self._quantiles(column, levels, self._is_real(name)) for column in columns.flat]
        return np.array(results).T.reshape(len(levels), *columns.shape)

    def _quantiles(self, column: int, levels: np.ndarray, is_real: bool) -> np.ndarray:
        values, weights = self._mesh.values[:, column], self._mesh.node_weights
        if weights[np.isnan(values)].sum() > RESOLUTION:
            return np.full(len(levels), np.nan)
        usable = (weights > 0) & np.isfinite(values)
        rough = partial(discrete_quantiles, values[usable], weights[usable])
        if is_real and weights[~usable].sum() < 1e-9 and np.ptp(values[usable]) > 0:
            return self._mesh.quantiles(column, levels, rough)
        return discrete_quantiles(values[weights > 0], weights[weights > 0], levels)

    def chance(self, statement: Statement, given: Statement | None) -> Chance | None:
        """P(statement | given), by integrating up to the boundaries of both."""
        elements = sorted(statement.elements | (given.elements if given else frozenset()))
        columns = [int(self._columns[name][index]) for name, index in elements]
        guides = [*boundaries(statement), *([given, *boundaries(given)] if given else [])]

        def test(quantities: np.ndarray, cells: np.ndarray) -> np.ndarray:
            values = self._named(elements, quantities.swapaxes(0, 1).reshape(len(elements), -1))
            holds = given(values) if given else np.ones(quantities[:, 0].size, bool)
            true = np.zeros_like(holds)
            if holds.any():
                # The statement need only make sense where the condition holds.
                true[holds] = statement({name: value[holds] for name, value in values.items()})
            truths = np.array([true, holds & ~true, *(guide(values) for guide in guides)])
            return truths.reshape(len(truths), len(quantities), -1).swapaxes(0, 1)

        shares = self._mesh.shares(columns, test)[:, :2]
        if not (possible := shares.any(axis=1)).any():
            return None
        logs = self._mesh.log_weights[possible]
        weights = np.exp(logs - logs.max())
        true, false = weights @ shares[possible]
        is_exact = not np.ptp(
            self._mesh.values[:, columns].reshape(-1, len(columns), self._mesh.density[0].size),
            axis=2,
        ).any()
        resolution = 0.0 if is_exact else RESOLUTION * weights.sum() / (true + false)
        if resolution > 1e-2:
            raise ContradictionError(
                f"The condition is impossible, or rarer than the {100 * RESOLUTION:g} that "
                "quadrature resolves. Loosen it, or put it in the model as a Constraint."
            )
        return Chance(float(true / (true + false)), float(false / (true + false)), 0.0, resolution)

    def draws(self) -> Mapping[str, np.ndarray]:
        """Independent draws of every variable, of shape (chain, draw, *shape)."""
        return self._draws

    def to_dataset(self) -> xr.Dataset:
        """The mesh and the moments."""
        mesh = self._mesh
        nodes = [f"node_{axis}" for axis in range(mesh.ndim)]
        return xr.Dataset(
            {
                "density": (["cell", *nodes], mesh.density),
                "quantities": (["cell", "element", *nodes], mesh.values),
                "sheet": ("cell", mesh.state),
                "log_weights": ("state", mesh.log_weights),
                "means": ("element", self._means),
                "sds": ("element", self._sds),
            }
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, draws: Mapping[str, np.ndarray]) -> Self:
        """The inverse of ``to_dataset``."""
        mesh = Mesh(*(dataset[k].values for k in ("density", "quantities", "sheet", "log_weights")))
        return cls(mesh, dataset["means"].values, dataset["sds"].values, draws)

    def _is_real(self, name: str) -> bool:
        return self._draws[name].dtype.kind == "f"

    def _named(self, elements: Sequence[Element], rows: np.ndarray) -> dict[str, np.ndarray]:
        draws = {name: self._draws[name] for name, _ in elements}
        values = {k: np.zeros((rows.shape[1], *v.shape[2:]), v.dtype) for k, v in draws.items()}
        for (name, index), row in zip(elements, rows, strict=True):
            values[name].T[index[::-1]] = _typed(row, draws[name].dtype)
        return values


def _typed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values if dtype.kind == "f" else values.round().astype(dtype)


def _columns(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    ends = np.cumsum([0, *map(math.prod, shapes.values())])
    pairs = zip(shapes.items(), ends, ends[1:], strict=False)
    return {name: np.arange(start, end).reshape(shape) for (name, shape), start, end in pairs}

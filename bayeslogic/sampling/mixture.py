"""Mixtures of Student's t distributions, fitted to points, to serve as proposals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import lgamma

import numpy as np

from bayeslogic.sampling.weights import log_sum
from bayeslogic.threads import in_slices

type Product = Callable[[np.ndarray], np.ndarray]

_NUMBERS_AT_ONCE = 100_000
_FEW_COORDINATES = 16
"""With more, BLAS on each component's rows is quicker than a matrix for each row."""


def inverse_root(roots: np.ndarray) -> np.ndarray:
    """The inverse of matrices whose rows may differ in size by many orders of magnitude."""
    sizes = np.linalg.norm(roots, axis=-1)
    return np.linalg.inv(roots / sizes[..., :, None]) / sizes[..., None, :]


@dataclass(frozen=True)
class Mixture:
    """Component k has probability ``weights[k]`` and scale matrix ``roots[k] @ roots[k].T``."""

    weights: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, worth: float = 1.0) -> "Mixture":
        """One component, with the mean and the (shrunk) covariance of ``points``."""
        spread = points.std(axis=0)
        spread = np.where(spread > 0, spread, np.maximum(abs(points[0]), 1e-100) * 1e-6)
        start = cls(np.ones(1), points.mean(axis=0)[None], np.diag(spread)[None])
        return start.refitted(points, 1, worth)

    @classmethod
    def of(cls, *parts: tuple[float, "Mixture"]) -> "Mixture":
        weights = np.concatenate([share * part.weights for share, part in parts])
        return cls(
            weights / weights.sum(),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.roots for _, part in parts]),
        )

    @property
    def _degrees(self) -> float:
        # Tails heavier than any posterior's exponential ones, at a price that is the same in
        # every dimension: about a quarter of the efficiency on a Gaussian.
        return 4 + self.means.shape[1] / 2

    @cached_property
    def _whitenings(self) -> np.ndarray:
        return inverse_root(self.roots)

    @cached_property
    def _log_scales(self) -> np.ndarray:
        return np.log(self.weights) - np.linalg.slogdet(self.roots)[1]

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        """Shape (component, coordinate, point)."""
        offsets = self._whitenings @ (self.means - self.means[0])[:, :, None]
        whitened = self._whitenings @ (points - self.means[0]).T
        whitened -= offsets
        return whitened

    def _log_terms(self, points: np.ndarray) -> np.ndarray:
        nu, d = self._degrees, points.shape[1]
        whitened = self._whitened(points)
        tails = np.log1p(np.einsum("kdn,kdn->kn", whitened, whitened) / nu)
        constant = lgamma((nu + d) / 2) - lgamma(nu / 2) - d / 2 * np.log(nu * np.pi)
        return ((self._log_scales + constant)[:, None] - (nu + d) / 2 * tails).T

    def _chunks(self, points: np.ndarray) -> list[np.ndarray]:
        rows = max(256, _NUMBERS_AT_ONCE // self.means.size)
        return np.array_split(points, 1 + len(points) // rows)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        chunks = self._chunks(points)
        parts = in_slices(
            lambda some: [log_sum(self._log_terms(c)) for c in chunks[some]], len(chunks)
        )
        return np.concatenate([each for part in parts for each in part])

    def log_shares(self, points: np.ndarray) -> np.ndarray:
        """The log probability that each component gave each point."""
        terms = np.vstack([self._log_terms(each) for each in self._chunks(points)])
        return terms - log_sum(terms)[:, None]

    def products(self, labels: np.ndarray) -> tuple[Product, Product]:
        """Functions that multiply each row by its component's root, and by the transpose."""
        if self.means.shape[1] <= _FEW_COORDINATES:
            own = self.roots[labels]
            return (
                lambda rows: np.einsum("nij,nj->ni", own, rows),
                lambda rows: np.einsum("nji,nj->ni", own, rows),
            )
        groups = [(labels == k, self.roots[k]) for k in np.unique(labels)]

        def times(rows: np.ndarray, is_transposed: bool) -> np.ndarray:
            products = np.empty_like(rows)
            for members, root in groups:
                products[members] = rows[members] @ (root if is_transposed else root.T)
            return products

        return partial(times, is_transposed=False), partial(times, is_transposed=True)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, in random order."""
        noise = rng.standard_normal((n, self.means.shape[1]))
        noise *= np.sqrt(self._degrees / rng.chisquare(self._degrees, (n, 1)))
        blocks = np.split(noise, np.cumsum(rng.multinomial(n, self.weights))[:-1])
        parts = zip(self.means, self.roots, blocks, strict=True)
        return np.vstack([mean + block @ root.T for mean, root, block in parts])[rng.permutation(n)]

    def flattened(self, power: float) -> "Mixture":
        weights = self.weights**power
        return Mixture(weights / weights.sum(), self.means, self.roots)

    def seeded(self, points: np.ndarray) -> "Mixture":
        """With a new component at each point, shaped like the nearest and a little smaller."""
        if not len(points):
            return self
        shrink = 1 - 0.8 / np.sqrt(1 + points.shape[1])
        seeds = Mixture(
            np.ones(len(points)),
            points,
            shrink * self.roots[self.log_shares(points).argmax(axis=1)],
        )
        return Mixture.of((len(self.weights), self), (1, seeds))

    def heaviest(self, count: int) -> "Mixture":
        kept = np.argsort(-self.weights)[:count]
        return Mixture.of((1, Mixture(self.weights[kept], self.means[kept], self.roots[kept])))

    def refitted(self, points: np.ndarray, steps: int, worth: float = 1.0) -> "Mixture":
        """After ``steps`` of Gaussian EM. A point is ``worth`` so many independent ones."""
        mixture = self
        for _ in range(steps):
            mixture = mixture._improved(points, worth)
        return mixture

    def _improved(self, points: np.ndarray, worth: float) -> "Mixture":
        d, whitened = points.shape[1], self._whitened(points)
        logs = self._log_scales[:, None] - np.einsum("kdn,kdn->kn", whitened, whitened) / 2
        owned = np.exp(np.maximum(logs - logs.max(axis=0), -200))
        owned /= len(points) * owned.sum(axis=0)
        totals = owned.sum(axis=1)
        keep = totals > 1e-5
        if not keep.all():
            owned, whitened, totals = owned[keep], whitened[keep], totals[keep]
        owned /= totals[:, None]
        counts = worth / np.einsum("kn,kn->k", owned, owned)
        shifts = whitened @ owned[:, :, None]
        whitened -= shifts
        excess = (whitened * owned[:, None, :]) @ whitened.transpose(0, 2, 1) - np.eye(d)
        # Move only as far as the change stands out from its sampling noise (Ledoit and Wolf).
        # That stops components collapsing, and keeps an exact Hessian in high dimensions.
        noise = d * (d + 1) / counts / np.maximum(np.einsum("kij,kij->k", excess, excess), 1e-300)
        trust = np.clip(1 - noise, 0, 1 - 1 / (1 + counts / 4) ** 2)
        roots = self.roots[keep]
        # The same for the means (James and Stein).
        noise = (
            (d - 2) / counts[:, None, None] / (np.sum(shifts**2, (1, 2), keepdims=True) + 1e-300)
        )
        shifts *= np.clip(1 - noise, 0, 1)
        return Mixture(
            totals / totals.sum(),
            self.means[keep] + (roots @ shifts)[:, :, 0],
            roots @ np.linalg.cholesky(np.eye(d) + trust[:, None, None] * excess),
        )

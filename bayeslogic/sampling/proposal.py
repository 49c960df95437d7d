"""The distribution from which the chains get independent proposals, and which they teach."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density
from bayeslogic.sampling.marginals import Copula
from bayeslogic.sampling.mixture import Mixture
from bayeslogic.sampling.modes import Mode, laplace_mixture, leading
from bayeslogic.sampling.profiles import Profiles
from bayeslogic.sampling.search import Landscape
from bayeslogic.sampling.weights import log_sum, resample


@dataclass(frozen=True)
class Proposal:
    """A mixture of parts: one that is fitted, those that the search gave, and a copula."""

    fitted: Mixture
    searched: list[Mixture | Profiles]
    copula: list[Copula]
    shares: np.ndarray
    axes: list[np.ndarray]
    """The principal axes of the heaviest mode, if there is one."""

    @classmethod
    def first(cls, density: Density, landscape: Landscape, particles: np.ndarray) -> "Proposal":
        """Laplace's approximations, and one component around any particles."""
        modes, searched = (
            leading(landscape.modes),
            [x for x in (landscape.profiles, landscape.ridges) if x],
        )
        parts = [(0.3, Mixture.around(particles))] if len(particles) else []
        if modes:
            parts.append((1.0, laplace_mixture(modes[: tuning.MOST_COMPONENTS // 2])))
        if len(modes) > 1:
            affordable = max(tuning.MODE_NUMBERS // len(landscape.scale) ** 2, 2)
            searched.append(laplace_mixture(modes[:affordable]).flattened(0.75))
        count = 1 + len(searched)
        axes = [mode.principal_axes(density) for mode in modes[:1]]
        return cls(Mixture.of(*parts), searched, [], np.full(count, 1 / count), axes)

    @cached_property
    def _parts(self) -> list[Mixture | Profiles | Copula]:
        # Small components cover the tails, where too much costs less than too little.
        return [self.fitted.flattened(0.75), *self.searched, *self.copula]

    @cached_property
    def metrics(self) -> Mixture:
        """The components that have a covariance."""
        pairs = zip(self.shares, self._parts, strict=True)
        return Mixture.of(*((share, part) for share, part in pairs if isinstance(part, Mixture)))

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        pairs = zip(self._parts, rng.multinomial(n, self.shares), strict=True)
        return np.vstack([part.draw(count, rng) for part, count in pairs])[rng.permutation(n)]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return log_sum(self._log_parts(points) + np.log(self.shares))

    def _log_parts(self, points: np.ndarray) -> np.ndarray:
        return np.transpose([part.log_density(points) for part in self._parts])

    def refitted(
        self,
        points: np.ndarray,
        excess: np.ndarray,
        worth: float,
        tails: list[Mode],
        rng: np.random.Generator,
    ) -> "Proposal":
        """To the chains' ``points``, of shape (draw, chain, coordinate).

        ``excess`` is the log of the posterior over this proposal at each, and ``worth`` the
        effective number of draws for each.
        """
        d = points.shape[2]
        # Held-out chains judge the parts, since the more flexible would win on its own points.
        training, held_out = (each.reshape(-1, d) for each in np.split(points, [-32], axis=1))
        start, seeds = self._seeded(points.reshape(-1, d), excess.ravel(), tails, rng)
        # A new component keeps a point of its own, until chains have come to it.
        fitted = start.refitted(np.vstack([training, seeds, seeds]), 3, worth)
        count = 2 + len(self.searched)
        copulas = [Copula.around(training, worth, axes) for axes in [None, *self.axes]]
        copula = max(copulas, key=lambda each: each.log_density(held_out).mean())
        new = replace(self, fitted=fitted, copula=[copula], shares=np.full(count, 1 / count))
        logs, shares = new._log_parts(held_out), new.shares
        for _ in range(12):
            terms = logs + np.log(shares)
            shares = np.exp(terms - log_sum(terms)[:, None]).mean(axis=0) + 1e-9
        shares = np.maximum(shares, tuning.LEAST_SHARE)
        return replace(new, shares=shares / shares.sum())

    def _seeded(
        self, points: np.ndarray, excess: np.ndarray, tails: list[Mode], rng: np.random.Generator
    ) -> tuple[Mixture, np.ndarray]:
        """The fitted part with new components where the proposal falls short, and their means."""
        d = points.shape[1]
        most = min(max(tuning.MODE_NUMBERS // d**2, 2), tuning.MOST_COMPONENTS)
        fitted, tails = self.fitted.heaviest(most), tails[: most // 2]
        old = len(fitted.weights)
        if count := int(np.clip(len(points) / (4 * d + d * d / 3) - old, 0, 4)):
            need = excess.clip(max=np.log(tuning.UNCOVERED_WEIGHT))
            fitted = fitted.seeded(points[np.unique(resample(need, count, rng))])
        if tails:
            fitted = Mixture.of((1, fitted), (0.1, laplace_mixture(tails).flattened(0)))
        return fitted, fitted.means[old:]

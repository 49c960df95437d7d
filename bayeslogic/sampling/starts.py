"""Prior draws, evaluated once, from which the search picks its starting points."""

from dataclasses import dataclass

import numpy as np

from bayeslogic.sampling.density import Density, NowhereFinite, log_density
from bayeslogic.sampling.modes import Mode

_MOST_NUMBERS = 20_000_000


@dataclass
class PriorDraws:
    """The draws at which the density is not zero, with its log and its gradient there."""

    points: np.ndarray
    heights: np.ndarray
    slopes: np.ndarray
    merits: np.ndarray
    """The log likelihood; infinite for the model's own starting points, -inf once used."""
    every: np.ndarray
    """Some thousands of the draws, possible or not."""
    has_boundary: bool

    @classmethod
    def of(cls, density: Density, n: int, rng: np.random.Generator) -> "PriorDraws":
        """From ``n`` draws, or more if hardly any of them are possible."""
        for attempt in range(5):
            count = min(n * 4**attempt, max(n, _MOST_NUMBERS // density.size))
            points = np.vstack([drawn := density.draw_prior(count, rng), density.start(rng)])
            rows = density.gradients(points)
            heights = log_density(rows)
            possible = np.isfinite(heights)
            if (infinite := np.isposinf(rows[:, :2]).any(axis=1)).mean() > 0.05:
                raise NowhereFinite(points[infinite.argmax()])
            if possible.sum() >= 4:
                break
        if not possible.any():
            raise NowhereFinite(points[0])
        rows[count:, 1] = np.inf
        points, heights, rows = points[possible], heights[possible], rows[possible]
        return cls(points, heights, rows[:, 2:], rows[:, 1], drawn[:4096], not possible.all())

    def starts(self, n: int, modes: list[Mode], rng: np.random.Generator) -> np.ndarray:
        """``n`` points of four kinds, since each kind has modes that it would miss."""
        best = self._take(self.merits, n // 6 if modes else 2 * n // 3)
        strays = best[:0]
        if modes:
            rises = self._rises(modes)
            strays = np.vstack([self._take(-rises, n // 4), self._take(rises, n // 6)])
        others = self.random(n - len(best) - len(strays), rng)
        if modes:
            others[::2] = _partly_from(modes, others[::2], rng)
        return np.vstack([best, strays, others])

    def random(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.points[rng.integers(len(self.points), size=n)]

    def _take(self, scores: np.ndarray, n: int) -> np.ndarray:
        n = min(n, len(scores))
        chosen = np.argpartition(np.where(self.merits > -np.inf, -scores, np.inf), n - 1)[:n]
        self.merits[chosen] = -np.inf
        return self.points[chosen]

    def _rises(self, modes: list[Mode]) -> np.ndarray:
        """How steeply each draw slopes towards a known mode; in a new basin, oddly so."""
        with np.errstate(all="ignore"):
            own = np.einsum("nd,nd->n", self.slopes, self.points)
            rises = [
                (self.slopes @ mode.point - own) / (abs(mode.log_density - self.heights) + 1)
                for mode in modes[:32]
            ]
        # In a Gaussian's basin it is 2. The mode that comes nearest to that explains the draw.
        rises = np.nan_to_num(rises, nan=1)
        return np.take_along_axis(rises, abs(rises - 2).argmin(axis=0)[None], axis=0)[0]


def _partly_from(modes: list[Mode], draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Known modes with a few coordinates redrawn: one misplaced peak of many gets another try."""
    bases = np.array([modes[i].point for i in rng.integers(min(len(modes), 3), size=len(draws))])
    d = draws.shape[1]
    # Related unknowns are usually declared together.
    offsets = (np.arange(d) - rng.integers(d, size=(len(draws), 1))) % d
    return np.where(
        offsets < rng.integers(1, 2 + min(d // 2, 6), size=(len(draws), 1)), draws, bases
    )

"""Prior draws, evaluated once, from which the search picks its starting points."""

from dataclasses import dataclass

import numpy as np

from bayeslogic.engines.modes import Mode, NowhereFinite
from bayeslogic.engines.target import Target, log_density

_MOST_NUMBERS = 20_000_000


@dataclass
class Pool:
    """The draws at which the density is not zero, with its height and slope there."""

    points: np.ndarray
    heights: np.ndarray
    slopes: np.ndarray
    merits: np.ndarray
    """The log likelihood; infinite for the model's own starting points, -inf once used."""
    scale: np.ndarray
    has_walls: bool

    @classmethod
    def drawn(cls, target: Target, n: int, rng: np.random.Generator) -> "Pool":
        """From ``n`` draws, or more if hardly any of them are possible."""
        for attempt in range(5):
            drawn, _ = target.draw_prior(
                min(n * 4**attempt, max(n, _MOST_NUMBERS // target.size)), rng
            )
            points = np.vstack([drawn, target.start(rng)])
            rows = target.gradients(points)
            heights = log_density(rows)
            possible = np.isfinite(heights)
            if (infinite := np.isposinf(rows[:, :2]).any(axis=1)).mean() > 0.05:
                raise NowhereFinite(points[infinite.argmax()])
            if possible.sum() >= 4:
                break
        if not possible.any():
            raise NowhereFinite(points[0])
        lower, upper = np.quantile(drawn[:512], [0.25, 0.75], axis=0)
        scale = np.where(upper > lower, (upper - lower) / 1.35, 1.0)
        rows[len(drawn) :, 1] = np.inf
        points, heights, rows = points[possible], heights[possible], rows[possible]
        return cls(points, heights, rows[:, 2:], rows[:, 1], scale, not possible.all())

    def starts(self, n: int, modes: list[Mode], rng: np.random.Generator) -> np.ndarray:
        """``n`` points of four kinds, since each kind has modes that it would miss."""
        best = self._take(self.merits, n // 6 if modes else 2 * n // 3)
        strays = self._take(self._straying(modes), n // 3) if modes else best[:0]
        others = self.points[rng.integers(len(self.points), size=n - len(best) - len(strays))]
        if modes:
            others[::2] = _partly_from(modes, others[::2], rng)
        return np.vstack([best, strays, others])

    def _take(self, scores: np.ndarray, n: int) -> np.ndarray:
        n = min(n, len(scores))
        chosen = np.argpartition(np.where(self.merits > -np.inf, -scores, np.inf), n - 1)[:n]
        self.merits[chosen] = -np.inf
        return self.points[chosen]

    def _straying(self, modes: list[Mode]) -> np.ndarray:
        """How steeply each draw slopes away from all known modes, as in the basin of a new one."""
        with np.errstate(all="ignore"):
            own = np.einsum("nd,nd->n", self.slopes, self.points)
            rises = [
                (self.slopes @ mode.point - own) / (abs(mode.height - self.heights) + 1)
                for mode in modes[:32]
            ]
        return -np.nan_to_num(np.max(rises, axis=0), nan=np.inf)


def _partly_from(modes: list[Mode], draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Known modes with a few coordinates redrawn: one misplaced peak of many gets another try."""
    bases = np.array([modes[i].point for i in rng.integers(min(len(modes), 3), size=len(draws))])
    d = draws.shape[1]
    # Related unknowns are usually declared together.
    offsets = (np.arange(d) - rng.integers(d, size=(len(draws), 1))) % d
    return np.where(
        offsets < rng.integers(1, 2 + min(d // 2, 6), size=(len(draws), 1)), draws, bases
    )

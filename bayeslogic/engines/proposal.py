"""A proposal for importance sampling that learns from its own weighted draws."""

from dataclasses import replace

import numpy as np

from bayeslogic import progress
from bayeslogic.engines.importance import Weighted, sample, weigh
from bayeslogic.engines.mixture import Mixture
from bayeslogic.engines.modes import Survey
from bayeslogic.engines.scouts import scout
from bayeslogic.engines.search import with_starts
from bayeslogic.engines.target import Target
from bayeslogic.engines.weights import effective_size, log_sum, resample

LARGE_SAMPLE = 50_000
_GOOD_EFFICIENCY = 0.5
_MOST_FITTED_NUMBERS = 20_000_000
_MOST_CLIMBED_DIMENSIONS = 20
_LIGHTEST_NATS = 10.0
_WORTH_COVERING = 0.001
_LONG_TAIL = 0.02
_WIDENINGS = (1.0, 1.08, 1.16, 1.25)


def fit(
    start: Mixture,
    points: np.ndarray,
    weights: np.ndarray,
    need: np.ndarray,
    rng: np.random.Generator,
    most_new: int,
) -> Mixture:
    """``start`` refitted to weighted points, with new components where ``need`` (a log) is high."""
    d = points.shape[1]
    supported = 1 / np.sum(weights**2) / (4 * d + d * d / 3)
    room = min(supported, _MOST_FITTED_NUMBERS / points.size) - len(start.weights)
    new = int(np.clip(room, 0, most_new))
    seeds = points[np.unique(resample(need, new, rng))] if new else points[:0]
    return start.seeded(seeds).refitted(points, weights, steps=4 if new else 2)


def widened(trial: Weighted) -> Mixture:
    """The trial's proposal, as much wider as its heavy draws ask: fits to few draws are narrow."""
    mixture = trial.proposal
    if trial.efficiency > _GOOD_EFFICIENCY:
        return mixture
    heavy = np.sort(np.argsort(-trial.log_weights)[:2000])
    points = trial.points(heavy)
    # The variance of another proposal's weights follows from these, with no new draws.
    logs = 2 * trial.log_weights[heavy] + mixture.log_density(points)
    choices = [replace(mixture, roots=factor * mixture.roots) for factor in _WIDENINGS]
    return min(choices, key=lambda each: float(log_sum(logs - each.log_density(points))))


class Proposal:
    """A mixture that covers the modes and the ``guides``, which are points of the posterior.

    It begins as the Gaussians at the modes, which are often all that is needed.
    """

    def __init__(
        self,
        target: Target,
        survey: Survey,
        guides: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._target, self._rng = target, rng
        self._can_climb = target.size <= _MOST_CLIMBED_DIMENSIONS
        self.has_long_tails = False
        self._covers: list[tuple[float, Mixture]] = []
        self.survey, self.guides = survey, guides
        if len(survey.leading(_LIGHTEST_NATS)) > 1:
            self.discover(guides[rng.integers(len(guides), size=24)])
        self._fitted: Mixture | None = None
        self.mixture = self._guarded(self._modes, guides)
        self.trial = sample(target, self.mixture, self._trial_size // 2, rng)

    @property
    def _modes(self) -> Mixture:
        return self.survey.mixture(_LIGHTEST_NATS)

    @property
    def _trial_size(self) -> int:
        return max(2000, 20 * self._target.size, 8 * self._modes.means.size)

    def improve(self, effort: int, failed: Weighted | None = None) -> None:
        """Refit until a trial is good or stops improving; first to a sample that ``failed``."""
        if failed is not None and len(failed.log_weights) > LARGE_SAMPLE:
            # Short trials would only make it forget the rare draws that this sample shows.
            self._learn(failed, max(16_000, self._trial_size))
            return
        if failed is not None:
            self._learn(failed, 2 * effort * self._trial_size)
        elif self.trial.efficiency > _GOOD_EFFICIENCY and self.trial.pareto_k < 0.55:
            return
        else:
            self._learn(self.trial, self._trial_size)
        best = 0.0
        for remaining in range(4 * effort, -1, -1):
            progress.report("Fitting a proposal")
            n = effort * self._trial_size
            trial = sample(self._target, self.mixture, n, self._rng)
            if not trial.effective:
                return
            has_settled = trial.efficiency > _GOOD_EFFICIENCY or trial.efficiency < 1.15 * best
            is_covered = self.overlooked(trial) < 4 * _WORTH_COVERING if remaining else True
            if not remaining or (is_covered and has_settled and trial.pareto_k < 0.55):
                self.mixture = widened(trial)
                return
            best = max(best, trial.efficiency)
            self._learn(trial, n)

    def overlooked(self, weighted: Weighted) -> float:
        """The share of the posterior that scouts find beyond these draws. It is then covered."""
        found = scout(self._target, weighted, self._modes, self._rng) if self._can_climb else None
        if found and found.share > _WORTH_COVERING:
            self._covers.append((min(3 * found.share + 0.01, 0.3), found.cover))
            self.has_long_tails |= found.share > _LONG_TAIL
        return found.share if found else 0.0

    def discover(self, starts: np.ndarray) -> Survey:
        """Climb from more places. Returns the modes that are new."""
        known = {id(mode) for mode in self.survey.modes}
        if self._can_climb:
            self.survey = with_starts(self._target, self.survey, starts, insist=False)
        new = [mode for mode in self.survey.leading(_LIGHTEST_NATS) if id(mode) not in known]
        return Survey(new, self.survey.scale, self.survey.has_walls)

    def _learn(self, trial: Weighted, n: int) -> None:
        logs, rng = trial.log_weights, self._rng
        if not trial.effective:
            return
        heaviest = np.argsort(logs)[::-1][: np.isfinite(logs).sum()]
        # A heavy draw may be on the skirt of a narrow mode, which no fit to the draws would show.
        found = self.discover(trial.points(np.sort(heaviest[:16])))
        # A few huge weights should pull components towards them, not collapse the fit onto them.
        clipped = np.minimum(logs, logs[heaviest[: int(np.sqrt(n) / 4)][-1]])
        kept, repeats = np.unique(resample(clipped, n, rng), return_counts=True)
        size, guides = effective_size(clipped), self.guides
        trust = min(0.85, size / (size + len(guides) / 2))
        weights = np.append(trust * repeats / n, np.full(len(guides), (1 - trust) / len(guides)))
        ratios = np.append(logs[kept], weigh(self._target, trial.proposal, guides))
        pool = np.vstack([trial.points(kept), guides])
        need = np.log(weights) + np.minimum(ratios, clipped.max() + 2)
        start = self._fitted or Mixture.of((1, self._modes), (0.2, Mixture.around(guides)))
        self._fitted = fit(start, pool, weights, need, rng, most_new=max(5, n // 500))
        if found.modes:
            mass = np.exp(min(found.log_mass - trial.log_integral, 0))
            self._fitted = Mixture.of((1, self._fitted), (mass + 1e-3, found.mixture(np.inf)))
        self._fitted, self._covers = Mixture.of((1, self._fitted), *self._covers), []
        self.mixture = self._guarded(self._fitted, pool[resample(np.log(weights), len(pool), rng)])

    def _guarded(self, fitted: Mixture, points: np.ndarray) -> Mixture:
        """``fitted`` with its small components made larger, since they cover the tails, and with
        some weight on every mode and on one component that spans them all."""
        wide = Mixture.around(points, widening=1 + 2 / np.sqrt(points.shape[1]))
        modes = self._modes.flattened(0.5)
        spare = 0.04 if len(modes.weights) == 1 else 0.1
        return Mixture.of((1 - 2 * spare, fitted.flattened(0.75)), (spare, modes), (spare, wide))

"""The global sampler: many Markov chains that share an adaptive independence proposal.

The proposal carries chains between the regions that it knows, in their true proportions. Local
moves carry them to those that it does not know, where they wait until it is refitted. Bridge
sampling between the chains and the proposal's draws gives the integral (Meng and Wong 1996).
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayeslogic import progress
from bayeslogic.sampling import tuning
from bayeslogic.sampling.density import Density, NowhereFinite, log_density, verified
from bayeslogic.sampling.modes import Mode, hops
from bayeslogic.sampling.moves import Metrics, Walkers
from bayeslogic.sampling.proposal import Proposal
from bayeslogic.sampling.search import Landscape, Unsettled
from bayeslogic.sampling.tails import probe
from bayeslogic.sampling.tuning import CHAINS, PROPOSALS
from bayeslogic.sampling.weights import log_mean

_SNAPSHOTS = 128
_MOST_STORED_SWEEPS = 40_000
"""Their weights take a gigabyte."""


class Goal(NamedTuple):
    precision: float
    """The standard error of the log integral."""
    effective: int = 0
    """The effective number of draws of each coordinate."""


_USUAL = Goal(0.01, 2000)


class Estimate(NamedTuple):
    log_integral: float
    error: float
    points: np.ndarray
    """Of shape (draw, chain, coordinate)."""
    excess: np.ndarray
    """The log of the posterior over the proposal, at each of ``points``."""
    effective: np.ndarray
    """The effective number of draws of each coordinate."""
    is_consistent: bool
    """Whether no chain is caught, and the estimates that should agree do."""

    def chains(self, draws: int) -> np.ndarray:
        """At least so many draws, with the short chains joined end to end into four."""
        count = min(-(-draws // CHAINS), len(self.points))
        points = self.points[np.linspace(len(self.points) - 1, 0, count).astype(int)[::-1]]
        return points.swapaxes(0, 1).reshape(tuning.NUTS_CHAINS, -1, points.shape[2])

    def some(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.points[rng.integers(len(self.points), size=n), np.arange(n) % CHAINS]


@dataclass
class _Run:
    """What the chains have done under one proposal. Weights are logs, by step and by chain."""

    proposed: list[np.ndarray] = field(default_factory=list)
    held: list[np.ndarray] = field(default_factory=list)
    snapshots: dict[int, np.ndarray] = field(default_factory=dict)
    stride: int = 2

    @property
    def sweeps(self) -> int:
        return len(self.held) // PROPOSALS

    def note(self, points: np.ndarray, most: int) -> None:
        if len(self.held) % self.stride == 0:
            self.snapshots[len(self.held) - 1] = points.copy()
        if len(self.snapshots) > most:
            self.snapshots, self.stride = dict([*self.snapshots.items()][1::2]), 2 * self.stride

    def estimate(self) -> Estimate:
        # The first states were among those that the proposal was fitted to.
        first = len(self.held) // 5
        proposed, held = np.array(self.proposed), np.array(self.held)
        log_integral, influence = _bridge(proposed, held[first:])
        error = float(influence.std(ddof=1) / np.sqrt(CHAINS))
        steps = [step for step in self.snapshots if step >= first]
        points = np.array([self.snapshots[step] for step in steps])
        offsets = points - points[0, 0]
        effective = CHAINS * offsets.var(axis=(0, 1)) / offsets.mean(axis=0).var(axis=0, ddof=1)
        # A chain that has not been back to where the proposal reaches may stand for any mass.
        lowest = held[len(held) // 2 :].min(axis=0) - log_integral
        waiting = np.exp(lowest[lowest > np.log(tuning.UNCOVERED_WEIGHT)]) / proposed.size
        caught = np.maximum(waiting, 1 / CHAINS).sum()
        gap = np.diff(influence.reshape(2, -1).mean(axis=1))[0]
        # Importance sampling is unbiased, so it is often too low, but seldom much too high.
        surplus = log_mean(proposed.ravel()) - log_integral
        is_consistent = abs(gap) < 8 * error and surplus < 0.01 + 3 * error and caught < 0.01
        excess = held[steps] - log_integral
        return Estimate(
            log_integral, error, points, excess, np.nan_to_num(effective), is_consistent
        )


def _bridge(proposed: np.ndarray, held: np.ndarray) -> tuple[float, np.ndarray]:
    """The log integral, and what each chain adds to its error. The chains are independent.

    Weights are capped smoothly, and the chains tell what share of the posterior that leaves.
    """
    log_integral, ratio = float(np.median(held)), 2.0 * PROPOSALS
    for _ in range(50):
        cap = log_integral + np.log(ratio)
        above, below = expit(proposed - cap) + 1e-300, expit(cap - held) + 1e-300
        change = np.clip(np.log(ratio * above.mean() / below.mean()), -30, 30)
        log_integral += change
        # The best cap is the number of proposals for each effective draw of the chains.
        slowest = len(proposed) * below.mean(axis=0).var() / (below.var() + 1e-300)
        old, ratio = ratio, np.sqrt(ratio * max(slowest, 2.0 * PROPOSALS))
        if abs(change) < 1e-3 and abs(ratio / old - 1) < 0.1:
            break
    return log_integral, above.mean(axis=0) / above.mean() - below.mean(axis=0) / below.mean()


def _outliers(log_weights: np.ndarray) -> np.ndarray:
    """Up to 32 weights that are far above those of nine in ten."""
    ascending = np.sort(np.nan_to_num(log_weights, nan=-np.inf))
    return log_weights > max(ascending[-len(ascending) // 10] + 2, ascending[-33])


class Population:
    """Half of the chains start from ``particles``, if there are any, and half by the modes."""

    def __init__(
        self,
        density: Density,
        landscape: Landscape,
        particles: np.ndarray,
        goal: Goal,
        rng: np.random.Generator,
    ) -> None:
        self._landscape, self.goal, self._rng = landscape, goal, rng
        if not landscape.modes and not len(particles):
            raise NowhereFinite(landscape.centre)
        self._proposal = Proposal.first(density, landscape, particles)
        points, heights, weights = self._proposed(density)
        if not np.isfinite(weights).any():
            raise Unsettled("the density is zero all around its modes in {}", 0)
        # Drawn without replacement, since in many dimensions one weight outweighs all the others.
        rows = np.argsort(rng.gumbel(size=len(weights)) + weights)[::-1]
        points = points[rng.permutation(np.resize(rows[: np.isfinite(weights).sum()], CHAINS))]
        if len(particles):
            points[: CHAINS // 2] = particles[rng.integers(len(particles), size=CHAINS // 2)]
        if landscape.ridges:
            # Too many, so that the halves disagree until chains pass freely on and off the ridges.
            drawn = landscape.ridges.draw(16 * CHAINS, rng)
            logs = log_density(density.values(drawn)) - landscape.ridges.log_density(drawn)
            points[: CHAINS // 4] = drawn[
                np.argsort(-logs - rng.gumbel(size=len(logs)))[: CHAINS // 4]
            ]
        self._walkers, self._archive = Walkers(points, heights[:CHAINS]), points.copy()
        effort = max(1, (_USUAL.precision / goal.precision) ** 2, goal.effective / _USUAL.effective)
        self._budget = min(tuning.MOST_SWEEPS * effort, _MOST_STORED_SWEEPS)
        self._hops = hops(landscape.modes)
        self._run, self._length, self._spent = _Run(), 1, 0
        self._density, self._metrics = density, Metrics(self._proposal.metrics, 0.6)
        self._earlier: Estimate | None = None
        self.estimate: Estimate

    @property
    def is_between_runs(self) -> bool:
        """Whether a change of the density would waste nothing."""
        return not self._run.held

    def ask_for_more(self) -> None:
        self.goal = self.goal._replace(effective=int(1.5 * self.goal.effective))

    def advance(self, density: Density) -> bool:
        """Run on, and return whether ``estimate`` meets the goal.

        ``density`` may be a better approximation than the last, and then the run starts again.
        """
        if density is not self._density:
            self._density, self._run = density, _Run()
        walkers = self._walkers
        walkers.heights = log_density(density.values(walkers.points))
        while self._run.sweeps < self._length:
            progress.report("Sampling", self._run.sweeps / self._length)
            self._sweep(density)
        self.estimate = new = self._run.estimate()
        wanted = max(1.25 * self.goal.effective, tuning.DRAWS_IN_EACH_CHAIN * CHAINS)
        shortfall = max((new.error / self.goal.precision) ** 2, wanted / new.effective.min())
        shortfall = np.nan_to_num(shortfall, nan=np.inf)
        is_sound = new.is_consistent and self._agrees_with_earlier(new)
        if is_sound and 1 < shortfall < 3:
            self._check_budget(new, shortfall)
            self._length = int(np.ceil(1.15 * shortfall * self._length))
            return False
        # About as many points as are independent.
        count = int(np.clip(np.median(new.effective) / CHAINS, 3, max(32, density.size)))
        rows = np.unique(np.linspace(0, len(new.points) - 1, count).astype(int))
        self._archive = new.points[rows].reshape(-1, density.size)
        unvisited, tails = self._probed(density, new)
        if is_sound and shortfall <= 1 and unvisited < self.goal.precision / 5:
            return True
        self._check_budget(new, shortfall)
        worth = min(np.median(new.effective) / len(self._archive), 1)
        self._proposal = self._proposal.refitted(
            new.points[rows], new.excess[rows], worth, tails, self._rng
        )
        self._metrics = Metrics(self._proposal.metrics, self._metrics.typical_step)
        self._length = int(np.ceil(np.clip(1.15 * shortfall, 1.2, 2) * self._length))
        self._run, self._earlier = _Run(), new
        return False

    def _probed(self, density: Density, estimate: Estimate) -> tuple[float, list[Mode]]:
        """The share of the posterior that lies beyond the chains, and components that cover it."""

        def log_cover(points: np.ndarray) -> np.ndarray:
            return self._proposal.log_density(points) + estimate.log_integral

        tails = probe(density, self._archive[-4096:], self._proposal.fitted, log_cover, self._rng)
        visited = np.mean(estimate.excess > np.log(tuning.UNCOVERED_WEIGHT))
        # The probes and the chains need not have seen the same parts of what is not covered.
        return np.exp(tails.log_mass - estimate.log_integral) - visited / 2, tails.components

    def _agrees_with_earlier(self, new: Estimate) -> bool:
        """Each proposal gives an independent estimate."""
        if (old := self._earlier) is None:
            return False
        return abs(new.log_integral - old.log_integral) < 4 * np.hypot(new.error, old.error)

    def _check_budget(self, estimate: Estimate, shortfall: float) -> None:
        # A longer run says better how long the last would have to be.
        allowed = self._budget * max((tuning.TELLING_SWEEPS / self._length) ** 3, 1)
        is_hopeless = (
            4 * self._length > tuning.TELLING_SWEEPS and shortfall * self._length > allowed
        )
        if is_hopeless or self._spent + self._length > self._budget:
            reason = "the chains do not mix, least of all in {}"
            if estimate.error < _USUAL.precision / 2 and estimate.is_consistent:
                reason = "the precision asked for would take too many draws"
            raise Unsettled(reason, int(estimate.effective.argmin()))

    def _sweep(self, density: Density) -> None:
        walkers, landscape, rng, run = self._walkers, self._landscape, self._rng, self._run
        before = deepcopy(walkers)
        walkers.hamiltonian(density.gradients, self._metrics, rng)
        for _ in range(min(1 + density.size // 8, PROPOSALS)):
            walkers.redraw(density.values, landscape.prior, rng)
        for _ in range(len(self._hops)):
            walkers.hop(density.values, self._hops, rng)
        walkers.differential(density.values, self._archive, density.bounded, rng)
        if landscape.swaps:
            walkers.relabel(density.values, landscape.swaps, rng)
        held = walkers.heights - self._proposal.log_density(walkers.points)
        undone = walkers.confirm(density, before, _outliers(held), rng)
        held[undone] = walkers.heights[undone] - self._proposal.log_density(walkers.points[undone])
        batch = self._proposed(density)
        for points, heights, weights in zip(*(np.split(a, PROPOSALS) for a in batch), strict=True):
            taken = -rng.exponential(size=CHAINS) < weights - held
            walkers.points[taken], walkers.heights[taken] = points[taken], heights[taken]
            held = np.where(taken, weights, held)
            run.proposed.append(weights)
            run.held.append(held)
            run.note(walkers.points, max(_SNAPSHOTS, 8 * self.goal.effective // CHAINS))
        self._spent += 1

    def _proposed(self, density: Density) -> tuple[np.ndarray, ...]:
        """Draws of the proposal, their log densities, and their log weights."""
        points = self._proposal.draw(PROPOSALS * CHAINS, self._rng)
        heights, reference = log_density(density.values(points)), self._proposal.log_density(points)
        heights = verified(density, points, heights, _outliers(heights - reference))
        return points, heights, np.where(heights > -np.inf, heights - reference, -np.inf)

"""Several reversible-jump chains, run until they agree on the number of peaks."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from bayeslogic import progress
from bayeslogic.peaks import peak_model, rjmcmc
from bayeslogic.peaks.peak_model import NOISE, TILTED, Problem
from bayeslogic.peaks.proposals import ChainState, Moves
from bayeslogic.spectrum.candidates import Candidate, Profile
from bayeslogic.threads import in_slices

CHAINS = 8
_DRAWS = 400
_FIRST_STEPS = 25
_MOST_WORK = 8e9
"""Steps times bins, after which no longer run is begun: a few minutes."""
_MOST_HINTS = 400
_STUCK_NATS = 15.0


@dataclass(frozen=True)
class Draw:
    peaks: np.ndarray
    others: np.ndarray
    log_likelihood: float


@dataclass(frozen=True)
class ChainDraws:
    """Draws by chain. The chains are independent, so their scatter gives the errors."""

    chains: list[list[Draw]]

    @property
    def draws(self) -> list[Draw]:
        return [draw for chain in self.chains for draw in chain]

    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each number of peaks, and its standard error."""
        counts = np.array([[len(draw.peaks) for draw in chain] for chain in self.chains])
        each = np.mean(counts[..., None] == np.arange(counts.max() + 2), axis=1)
        return each.mean(axis=0), each.std(axis=0, ddof=1) / np.sqrt(len(each))

    def has_converged(self, precision: float) -> bool:
        """Whether ``precision`` is met, and the log likelihood passes a split R-hat test."""
        logs = np.array([[draw.log_likelihood for draw in chain] for chain in self.chains])
        halves = logs.reshape(2 * len(logs), -1)
        between, within = halves.mean(axis=1).var(ddof=1), halves.var(axis=1).mean()
        return bool(self.shares()[1].max() <= precision and between <= 0.3 * within)


def run_chains(
    problem: Problem, profile: Profile, precision: float, rng: np.random.Generator
) -> tuple[ChainDraws, bool]:
    """The draws, and whether they passed the checks."""
    moves = _moves(problem, profile)
    chains = [_first(problem, profile) for _ in range(CHAINS)]
    sampler, steps = _Sampler(problem, moves, chains, rng.spawn(CHAINS)), _FIRST_STEPS
    if problem.has_noise:
        # A free noise would collapse as soon as a tall peak is found, and freeze the chain.
        sigma = problem.sigma * chains[0].others[0]
        sampler.problem = problem._replace(has_noise=False, sigma=sigma)
    sampler.advance(steps, np.geomspace(np.exp(2 * moves.finest), 1, _DRAWS // 2))
    sampler.problem = problem
    while True:
        sampler.reset_stuck(sampler.advance(steps, np.ones(_DRAWS // 8)))
        sampler.advance(steps, np.ones(_DRAWS // 8))
        sampled = ChainDraws(sampler.advance(steps, np.ones(_DRAWS)))
        has_converged = sampled.has_converged(precision)
        steps *= 3
        if has_converged or steps * _DRAWS * CHAINS * max(len(profile.areas), 500) > _MOST_WORK:
            return sampled, has_converged
        best = max(sampled.draws, key=lambda draw: draw.log_likelihood)
        sampler.moves = _refitting(problem, moves, best.others)


def _moves(problem: Problem, profile: Profile) -> Moves:
    variances = np.maximum(profile.variances, 1e-300)
    finest = -0.5 * np.log(np.sum(profile.areas**2 / variances) + 100)
    spreads = _prior_quantiles(problem, 0.75) - _prior_quantiles(problem, 0.25)
    if profile.has_dips:
        # A measured area's prior is so wide that the finest steps would not resolve its error.
        shares = (profile.upper - profile.lower) / (profile.upper[-1] - profile.lower[0])
        error = np.sum(shares**2 / variances) ** -0.5
        areas = slice(1, None if problem.axis.kind == TILTED else 2)
        spreads[areas] = np.minimum(spreads[areas], error / np.exp(finest))
    weights = problem.sigma**-2.0 if len(problem.sigma) else 1 / (problem.observed + 1.0)
    return Moves(finest, _hints(profile), spreads, weights, np.empty((0, len(weights))))


def _refitting(problem: Problem, moves: Moves, others: np.ndarray) -> Moves:
    """Costlier moves, for which the background is linearised about ``others``."""
    steps = moves.spreads * np.exp(moves.finest)
    moved = np.vstack([others, others + np.diag(steps)[1:]])
    curves = np.array(
        [peak_model.curves(problem.axis, np.empty((0, 3)), row[1:])[1] for row in moved]
    )
    return moves._replace(slopes=(curves[1:] - curves[0]) / steps[1:, None])


def _prior_quantiles(problem: Problem, level: float) -> np.ndarray:
    rows = range(NOISE, len(problem.quantiles))
    return np.array([peak_model.quantile(problem, row, level) for row in rows])


def _first(problem: Problem, profile: Profile) -> ChainState:
    others = _prior_quantiles(problem, 0.5)
    if not profile.has_dips:
        others[1] = profile.areas.sum() + 1
    if problem.has_noise:
        rough = np.sqrt(profile.variances.max()) / np.max(profile.upper - profile.lower)
        others[0] = np.clip(rough, *(peak_model.quantile(problem, NOISE, p) for p in (0.01, 0.99)))
    return rjmcmc.chain_at(problem, others)


def _hints(profile: Profile) -> np.ndarray:
    """Births from the prior alone would seldom land on a narrow line."""
    anywhere = profile.best_between(profile.lower[0], profile.upper[-1])._replace(sigmas=1.0)
    candidates = [
        anywhere,
        *(candidate for candidate in profile.candidates[:_MOST_HINTS] if candidate.sigmas > 2.2),
    ]
    return np.array([_around(candidate) for candidate in candidates])


def _around(candidate: Candidate) -> list[list[float]]:
    spreads = [abs(candidate.size) * (0.15 + 0.8 / candidate.sigmas), 0.9 * candidate.width, 0.45]
    return [[candidate.size, candidate.position, np.log(candidate.width)], spreads]


@dataclass
class _Sampler:
    problem: Problem
    moves: Moves
    chains: list[ChainState]
    rngs: list[np.random.Generator]

    def advance(self, steps: int, betas: np.ndarray) -> list[list[Draw]]:
        """A draw of each chain after every ``steps``, one for each power of the likelihood."""
        draws: list[list[Draw]] = [[] for _ in self.chains]

        def work(some: slice) -> None:
            for chain, rng, own in zip(
                self.chains[some], self.rngs[some], draws[some], strict=True
            ):
                counts, peaks, others, logs = rjmcmc.record(
                    self.problem, self.moves, chain, deepcopy(chain), steps, part, rng
                )
                own += map(
                    Draw, (p[:n].copy() for p, n in zip(peaks, counts, strict=True)), others, logs
                )

        # In parts, so that the work can be interrupted.
        for part in np.array_split(betas, min(len(betas), 1 + steps // 100)):  # noqa: B007
            progress.report("Counting peaks")
            in_slices(work, len(self.chains))
        return draws

    def reset_stuck(self, draws: list[list[Draw]]) -> None:
        """Restart from the best chain any that fit far worse, allowing for their fewer peaks."""
        # The Ockham factor of one more peak is seldom larger than this, in nats.
        costs = 3 * abs(self.moves.finest) + np.log(len(self.problem.observed))
        fits = np.array([np.mean([draw.log_likelihood for draw in own]) for own in draws])
        sizes = np.array([np.mean([len(draw.peaks) for draw in own]) for own in draws])
        best = int(np.argmax(fits - costs * sizes))
        allowed = _STUCK_NATS + costs * np.maximum(sizes[best] - sizes, 0)
        for i in np.flatnonzero(fits < fits[best] - allowed):
            self.chains[i] = deepcopy(self.chains[best])

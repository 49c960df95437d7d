"""Reversible-jump sampling of how many peaks there are (Green, Biometrika 82, 711, 1995).

The peaks are an unordered set with a Poisson prior on their number. Each move takes some out and
puts others in: births and deaths, splits and merges, and small steps of every size. Where peaks
overlap, such a move succeeds only if the rest makes room for it, so some moves refit the rest.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeslogic.backend.native import compiled
from bayeslogic.peaks import peak_model
from bayeslogic.peaks.peak_model import BACKGROUND, NOISE, SIZE, WIDTH, Problem
from bayeslogic.peaks.proposals import ChainState, Moves, assign, propose

MOST_PEAKS = 100
_REFITTED = 0.8
"""The share of the moves of peaks after which the rest is refitted."""


def chain_at(problem: Problem, others: np.ndarray) -> ChainState:
    bins = np.zeros((4, len(problem.observed)))
    peaks, count = np.zeros((MOST_PEAKS, 3)), np.zeros(1, int)
    return ChainState(
        peaks, count, np.zeros(2), others, bins, np.zeros((2, 3)), others.copy(), bins.copy()
    )


@compiled
def record(
    problem: Problem,
    moves: Moves,
    chain: ChainState,
    trial: ChainState,
    steps: int,
    betas: np.ndarray,
    rng: Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The count, peaks, others and log likelihood, after ``steps`` at each power in ``betas``."""
    n = len(betas)
    counts, peaks = np.empty(n, np.int64), np.empty((n, MOST_PEAKS, 3))
    others, logs = np.empty((n, len(chain.others))), np.empty(n)
    for i in range(n):
        _run(problem, moves, chain, trial, steps, betas[i], rng)
        counts[i], logs[i] = chain.number[0], chain.bins[1].sum()
        _copy(chain.peaks, peaks[i], counts[i], 0, 3)
        assign(others[i], chain.others)
    return counts, peaks, others, logs


@compiled
def _run(
    problem: Problem,
    moves: Moves,
    chain: ChainState,
    trial: ChainState,
    steps: int,
    beta: float,
    rng: Generator,
) -> None:
    _refresh(problem, chain)
    for _ in range(steps):
        first, second, added, log_ratio = propose(problem, moves, chain, rng)
        count = chain.number[0]
        if not log_ratio > -np.inf or count - (first >= 0) - (second >= 0) + added > MOST_PEAKS:
            continue
        if len(moves.slopes) and (first >= 0 or added) and rng.random() < _REFITTED:
            _refit(problem, moves, chain, trial, (first, second), added)
            log_ratio += _log_posterior(problem, trial, beta) - _log_posterior(problem, chain, beta)
            if math.log(rng.random()) < log_ratio:
                _become(chain, trial)
        else:
            _decide(problem, chain, (first, second), added, log_ratio, beta, rng)


@compiled
def _refresh(problem: Problem, chain: ChainState) -> None:
    """Forget the rounding errors of adding and subtracting peaks."""
    chain.bins[0] = 0.0
    for i in range(chain.number[0]):
        peak_model.add_peak(problem.axis, chain.peaks[i], 1.0, chain.bins[0])
    peak_model.fill_background(problem.axis, chain.others[1:], chain.bins[2:])
    _score(problem, chain.others, chain.bins, chain.bins, chain.bins, 0, len(problem.observed))


@compiled
def _score(
    problem: Problem,
    others: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    shapes: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """Fill in the new log likelihoods, and return their gain."""
    gain, noise = 0.0, others[0] if problem.has_noise else 1.0
    observed, sigma = problem.observed, problem.sigma
    for i in range(start, stop):
        expected = new[0, i] + others[1] * shapes[2, i] + shapes[3, i]
        term = peak_model.log_term(observed[i], expected, noise * sigma[i] if len(sigma) else 0.0)
        gain += term - old[1, i]
        new[1, i] = term
    return gain


@compiled
def _decide(
    problem: Problem,
    chain: ChainState,
    removed: tuple[int, int],
    added: int,
    log_ratio: float,
    beta: float,
    rng: Generator,
) -> None:
    axis, old, new = problem.axis, chain.bins, chain.new_bins
    changes = [(chain.peaks[i], -1) for i in removed if i >= 0]
    changes += [(chain.new_peaks[i], 1) for i in range(added)]
    start, stop, is_reshaped = len(problem.observed), 0, False
    count, total, squares = chain.number[0], chain.scores[0], chain.scores[1]
    log_ratio -= peak_model.log_copula(problem, count, total, squares)
    for peak, sign in changes:
        log_ratio += sign * (problem.log_rate + peak_model.log_peak_prior(problem, peak))
        score, ends = peak_model.width_score(problem, peak[WIDTH]), peak_model.reach(axis, peak)
        count, total, squares = count + sign, total + sign * score, squares + sign * score**2
        start, stop = min(start, ends[0]), max(stop, ends[1])
    log_ratio += peak_model.log_copula(problem, count, total, squares)
    for j, value in enumerate(chain.new_others):
        if value != chain.others[j]:
            log_ratio += peak_model.log_prior(problem, NOISE + j, value)
            log_ratio -= peak_model.log_prior(problem, NOISE + j, chain.others[j])
            start, stop, is_reshaped = 0, len(problem.observed), NOISE + j > BACKGROUND
    if not log_ratio > -np.inf:
        return
    _copy(old, new, 1, start, stop)
    for peak, sign in changes:
        peak_model.add_peak(axis, peak, float(sign), new[0])
    if is_reshaped:
        peak_model.fill_background(axis, chain.new_others[1:], new[2:])
    gain = _score(problem, chain.new_others, old, new, new if is_reshaped else old, start, stop)
    if math.log(rng.random()) < log_ratio + beta * gain:
        _copy(new, old, 4 if is_reshaped else 2, start, stop)
        chain.scores[0], chain.scores[1] = total, squares
        _accept(chain, removed, added)


@compiled
def _copy(source: np.ndarray, target: np.ndarray, rows: int, start: int, stop: int) -> None:
    for row in range(rows):
        for i in range(start, stop):
            target[row, i] = source[row, i]


@compiled
def _accept(chain: ChainState, removed: tuple[int, int], added: int) -> None:
    assign(chain.others, chain.new_others)
    for i in (max(removed), min(removed)):
        if i >= 0:
            chain.number[0] -= 1
            assign(chain.peaks[i], chain.peaks[chain.number[0]])
    for i in range(added):
        assign(chain.peaks[chain.number[0]], chain.new_peaks[i])
        chain.number[0] += 1


@compiled
def _refit(
    problem: Problem,
    moves: Moves,
    chain: ChainState,
    trial: ChainState,
    removed: tuple[int, int],
    added: int,
) -> None:
    """Make the move in ``trial``, and let the other yields and the background make up for it.

    They change by a least-squares fit that the reverse move would undo, so the Jacobian is 1.
    """
    _become(trial, chain)
    assign(trial.new_others, chain.others)
    _copy(chain.new_peaks, trial.new_peaks, added, 0, 3)
    _accept(trial, removed, added)
    kept, own = trial.number[0] - added, len(moves.slopes)
    rows = np.zeros((own + kept + 1, len(moves.weights)))
    for i in range(kept):
        peak_model.add_peak(problem.axis, trial.peaks[i], 1 / trial.peaks[i, SIZE], rows[own + i])
    for i in removed:
        if i >= 0:
            peak_model.add_peak(problem.axis, chain.peaks[i], 1.0, rows[-1])
    for i in range(added):
        peak_model.add_peak(problem.axis, chain.new_peaks[i], -1.0, rows[-1])
    _copy(moves.slopes, rows, own, 0, len(moves.weights))
    for i, change in enumerate(_least_squares(rows, moves.weights)):
        if i < own:
            trial.others[1 + i] += change
        else:
            trial.peaks[i - own, SIZE] += change
    _refresh(problem, trial)


@compiled
def _least_squares(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The last row as a sum of the others. A slight ridge keeps alike rows apart."""
    n = len(rows) - 1
    system, found = np.zeros((n, n + 1)), np.zeros(n)
    for i in range(n):
        for j in range(i, n + 1):
            total = 0.0
            for k in range(len(weights)):
                total += weights[k] * rows[i, k] * rows[j, k]
            system[i, j] = total
        system[i, i] = system[i, i] * (1 + 1e-4) + 1e-300
    for i in range(n):
        for j in range(i + 1, n):
            for k in range(j, n + 1):
                system[j, k] -= system[i, j] / system[i, i] * system[i, k]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            system[i, n] -= system[i, j] * found[j]
        found[i] = system[i, n] / system[i, i]
    return found


@compiled
def _log_posterior(problem: Problem, chain: ChainState, beta: float) -> float:
    """It also brings the chain's ``scores`` up to date."""
    count, total = chain.number[0], beta * chain.bins[1].sum()
    chain.scores[:] = 0.0
    for peak in chain.peaks[:count]:
        total += problem.log_rate + peak_model.log_peak_prior(problem, peak)
        score = peak_model.width_score(problem, peak[WIDTH])
        chain.scores[0] += score
        chain.scores[1] += score**2
    for j, value in enumerate(chain.others):
        total += peak_model.log_prior(problem, NOISE + j, value)
    return total + peak_model.log_copula(problem, count, chain.scores[0], chain.scores[1])


@compiled
def _become(chain: ChainState, other: ChainState) -> None:
    chain.number[0] = other.number[0]
    _copy(other.peaks, chain.peaks, other.number[0], 0, 3)
    _copy(other.bins, chain.bins, 4, 0, other.bins.shape[1])
    assign(chain.scores, other.scores)
    assign(chain.others, other.others)

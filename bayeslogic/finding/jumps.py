"""Reversible-jump sampling of how many peaks there are (Green, Biometrika 82, 711, 1995).

The peaks are an unordered set with a Poisson prior on their number. Each move takes some out and
puts others in: births and deaths, splits and merges, and small steps of every size.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeslogic.compiled.native import compiled
from bayeslogic.finding import mixture
from bayeslogic.finding.mixture import BACKGROUND, NOISE, WIDTH, Problem
from bayeslogic.finding.proposals import Chain, Moves, assign, propose

MOST_PEAKS = 100


def chain_at(problem: Problem, others: np.ndarray) -> Chain:
    bins = np.zeros((4, len(problem.observed)))
    peaks, count = np.zeros((MOST_PEAKS, 3)), np.zeros(1, int)
    return Chain(
        peaks, count, np.zeros(2), others, bins, np.zeros((2, 3)), others.copy(), bins.copy()
    )


@compiled
def record(
    problem: Problem, moves: Moves, chain: Chain, steps: int, betas: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The count, peaks, others and log likelihood, after ``steps`` at each power in ``betas``."""
    n = len(betas)
    counts, peaks = np.empty(n, np.int64), np.empty((n, MOST_PEAKS, 3))
    others, logs = np.empty((n, len(chain.others))), np.empty(n)
    for i in range(n):
        _run(problem, moves, chain, steps, betas[i], rng)
        counts[i], logs[i] = chain.number[0], chain.bins[1].sum()
        _copy(chain.peaks, peaks[i], counts[i], 0, 3)
        assign(others[i], chain.others)
    return counts, peaks, others, logs


@compiled
def _run(
    problem: Problem, moves: Moves, chain: Chain, steps: int, beta: float, rng: Generator
) -> None:
    _refresh(problem, chain)
    for _ in range(steps):
        first, second, added, log_ratio = propose(problem, moves, chain, rng)
        count = chain.number[0]
        if log_ratio > -np.inf and count - (first >= 0) - (second >= 0) + added <= MOST_PEAKS:
            _decide(problem, chain, (first, second), added, log_ratio, beta, rng)


@compiled
def _refresh(problem: Problem, chain: Chain) -> None:
    """Forget the rounding errors of adding and subtracting peaks."""
    chain.bins[0] = 0.0
    for i in range(chain.number[0]):
        mixture.add_peak(problem.axis, chain.peaks[i], 1.0, chain.bins[0])
    mixture.fill_background(problem.axis, chain.others[1:], chain.bins[2:])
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
        term = mixture.log_term(observed[i], expected, noise * sigma[i] if len(sigma) else 0.0)
        gain += term - old[1, i]
        new[1, i] = term
    return gain


@compiled
def _decide(
    problem: Problem,
    chain: Chain,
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
    log_ratio -= mixture.log_copula(problem, count, total, squares)
    for peak, sign in changes:
        log_ratio += sign * (problem.log_rate + mixture.log_peak_prior(problem, peak))
        score, ends = mixture.width_score(problem, peak[WIDTH]), mixture.reach(axis, peak)
        count, total, squares = count + sign, total + sign * score, squares + sign * score**2
        start, stop = min(start, ends[0]), max(stop, ends[1])
    log_ratio += mixture.log_copula(problem, count, total, squares)
    for j, value in enumerate(chain.new_others):
        if value != chain.others[j]:
            log_ratio += mixture.log_prior(problem, NOISE + j, value)
            log_ratio -= mixture.log_prior(problem, NOISE + j, chain.others[j])
            start, stop, is_reshaped = 0, len(problem.observed), NOISE + j > BACKGROUND
    if not log_ratio > -np.inf:
        return
    _copy(old, new, 1, start, stop)
    for peak, sign in changes:
        mixture.add_peak(axis, peak, float(sign), new[0])
    if is_reshaped:
        mixture.fill_background(axis, chain.new_others[1:], new[2:])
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
def _accept(chain: Chain, removed: tuple[int, int], added: int) -> None:
    assign(chain.others, chain.new_others)
    for i in (max(removed), min(removed)):
        if i >= 0:
            chain.number[0] -= 1
            assign(chain.peaks[i], chain.peaks[chain.number[0]])
    for i in range(added):
        assign(chain.peaks[chain.number[0]], chain.new_peaks[i])
        chain.number[0] += 1

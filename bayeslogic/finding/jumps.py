"""Reversible-jump sampling of how many peaks there are (Green, Biometrika 82, 711, 1995).

The peaks are an unordered set with a Poisson prior on their number. Each move takes some out and
puts others in: births and deaths, splits and merges, and small steps of every size.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeslogic.compiled.native import compiled
from bayeslogic.finding import mixture
from bayeslogic.finding.mixture import BACKGROUND, NOISE, POSITION, SIZE, WIDTH, Problem

MOST_PEAKS = 100
_WIDE = 1 / 60
"""A peak wider than this share of the range takes its events from the background."""


class Moves(NamedTuple):
    """What tunes the proposals. None of it changes the posterior."""

    finest: float
    """The log of the smallest relative step."""
    hints: np.ndarray
    """Where births are tried: means and deviations of (size, position, log width), for each."""


class Chain(NamedTuple):
    """The state, what it expects in each bin, and room for a proposal."""

    peaks: np.ndarray
    count: np.ndarray
    scores: np.ndarray
    """The sum of the widths' scores, and of their squares."""
    others: np.ndarray
    """The noise, the background's yield, and its other parameters."""
    bins: np.ndarray
    """Rows of the peaks' sum, the log likelihood, and the background's two parts."""
    new_peaks: np.ndarray
    new_others: np.ndarray
    new_bins: np.ndarray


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
        counts[i], logs[i] = chain.count[0], chain.bins[1].sum()
        _copy(chain.peaks, peaks[i], counts[i], 0, 3)
        _assign(others[i], chain.others)
    return counts, peaks, others, logs


@compiled
def _run(
    problem: Problem, moves: Moves, chain: Chain, steps: int, beta: float, rng: Generator
) -> None:
    _refresh(problem, chain)
    for _ in range(steps):
        _assign(chain.new_others, chain.others)
        count, choice = chain.count[0], rng.random()
        # Each proposal gives the two peaks to take out or -1, how many to put in, and the log of
        # the ratio of the densities of proposing the reverse move and this one.
        if choice < 0.15:
            proposal = _birth(problem, moves, chain, rng)
        elif choice < 0.3:
            proposal = _death(problem, moves, chain, rng)
        elif choice < 0.35:
            proposal = _split(chain, rng)
        elif choice < 0.4:
            proposal = _merge(chain, rng)
        elif choice < 0.55:
            proposal = _shift_others(problem, moves, chain, rng)
        else:
            proposal = _shift_peak(problem, moves, chain, rng)
        first, second, added, log_ratio = proposal
        if log_ratio > -np.inf and count - (first >= 0) - (second >= 0) + added <= MOST_PEAKS:
            _decide(problem, chain, (first, second), added, log_ratio, beta, rng)


@compiled
def _refresh(problem: Problem, chain: Chain) -> None:
    """Forget the rounding errors of adding and subtracting peaks."""
    chain.bins[0] = 0.0
    for i in range(chain.count[0]):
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
    count, total, squares = chain.count[0], chain.scores[0], chain.scores[1]
    log_ratio -= mixture.log_copula(problem, count, total, squares)
    for peak, sign in changes:
        log_ratio += sign * (problem.log_rate + _log_prior(problem, peak))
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
def _assign(target: np.ndarray, source: np.ndarray) -> None:
    """Assigning to a slice takes the compiler seconds longer."""
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def _accept(chain: Chain, removed: tuple[int, int], added: int) -> None:
    _assign(chain.others, chain.new_others)
    for i in (max(removed), min(removed)):
        if i >= 0:
            chain.count[0] -= 1
            _assign(chain.peaks[i], chain.peaks[chain.count[0]])
    for i in range(added):
        _assign(chain.peaks[chain.count[0]], chain.new_peaks[i])
        chain.count[0] += 1


@compiled
def _log_prior(problem: Problem, peak: np.ndarray) -> float:
    total = 0.0
    for row in range(3):
        total += mixture.log_prior(problem, row, peak[row])
    return total


type _Proposal = tuple[int, int, int, float]
_NONE = (-1, -1, 0, -np.inf)


@compiled
def _log_birth(problem: Problem, moves: Moves, peak: np.ndarray) -> float:
    """The density of births: half from the prior, and half near the hints."""
    near, place = 0.0, (peak[SIZE], peak[POSITION], math.log(peak[WIDTH]))
    for hint in moves.hints:
        if abs(place[1] - hint[0, 1]) < 9 * hint[1, 1]:
            squares, volume = 0.0, (2 * math.pi) ** 1.5 * peak[WIDTH] * len(moves.hints)
            for j in range(3):
                squares += ((place[j] - hint[0, j]) / hint[1, j]) ** 2
                volume *= hint[1, j]
            near += math.exp(-0.5 * squares) / volume
    return math.log((near + math.exp(_log_prior(problem, peak))) / 2)


@compiled
def _lend(problem: Problem, chain: Chain, width: float, amount: float) -> None:
    if width > _WIDE * (problem.axis.high - problem.axis.low):
        chain.new_others[1] -= amount


@compiled
def _birth(problem: Problem, moves: Moves, chain: Chain, rng: Generator) -> _Proposal:
    peak, hint = chain.new_peaks[0], moves.hints[int(rng.random() * len(moves.hints))]
    if rng.random() < 0.5:
        for j in range(3):
            peak[j] = mixture.quantile(problem, j, rng.random())
    else:
        for j in range(3):
            peak[j] = hint[0, j] + hint[1, j] * rng.standard_normal()
        peak[WIDTH] = math.exp(peak[WIDTH])
    _lend(problem, chain, peak[WIDTH], peak[SIZE])
    return -1, -1, 1, -math.log(chain.count[0] + 1) - _log_birth(problem, moves, peak)


@compiled
def _death(problem: Problem, moves: Moves, chain: Chain, rng: Generator) -> _Proposal:
    if not chain.count[0]:
        return _NONE
    i = int(rng.random() * chain.count[0])
    _lend(problem, chain, chain.peaks[i, WIDTH], -chain.peaks[i, SIZE])
    return i, -1, 0, math.log(chain.count[0]) + _log_birth(problem, moves, chain.peaks[i])


@compiled
def _next_above(chain: Chain, position: float, skip: int) -> int:
    found = -1
    for i in range(chain.count[0]):
        x = chain.peaks[i, POSITION]
        if i != skip and x > position and (found < 0 or x < chain.peaks[found, POSITION]):
            found = i
    return found


@compiled
def _log_jacobian(
    whole: np.ndarray, a: np.ndarray, b: np.ndarray, apart: float, part: float
) -> float:
    """Of the split that keeps area, mean and variance (Richardson and Green, 1997)."""
    volume = abs(whole[SIZE]) * (b[POSITION] - a[POSITION]) * a[WIDTH] * b[WIDTH]
    return math.log(volume / (2 * whole[WIDTH] * apart * (1 - apart**2) * part * (1 - part)))


@compiled
def _split(chain: Chain, rng: Generator) -> _Proposal:
    if not chain.count[0]:
        return _NONE
    i = int(rng.random() * chain.count[0])
    whole, a, b = chain.peaks[i], chain.new_peaks[0], chain.new_peaks[1]
    share, apart, part = rng.random(), rng.random(), rng.random()
    for peak, own, variance, side in ((a, share, part, -1), (b, 1 - share, 1 - part, 1)):
        peak[SIZE] = own * whole[SIZE]
        peak[POSITION] = whole[POSITION] + side * apart * whole[WIDTH] * math.sqrt((1 - own) / own)
        peak[WIDTH] = whole[WIDTH] * math.sqrt(variance * (1 - apart**2) / own)
    between = _next_above(chain, a[POSITION], i)
    if between >= 0 and chain.peaks[between, POSITION] < b[POSITION]:
        return _NONE
    # A merge chooses among one more peak than a split does.
    chances = math.log(chain.count[0] / (chain.count[0] + 1))
    return i, -1, 2, chances + _log_jacobian(whole, a, b, apart, part)


@compiled
def _merge(chain: Chain, rng: Generator) -> _Proposal:
    i = int(rng.random() * chain.count[0])
    j = _next_above(chain, chain.peaks[i, POSITION], i)
    a, b, whole = chain.peaks[i], chain.peaks[j], chain.new_peaks[0]
    if j < 0 or a[SIZE] * b[SIZE] <= 0:
        return _NONE
    whole[SIZE], distance = a[SIZE] + b[SIZE], b[POSITION] - a[POSITION]
    share = a[SIZE] / whole[SIZE]
    within = share * a[WIDTH] ** 2 + (1 - share) * b[WIDTH] ** 2
    among = share * (1 - share) * distance**2
    whole[POSITION], whole[WIDTH] = b[POSITION] - share * distance, math.sqrt(within + among)
    apart, part = math.sqrt(among) / whole[WIDTH], share * a[WIDTH] ** 2 / within
    chances = math.log(chain.count[0] / (chain.count[0] - 1))
    return i, j, 1, chances - _log_jacobian(whole, a, b, apart, part)


@compiled
def _step(finest: float, rng: Generator) -> float:
    """A normal step, whose scale is anything from 1 down to ``exp(finest)``."""
    return rng.standard_normal() * math.exp(finest * rng.random())


@compiled
def _shift_peak(problem: Problem, moves: Moves, chain: Chain, rng: Generator) -> _Proposal:
    if not chain.count[0]:
        return _NONE
    i = int(rng.random() * chain.count[0])
    old, peak = chain.peaks[i], chain.new_peaks[0]
    _assign(peak, old)
    kind, step = int(5 * rng.random()), _step(moves.finest, rng)
    if kind == 0:
        peak[POSITION] += 2 * step * old[WIDTH]
        return i, -1, 1, 0.0
    if kind == 4:
        return _trade(chain, i, step)
    # The size, the width, or both, which keeps the height.
    peak[SIZE] *= math.exp(step * (kind != 2))
    peak[WIDTH] *= math.exp(step * (kind != 1))
    _lend(problem, chain, math.sqrt(old[WIDTH] * peak[WIDTH]), peak[SIZE] - old[SIZE])
    return i, -1, 1, step * (1 + (kind == 3))


@compiled
def _trade(chain: Chain, i: int, step: float) -> _Proposal:
    """Move some area between neighbours."""
    j = _next_above(chain, chain.peaks[i, POSITION], i)
    if j < 0 or chain.peaks[i, SIZE] * chain.peaks[j, SIZE] <= 0:
        return _NONE
    a, b = chain.new_peaks[0], chain.new_peaks[1]
    _assign(a, chain.peaks[i])
    _assign(b, chain.peaks[j])
    amount = step * (a[SIZE] + b[SIZE]) / 4
    a[SIZE] += amount
    b[SIZE] -= amount
    return (i, j, 2, 0.0) if a[SIZE] * b[SIZE] > 0 else _NONE


@compiled
def _shift_others(problem: Problem, moves: Moves, chain: Chain, rng: Generator) -> _Proposal:
    first = 0 if problem.has_noise else 1
    j = first + int(rng.random() * (len(chain.others) - first))
    if j == 0:
        step = _step(-0.5 * math.log(len(problem.observed)), rng)
        chain.new_others[0] *= math.exp(step)
        return -1, -1, 0, step
    spread = mixture.quantile(problem, NOISE + j, 0.75) - mixture.quantile(problem, NOISE + j, 0.25)
    chain.new_others[j] += spread * _step(moves.finest - 1, rng)
    return -1, -1, 0, 0.0

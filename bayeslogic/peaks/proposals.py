"""The state of a chain of peaks, and the moves that are proposed for it.

A proposal gives the two peaks to take out, or -1; how many of ``new_peaks`` to put in; and the log
of the ratio of the densities of proposing the reverse move and this one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeslogic.backend.native import compiled
from bayeslogic.peaks import peak_model
from bayeslogic.peaks.peak_model import POSITION, SIZE, WIDTH, Problem

type _Proposal = tuple[int, int, int, float]
_NONE = (-1, -1, 0, -np.inf)
_WIDE = 1 / 60
"""A peak wider than this share of the range takes its events from the background."""


class Moves(NamedTuple):
    """What tunes the proposals. None of it changes the posterior."""

    finest: float
    """The log of the smallest relative step."""
    hints: np.ndarray
    """Where births are tried: means and deviations of (size, position, log width), for each."""
    spreads: np.ndarray
    """The largest step of each of a chain's ``others``."""
    weights: np.ndarray
    """One over each bin's typical variance."""
    slopes: np.ndarray
    """How the bins change with each parameter of the background. Without any, no move refits."""


class ChainState(NamedTuple):
    """The state, what it expects in each bin, and room for a proposal."""

    peaks: np.ndarray
    number: np.ndarray
    scores: np.ndarray
    """The sum of the widths' scores, and of their squares."""
    others: np.ndarray
    """The noise, the background's yield, and its other parameters."""
    bins: np.ndarray
    """Rows of the peaks' sum, the log likelihood, and the background's two parts."""
    new_peaks: np.ndarray
    new_others: np.ndarray
    new_bins: np.ndarray


@compiled
def propose(problem: Problem, moves: Moves, chain: ChainState, rng: Generator) -> _Proposal:
    """A move is as likely to be chosen as its reverse."""
    assign(chain.new_others, chain.others)
    choice = rng.random()
    if choice < 0.15:
        return _birth(problem, moves, chain, rng)
    if choice < 0.3:
        return _death(problem, moves, chain, rng)
    if choice < 0.35:
        return _split(chain, rng)
    if choice < 0.4:
        return _merge(chain, rng)
    if choice < 0.55:
        return _shift_others(problem, moves, chain, rng)
    return _shift_peak(problem, moves, chain, rng)


@compiled
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Assigning to a slice takes the compiler seconds longer."""
    for i in range(len(source)):
        target[i] = source[i]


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
    return math.log((near + math.exp(peak_model.log_peak_prior(problem, peak))) / 2)


@compiled
def _take_from_background(problem: Problem, chain: ChainState, width: float, amount: float) -> None:
    if width > _WIDE * (problem.axis.high - problem.axis.low):
        chain.new_others[1] -= amount


@compiled
def _birth(problem: Problem, moves: Moves, chain: ChainState, rng: Generator) -> _Proposal:
    peak, hint = chain.new_peaks[0], moves.hints[int(rng.random() * len(moves.hints))]
    if rng.random() < 0.5:
        for j in range(3):
            peak[j] = peak_model.quantile(problem, j, rng.random())
    else:
        for j in range(3):
            peak[j] = hint[0, j] + hint[1, j] * rng.standard_normal()
        peak[WIDTH] = math.exp(peak[WIDTH])
    _take_from_background(problem, chain, peak[WIDTH], peak[SIZE])
    return -1, -1, 1, -math.log(chain.number[0] + 1) - _log_birth(problem, moves, peak)


@compiled
def _death(problem: Problem, moves: Moves, chain: ChainState, rng: Generator) -> _Proposal:
    if not chain.number[0]:
        return _NONE
    i = int(rng.random() * chain.number[0])
    _take_from_background(problem, chain, chain.peaks[i, WIDTH], -chain.peaks[i, SIZE])
    return i, -1, 0, math.log(chain.number[0]) + _log_birth(problem, moves, chain.peaks[i])


@compiled
def _next_above(chain: ChainState, position: float, skip: int) -> int:
    found = -1
    for i in range(chain.number[0]):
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
def _split(chain: ChainState, rng: Generator) -> _Proposal:
    if not chain.number[0]:
        return _NONE
    i = int(rng.random() * chain.number[0])
    whole, a, b = chain.peaks[i], chain.new_peaks[0], chain.new_peaks[1]
    share, apart, part = rng.random(), rng.random(), rng.random()
    for peak, own, variance, side in ((a, share, part, -1), (b, 1 - share, 1 - part, 1)):
        peak[SIZE] = own * whole[SIZE]
        peak[POSITION] = whole[POSITION] + side * apart * whole[WIDTH] * math.sqrt((1 - own) / own)
        peak[WIDTH] = whole[WIDTH] * math.sqrt(variance * (1 - apart**2) / own)
    between = _next_above(chain, a[POSITION], i)
    if between >= 0 and chain.peaks[between, POSITION] < b[POSITION]:
        return _NONE
    # The reverse move, a merge, picks from n + 1 peaks where this one picked from n.
    chances = math.log(chain.number[0] / (chain.number[0] + 1))
    return i, -1, 2, chances + _log_jacobian(whole, a, b, apart, part)


@compiled
def _merge(chain: ChainState, rng: Generator) -> _Proposal:
    i = int(rng.random() * chain.number[0])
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
    chances = math.log(chain.number[0] / (chain.number[0] - 1))
    return i, j, 1, chances - _log_jacobian(whole, a, b, apart, part)


@compiled
def _step(finest: float, rng: Generator) -> float:
    """A normal step, whose scale is anything from 1 down to ``exp(finest)``."""
    return rng.standard_normal() * math.exp(finest * rng.random())


@compiled
def _shift_peak(problem: Problem, moves: Moves, chain: ChainState, rng: Generator) -> _Proposal:
    if not chain.number[0]:
        return _NONE
    i = int(rng.random() * chain.number[0])
    old, peak = chain.peaks[i], chain.new_peaks[0]
    assign(peak, old)
    kind, step = int(5 * rng.random()), _step(moves.finest, rng)
    if kind == 0:
        peak[POSITION] += 2 * step * old[WIDTH]
        return i, -1, 1, 0.0
    if kind == 4:
        return _trade(chain, i, step)
    # Scale the size, the width, or both together, which keeps the peak's height.
    peak[SIZE] *= math.exp(step * (kind != 2))
    peak[WIDTH] *= math.exp(step * (kind != 1))
    _take_from_background(
        problem, chain, math.sqrt(old[WIDTH] * peak[WIDTH]), peak[SIZE] - old[SIZE]
    )
    return i, -1, 1, step * (1 + (kind == 3))


@compiled
def _trade(chain: ChainState, i: int, step: float) -> _Proposal:
    """Move some area between neighbours."""
    j = _next_above(chain, chain.peaks[i, POSITION], i)
    if j < 0 or chain.peaks[i, SIZE] * chain.peaks[j, SIZE] <= 0:
        return _NONE
    a, b = chain.new_peaks[0], chain.new_peaks[1]
    assign(a, chain.peaks[i])
    assign(b, chain.peaks[j])
    amount = step * (a[SIZE] + b[SIZE]) / 4
    a[SIZE] += amount
    b[SIZE] -= amount
    return (i, j, 2, 0.0) if a[SIZE] * b[SIZE] > 0 else _NONE


@compiled
def _shift_others(problem: Problem, moves: Moves, chain: ChainState, rng: Generator) -> _Proposal:
    first = 0 if problem.has_noise else 1
    j = first + int(rng.random() * (len(chain.others) - first))
    if j == 0:
        step = _step(-0.5 * math.log(len(problem.observed)), rng)
        chain.new_others[0] *= math.exp(step)
        return -1, -1, 0, step
    chain.new_others[j] += moves.spreads[j] * _step(moves.finest - 1, rng)
    return -1, -1, 0, 0.0

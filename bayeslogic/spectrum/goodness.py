"""Goodness of fit: how often would data from the fitted model fit worse than these?

The deviance of the posterior mean is set against its distribution, with the fit charged for its
effective number of parameters (Spiegelhalter et al., 2002). Nothing is simulated, so the draws
matter only through their mean and covariance. A broad misfit drowns among many bins, so merged
bins are tested too.
"""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

type Goodness = dict[str, Any]

_MERGED = 4
_FEWEST_MERGED = 20
_LEAST_DOF = 0.5
_MANY_COUNTS = 300.0
"""From this expectation on, a bin's deviance is chi-square."""


class _Test(NamedTuple):
    p_value: float
    deviance: float
    dof: float
    statistic: str


def of_counts(observed: np.ndarray, expected: np.ndarray) -> Goodness:
    """``expected`` has a row for each posterior draw."""
    tests = [_poisson(_merged(observed, n), _merged(expected, n), n) for n in _sizes(observed)]
    # An empty spectrum can reject a model, but cannot support its shape.
    is_testable = observed.any() or tests[0].p_value < 0.1
    return _combined(tests if is_testable else [], tests[0])


def of_measurements(y: np.ndarray, expected: np.ndarray, sigma: np.ndarray) -> Goodness:
    """``expected`` and ``sigma`` have a row for each posterior draw."""
    mean = expected.mean(axis=0)
    pulls, moves = (y - mean) * np.sqrt(np.mean(sigma**-2.0, axis=0)), (expected - mean) / sigma
    whole, *merged = (_chi_square(pulls, moves, size) for size in _sizes(y))
    # A fitted noise level absorbs any misfit, so chi-square cannot detect one.
    if np.ptp(sigma[:, 0]) == 0 or whole.p_value < 0.1:
        return _combined([whole, *merged], whole)
    pairs = _chi_square(pulls, moves, 2)
    return _combined([_lack_of_fit(each, whole) for each in (pairs, *merged)], whole)


def _sizes(values: np.ndarray) -> list[int]:
    """By how many the bins are merged in each test."""
    return [
        1,
        *(n for n in (_MERGED**i for i in range(1, 12)) if len(values) >= _FEWEST_MERGED * n),
    ]


def _merged(values: np.ndarray, size: int) -> np.ndarray:
    return np.add.reduceat(values, np.arange(0, values.shape[-1], size), axis=-1)


def _words(name: str, value: float, dof: float, merging: str) -> str:
    freedom = f"{dof:.0f} degree{'' if round(dof) == 1 else 's'} of freedom"
    return f"{name} {value:.1f} for {freedom}{merging}"


def _chi_square(pulls: np.ndarray, moves: np.ndarray, size: int) -> _Test:
    points = _merged(np.ones(len(pulls)), size)
    value = np.sum(_merged(pulls, size) ** 2 / points)
    dof = len(points) - np.sum(_merged(moves, size).var(axis=0) / points)
    words = _words("chi-square", value, dof, f" with points merged by {size}" * (size > 1))
    return _Test(special.chdtrc(dof, value), value, dof, words)


def _lack_of_fit(merged: _Test, whole: _Test) -> _Test:
    """The F test of merged residuals against the scatter within groups, whatever the noise."""
    within = whole.dof - merged.dof
    if within < _LEAST_DOF or not whole.deviance:
        return merged._replace(dof=0.0)
    share = max(1 - merged.deviance / whole.deviance, 0.0)
    words = f"{merged.statistic}, out of {whole.deviance:.1f} for {whole.dof:.0f} unmerged"
    return merged._replace(
        p_value=special.betainc(within / 2, merged.dof / 2, share), statistic=words
    )


def _poisson(observed: np.ndarray, expected: np.ndarray, size: int) -> _Test:
    """From three cumulants of the deviance given the fit, which hold for few counts too.

    The part that is linear in the fitted directions is taken out, as in McCullagh, JASA 81, 104.
    """
    mean = np.maximum(expected.mean(axis=0), 1e-200)
    # The covariance of these rows is the fit's hat matrix.
    moves = (expected - mean) / np.sqrt(mean * len(expected))
    leverage = np.sum(moves**2, axis=0)
    value, dof = 2 * special.kl_div(observed, mean).sum(), len(mean) - leverage.sum()
    logs, table = _deviance_moments()
    d, dd, dx, ddd, ddx, dxx, bend = (np.interp(np.log(mean), logs, row) for row in table)
    b = moves.T @ (moves @ dx)
    first = d.sum() - leverage @ bend
    second = np.sum(dd - 2 * b * dx + b**2) - 2 * leverage @ bend**2
    third = np.sum(ddd - 3 * b * ddx + 3 * b**2 * dxx - b**3 / np.sqrt(mean))
    third -= 8 * leverage @ bend**3
    # The shifted and scaled chi-square with these cumulants.
    sd = np.sqrt(max(second, 0.1))
    scale = max(third / (4 * sd**2), 0.1)
    shape = sd**2 / (2 * scale**2)
    p_value = special.chdtrc(shape, max(shape + (value - first) / scale, 0.0))
    merging = f" with bins merged by {size}" * (size > 1)
    if abs(first - dof) < sd / 4:
        return _Test(p_value, value, dof, _words("deviance", value, dof, merging))
    words = f"deviance {value:.1f}{merging}, where so few counts give {first:.1f} ± {sd:.1f}"
    return _Test(p_value, value, dof, words)


@cache
def _deviance_moments() -> tuple[np.ndarray, np.ndarray]:
    """Against the log of a bin's expectation: the mean of its deviance d, central moments of d and
    of the pull x, and how much of a degree of freedom a parameter costs there."""
    logs = np.linspace(-25, np.log(_MANY_COUNTS), 600)
    mean, n = np.exp(logs)[:, None], np.arange(1.5 * _MANY_COUNTS)
    chances = np.exp(n * logs[:, None] - mean - special.gammaln(n + 1))
    deviance, x = 2 * special.kl_div(n, mean), (n - mean) / np.sqrt(mean)
    d = deviance - np.sum(chances * deviance, axis=1, keepdims=True)
    bend = mean * np.diff(special.xlogy(*[np.arange(len(n) + 2.0)] * 2), 2)
    terms = deviance, d * d, d * x, d**3, d * d * x, d * x * x, bend
    table = np.array([np.sum(chances * term, axis=1) for term in terms])
    table[:, -1] = 1, 2, 0, 8, 0, 2, 1
    return logs, table


def _combined(tests: list[_Test], whole: _Test) -> Goodness:
    """The chance that the worst of the tests is as bad as it is. Each is part of the one before."""
    figures = {"deviance": float(whole.deviance), "dof": float(max(round(whole.dof), 0))}
    if not (tests := [test for test in tests if test.dof >= _LEAST_DOF]):
        return {"p_value": np.nan, **figures, "statistic": ""}
    worst = min(tests, key=lambda test: (test.p_value, -test.deviance / test.dof))
    p_value = least = float(worst.p_value)
    for finer, coarser in pairwise(tests if 0 < least < 1 else ()):
        # By Owen's formula for correlated normal scores: this test fails where the last passed.
        correlation = np.sqrt(min(coarser.dof / finer.dof, 1.0))
        slope = np.sqrt((1 - correlation) / (1 + correlation))
        p_value += (1 - p_value) * 2 * special.owens_t(special.ndtri(least), slope) / (1 - least)
    among = f"worst of {len(tests)} tests: " * (len(tests) > 1)
    return {"p_value": float(p_value), **figures, "statistic": among + worst.statistic}

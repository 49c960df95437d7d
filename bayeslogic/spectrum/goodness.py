"""Posterior-predictive goodness of fit: how often would repeated data fit worse than these?"""

import numpy as np
from scipy.special import chdtrc, ndtr, xlogy

_REPLICATED_NUMBERS = 1_000_000


def _deviance(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    expected = np.maximum(expected, 1e-300)
    return 2 * (xlogy(observed, observed / expected) - observed + expected).sum(axis=-1)


def _gamma_tail(value: np.ndarray, mean: float, variance: float) -> np.ndarray:
    """The tail of the scaled chi-square that has this mean and variance."""
    return chdtrc(2 * mean**2 / variance, value * 2 * mean / variance)


def of_counts(
    observed: np.ndarray, expected: np.ndarray, unknowns: int, rng: np.random.Generator
) -> dict[str, float]:
    """From the deviance at each posterior draw (the rows of ``expected``).

    Its distribution comes from replicated data, so that it holds at any number of counts. A
    misfit in one place drowns among many bins, so merged bins are tried too.
    """
    typical = np.maximum(expected.mean(axis=0), 0)
    replicas = rng.poisson(
        typical, (int(np.clip(_REPLICATED_NUMBERS // len(typical), 60, 400)), len(typical))
    )
    tails = []
    for size in 8 ** np.arange(max(1, int(np.log(len(typical) / 1.5) / np.log(8)))):
        starts = np.arange(0, len(typical), size)
        seen, each, mean, again = (
            np.add.reduceat(a, starts, axis=-1) for a in (observed, expected, typical, replicas)
        )
        usual = _deviance(again, mean)
        tails.append(
            _gamma_tail(_deviance(seen, each), usual.mean(), max(usual.var(), 1e-9)).mean()
        )
    return _verdict(tails, float(_deviance(observed, typical)), len(typical) - unknowns)


def of_measurements(
    y: np.ndarray, expected: np.ndarray, sigma: np.ndarray, unknowns: int, is_noise_fitted: bool
) -> dict[str, float]:
    """From chi-square, and from the likeness of neighbouring residuals.

    Fitted noise swallows any misfit as far as chi-square can tell, but not the residuals' order.
    """
    residuals = (y - expected) / sigma
    tails = [] if is_noise_fitted else [chdtrc(len(y), np.sum(residuals**2, axis=1)).mean()]
    likeness = np.sum(residuals[:, 1:] * residuals[:, :-1], axis=1) / np.sum(residuals**2, axis=1)
    tails.append(ndtr(-likeness * np.sqrt(len(y))).mean())
    return _verdict(tails, np.sum(residuals.mean(axis=0) ** 2), len(y) - unknowns)


def _verdict(tails: list[float], deviance: float, dof: int) -> dict[str, float]:
    """The smallest tail probability, multiplied by the number that were tried."""
    p_value = min(1.0, len(tails) * float(np.min(tails)))
    return {"p_value": p_value, "deviance": float(deviance), "dof": float(max(dof, 0))}

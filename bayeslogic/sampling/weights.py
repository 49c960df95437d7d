"""Arithmetic on importance weights, which are given as logarithms."""

import numpy as np


def log_sum(logs: np.ndarray) -> np.ndarray:
    """The log of the sum of exponentials over the last axis; several times SciPy's speed."""
    top = logs.max(axis=-1, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=-1)) + top[..., 0]


def log_mean(logs: np.ndarray) -> float:
    return float(log_sum(logs) - np.log(len(logs)))


def shares(log_weights: np.ndarray) -> np.ndarray:
    """Weights that add up to one."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(log_weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(1 / np.sum(shares(log_weights) ** 2)) if np.isfinite(log_weights).any() else 0.0


def resample(log_weights: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """``n`` indices by systematic resampling. They ascend, so that repeats are neighbours."""
    cumulative = np.cumsum(shares(log_weights))
    return np.searchsorted(cumulative, (np.arange(n) + rng.random()) / n * cumulative[-1])

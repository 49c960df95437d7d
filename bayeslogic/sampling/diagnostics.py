"""ArviZ's diagnostics, on plain arrays."""

from typing import Any

import numpy as np

from bayeslogic import collector
from bayeslogic.sampling.tuning import MOST_R_HAT
from bayeslogic.threads import in_slices


def _stats() -> Any:
    # Exact answers need none of this, and should not wait for the import.
    with collector.paused():
        from arviz_stats.base import array_stats

    return array_stats


def chain_checks(draws: np.ndarray) -> dict[str, float]:
    """The worst bulk and tail effective sizes and R-hat of (chain, draw, parameter) draws."""
    series = np.ascontiguousarray(np.moveaxis(draws, 2, 0))
    # Constant elements, such as the corner of a correlation matrix, have nothing to converge.
    series = series[np.ptp(series, axis=(1, 2)) > 1e-14 * abs(series).max(axis=(1, 2))]
    if not len(series):
        return {"ess": 0.0, "ess_tail": 0.0, "r_hat": np.inf}

    def check(rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            bulk = _stats().ess(series[rows], method="bulk")
            tail = _stats().ess(series[rows], method="tail", prob=(0.05, 0.95))
            return np.array([bulk, tail, _stats().rhat(series[rows])])

    bulk, tail, r_hat = np.hstack(in_slices(check, len(series), least=8))
    return {
        "ess": float(np.nan_to_num(bulk).min()),
        "ess_tail": float(np.nan_to_num(tail).min()),
        "r_hat": float(np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf).max()),
    }


def diverge(checks: dict[str, float], draws: int) -> bool:
    # A run many times the usual length may stray once where the usual one never goes.
    return checks.get("divergences", 0) > draws // 10_000


def fault_of(checks: dict[str, float], effective: float, draws: int = 0) -> str:
    """What is wrong with so many draws that have these checks, if anything."""
    if diverge(checks, draws):
        return f"{checks['divergences']:.0f} of the trajectories diverged"
    if checks["r_hat"] > MOST_R_HAT:
        return f"the chains disagree (R-hat {checks['r_hat']:.3g}, over {MOST_R_HAT})"
    if checks["ess"] < effective or checks["ess_tail"] < effective / 2:
        least = min(checks["ess"], checks["ess_tail"])
        return f"the chains hold only {least:.0f} effective draws of some parameter"
    return ""

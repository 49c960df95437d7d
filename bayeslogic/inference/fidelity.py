"""The two checks that every fit passes: its density is PyMC's, and is defined where it matters."""

from collections.abc import Callable

import numpy as np

from bayeslogic.errors import ModelError
from bayeslogic.model.reference import Reference, Values

PRIOR_PROBES, TYPICAL_PROBES = 8, 6
_NATS, _RELATIVE = 1e-4, 1e-6
"""How far two densities may differ. PyMC takes the logs of some constants in single precision."""
_UNDERFLOW_NATS = 700.0
"""This far below the highest point a probability is zero, whichever density is right."""
_STEPS, _MOST_BISECTED, _BISECTIONS = 1024, 32, 30
_MOST_OUTSIDE = 1e-3
"""The share of steps from the posterior that may cross into NaN or an overflow."""


class Disagreement(ModelError):
    """An engine's density is not PyMC's. Another engine may still get it right."""


def probes(points: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """The rows of some typical draws, of the least and most probable, and of the outermost."""
    spread = np.where(np.ptp(points, axis=0), points.std(axis=0), 1)
    scores = (points - points.mean(axis=0)) / spread
    ends = [log_density.argmin(), log_density.argmax()]
    if scores.size:
        ends += [scores.min(axis=1).argmin(), scores.max(axis=1).argmax()]
    return np.unique([*np.linspace(0, len(points) - 1, TYPICAL_PROBES).astype(int), *ends])


def check_agreement(reference: Reference, values: Values, ours: np.ndarray, engine: str) -> None:
    """Raise unless ``ours`` is the log joint density at ``values``, with no Jacobians.

    If it has two columns, the first is the log prior, which is checked too.
    """
    ours = ours.reshape(len(ours), -1)

    def theirs(at: Values, is_stable: bool = True) -> np.ndarray:
        return reference.parts(at, is_stable)[:, -ours.shape[1] :]

    floor = np.max(ours, axis=0, where=np.isfinite(ours), initial=-np.inf) - _UNDERFLOW_NATS
    rows = np.flatnonzero(_differ(ours, theirs(values, is_stable=False), floor, 0.0))
    if not len(rows):
        return
    values, ours = {name: each[rows] for name, each in values.items()}, ours[rows]
    truth = theirs(values)
    # Near a bound or in a funnel's neck, rounding the values moves the density: allow for it.
    nudged = np.array([truth, *(theirs(_nudged(values, seed)) for seed in range(6))])
    with np.errstate(invalid="ignore"):
        rounding = np.where((nudged == truth).all(axis=0), 0, np.ptp(nudged, axis=0))
    rounding[np.isnan(rounding) & ~np.isnan(nudged).all(axis=0)] = np.inf
    if (wrong := _differ(ours, truth, floor, 10 * np.nan_to_num(rounding, posinf=np.inf))).any():
        row = int(wrong.argmax())
        column = -1 if not np.isclose(ours[row, -1], truth[row, -1], equal_nan=True) else 0
        raise Disagreement(
            f"A fit must have PyMC's log density, but {engine} gives {ours[row, column]:.8g} where "
            f"PyMC gives {truth[row, column]:.8g}, at {_place(values, row)}. Write the model in a "
            "form that keeps its digits, or use pm.sample."
        )


def _differ(
    ours: np.ndarray, theirs: np.ndarray, floor: np.ndarray, rounding: np.ndarray | float
) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        size = np.minimum(abs(ours), abs(theirs))
        is_close = abs(ours - theirs) <= _NATS + _RELATIVE * size + rounding
    is_void = ~(ours > floor) & ~(theirs > floor)
    return ~(is_close | is_void | (ours == theirs) | (rounding == np.inf)).all(axis=1)


def _nudged(values: Values, seed: int) -> Values:
    rng, sign = np.random.default_rng(seed // 2), 2.0 * (-1) ** seed
    with np.errstate(invalid="ignore", over="ignore"):
        return {
            name: each + sign * rng.choice([-1, 1], each.shape) * np.spacing(each)
            if each.dtype.kind == "f"
            else each
            for name, each in values.items()
        }


def check_borders(
    reference: Reference,
    draws: np.ndarray,
    log_density: Callable[[np.ndarray, np.ndarray], np.ndarray],
    values_at: Callable[[np.ndarray, np.ndarray], Values],
) -> None:
    """Refuse a posterior that ends against NaN, or against an overflow.

    Steps from the draws that end outside the posterior are bisected, and weighed by the density at
    the border. So an overflow far out in a tail is harmless, as is the log of a rate that has
    fallen to zero. Both functions take points, and the row of the draw that each came from.
    """
    rng = np.random.default_rng(0)
    rows, a, b = rng.integers(len(draws), size=(3, _STEPS))
    ends = draws[rows] + (draws[a] - draws[b]) * rng.random((_STEPS, 1))
    reached = log_density(ends, rows)
    for is_outside in (np.isnan, np.isneginf):
        if not len(steps := np.flatnonzero(is_outside(reached))):
            continue
        count, steps = len(steps), steps[:_MOST_BISECTED]
        inside, outside = draws[origins := rows[steps]], ends[steps]
        start = log_density(inside, origins)
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            is_out = is_outside(log_density(middle, origins))[:, None]
            inside, outside = np.where(is_out, inside, middle), np.where(is_out, middle, outside)
        weights = np.exp(
            np.nan_to_num(log_density(inside, origins) - start, nan=-np.inf).clip(max=0)
        )
        if weights.mean() * count <= _MOST_OUTSIDE * _STEPS:
            continue
        worst = np.argsort(-weights)[:TYPICAL_PROBES]
        beyond = values_at(ends[steps][worst], origins[worst])
        check_defined(reference, beyond, is_nan=is_outside is np.isnan)
        before, after = (values_at(each[worst], origins[worst]) for each in (inside, outside))
        if name := reference.overflowing(before, after):
            raise ModelError(
                f"A posterior must not be cut off by the range of floating-point numbers, but a "
                f"part of {name!r} overflows or underflows at {_place(after, 0)}. Work with its "
                "logarithm, for instance by pt.logaddexp or pt.logsumexp."
            )


def check_defined(reference: Reference, values: Values, is_nan: bool) -> None:
    """Refuse a model with no density at some of ``values``, where an engine gave -inf or NaN."""
    if fault := reference.undefined(values):
        row, reason = fault
        raise ModelError(
            f"A model needs a density wherever its posterior reaches, but {reason} at "
            f"{_place(values, row)}. Mend the formula, or rule those values out with the priors' "
            "bounds or a Constraint."
        )
    if is_nan:
        raise Disagreement(
            f"A fit must have PyMC's log density, but ours is NaN at {_place(values, 0)}, and "
            "PyMC's is not. Keep the unknowns away from such values with the priors' bounds."
        )


def _place(values: Values, row: int) -> str:
    with np.printoptions(threshold=6, edgeitems=2, precision=5):
        words = [f"{name} = {np.array2string(np.asarray(v[row]))}" for name, v in values.items()]
    return " ".join((", ".join(words[:8]) + ", ..." * (len(words) > 8)).split())

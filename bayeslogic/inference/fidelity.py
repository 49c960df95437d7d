"""The two checks that every fit passes: its density is PyMC's, and is defined where it matters."""

from collections.abc import Callable

import numpy as np

from bayeslogic.compiled.reference import Reference, Values
from bayeslogic.errors import ModelError

PRIOR_PROBES, TYPICAL_PROBES = 8, 6
_NATS, _RELATIVE = 1e-4, 1e-6
"""How far two densities may differ. PyMC takes the logs of some constants in single precision."""
_UNDERFLOW_NATS = 700.0
"""This far below the highest point a probability is zero, whichever density is right."""
_STEPS, _BISECTIONS = 1024, 30
_MOST_UNDEFINED = 1e-3
"""The share of steps from the posterior that may end where the density is NaN."""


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
    # Beside a bound, or far down a funnel, the values themselves have lost the digits.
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


def undefined_point(
    log_density: Callable[[np.ndarray], np.ndarray], draws: np.ndarray
) -> np.ndarray | None:
    """A point where the density is NaN, if the posterior reaches up to such points.

    Steps from the draws that end in NaN are bisected, and weighed by the density at the edge. So
    an overflow far out in a tail is harmless, as is the log of a rate that has fallen to zero.
    """
    rng = np.random.default_rng(0)
    inside, a, b = draws[rng.integers(len(draws), size=(3, _STEPS))]
    outside = inside + (a - b) * rng.random((_STEPS, 1))
    if not (ends_in_nan := np.isnan(log_density(outside))).any():
        return None
    inside, outside = inside[ends_in_nan], outside[ends_in_nan]
    start, points = log_density(inside), outside
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        is_nan = np.isnan(log_density(middle))[:, None]
        inside, outside = np.where(is_nan, inside, middle), np.where(is_nan, middle, outside)
    with np.errstate(invalid="ignore"):
        weights = np.exp(np.fmin(log_density(inside) - start, 0))
    return points[weights.argmax()] if weights.sum() > _MOST_UNDEFINED * _STEPS else None


def undefined(reference: Reference, values: Values) -> ModelError:
    """The refusal of a model whose density an engine found to be NaN at the first of ``values``."""
    place = _place(values, 0)
    if fault := reference.undefined(values):
        return ModelError(
            f"A model needs a density wherever its posterior reaches, but {fault} at {place}. "
            "Mend the formula, or rule those values out with the priors' bounds or a Constraint."
        )
    return Disagreement(
        f"A fit must have PyMC's log density, but ours is NaN at {place}, and PyMC's is not. Keep "
        "the unknowns away from such values with the priors' bounds."
    )


def _place(values: Values, row: int) -> str:
    with np.printoptions(threshold=6, edgeitems=2, precision=5):
        words = [f"{name} = {np.array2string(np.asarray(v[row]))}" for name, v in values.items()]
    return " ".join((", ".join(words[:8]) + ", ..." * (len(words) > 8)).split())

"""The global stage that ``infer`` and ``evidence`` share: modes first, in each parametrisation."""

from collections.abc import Callable, Iterator

import numpy as np

from bayeslogic.engines.modes import NowhereFinite, Survey
from bayeslogic.engines.search import MOST_CLIMBS, MOST_DIMENSIONS, search, with_starts
from bayeslogic.engines.target import NOISE_NATS, rounding_errors
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference.compressed import TOLERANCE
from bayeslogic.inference.leads import leads
from bayeslogic.inference.target import Target

_CLEAR_LEAD_NATS = 12.0
_WELL_MEASURED = 20.0
"""The squared signal-to-noise ratio of an effect above which it is better left centred."""


def explore[T](
    target: Target,
    engine: Callable[[Target, Survey], T],
    rng: np.random.Generator,
    draws: int,
) -> T:
    """The result of ``engine`` in the first parametrisation in which it passes its checks."""
    failures = []
    try:
        for variant in _parametrisations(target, rng):
            try:
                # Far out in an improper posterior, overflows are routine; the checks decide.
                with np.errstate(all="ignore"):
                    return engine(*_surveyed(variant, rng, draws))
            except ConvergenceError as failure:
                failures.append(failure)
            except np.linalg.LinAlgError:
                reason = "the posterior is flat in some direction, to the limit of the arithmetic"
                failures.append(ConvergenceError(reason))
    except NowhereFinite as nowhere:
        target.density.refuse(nowhere.point)
    raise failures[0]


def _surveyed(target: Target, rng: np.random.Generator, draws: int) -> tuple[Target, Survey]:
    survey = search(target, rng, draws, 24 if target.is_quick else MOST_CLIMBS)
    if len(starts := leads(target, survey)):
        survey = with_starts(target, survey, starts)
    is_clear = len(survey.leading(_CLEAR_LEAD_NATS)) == 1 and survey.is_complete
    if is_clear or not target.is_quick:
        return target, survey
    thorough = target.thorough()
    again = search(thorough, rng, min(draws, 4096), most_climbs=96)
    known = np.array([mode.point for mode in survey.modes[: 8 + len(starts)]])
    return thorough, with_starts(thorough, again, known)


def _parametrisations(target: Target, rng: np.random.Generator) -> Iterator[Target]:
    funnels = target.density.funnels
    if not funnels.any() or target.size > MOST_DIMENSIONS:
        yield target
        if funnels.any():
            yield target.centred(funnels)
        return
    mode = search(target, rng, draws=512, most_climbs=1).modes[0]
    # The joint mode overstates the scale and understates the effects, but not their product.
    signal = mode.precisions.copy()
    for where in target.density.slices.values():
        signal[where] *= np.mean(mode.point[where] ** 2)
    likely = funnels & (signal > _WELL_MEASURED)
    for mask in {each.tobytes(): each for each in (likely, funnels & False, funnels)}.values():
        yield target.centred(mask) if mask.any() else target


def compression_checked[T](
    target: Target, engine: Callable[[], T], probes: Callable[[T], np.ndarray]
) -> tuple[T, float | None]:
    """Run ``engine`` until the compressed data hold at its own draws; also the error there."""
    for attempt in range(6):
        result = engine()
        points = probes(result)
        _check_digits(target, points)
        error = float(target.compressed.errors(points).max())
        if error <= TOLERANCE:
            return result, error if target.may_compress else None
        target.sharpen(points)
        if attempt:
            target.compressed.sharpen_everywhere()
    raise ConvergenceError(f"compressing the data erred by {error:.2g} nats; pass compress=False")


def _check_digits(target: Target, points: np.ndarray) -> None:
    """Refuse a posterior that reaches the noise, beyond which the engines count nothing."""
    errors = np.sort(rounding_errors(target.gradients, points))
    if errors[-2] > NOISE_NATS / 10:
        raise ConvergenceError(
            f"the log density has rounding errors of {errors[-2]:.2g} within the posterior. Keep "
            "unknowns away from extreme values, and take large offsets out of the data"
        )

"""The global stage that ``infer`` and ``evidence`` share: modes first, in each parametrisation."""

from collections.abc import Callable, Iterator

import numpy as np

from bayeslogic.engines.modes import NowhereFinite, Survey
from bayeslogic.engines.search import MOST_DIMENSIONS, search
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference.target import COMPRESSION_TOLERANCE, Target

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
                return engine(variant, search(variant, rng, draws))
            except ConvergenceError as failure:
                failures.append(failure)
    except NowhereFinite as nowhere:
        target.density.refuse(nowhere.point)
    raise failures[0]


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
    """Run ``engine`` until the compressed events hold at its own draws; also the error there."""
    for attempt in range(6):
        result = engine()
        points = probes(result)
        error = target.compression_error(points)
        if error is None or error <= COMPRESSION_TOLERANCE:
            return result, error
        target.sharpen(points)
        if attempt:
            target.sharpen_everywhere()
    raise ConvergenceError(f"compressing the events erred by {error:.2g} nats; pass compress=False")

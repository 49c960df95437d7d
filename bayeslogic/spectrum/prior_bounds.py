"""Peaks that are piled against an end of the window that their prior allows them.

Such a fit describes the flank of a peak that lies outside, or some other feature.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.compat.pymc_internals import uniform_ends
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.laws import inputs_of
from bayeslogic.model.values import values_at
from bayeslogic.spectrum.spectrum import Spectrum

type AtDraws = Callable[[list[TensorVariable]], list[np.ndarray]]


def at_bound(spectrum: Spectrum, blueprint: Blueprint, at_draws: AtDraws) -> dict[str, float]:
    """The end of the window against which each such component lies, by label."""
    peaks = list(_peaks(spectrum, blueprint))
    if not peaks:
        return {}
    labels, sizes, positions = (list(column) for column in zip(*peaks, strict=True))
    drawn = at_draws([*sizes, *positions])
    ends = [values_at(blueprint, positions, bounds) for bounds in _bounds(blueprint)]
    span = spectrum.data.range
    found = {}
    for i, label in enumerate(labels):
        window = sorted(float(each[i][0]) for each in ends)
        # A peak cannot be followed past the data, so a window that ends with them is not at fault.
        inner = [end for end in window if np.ptp(span) * 1e-9 < min(end - span[0], span[1] - end)]
        for end in inner if np.ptp(window) and is_present(drawn[i]) else ():
            if is_piled(abs(drawn[len(peaks) + i] - end) / np.ptp(window)):
                found[label] = end
    return found


def is_present(yields: np.ndarray) -> bool:
    """Whether a yield is clear of zero, by about three standard deviations."""
    low, median = np.quantile(yields * np.sign(np.median(yields)), [0.01, 0.5])
    return bool(low > 0.15 * median)


def is_piled(distances: np.ndarray) -> bool:
    """Whether distances from an end, as shares of the window, are small and densest at zero.

    The 10% point over the median is 0.15 for an exponential, 0.19 for half a Gaussian, and 0.28
    for a Gaussian whose top is one sigma inside.
    """
    near, median, far = np.quantile(distances, [0.1, 0.5, 0.9])
    return bool(far < 0.4 and near <= 0.25 * median)


def _uniform(blueprint: Blueprint) -> dict[str, TensorVariable]:
    """The unknowns that are uniform between fixed bounds."""
    unknowns = set(blueprint.free.values())
    return {
        name: rv
        for name, rv in blueprint.free.items()
        if uniform_ends(rv) and unknowns.isdisjoint(ancestors(inputs_of(rv)))
    }


def _peaks(
    spectrum: Spectrum, blueprint: Blueprint
) -> Iterator[tuple[str, TensorVariable, TensorVariable]]:
    """The label, yield and position of each peak that one uniform unknown places."""
    unknowns, uniform = set(blueprint.free.values()), set(_uniform(blueprint).values())
    seen = set()
    for label, component in spectrum.intensity.components.items():
        for size, shape in component.terms:
            for position, _ in shape.landmarks:
                above = unknowns.intersection(ancestors([position], blockers=unknowns))
                if len(above) == 1 and above <= uniform and position not in seen:
                    seen.add(position)
                    yield str(label), size, position


def _bounds(blueprint: Blueprint) -> Iterator[Mapping[str, np.ndarray]]:
    """One row of all the uniform unknowns at their lower bounds, then one at their upper bounds."""
    uniform = _uniform(blueprint)
    shapes = [each.shape for each in values_at(blueprint, list(uniform.values()), {})]
    for side in (0, 1):
        bounds = values_at(blueprint, [uniform_ends(rv)[side] for rv in uniform.values()], {})
        yield dict(zip(uniform, map(np.broadcast_to, bounds, shapes), strict=True))

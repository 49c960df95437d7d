"""Run a sampler on a model's continuous unknowns, and check that it sampled what the model says."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from bayeslogic.backend.native import Bound
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference import fidelity, truncation
from bayeslogic.inference.mixed import Marginal
from bayeslogic.inference.target import Target
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.density import Density
from bayeslogic.model.reference import Reference, added


class Run(Protocol):
    """What a sampler made: at least some hundreds of draws, in the coordinates of ``target``."""

    @property
    def target(self) -> Target: ...

    @property
    def flat(self) -> np.ndarray: ...

    @property
    def method(self) -> str: ...


class Continuous:
    """A model with any discrete unknowns summed out."""

    def __init__(self, blueprint: Blueprint, compress: bool) -> None:
        self._blueprint, self._compress = blueprint, compress
        self._marginal = (
            Marginal(blueprint, truncation.first_reach(blueprint)) if blueprint.discrete else None
        )

    def run[T: Run](self, sampler: Callable[[Target], T]) -> T:
        """The sampler's result, once every count has been listed as far as it needs."""
        if self._marginal is None:
            return self._checked(self._blueprint, sampler)
        while True:
            used: Marginal = self._marginal
            try:
                result = self._checked(used.blueprint, sampler)
            except ConvergenceError as failure:
                # Draws that pile up against the end of a list may never converge.
                if not hasattr(failure.partial, "flat") or not self._lengthen(failure.partial):
                    raise
                continue
            if not self._lengthen(result):
                values = result.target.density.unknowns(result.flat)
                used.check_defined(values)
                used.check_weights(values)
                return result

    def _lengthen(self, run: Run) -> bool:
        used = self._marginal
        assert used is not None
        self._marginal = truncation.lengthened(used, run.target.density.unknowns(run.flat))
        return self._marginal is not used

    def _checked[T: Run](self, blueprint: Blueprint, sampler: Callable[[Target], T]) -> T:
        try:
            return self._verified(sampler(Target.of(blueprint, self._compress)))
        except fidelity.Disagreement:
            return self._verified(sampler(Target.of(blueprint, self._compress, is_literal=True)))

    def _verified[T: Run](self, run: T) -> T:
        density, draws = run.target.density, run.flat[:: 1 + len(run.flat) // 1024]
        # NUTS needs no kernel but that of the gradient, and a check should compile nothing.
        kernels = [density.gradients, *([density.values] if run.method != "nuts" else [])]
        reference = Reference(run.target.blueprint, density.data)
        prior = density.draw_prior(fidelity.PRIOR_PROBES, np.random.default_rng(0))
        heights = added(kernels[-1](draws)[:, :2])
        points = np.vstack([draws[fidelity.probes(draws, heights)], prior])
        _check_kernels(reference, density, kernels, points)

        def values_at(at: np.ndarray, rows: np.ndarray) -> Mapping[str, np.ndarray]:
            values = density.unknowns(at)
            if self._marginal:
                # It can name the term and the state, where the sum over states cannot.
                self._marginal.check_defined(values)
            return values

        fidelity.check_borders(
            reference, draws, lambda at, _: added(kernels[-1](at)[:, :2]), values_at
        )
        return run

    def values(self, run: Run, rng: np.random.Generator) -> Mapping[str, np.ndarray]:
        """Every unknown and Deterministic, at each draw."""
        if self._marginal is None:
            return run.target.density.expand(run.flat)
        return self._marginal.restore(run.target.density.unknowns(run.flat), rng)


def _check_kernels(
    reference: Reference, density: Density, kernels: list[Bound], points: np.ndarray
) -> None:
    points, rows = (
        np.tile(points, (len(kernels), 1)),
        np.vstack([k(points)[:, :2] for k in kernels]),
    )
    with np.errstate(invalid="ignore"):
        ours = np.column_stack([rows[:, 0], added(rows)]) - density.log_jacobian(points)[:, None]
    fidelity.check_agreement(reference, density.unknowns(points), ours, "the compiled code")

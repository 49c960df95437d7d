"""The choice of an engine, for a posterior and for an evidence alike."""

import numpy as np

from bayeslogic.beliefs.draws import Draws
from bayeslogic.errors import ConvergenceError, ModelError, TooLargeError
from bayeslogic.inference import by_quadrature
from bayeslogic.inference.continuous import Continuous
from bayeslogic.inference.exact import eliminate
from bayeslogic.inference.fidelity import Disagreement
from bayeslogic.inference.sampling import Sample, sample
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.stepping import step_through
from bayeslogic.model.atoms import shown
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.missing import Missing, missing_parts
from bayeslogic.sampling.population import Goal
from bayeslogic.spectrum.spectrum import spectra_of

REMEDIES = (
    "Check that every unknown is pinned down by the data or by a proper prior, and that no two "
    "play the same part; narrow vague priors."
)


def solve(blueprint: Blueprint, method: str, goal: Goal, compress: bool, seed: int) -> Solution:
    """By the exact engines where they apply, and else by sampling.

    A goal with no effective draws is an evidence. Its draws may then leave variables out.
    """
    rng, is_posterior = np.random.default_rng(seed), goal.effective > 0
    is_discrete = len(blueprint.discrete) == len(blueprint.free)
    if is_discrete and method not in ("auto", "exact"):
        raise ModelError(f"The method {method!r} needs a continuous unknown. Use method='auto'.")
    try:
        if is_discrete or method == "exact":
            return eliminate(blueprint, seed)
        missing = Missing(blueprint)
        listed = blueprint if is_posterior else missing.blueprint
        precision = min(goal.precision, 0.01)
        if method == "quadrature":
            return by_quadrature.integrate(listed, seed, precision)
        is_tried = method == "auto" and not missing_parts(listed)
        if is_tried and (solution := by_quadrature.attempt(listed, seed, precision)):
            return solution
        return _sampled(blueprint, missing, method, goal, compress, rng)
    except (TooLargeError, Disagreement) as refusal:
        if method != "auto" or not blueprint.discrete or not is_posterior:
            raise
        return step_through(blueprint, goal.effective, rng, refusal)


def _sampled(
    blueprint: Blueprint,
    missing: Missing,
    method: str,
    goal: Goal,
    compress: bool,
    rng: np.random.Generator,
) -> Solution:
    continuous = Continuous(missing.blueprint, compress)
    is_restated = bool(blueprint.discrete or blueprint.model is None)

    def solution(draws: Sample) -> Solution:
        if goal.effective:
            values = shown(missing.restore(continuous.values(draws, rng), rng))
        elif is_restated and spectra_of(blueprint):
            values = continuous.values(draws, rng)
        else:
            values = draws.target.density.unknowns(draws.flat)
        layout = draws.points.shape[:2]
        return Solution(
            Draws({name: each.reshape(*layout, *each.shape[1:]) for name, each in values.items()}),
            draws.method,
            None if goal.effective else draws.log_integral,
            draws.error,
            draws.checks,
            draws.stats,
            draws.compression_error,
            draws.max_log_likelihood,
        )

    try:
        return solution(continuous.run(lambda target: sample(target, method, goal, rng)))
    except ConvergenceError as failure:
        if isinstance(failure.partial, Sample):
            failure.partial = solution(failure.partial)
        raise

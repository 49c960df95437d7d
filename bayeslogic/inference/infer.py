"""What do I now believe?"""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayeslogic import progress
from bayeslogic.beliefs.draws import Draws
from bayeslogic.errors import ConvergenceError, ModelError, TooLargeError
from bayeslogic.inference import by_quadrature
from bayeslogic.inference.continuous import Continuous
from bayeslogic.inference.exact import eliminate
from bayeslogic.inference.fidelity import Disagreement
from bayeslogic.inference.learning import joined
from bayeslogic.inference.options import check_between, check_method, chosen_seed
from bayeslogic.inference.sampling import Sample, sample
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.source import ModelSource, wrap
from bayeslogic.inference.stepping import step_through
from bayeslogic.model.admission import admitted
from bayeslogic.model.atoms import shown
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.missing import Missing, missing_parts
from bayeslogic.results.posterior import Posterior
from bayeslogic.threads import serial_blas

METHODS = ("auto", "exact", "quadrature", "nuts", "importance")
EFFECTIVE_DRAWS = 2000
REMEDIES = (
    "Check that every unknown is pinned down by the data or by a proper prior, and that no two "
    "play the same part; order or separate interchangeable components; narrow vague priors."
)


def infer(
    model: pm.Model | None = None,
    *,
    method: str = "auto",
    prior: Posterior | None = None,
    seed: int | None = None,
    effective_draws: int = EFFECTIVE_DRAWS,
    compress: bool = True,
) -> Posterior:
    """The posterior of a PyMC model.

    Parameters
    ----------
    model
        The model; by default, that of the enclosing ``with`` block.
    method
        "auto" is "exact" for discrete unknowns and "quadrature" for one or two continuous ones.
        Otherwise it searches for the modes, and uses "nuts" if there is one and "importance"
        sampling if there are several.
    prior
        An earlier result, which replaces the priors of the unknowns that have the same names.
    seed
        Makes the result repeatable. If none is given, the result records the one that was used.
    effective_draws
        The least effective sample size of every unknown.
    compress
        Whether a spectrum's events may be replaced by weighted points, good to 0.001 nats.

    Raises
    ------
    ConvergenceError
        If a check still fails after working harder. The doubtful result is its ``partial``.

    Examples
    --------
    >>> from bayeslogic import models
    >>> round(infer(models.diagnostic_test()).prob("sick"), 6)
    0.045389
    """
    check_method(method, METHODS)
    check_between("effective_draws", effective_draws, 200, 200_000)
    own = Blueprint.of(model)
    blueprint = joined(own, prior)
    return posterior(
        blueprint, chosen_seed(seed), method, int(effective_draws), compress, prior, own
    )


def posterior(
    blueprint: Blueprint,
    seed: int,
    method: str = "auto",
    effective: int = EFFECTIVE_DRAWS,
    compress: bool = True,
    earlier: Posterior | None = None,
    own: Blueprint | None = None,
) -> Posterior:
    """``infer``, once the arguments are checked. ``own`` is the blueprint without ``earlier``."""
    source = ModelSource(blueprint, own or blueprint, earlier, _draws)
    with progress.shown(), serial_blas():
        try:
            solution = _solve(admitted(blueprint), seed, method, effective, compress)
            return wrap(solution, source, seed)
        except ConvergenceError as error:
            partial = (
                wrap(error.partial, source, seed) if isinstance(error.partial, Solution) else None
            )
            reason = str(error).rstrip(".")
            raise ConvergenceError(
                f"No posterior can be vouched for: {reason}. {REMEDIES}", partial
            ) from None


def _draws(blueprint: Blueprint) -> Mapping[str, np.ndarray]:
    return posterior(blueprint, seed=0).belief.draws()


def _solve(
    blueprint: Blueprint, seed: int, method: str, effective: int, compress: bool
) -> Solution:
    rng = np.random.default_rng(seed)
    is_discrete = len(blueprint.discrete) == len(blueprint.free)
    if method == "exact":
        return eliminate(blueprint, seed)
    if is_discrete and method != "auto":
        raise ModelError(f"The method {method!r} needs a continuous unknown. Use method='auto'.")
    if method == "quadrature":
        return by_quadrature.integrate(blueprint, seed)
    is_listed = method == "auto" and not missing_parts(blueprint)
    if is_listed and (solution := by_quadrature.attempt(blueprint, seed)):
        return solution
    try:
        if is_discrete:
            return eliminate(blueprint, seed)
        return _sampled(blueprint, method, effective, compress, rng)
    except (TooLargeError, Disagreement) as refusal:
        if method != "auto" or not blueprint.discrete:
            raise
        return step_through(blueprint, effective, rng, refusal)


def _sampled(
    blueprint: Blueprint, method: str, effective: int, compress: bool, rng: np.random.Generator
) -> Solution:
    missing = Missing(blueprint)
    continuous = Continuous(missing.blueprint, compress)

    def solution(draws: Sample) -> Solution:
        values, layout = missing.restore(continuous.values(draws, rng), rng), draws.points.shape[:2]
        return Solution(
            Draws({n: each.reshape(*layout, *each.shape[1:]) for n, each in shown(values).items()}),
            draws.method,
            checks=draws.checks,
            sample_stats=draws.stats,
            compression_error=draws.compression_error,
        )

    try:
        return solution(continuous.run(lambda target: sample(target, method, effective, rng)))
    except ConvergenceError as failure:
        if isinstance(failure.partial, Sample):
            failure.partial = solution(failure.partial)
        raise

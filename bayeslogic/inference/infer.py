"""What do I now believe?"""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayeslogic import progress
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference.dispatch import REMEDIES, solve
from bayeslogic.inference.learning import joined
from bayeslogic.inference.options import check_between, check_method, chosen_seed
from bayeslogic.inference.solution import Solution
from bayeslogic.inference.source import ModelSource, wrap
from bayeslogic.model.admission import admitted
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.posterior import Posterior
from bayeslogic.sampling.population import Goal
from bayeslogic.threads import serial_blas

METHODS = ("auto", "exact", "quadrature", "nuts", "importance")
EFFECTIVE_DRAWS = 2000
_PRECISION = 0.02
"""Of the integral, which a posterior needs only as a check that its regions are weighed."""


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
            solution = solve(
                admitted(blueprint), method, Goal(_PRECISION, effective), compress, seed
            )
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

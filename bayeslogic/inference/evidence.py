"""How well does the model explain the data?"""

import math

import numpy as np
import pymc as pm

from bayeslogic import progress
from bayeslogic.errors import ConvergenceError
from bayeslogic.inference.dispatch import REMEDIES, solve
from bayeslogic.inference.learning import before_new_data, joined
from bayeslogic.inference.options import check_between, check_method, chosen_seed
from bayeslogic.inference.solution import Solution
from bayeslogic.model import prior as priors
from bayeslogic.model.admission import admitted
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.missing import Missing
from bayeslogic.model.values import best_log_likelihood
from bayeslogic.model.wording import Wording
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.posterior import Posterior
from bayeslogic.results.spectra import GoodnessOfEach
from bayeslogic.sampling.population import Goal
from bayeslogic.spectrum.prediction import predictions
from bayeslogic.threads import serial_blas

METHODS = ("auto", "exact", "quadrature", "importance", "bridge")


def evidence(
    model: pm.Model | None = None,
    *,
    precision: float = 0.01,
    method: str = "auto",
    seed: int | None = None,
    prior: Posterior | None = None,
    compress: bool = True,
) -> Evidence:
    """The probability of the data under a model's normalised prior: its marginal likelihood.

    Parameters
    ----------
    model
        The model; by default, that of the enclosing ``with`` block. Its prior must be proper.
    precision
        The largest standard error of ``log_z`` that will do.
    method
        "auto" is "exact" for discrete unknowns and "quadrature" for one or two continuous ones.
        Otherwise it is the global sampler, which "importance" and "bridge" both name.
    prior
        An earlier result, as for ``infer``. The evidence is then that of the new data given the
        earlier, so the evidences of successive batches multiply.
    seed, compress
        As for ``infer``.

    Raises
    ------
    ConvergenceError
        If a check still fails after working harder. The doubtful result is its ``partial``.

    Examples
    --------
    >>> from bayeslogic import models
    >>> round(evidence(models.star_distance()).log_z, 5)
    -5.28329
    """
    check_method(method, METHODS)
    check_precision(precision)
    own, seed = Blueprint.of(model), chosen_seed(seed)
    if prior is None:
        return evidence_of(own, precision, seed, method, compress, own)
    both = joined(own, prior)
    whole, before = (
        evidence_of(each, precision / math.sqrt(2), seed + i, method, compress, None if i else own)
        for i, each in enumerate([both, before_new_data(both, prior)])
    )
    whole.log_z -= before.log_z
    whole.error, whole.max_log_likelihood = math.hypot(whole.error, before.error), None
    return whole


def check_precision(precision: float) -> None:
    check_between("precision, the standard error of ln Z,", precision, 1e-8, 10)


def evidence_of(
    blueprint: Blueprint,
    precision: float,
    seed: int,
    method: str = "auto",
    compress: bool = True,
    own: Blueprint | None = None,
) -> Evidence:
    """``evidence``, once the arguments are checked. ``own`` declares the spectra to check."""
    declared, blueprint = blueprint, admitted(blueprint)
    priors.check_declared_proper(declared)
    words = Wording(declared).priors()
    rng = np.random.default_rng(seed)
    # Errors past a tenth are no longer Gaussian, and the checks lose their power.
    precision = min(precision, 0.1)
    with progress.shown(), serial_blas():
        part = priors.doubtful_part(blueprint)
        if part and not part.discrete:
            priors.check_tails(part)
        if not blueprint.observed and not blueprint.likelihoods:
            return Evidence(0.0, 0.0, "exact", seed=seed, priors=words, max_log_likelihood=0.0)
        try:
            total, error = 0.0, 0.0
            if part:
                prior = solve(part, "auto", Goal(precision / 2), compress, int(rng.integers(2**63)))
                total, error = prior.log_integral or 0.0, prior.error
            spare = Goal(math.sqrt(precision**2 - error**2))
            joint = solve(blueprint, method, spare, compress, int(rng.integers(2**63)))
        except ConvergenceError as failure:
            raise _refusal(failure, seed) from None
    assert joint.log_integral is not None
    draws, best = joint.belief.draws(), joint.max_log_likelihood
    if best is None:
        best = best_log_likelihood(Missing(declared).blueprint, draws)
    return Evidence(
        joint.log_integral - total,
        math.hypot(joint.error, error),
        joint.method,
        seed=seed,
        checks=dict(joint.checks),
        priors=words,
        max_log_likelihood=best,
        compression_error=joint.compression_error,
        goodness=GoodnessOfEach(predictions(own, draws) if own else {}),
    )


def _refusal(error: ConvergenceError, seed: int) -> ConvergenceError:
    last, partial = error.partial, None
    if isinstance(last, Solution) and last.log_integral is not None:
        partial = Evidence(last.log_integral, last.error, "unchecked", seed=seed)
    reason = str(error).rstrip(".")
    return ConvergenceError(f"No evidence can be vouched for: {reason}. {REMEDIES}", partial)

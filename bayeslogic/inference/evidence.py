"""How well does the model explain the data?"""

import math
from dataclasses import replace

import numpy as np
import pymc as pm

from bayeslogic import progress
from bayeslogic.engines.importance import Weighted
from bayeslogic.engines.regions import Regions
from bayeslogic.errors import ConvergenceError, ModelError
from bayeslogic.inference import by_quadrature
from bayeslogic.inference.continuous import Continuous
from bayeslogic.inference.exact import eliminate
from bayeslogic.inference.infer import REMEDIES
from bayeslogic.inference.integration import Integral, integrate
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
from bayeslogic.spectrum.prediction import predictions
from bayeslogic.spectrum.spectrum import spectra_of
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
        Otherwise it is "importance" sampling, or "bridge" sampling where that fails its checks.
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
            total = _integral(part, "auto", precision / 2, compress, rng) if part else None
            spare = math.sqrt(precision**2 - (total.error**2 if total else 0))
            joint = _integral(blueprint, method, spare, compress, rng)
        except ConvergenceError as error:
            raise _refusal(error, seed) from None
    best = joint.max_log_likelihood
    if best is None:
        best = best_log_likelihood(Missing(declared).blueprint, joint.draws)
    return Evidence(
        joint.log_value - (total.log_value if total else 0),
        math.hypot(joint.error, total.error if total else 0),
        joint.method,
        seed=seed,
        checks=joint.checks,
        priors=words,
        max_log_likelihood=best,
        compression_error=joint.compression_error,
        goodness=GoodnessOfEach(predictions(own, joint.draws) if own else {}),
    )


def _refusal(error: ConvergenceError, seed: int) -> ConvergenceError:
    last, partial = error.partial, None
    if isinstance(last, Weighted | Regions):
        partial = Evidence(last.log_integral, last.error, "unchecked", seed=seed)
    reason = str(error).rstrip(".")
    return ConvergenceError(f"No evidence can be vouched for: {reason}. {REMEDIES}", partial)


def _integral(
    blueprint: Blueprint, method: str, precision: float, compress: bool, rng: np.random.Generator
) -> Integral:
    seed = int(rng.integers(2**63))
    is_discrete = len(blueprint.discrete) == len(blueprint.free)
    if is_discrete and method not in ("auto", "exact"):
        raise ModelError(f"The method {method!r} needs a continuous unknown. Use method='auto'.")
    if is_discrete or method == "exact":
        return _from_solution(eliminate(blueprint, seed))
    blueprint = Missing(blueprint).blueprint
    if method == "quadrature":
        return _from_solution(by_quadrature.integrate(blueprint, seed, precision))
    if method == "auto" and (solution := by_quadrature.attempt(blueprint, seed, precision)):
        return _from_solution(solution)
    continuous = Continuous(blueprint, compress)
    found = continuous.run(lambda target: integrate(target, method, precision, rng))
    if not spectra_of(blueprint):
        return found.integral
    is_restated = blueprint.discrete or blueprint.model is None
    density = found.target.density
    draws = continuous.values(found, rng) if is_restated else density.unknowns(found.flat)
    return replace(found.integral, draws={name: each[None] for name, each in draws.items()})


def _from_solution(solution: Solution) -> Integral:
    assert solution.log_integral is not None
    return Integral(
        solution.log_integral,
        solution.error,
        solution.method,
        dict(solution.checks),
        draws=solution.belief.draws(),
    )

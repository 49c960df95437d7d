"""The last resort for discrete unknowns too entangled to sum: PyMC's own step methods, checked."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm

from bayeslogic import progress, switches
from bayeslogic.beliefs.draws import Draws
from bayeslogic.errors import BayesLogicError, ConvergenceError
from bayeslogic.inference import fidelity
from bayeslogic.inference.solution import Solution
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import prior_values
from bayeslogic.model.reference import Reference
from bayeslogic.sampling.diagnostics import chain_checks, fault_of
from bayeslogic.sampling.tuning import NUTS_CHAINS

_MOST_DRAWS = 40_000


def step_through(
    blueprint: Blueprint, effective: int, rng: np.random.Generator, refusal: BayesLogicError
) -> Solution:
    """Draws that pass the same checks as NUTS's; ``refusal`` if the chains cannot be started."""
    model = blueprint.model
    if model is None:
        raise refusal
    # PyMC's steps take NaN for zero density, and nothing shows how near the posterior it lies.
    fidelity.check_defined(Reference(blueprint), prior_values(blueprint, 256), is_nan=False)
    starts = _dispersed_starts(model, rng)
    if len(starts) < NUTS_CHAINS:
        raise refusal
    draws = effective // 2
    while True:
        progress.report("Sampling discrete unknowns one by one")
        trace = _sample(model, starts, draws, rng)
        values = {name: each.values for name, each in trace["posterior"].data_vars.items()}
        flat = [values[name].reshape(NUTS_CHAINS, draws, -1) for name in blueprint.free]
        checks = chain_checks(np.concatenate(flat, axis=2).astype(float))
        diverging = trace["sample_stats"].get("diverging")
        checks["divergences"] = 0 if diverging is None else int(diverging.sum())
        solution = Solution(Draws(values), "gibbs", checks=checks)
        if not (fault := fault_of(checks, effective, NUTS_CHAINS * draws)):
            return solution
        draws = int(draws * max(1.5, 1.3 * effective / max(checks["ess"], 1)))
        if draws > _MOST_DRAWS or checks["divergences"]:
            raise ConvergenceError(f"{fault}. {refusal}", solution)


def _dispersed_starts(model: pm.Model, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """Possible prior draws: chains that all start alike could be stuck alike, and agree."""
    choices = dict.fromkeys(model.free_RVs, "prior")
    make = pm.initial_point.make_initial_point_fn(model=model, overrides=choices)
    logp, starts = model.compile_logp(), []
    for seed in rng.integers(2**31, size=2000):
        if np.isfinite(logp(point := make(seed))):
            starts.append(point)
        if len(starts) == NUTS_CHAINS:
            break
    return starts


@switches.shared_by_threads
@contextmanager
def _quiet_log() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _sample(
    model: pm.Model, starts: list[dict[str, np.ndarray]], draws: int, rng: np.random.Generator
) -> dict:
    with _quiet_log(), switches.ignoring_warnings():
        trace = pm.sample(
            draws,
            chains=NUTS_CHAINS,
            cores=1,
            initvals=starts,
            model=model,
            random_seed=rng,
            progressbar=False,
            compute_convergence_checks=False,
        )
    # PyMC answers Ctrl-C by returning the draws made so far.
    if (trace["posterior"].sizes["chain"], trace["posterior"].sizes["draw"]) != (
        NUTS_CHAINS,
        draws,
    ):
        raise KeyboardInterrupt
    return trace

"""``infer`` and ``evidence`` on unlike PyMC models, beside long runs of ``pm.sample``.

    python benchmarks/gallery.py [NAME...] [--references FOLDER]

A posterior is wrong if the reference's probability below any element's 10%, 50% or 90% quantile is
off by more than 0.01 plus four errors. The reference's ln Z is bridge-sampled here from PyMC's own
log density; ours is wrong if it is off by more than 0.02 plus four errors.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from gallery_models import MODELS, build
from scipy import optimize, special, stats
from timing import timed

import bayeslogic as bl

LEVELS = np.array([0.1, 0.5, 0.9])


def columns(group, names):
    """Shape (chain, draw, element)."""
    arrays = [group[name].values for name in names]
    return np.concatenate(
        [each.reshape(*each.shape[:2], -1) for each in arrays], axis=2, dtype=float
    )


def bridged(model, trace):
    """ln Z and its error, from the scatter of eight estimates (Meng and Wong 1996)."""
    names, logp = [each.name for each in model.value_vars], model.compile_logp()
    groups = [trace[name] for name in ("posterior", "unconstrained_posterior") if name in trace]
    found = {name: each for group in groups for name, each in group.data_vars.items()}
    points = columns(found, names)
    shapes = [found[name].shape[2:] for name in names]
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]
    fitted, held_out = np.split(points, 2, axis=1)
    spread = stats.Covariance.from_cholesky(np.linalg.cholesky(np.cov(np.vstack(fitted).T)))
    normal = stats.multivariate_normal(np.vstack(fitted).mean(axis=0), spread, seed=1)

    def ratios(rows):
        pieces = (zip(names, np.split(row, cuts), shapes, strict=True) for row in rows)
        logs = [logp({name: part.reshape(shape) for name, part, shape in each}) for each in pieces]
        return np.nan_to_num(logs, nan=-np.inf) - normal.logpdf(rows)

    def estimate(chain):
        a, b = ratios(chain), ratios(normal.rvs(len(chain)))
        return optimize.brentq(
            lambda z: special.expit(b - z).sum() - special.expit(z - a).sum(), a.min() - 50, a.max()
        )

    estimates = [estimate(chain) for chain in held_out.reshape(8, -1, points.shape[2])]
    return np.mean(estimates), stats.sem(estimates)


def reference(name, folder):
    path = folder / f"{name}.npz"
    if not path.exists():
        model, log_total = build(name)
        options = {"target_accept": 0.9, "tune": 700, "idata_kwargs": {"include_transformed": True}}
        trace = pm.sample(
            2000, chains=4, cores=1, model=model, random_seed=1, quiet=True, **options
        )
        log_z, error = (np.nan, np.nan) if model.discrete_value_vars else bridged(model, trace)
        draws = columns(trace["posterior"], [rv.name for rv in model.free_RVs])
        np.savez(path, draws=draws, log_z=log_z - log_total, error=error)
    return np.load(path)


def worst_shift(ours, theirs):
    """The largest difference in probability, as a share of what is allowed."""
    quantiles = np.quantile(np.vstack(ours), LEVELS, axis=0)[:, None, None]
    shares, variances = [], 1e-6
    for draws in (ours, theirs):
        below = (draws <= quantiles).astype(float)
        shares.append(below.mean(axis=(1, 2)))
        effective = az.ess(below, chain_axis=1, draw_axis=2, method="mean")
        variances += shares[-1] * (1 - shares[-1]) / np.nan_to_num(effective, nan=np.inf)
    return np.max(abs(shares[0] - shares[1]) / (0.01 + 4 * np.sqrt(variances)))


def judged(function, judge):
    """The cells of one call: its seconds when run again, its method, and its verdict."""
    try:
        function(0)
        result, seconds = timed(lambda _: function(1))
    except bl.BayesLogicError as refusal:
        return f" | | refused: {refusal}"
    return f"{seconds:.2f} | {result.method} | {judge(result)}"


def row(name, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        truth, (model, _) = reference(name, folder), build(name)

    def judge_posterior(fit):
        ours = columns(fit.idata["posterior"], [rv.name for rv in model.free_RVs])
        shift = worst_shift(ours, truth["draws"])
        return f"{'right' if shift < 1 else 'WRONG'} ({shift:.2f})"

    def judge_evidence(found):
        gap, error = found.log_z - truth["log_z"], np.hypot(found.error, truth["error"])
        if np.isnan(gap):
            return "no reference"
        return f"{'right' if abs(gap) < 0.02 + 4 * error else 'WRONG'} ({gap:+.3f} ± {error:.3f})"

    posterior = judged(lambda seed: bl.infer(model, seed=seed), judge_posterior)
    evidence = judged(lambda seed: bl.evidence(model, seed=seed), judge_evidence)
    return f"| {name} | {truth['draws'].shape[2]} | {posterior} | {evidence} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=list(MODELS))
    parser.add_argument("--references", type=Path, help="an existing folder that keeps them")
    options = parser.parse_args()
    print("| Model | Unknowns | infer, s | Method | Posterior | evidence, s | Method | ln Z |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or MODELS:
            print(row(name, options.references or Path(scratch)), flush=True)

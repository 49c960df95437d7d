"""Is every distribution right in every engine, as a prior and as data; or else refused by name?

python benchmarks/conformance.py [--engines exact,quadrature] [--part 0/2] [NAME...]
"""

import argparse
import sys
import warnings
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from distributions import CASES, log_density
from scipy import special, stats

import bayeslogic as bl

ROLES = ("prior", "data")
UNCOMPILED = ("exact", "quadrature")
ENGINES = (*UNCOMPILED, "nuts", "importance", "bridge", "auto")
REFUSED = {
    # For the evidence: improper, without their constants, or with states that cannot be listed.
    "prior": {"Flat", "HalfFlat", "Multinomial", "DirichletMultinomial", "OrderedMultinomial"},
    # PyMC's mixture adds the probability of a point mass to a density.
    "data": {"Flat", "HalfFlat", "CAR", "ICAR", "Mixture, with a point mass"},
}
T, STATES, NOISE = 0.9, np.array([0.7, 1.2]), 0.8


class Truth(NamedTuple):
    """ln Z, and the posterior of the variable ``s``."""

    log_z: float
    mean: float
    sd: float
    error: float = 0.0
    """Of ``log_z``, and of the mean in units of ``sd``."""


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""


def weighed(values, log_weights, error=0.0):
    p = special.softmax(log_weights)
    mean = p @ values
    return Truth(special.logsumexp(log_weights), mean, np.sqrt(p @ (values - mean) ** 2), error)


def gauss(edges):
    nodes, weights = special.roots_legendre(10)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()


@cache
def prior_truth(law_of):
    """The measured value of a sum of the elements, and the truth; by quadrature, or by draws."""
    if law_of is None:
        return 9.0, Truth(np.nan, 9.0, NOISE)
    law, n = law_of(T), 400_000
    if hasattr(law, "pmf") and hasattr(law, "ppf"):
        s = np.arange(-5, 200)
        logs, error = law.logpmf(s), 0
    elif hasattr(law, "ppf"):
        s, widths = gauss(law.ppf(special.expit(np.linspace(-20, 20, 161))))
        logs, error = law.logpdf(s) + np.log(widths), 1e-5
    else:
        x = law.rvs(n, random_state=np.random.default_rng(0)).reshape(n, -1)
        s, logs, error = x @ (1 / (1 + np.arange(x.shape[1]))), -np.log(n), 2 / np.sqrt(n)
    y = 0.3 + float(np.quantile(s, 0.7, weights=np.exp(logs) + 0 * s, method="inverted_cdf"))
    return y, weighed(s, logs + stats.norm.logpdf(y, s, NOISE), error)


def as_prior(name, engine):
    y, truth = prior_truth(CASES[name].law)
    with pm.Model() as model:
        x = CASES[name].declare(T)("x").ravel()
        s = pm.Deterministic("s", (x / (1.0 + pt.arange(x.shape[0]))).sum())
        if x.dtype.startswith("int") and engine not in ("exact", "auto"):
            # The same noise in two parts, so that the states are summed beside a real unknown.
            pm.Normal("y", s + pm.Normal("offset", 0, 0.6 * NOISE), 0.8 * NOISE, observed=y)
        else:
            pm.Normal("y", s, NOISE, observed=y)
    return model, truth


@cache
def data_truth(name, is_discrete):
    """Three observations, and the truth for ``t`` in one of two states, or uniform."""
    if (law := CASES[name].law) is None:
        return np.array([0.5, 1.0, 2.0]), None
    data = law(0.5).rvs(3, random_state=np.random.default_rng(3))
    t, p = (STATES, 0.5) if is_discrete else gauss(np.linspace(0.5, 1.5, 13))
    logs = [sum(log_density(frozen, each) for each in data) for frozen in map(law, t)]
    return data, weighed(t, np.log(p) + logs, 1e-5)


def as_data(name, engine):
    data, truth = data_truth(name, engine == "exact")
    with pm.Model() as model:
        if engine == "exact":
            t = pm.Deterministic("s", pt.as_tensor(STATES)[pm.Bernoulli("state", 0.5)])
        else:
            t = pm.Uniform("s", 0.5, 1.5)
        if data.ndim == 1:
            CASES[name].declare(t)("x", observed=data)
        else:
            for i, each in enumerate(data):
                CASES[name].declare(t)("x" + "'" * i, observed=each)
    return model, truth


def expected(name, role):
    """The verdicts that will do. An engine that was named may leave a model to another."""
    may_refuse = name in REFUSED[role] or name in ("PolyaGamma", "Simulator")
    return {"right", "not taken", *["refused"] * may_refuse}


def outcomes(name, role, engine):
    """Of ``infer`` and of ``evidence``, where they have such an engine."""
    try:
        with warnings.catch_warnings(action="ignore"):
            model, truth = (as_prior if role == "prior" else as_data)(name, engine)
    except (NotImplementedError, TypeError, ValueError) as error:
        if role == "prior":
            raise
        return {"model": Outcome("not taken", f"PyMC cannot declare it: {error}")}
    verbs = {"infer": _posterior_pull, "evidence": _evidence_pull}
    verbs.pop({"nuts": "evidence", "bridge": "infer"}.get(engine), None)
    return {verb: _outcome(pull, name, model, engine, truth) for verb, pull in verbs.items()}


def _outcome(pull_of, name, model, engine, truth):
    try:
        with warnings.catch_warnings(action="ignore"):
            pull = pull_of(model, engine, truth)
    except bl.BayesLogicError as error:
        declines = isinstance(error, bl.TooLargeError) or "method='auto'" in str(error)
        if declines and engine != "auto":
            return Outcome("not taken", str(error))
        is_named = "'x" in str(error) or name in str(error)
        return Outcome("refused" if is_named else "unnamed refusal", str(error))
    except Exception as error:
        return Outcome("raw error", repr(error))
    return Outcome("right" if abs(pull) < 4.5 else "wrong", f"pull {pull:.2f}")


def _posterior_pull(model, engine, truth):
    fit = bl.infer(model, method=engine, seed=1)
    if truth is None:
        # A likelihood that does not depend on t leaves its prior as it was.
        truth = Truth(np.nan, 0.95, 0.25) if engine == "exact" else Truth(np.nan, 1, 12**-0.5)
    sampling = 0 if fit.method in UNCOMPILED else 2000**-0.5
    error = 1e-9 + truth.sd * np.hypot(sampling, truth.error + 1e-6)
    return max((fit.mean("s") - truth.mean) / error, (fit.sd("s") - truth.sd) / error / 2, key=abs)


def _evidence_pull(model, engine, truth):
    result = bl.evidence(model, method=engine, seed=1)
    if truth is None:
        return np.nan
    return (result.log_z - truth.log_z) / np.hypot(result.error, truth.error + 1e-6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--part", default="0/1", help="k/n: every nth name, from the kth")
    options, counts = parser.parse_args(), Counter()
    first, step = map(int, options.part.split("/"))
    for name in options.names[first::step]:
        for role in ROLES:
            for engine in options.engines.split(","):
                for verb, (verdict, detail) in outcomes(name, role, engine).items():
                    counts[verdict] += 1
                    counts["failures"] += verdict not in expected(name, role)
                    print(f"{name} | {role} | {engine} | {verb} | {verdict} | {detail:.200}")
    print(dict(counts))
    return counts["failures"] > 0


if __name__ == "__main__":
    sys.exit(main())

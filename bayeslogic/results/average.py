"""One posterior over several models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslogic.beliefs.averaged import AveragedBelief
from bayeslogic.beliefs.belief import Variable
from bayeslogic.results.posterior import Posterior

PROBABLE = 1e-4
"""A variable is averaged only if every model at least this probable has it."""
NEGLIGIBLE = 1e-15
"""The posterior of a less probable model than this is not even computed."""


def average(
    probabilities: Mapping[str, float],
    prior: Mapping[str, float],
    errors: Sequence[float],
    posteriors: Mapping[str, Posterior],
    best_fit: tuple[str, Mapping[str, Mapping[str, Any]]],
    seed: int,
) -> Posterior:
    """Mix the posteriors by the models' probabilities, whose logarithms have these errors."""
    models = list(probabilities)
    fits = {model: posteriors[model] for model in models if probabilities[model] > NEGLIGIBLE}
    shared, withheld = _sort_variables(fits, probabilities)
    label = "model"
    while label in shared or label in withheld:
        label += "_"
    holds = np.array(
        [[model in fits and _has(fits[model], *v) for v in shared.items()] for model in models],
        dtype=bool,
    )
    parts = {code: fits[model].belief for code, model in enumerate(models) if holds[code].any()}
    weights = np.array(list(probabilities.values()))
    before = f"Categorical({', '.join(f'{prior[model]:.4g}' for model in models)})"
    which = Variable(states=tuple(map(str, models)), discrete=True, prior=before)
    return Posterior(
        AveragedBelief(label, list(shared), weights, np.array(errors, dtype=float), holds, parts),
        {label: which, **shared},
        method="model average",
        seed=seed,
        withheld=withheld,
        best_fit=best_fit,
    )


def _sort_variables(
    fits: Mapping[str, Posterior], probabilities: Mapping[str, float]
) -> tuple[dict[str, Variable], dict[str, str]]:
    """The variables that can be averaged, and why each of the others cannot."""
    probable = [model for model in fits if probabilities[model] >= PROBABLE]
    shared: dict[str, Variable] = {}
    withheld: dict[str, str] = {}
    for owner in sorted(fits, key=probabilities.__getitem__, reverse=True):
        for name, variable in fits[owner].variables.items():
            if name in shared or name in withheld:
                continue
            if lacking := [model for model in probable if not _has(fits[model], name, variable)]:
                withheld[name] = (
                    f"{name!r} has no average: the model {lacking[0]!r}, of probability "
                    f"{probabilities[lacking[0]]:.2g}, has no such variable of the same shape and "
                    f"states. Ask posteriors[{owner!r}], or give every model a Deterministic of "
                    "that name, such as a yield of zero."
                )
                continue
            priors = {model: fits[model].variables[name].prior for model in probable}
            each = "; ".join(f"{model}: {prior or 'derived'}" for model, prior in priors.items())
            shared[name] = replace(
                variable,
                prior=each if len(set(priors.values())) > 1 else variable.prior,
                discrete=all(fits[model].variables[name].discrete for model in probable),
                is_angle=any(fits[model].variables[name].is_angle for model in probable),
            )
    return shared, withheld


def _has(fit: Posterior, name: str, like: Variable) -> bool:
    own = fit.variables.get(name)
    return own is not None and _layout(own) == _layout(like)


def _layout(variable: Variable) -> tuple[object, ...]:
    return variable.shape, variable.states, [list(each) for each in variable.coords.values()]

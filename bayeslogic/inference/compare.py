"""Which model should I bet on?"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import pymc as pm

from bayeslogic import progress
from bayeslogic.errors import (
    BayesLogicError,
    ContradictionError,
    DataError,
    InputError,
    unknown_name,
)
from bayeslogic.inference.evidence import check_precision, evidence_of
from bayeslogic.inference.infer import posterior
from bayeslogic.inference.options import chosen_seed
from bayeslogic.inference.source import observations
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.rescaling import rescaled
from bayeslogic.results.comparison import Comparison
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.posterior import Posterior
from bayeslogic.spectrum.spectrum import spectra_of


def compare(
    models: Mapping[str, pm.Model],
    *,
    prior: Mapping[str, float] | None = None,
    precision: float = 0.01,
    seed: int | None = None,
    compress: bool = True,
) -> Comparison:
    """The posterior probabilities of rival models of the same data.

    Parameters
    ----------
    models
        Two or more models, by name.
    prior
        Their probabilities before the data, or numbers in proportion to them; equal by default.
    precision
        The largest standard error of each model's ``log_z``.
    seed, compress
        As for ``infer``.

    Each model's posterior is computed when it is first asked for.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "compare takes a dict of two or more models by name, such as "
            f"{{'line': with_line, 'none': without}}, but got {models!r}."
        )
    check_precision(precision)
    return comparison(models, prior, precision, chosen_seed(seed), compress, known={})


def comparison(
    models: Mapping[str, pm.Model],
    prior: Mapping[str, float] | None,
    precision: float,
    seed: int,
    compress: bool,
    known: Mapping[str, Evidence],
) -> Comparison:
    """``compare``, once the arguments are checked. ``known`` evidences are not computed again."""
    blueprints = {name: Blueprint.of(model) for name, model in models.items()}
    probabilities = _probabilities(prior, list(models))
    _check_same_data(blueprints)
    # Seeds of their own keep the models' errors independent.
    seeds = dict(
        zip(
            models,
            np.random.default_rng(seed).integers(10**9, size=len(models)).tolist(),
            strict=True,
        )
    )

    def with_rescaled_prior(name: str, variable: str, factor: float) -> tuple[float, float]:
        changed = rescaled(blueprints[name], variable, factor)
        result = evidence_of(
            changed, precision, seeds[name], compress=compress, own=blueprints[name]
        )
        return result.log_z, result.error

    with progress.shown():
        evidences = {
            n: known.get(n) or _evidence(n, b, precision, seeds[n], compress)
            for n, b in blueprints.items()
        }
    posteriors = _Lazy(
        list(models), lambda n: posterior(blueprints[n], seeds[n], compress=compress)
    )
    return Comparison(evidences, probabilities, posteriors, seed=seed, rescaled=with_rescaled_prior)


def _evidence(
    name: str, blueprint: Blueprint, precision: float, seed: int, compress: bool
) -> Evidence:
    try:
        return evidence_of(blueprint, precision, seed, compress=compress, own=blueprint)
    except BayesLogicError as error:
        # Only a sum over all states proves that the data refute a model; a search cannot.
        if isinstance(error, ContradictionError) and len(blueprint.discrete) == len(blueprint.free):
            evidence_of(blueprint.without_data(), precision, seed)
            return Evidence(-np.inf, 0.0, "exact", seed=seed)
        error.args = (f"Model {name!r}: {error}",)
        raise


def _probabilities(prior: Mapping[str, float] | None, names: list[str]) -> dict[str, float]:
    if prior is None:
        return dict.fromkeys(names, 1 / len(names))
    for name in dict(prior):
        if name not in names:
            raise unknown_name("model", name, names)
    if missing := [name for name in names if name not in prior]:
        raise InputError(
            f"prior needs a probability for every model, but has none for {missing[0]!r}."
        )
    weights = np.array([prior[name] for name in names], dtype=float)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.sum() > 0):
        raise InputError(
            "Prior probabilities must be finite, not negative and not all zero, but they are "
            f"{dict(prior)}."
        )
    return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))


def _check_same_data(blueprints: Mapping[str, Blueprint]) -> None:
    (first, reference), *others = blueprints.items()
    for name, blueprint in others:
        if difference := _difference(reference, blueprint):
            raise DataError(
                f"Odds compare models of the same data, but those of {first!r} and {name!r} "
                f"differ: {difference.rstrip('.')}. Give each the same data, range and binning."
            )


def _difference(a: Blueprint, b: Blueprint) -> str | None:
    """How two models' data differ. Names, order and grouping into variables do not count."""
    ours, theirs = ([each.data for each in spectra_of(x).values()] for x in (a, b))
    if len(ours) == len(theirs):
        for data in ours:
            differences = [data.difference(other) for other in theirs]
            if all(differences):
                return differences[0]
            del theirs[differences.index(None)]
    # The data inside a hand-written likelihood cannot be inspected, or compared.
    if any(x.unmarked or len(x.likelihoods) > len(spectra_of(x)) for x in (a, b)):
        return None
    if len(spectra_of(a)) != len(spectra_of(b)):
        return f"they have {len(spectra_of(a))} and {len(spectra_of(b))} spectra"
    x, y = (np.sort(np.concatenate([[], *map(np.ravel, observations(m).values())])) for m in (a, b))
    if len(x) != len(y):
        return f"they observe {len(x):,} and {len(y):,} values"
    if (unequal := ~np.isclose(x, y, rtol=1e-12, atol=0)).any():
        return f"one observes {x[unequal][0]:.10g} where the other has {y[unequal][0]:.10g}"
    return None


class _Lazy(Mapping[str, Posterior]):
    def __init__(self, names: list[str], make: Callable[[str], Posterior]) -> None:
        self._names, self._make = names, cache(make)

    def __getitem__(self, name: str) -> Posterior:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

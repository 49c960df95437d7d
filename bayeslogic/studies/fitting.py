"""The fit of one data set, as a row of numbers."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pymc as pm

from bayeslogic.beliefs.elements import check_name, element_names, listed
from bayeslogic.errors import InputError, check_probability
from bayeslogic.inference.compare import compare
from bayeslogic.inference.evidence import check_precision
from bayeslogic.inference.infer import infer
from bayeslogic.inference.options import check_between
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.checkpoint import ORIGIN, Row
from bayeslogic.results.comparison import Comparison
from bayeslogic.results.posterior import Posterior
from bayeslogic.studies import fingerprints

type Factory = Callable[..., Any]
type Factories = Factory | Mapping[str, Factory]

MOST_ELEMENTS = 100
"""A longer variable gets columns only if it is asked for by name."""
_CHECKS = ("ess", "r_hat", "divergences", "modes")


@dataclass(frozen=True)
class Fitting:
    """A task: ``study``'s arguments, checked."""

    factory: Factories
    names: Sequence[str] | None
    prob: float
    precision: float
    effective_draws: int
    compress: bool

    def __post_init__(self) -> None:
        if not self._factories or not all(map(callable, self._factories)):
            raise InputError(
                "A factory is a function from a data set to a pm.Model, such as lambda data: "
                "models.spectral_fit(data, peaks=[3.1]). Give one, or a dict of them by name, "
                f"not {self.factory!r:.80}."
            )
        check_between("prob", check_probability("prob", self.prob), 0.001, 0.99999)
        check_between("effective_draws", self.effective_draws, 200, 200_000)
        check_precision(self.precision)

    @property
    def _factories(self) -> list[Factory]:
        return list(self.factory.values()) if isinstance(self.factory, Mapping) else [self.factory]

    def models(self, *data: Any) -> dict[str, pm.Model]:
        """The rival models of a data set, or its only one."""
        if isinstance(self.factory, Mapping):
            made = {name: factory(*data) for name, factory in self.factory.items()}
        else:
            made = self.factory(*data)
        models = dict(made) if isinstance(made, Mapping) else {"model": made}
        if any(model is None for model in models.values()):
            raise InputError("A factory must return its model, but one returned None.")
        return models

    def posterior(self, model: pm.Model, seed: int) -> Posterior:
        return infer(model, seed=seed, effective_draws=self.effective_draws, compress=self.compress)

    def odds(self, models: Mapping[str, pm.Model], seed: int) -> Row:
        return _odds(compare(models, precision=self.precision, seed=seed, compress=self.compress))

    def __call__(self, data: Any, seed: int) -> Row:
        return self.row(self.models(data), seed)

    def row(self, models: Mapping[str, pm.Model], seed: int) -> Row:
        row = self.odds(models, seed) if len(models) > 1 else {}
        if len(models) == 1 or self.names is None or self.names:
            fit = self.posterior(next(iter(models.values())), seed)
            for name in chosen(fit, self.names):
                row |= _estimates(fit, name, self.prob)
            row |= _checks(fit)
        return row

    def identity(self, arguments: Iterable[tuple], most: int | None = None) -> dict[str, Any]:
        """What decides the rows. The models of these ``arguments`` stand for the factories."""
        digests = filter(None, (self.digest(*each) for each in arguments))
        names = [getattr(each, "__name__", type(each).__name__) for each in self._factories]
        settings = {name: value for name, value in vars(self).items() if name != "factory"}
        return {"factory": names, "model": list(islice(digests, most)), **settings}

    def digest(self, *data: Any) -> str | None:
        """That of a data set's models, or None if they cannot be built."""
        with suppress(Exception):
            return _digest(self.models(*data))
        return None


class Signed:
    """A task whose rows say which code and which models made them, for a checkpoint."""

    def __init__(self, fitting: Fitting) -> None:
        self._fitting, self._code = fitting, secrets.token_hex()
        # Code that cannot be described counts as changed.
        with suppress(Exception):
            self._code = fingerprints.of_object(fitting.factory)

    def __call__(self, data: Any, seed: int) -> Row:
        models = self._fitting.models(data)
        return {ORIGIN: [self._code, _digest(models)]} | self._fitting.row(models, seed)

    def is_stale(self, data: Any, row: Row) -> bool:
        # Building a model takes about as long as fitting it, so skip that if the code is unchanged.
        code, models = row[ORIGIN]
        return code != self._code and models != self._fitting.digest(data)


def _digest(models: Mapping[str, pm.Model]) -> str:
    digests = [(str(name), fingerprints.of_model(Blueprint.of(m))) for name, m in models.items()]
    return fingerprints.of_object(digests)


def chosen(fit: Posterior, names: Sequence[str] | None) -> Sequence[str]:
    """The variables that get columns."""
    if names is None:
        variables = listed(fit.variables, fit.belief).items()
        return [name for name, each in variables if math.prod(each.shape) <= MOST_ELEMENTS]
    for name in names:
        check_name(name, fit.variables, fit.withheld)
    return names


def _estimates(fit: Posterior, name: str, prob: float) -> Row:
    labels = element_names(name, fit.variables[name])
    if fit.variables[name].states:
        chances = {label: fit.probabilities(label) for label in labels.values()}
        return {f"{n}_is_{s}": float(p) for n, each in chances.items() for s, p in each.items()}
    lower, upper = fit.interval(name, prob)
    columns = {
        "mean": fit.mean(name),
        "sd": fit.sd(name),
        "lower": lower,
        "upper": upper,
        "upper_limit": fit.upper_limit(name, prob),
    }
    return {
        f"{label}_{column}": float(np.asarray(values)[index])
        for index, label in labels.items()
        for column, values in columns.items()
    }


def _checks(fit: Posterior) -> Row:
    row: Row = {}
    for name, each in fit.spectra.items():
        row[f"{name}_p_value"] = float(each.goodness["p_value"])
        row[f"{name}_peaks_at_edge"] = float(len(each.at_bound))
    row |= {name: float(fit.checks[name]) for name in _CHECKS if name in fit.checks}
    if fit.compression_error is not None:
        row["compression_error"] = float(fit.compression_error)
    return row | {"method": fit.method}


def _odds(comparison: Comparison) -> Row:
    """The odds are those of the first model against all the others together."""
    log_z = np.array([each.log_z for each in comparison.evidences.values()])
    errors = np.array([each.error for each in comparison.evidences.values()])
    rest = np.logaddexp.reduce(log_z[1:])
    shares = np.exp(log_z[1:] - rest) if np.isfinite(rest) else 0
    row = {
        "log_odds": log_z[0] - rest,
        "log_odds_error": np.linalg.norm([errors[0], *shares * errors[1:]]),
    }
    for (name, probability), each in zip(comparison.probabilities.items(), log_z, strict=True):
        row |= {f"{name}_probability": probability, f"{name}_log_z": each}
    return {column: float(value) for column, value in row.items()}

"""Simulated experiments. Each is drawn by the worker that fits it, so no data travel."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayeslogic.errors import ConvergenceError, InputError
from bayeslogic.inference.simulate import simulate_with_truth
from bayeslogic.results.checkpoint import Row
from bayeslogic.results.display import Block, Summary
from bayeslogic.studies import fingerprints
from bayeslogic.studies.fitting import Fitting

MOST_SIMULATIONS = 1_000_000
_MOST_REFUSED = 0.02


@dataclass
class Experiment:
    """Data sets ``like`` a given one, drawn from the models that the factories make of it."""

    fitting: Fitting
    like: Any
    _models: dict[tuple, dict[str, pm.Model]] = field(default_factory=dict)

    def models(self, *more: Any) -> dict[str, pm.Model]:
        """``more`` are the factories' arguments after the data."""
        if more not in self._models:
            self._models[more] = self.fitting.models(self.like, *more)
        return self._models[more]

    def draw(
        self, truth: Mapping[str, Any], seed: int, *more: Any, source: int = 0
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """A data set of the model at the position ``source``, and the values behind it."""
        model = list(self.models(*more).values())[source]
        # The fit is given the same seed, and must not meet the same random numbers.
        data, values = simulate_with_truth(model, truth, seed=seed + 10**15)
        return data if len(data) > 1 else data.popitem()[1], values

    def identity(
        self, kind: str, places: Iterable[tuple] = ((),), **settings: Any
    ) -> dict[str, Any]:
        """What a checkpoint must have been made with. ``places`` list the factories' ``more``."""
        design = fingerprints.of_data([self.like, settings])
        identity = self.fitting.identity((self.like, *more) for more in places)
        return {"kind": kind, **identity, "design": design}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_models": {}}


def repeats(simulations: int) -> range:
    if not isinstance(simulations, int | np.integer) or not 2 <= simulations <= MOST_SIMULATIONS:
        raise InputError(
            f"simulations is a whole number from 2 to {MOST_SIMULATIONS:,}, not {simulations!r}."
        )
    return range(simulations)


def distinct(what: str, values: Any) -> list[float]:
    """Numbers to scan, in order."""
    given = np.atleast_1d(values)
    if given.dtype.kind not in "iuf" or not given.size or not np.isfinite(given).all():
        raise InputError(f"{what} is a list of finite numbers, but it is {values!r:.80}.")
    return np.unique(given).tolist()


def require_most(fits: pd.DataFrame, share: float = _MOST_REFUSED) -> None:
    """Fits do not fail at random, so the others make a biased sample if many do."""
    errors = fits["error"].dropna()
    if len(errors) > share * len(fits):
        raise ConvergenceError(
            f"{len(errors)} of {len(fits)} simulated data sets could not be fitted, too many for "
            f"the rest to stand for them. The first reason: {errors.iloc[0]}",
            fits,
        )


def summarised(verdict: str, table: pd.DataFrame, fits: pd.DataFrame) -> Summary:
    """The table, with how it was made."""
    flat, refused = table.reset_index(), int(fits["error"].notna().sum())
    rows = [[_cell(each) for each in row] for row in flat.itertuples(index=False)]
    note = f"{len(fits):,} fits, of which {refused} were refused. Seed {fits.attrs['seed']}."
    record: Row = {"rows": flat.to_dict("records"), "refused": refused, "seed": fits.attrs["seed"]}
    return Summary(verdict, [Block(list(flat), rows)], [note], table, record)


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)

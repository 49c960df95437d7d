"""Simulation-based calibration: do the posteriors, and the odds, mean what they say?

If truths are drawn from the prior and data from them, a truth's rank among the draws of a correct
posterior is uniform (Cook, Gelman and Rubin 2006; Talts and others 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

from bayeslogic import interrupts
from bayeslogic.beliefs.draws import pooled
from bayeslogic.beliefs.elements import column, element_names
from bayeslogic.errors import ModelError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.checkpoint import Row
from bayeslogic.results.display import Summarised, Summary
from bayeslogic.studies import fingerprints
from bayeslogic.studies.experiments import Experiment, repeats, require_most, summarised
from bayeslogic.studies.fitting import MOST_ELEMENTS, Factories, Fitting
from bayeslogic.studies.running import Location, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REJECTED = 0.01
_EDGES = (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)


@dataclass(repr=False, eq=False)
class Calibration(Summarised):
    """The result of ``calibrate``.

    Attributes
    ----------
    table
        For one model, a row for each unknown: how often the central 68% and 90% intervals hold
        the truth, and the ``p_value`` of uniform ranks. For rivals, a row for each model and
        range of its probability: the mean ``probability`` given, the ``fraction`` of those data
        sets that did come from it, and the ``p_value`` of that.
    fits
        Each simulation's ranks, as fractions; or its ``source`` and the models' probabilities.
    """

    table: pd.DataFrame
    fits: pd.DataFrame

    @property
    def p_value(self) -> float:
        """Of all the table's tests together, by Bonferroni's bound."""
        return min(1.0, float(self.table["p_value"].min()) * len(self.table))

    @property
    def refused(self) -> int:
        """How many fits gave no result, and so are left out."""
        return int(self.fits["error"].notna().sum())

    def summary(self) -> Summary:
        """The verdict and the table."""
        found = "The results are not calibrated" if self.p_value < REJECTED else "No fault is seen"
        among = " among the fits that were not refused" if self.refused else ""
        return summarised(f"{found}{among} (p = {self.p_value:.2g}).", self.table, self.fits)

    @interrupts.guarded()
    def plot(self) -> "Figure":
        """Draw the histograms of ranks, or the fractions against the probabilities."""
        from bayeslogic.plots.experiments import plot_ranks, plot_reliability

        is_of_odds = "fraction" in self.table
        return plot_reliability(self.table) if is_of_odds else plot_ranks(self.table, self.fits)


def calibrate(
    factory: Factories,
    like: Any,
    *,
    simulations: int = 500,
    executor: Any = None,
    seed: int | None = None,
    checkpoint: Location = None,
    effective_draws: int = 400,
    precision: float = 0.05,
    compress: bool = True,
) -> Calibration:
    """Draw truths from the prior and data from them, fit, and test that the results are honest.

    Parameters
    ----------
    factory
        A function from a data set to a ``pm.Model``, whose priors do not depend on the data. With
        a dict of them, the models' probabilities are tested, on data drawn from each alike.
    like
        A data set that gives the range, the binning or the length.
    simulations
        How many data sets.
    executor, seed, checkpoint, effective_draws, precision, compress
        As for ``study``.
    """
    jobs = dict.fromkeys(repeats(simulations))
    experiment = Experiment(Fitting(factory, None, 0.9, precision, effective_draws, compress), like)
    models = list(experiment.models())
    for source in range(len(models)):
        _check_priors_are_fixed(experiment, source)
    task = partial(_ranks if len(models) == 1 else _probabilities, experiment)
    identity = partial(experiment.identity, "calibration")
    fits = tabulate(task, jobs, identity, executor, seed, checkpoint)
    require_most(fits, share=0.5)
    done = fits[fits["error"].isna()]
    return Calibration(_uniformity(done) if len(models) == 1 else _reliability(done, models), fits)


def _check_priors_are_fixed(experiment: Experiment, source: int) -> None:
    def priors(models: dict[str, pm.Model]) -> list[str]:
        return [fingerprints.of_model(Blueprint.of(m).without_data()) for m in models.values()]

    for seed in range(3):
        data, _ = experiment.draw({}, seed, source=source)
        if priors(experiment.fitting.models(data)) != priors(experiment.models()):
            raise ModelError(
                "Calibration draws from the priors that it fits, but the factory's priors change "
                "with the data. Fix them: for spectral_fit, give every yield a prior in priors=."
            )


def _ranks(experiment: Experiment, _: None, seed: int) -> Row:
    (data, truth), rng = experiment.draw({}, seed), np.random.default_rng([seed, 1])
    [model] = experiment.fitting.models(data).values()
    fit, row = experiment.fitting.posterior(model, seed), {}
    for name, value in truth.items():
        draws = pooled(fit.belief.draws()[name])
        for index, label in list(element_names(name, fit.variables[name]).items())[:MOST_ELEMENTS]:
            own, true = column(draws, index), value[index]
            # Spread over its ties, the rank of a discrete unknown is uniform too.
            rank = np.sum(own < true) + rng.random() * (np.sum(own == true) + 1)
            row[f"{label}_rank"] = float(rank / (len(own) + 1))
    return row


def _probabilities(experiment: Experiment, _: None, seed: int) -> Row:
    names, fitting = list(experiment.models()), experiment.fitting
    source = int(np.random.default_rng([seed, 1]).integers(len(names)))
    data, _truth = experiment.draw({}, seed, source=source)
    return {"source": str(names[source]), **fitting.odds(fitting.models(data), seed)}


def _uniformity(fits: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for name, ranks in fits.filter(regex="_rank$").items():
        # Folded, the ranks show a posterior that is too wide or too narrow much more plainly.
        folded = abs(2 * ranks - 1)
        smaller = min(stats.kstest(each, "uniform").pvalue for each in (ranks, folded))
        rows[str(name).removesuffix("_rank")] = {
            "in_68": (folded < 0.68).mean(),
            "in_90": (folded < 0.9).mean(),
            "p_value": min(1.0, 2 * smaller),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("variable")


def _reliability(fits: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
    rows = {}
    # Of two models, the second's probabilities say nothing that the first's do not.
    for model in models[:1] if len(models) == 2 else models:
        given, is_source = fits[f"{model}_probability"], fits["source"] == str(model)
        for place, some in given.groupby(np.digitize(given, _EDGES[1:-1])):
            law, hits = stats.poisson_binom(some.to_numpy()), is_source[some.index].sum()
            rows[str(model), f"{_EDGES[place]} to {_EDGES[place + 1]}"] = {
                "datasets": len(some),
                "probability": some.mean(),
                "fraction": hits / len(some),
                "sd": float(np.sqrt((some * (1 - some)).sum()) / len(some)),
                "p_value": min(1.0, 2 * min(law.cdf(hits), law.sf(hits - 1))),
            }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["model", "given"])

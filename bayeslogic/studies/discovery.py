"""How strong must a signal be for the experiment to find it?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import stats

from bayeslogic import interrupts
from bayeslogic.errors import InputError
from bayeslogic.inference.infer import EFFECTIVE_DRAWS
from bayeslogic.inference.options import check_between
from bayeslogic.results.checkpoint import Row
from bayeslogic.results.display import Summarised, Summary
from bayeslogic.studies.experiments import Experiment, distinct, repeats, require_most, summarised
from bayeslogic.studies.fitting import Factories, Fitting
from bayeslogic.studies.running import Location, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False, eq=False)
class DiscoveryChance(Summarised):
    """The result of ``discovery_chance``.

    Attributes
    ----------
    table
        For each strength: the ``chance``, the ``lower`` and ``upper`` ends of its 68% (Wilson)
        interval, and the ``median_log_odds``.
    fits
        Each simulation's ``log_odds``.
    """

    odds: float
    table: pd.DataFrame
    fits: pd.DataFrame

    @property
    def title(self) -> str:
        return f"chance of odds of at least {self.odds:g} to 1"

    def summary(self) -> Summary:
        """The table in words."""
        return summarised(f"The {self.title}, with its 68% interval.", self.table, self.fits)

    @interrupts.guarded()
    def plot(self) -> "Figure":
        """Draw the chance against the strength."""
        from bayeslogic.plots.experiments import plot_discovery

        return plot_discovery(self.table, self.title)


def discovery_chance(
    factories: Factories,
    like: Any,
    name: str,
    strengths: Sequence[float],
    truth: Mapping[str, Any],
    *,
    odds: float = 150,
    simulations: int = 100,
    precision: float = 0.05,
    executor: Any = None,
    seed: int | None = None,
    checkpoint: Location = None,
) -> DiscoveryChance:
    """The chance that the first model reaches given odds, against the strength of its signal.

    Parameters
    ----------
    factories
        By name: the model with the signal, then its rivals. Each is a function of a data set.
    like
        A data set that gives the range or the binning. Data are drawn from the first model of it.
    name, strengths
        The unknown that measures the signal, and its true values. Zero gives the false alarms.
    truth
        The true values of the other unknowns. Those left out are drawn from their priors.
    odds
        What counts as a discovery, for models that were equally probable before.
    simulations
        How many experiments at each strength.
    precision, executor, seed, checkpoint
        As for ``study``.
    """
    check_between("odds", odds, 1e-300, 1e300)
    experiment = Experiment(Fitting(factories, [], 0.9, precision, EFFECTIVE_DRAWS, True), like)
    if len(experiment.models()) < 2:
        raise InputError("Odds need rivals: give factories as {'signal': ..., 'none': ...}.")
    truths = {each: {**truth, name: each} for each in distinct("strengths", strengths)}
    for values in truths.values():
        experiment.draw(values, 0)
    jobs = {(each, i): values for each, values in truths.items() for i in repeats(simulations)}
    identity = partial(experiment.identity, "discovery chance")
    fits = tabulate(partial(_odds, experiment), jobs, identity, executor, seed, checkpoint)
    fits.index = pd.MultiIndex.from_tuples(jobs, names=[name, "simulation"])
    rows = {strength: _chance(some, odds) for strength, some in fits.groupby(level=0)}
    return DiscoveryChance(odds, pd.DataFrame.from_dict(rows, "index").rename_axis(name), fits)


def _odds(experiment: Experiment, truth: Row, seed: int) -> Row:
    fitting = experiment.fitting
    return fitting.odds(fitting.models(experiment.draw(truth, seed)[0]), seed)


def _chance(fits: pd.DataFrame, odds: float) -> Row:
    require_most(fits)
    log_odds = fits["log_odds"].dropna()
    found = stats.binomtest(int((log_odds >= math.log(odds)).sum()), len(log_odds))
    lower, upper = found.proportion_ci(0.6827, "wilson")
    middle = log_odds.median()
    return {"chance": found.statistic, "lower": lower, "upper": upper, "median_log_odds": middle}

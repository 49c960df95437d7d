"""What limit can the experiment expect to set?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy.special import ndtr

from bayeslogic import interrupts
from bayeslogic.digits import percent
from bayeslogic.errors import InputError
from bayeslogic.inference.infer import EFFECTIVE_DRAWS
from bayeslogic.results.checkpoint import Row
from bayeslogic.results.display import Summarised, Summary
from bayeslogic.studies.experiments import Experiment, distinct, repeats, require_most, summarised
from bayeslogic.studies.fitting import Factory, Fitting
from bayeslogic.studies.running import Location, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BANDS = {
    "lower_95": 0.025,
    "lower_68": ndtr(-1),
    "median": 0.5,
    "upper_68": ndtr(1),
    "upper_95": 0.975,
}


@dataclass(repr=False, eq=False)
class ExpectedLimits(Summarised):
    """The result of ``expected_limits``.

    Attributes
    ----------
    table
        The ``median`` limit and the ends of its bands, ``lower_68`` to ``upper_95``.
    fits
        Each simulation's ``limit``.
    """

    name: str
    prob: float
    table: pd.DataFrame
    fits: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{percent(self.prob)} upper limit on {self.name}"

    def summary(self) -> Summary:
        """The table in words."""
        verdict = f"Expected {self.title}, and the bands that hold 68% and 95% of experiments."
        return summarised(verdict, self.table, self.fits)

    @interrupts.guarded()
    def plot(self) -> "Figure":
        """Draw the bands along ``at``, or else over a histogram of the limits."""
        from bayeslogic.plots.experiments import plot_limits

        return plot_limits(self.table, self.fits, self.title)


def expected_limits(
    factory: Factory,
    like: Any,
    name: str,
    truth: Mapping[str, Any],
    *,
    at: Sequence[float] | None = None,
    simulations: int = 400,
    prob: float = 0.9,
    executor: Any = None,
    seed: int | None = None,
    checkpoint: Location = None,
    effective_draws: int = EFFECTIVE_DRAWS,
) -> ExpectedLimits:
    """The spread of upper limits among simulated experiments.

    Parameters
    ----------
    factory
        A function from a data set to a ``pm.Model``.
    like
        A data set that gives the range or the binning. Data are drawn from ``factory(like)``.
    name
        The unknown to set a limit on.
    truth
        The true values, with ``name`` at zero unless it is given. Unknowns left out are drawn
        from their priors for each experiment.
    at
        Values, such as masses, for a limit at each: the model is then ``factory(data, value)``.
    simulations
        How many experiments, at each value.
    prob, executor, seed, checkpoint, effective_draws
        As for ``study``.
    """
    experiment = Experiment(Fitting(factory, [name], prob, 0.01, effective_draws, True), like)
    truth = {name: 0, **truth}
    places = {name: ()} if at is None else {x: (x,) for x in distinct("at", at)}
    first = next(iter(places.values()))
    if len(experiment.models(*first)) > 1:
        raise InputError("A limit is set within one model, but the factory gives several.")
    experiment.draw(truth, 0, *first)
    jobs = {(place, i): more for place, more in places.items() for i in repeats(simulations)}
    identity = partial(experiment.identity, "expected limits", places.values(), truth=truth)
    task = partial(_limit, experiment, name, truth)
    fits = tabulate(task, jobs, identity, executor, seed, checkpoint)
    axis = "variable" if at is None else "at"
    fits.index = pd.MultiIndex.from_tuples(jobs, names=[axis, "simulation"])
    for _, some in fits.groupby(axis):
        require_most(some)
    limits = fits["limit"].groupby(axis)
    table = pd.DataFrame({column: limits.quantile(q) for column, q in BANDS.items()})
    return ExpectedLimits(name, prob, table, fits)


def _limit(experiment: Experiment, name: str, truth: Row, more: tuple, seed: int) -> Row:
    fitting, (data, _) = experiment.fitting, experiment.draw(truth, seed, *more)
    [model] = fitting.models(data, *more).values()
    return {"limit": float(fitting.posterior(model, seed).upper_limit(name, fitting.prob))}

"""The numbers of a posterior. Summaries, figures and files are made from these."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from bayeslogic.beliefs import estimates, intervals
from bayeslogic.beliefs.angles import recentred
from bayeslogic.beliefs.belief import Belief, Chance, Element, Marginals, Variable
from bayeslogic.beliefs.draws import pooled
from bayeslogic.beliefs.elements import column, find_element, state_chances
from bayeslogic.beliefs.estimates import Estimate
from bayeslogic.beliefs.fitted import FittedSpectrum
from bayeslogic.errors import ContradictionError, InputError, unknown_name

if TYPE_CHECKING:
    import pandas as pd

    from bayeslogic.beliefs.propositions import Proposition


class Source(Protocol):
    """The model behind a live result. A loaded result has none."""

    @property
    def earlier(self) -> "PosteriorBase | None":
        """The result that served as prior."""

    def prior_draws(self, n: int) -> Mapping[str, np.ndarray]:
        """Draws from the prior, of shape (n, *shape)."""

    def log_density(
        self, name: str, values: Mapping[str, np.ndarray], grid: np.ndarray
    ) -> np.ndarray:
        """Log density of a scalar free or observed variable on a grid, given its parents."""

    def log_likelihood(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The log likelihood at n points. ``values[name]`` has shape (n, *shape)."""


@dataclass(repr=False, eq=False)
class PosteriorBase:
    """The fields and numerical methods of ``Posterior``, which documents them."""

    belief: Belief
    variables: Mapping[str, Variable]
    _: KW_ONLY
    method: str
    seed: int
    checks: Mapping[str, float] = field(default_factory=dict)
    compression_error: float | None = None
    log_z: float | None = None
    sample_stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    observed: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    data_variables: Mapping[str, Variable] = field(default_factory=dict)
    """The dimensions and labels of ``observed`` and ``constants``."""
    spectra: Mapping[str, FittedSpectrum] = field(default_factory=dict)
    source: Source | None = None
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Names that the result cannot speak of, each with the reason."""
    best_fit: tuple[str, Mapping[str, Mapping[str, Any]]] | None = None
    """Of a model average: the most probable model, and its goodness of fit to each spectrum."""

    @cached_property
    def marginals(self) -> Marginals:
        """What figures and plots are taken from: ``belief``, with each angle about its mean."""
        return recentred(self.belief, self.variables)

    def draws(self, name: str) -> np.ndarray:
        """The draws of all chains, of shape (sample, *shape). Named states are their codes."""
        variable, index = find_element(name, self.variables, self.withheld)
        return column(pooled(self.marginals.draws()[variable]), index).copy()

    def mean(self, name: str) -> Any:
        """The posterior mean."""
        variable, index = self._numeric(name)
        return _plain(self.marginals.moments(variable)[0], index)

    def sd(self, name: str) -> Any:
        """The posterior standard deviation."""
        variable, index = self._numeric(name)
        return _plain(self.marginals.moments(variable)[1], index)

    def interval(
        self, name: str, prob: float = 0.9, *, kind: Literal["eti", "hdi"] = "eti"
    ) -> tuple[Any, Any]:
        """The credible interval (low, high) that holds ``prob`` of the posterior.

        ``kind`` is "eti" for equal tails, or "hdi" for the shortest interval. An interval that
        reaches further into a tail than the draws resolve is refused.
        """
        kinds = {"eti": intervals.equal_tailed, "hdi": intervals.shortest}
        if kind not in kinds:
            raise unknown_name("kind of interval", kind, kinds)
        variable, index = self._numeric(name)
        low, high = kinds[kind](self.marginals, variable, prob)
        return _plain(low, index), _plain(high, index)

    def upper_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the variable lies below with probability ``prob``.

        A limit depends on the prior: quote it with ``variables[name].prior``.
        """
        variable, index = self._numeric(name)
        return _plain(intervals.limit(self.marginals, variable, prob, upper=True), index)

    def lower_limit(self, name: str, prob: float = 0.9) -> Any:
        """The value that the variable lies above with probability ``prob``."""
        variable, index = self._numeric(name)
        return _plain(intervals.limit(self.marginals, variable, prob, upper=False), index)

    def prob(self, proposition: "Proposition", given: "Proposition | None" = None) -> Estimate:
        """The probability of a proposition, if need be given another.

        Parameters
        ----------
        proposition, given
            A string in the variables' names, such as ``"60 < H0 < 80"``, ``"rain and not wet"``
            or ``"model == 'M1'"``; or a function whose arguments are named after variables.

        Returns
        -------
        float
            With ``.error``, the Monte Carlo error, which is zero for an exact result.
        """
        return estimates.probability(self._chance(proposition, given))

    def odds(self, proposition: "Proposition", given: "Proposition | None" = None) -> Estimate:
        """The odds for a proposition against its negation. See ``prob``."""
        return estimates.odds(self._chance(proposition, given))

    def probabilities(self, name: str) -> "pd.Series":
        """The probability of each state or value of a discrete variable."""
        import pandas as pd

        element = find_element(name, self.variables, self.withheld)
        chances = state_chances(self.belief, element, self.variables[element[0]], most=1000)
        if not chances:
            raise InputError(
                f"Only one discrete number with at most 1000 values has a table of probabilities, "
                f"and {name!r} is not one. Name one element, or use prob() or interval()."
            )
        return pd.Series({state: chance.true for state, chance in chances.items()}, name=name)

    def _numeric(self, name: str) -> Element:
        variable, index = find_element(name, self.variables, self.withheld)
        if states := self.variables[variable].states:
            raise InputError(
                f"The states of {name!r} are names, not numbers. Ask for probabilities({name!r}) "
                f'or prob("{name} == {states[0]!r}").'
            )
        return variable, index

    def _chance(self, proposition: "Proposition", given: "Proposition | None") -> Chance:
        from bayeslogic.beliefs.propositions import describe, parse

        statement = parse(proposition, self.variables, self.withheld)
        condition = None if given is None else parse(given, self.variables, self.withheld)
        chance = self.belief.chance(statement, condition)
        if chance is not None:
            return chance
        if size := intervals.sample_size(self.belief):
            raise ContradictionError(
                f"No draw, of {size}, satisfies the condition {describe(given)}: it is impossible "
                "or too rare to condition on. Loosen it, or put it in the model as a Constraint."
            )
        raise ContradictionError(
            f"The condition {describe(given)} has probability zero: it contradicts itself, the "
            "model or the data. Nothing follows from it; loosen it."
        )


def _plain(values: np.ndarray, index: tuple[int, ...]) -> Any:
    chosen = np.asarray(values)[index]
    return float(chosen) if chosen.ndim == 0 else chosen.copy()

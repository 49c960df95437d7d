"""Which model to bet on."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeslogic.beliefs.estimates import Estimate, odds_from_log
from bayeslogic.beliefs.odds import in_words, strength
from bayeslogic.digits import exponential
from bayeslogic.errors import ContradictionError, InputError, unknown_name
from bayeslogic.results.average import average
from bayeslogic.results.display import Block, Summarised, Summary, check_notes, log_number
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.posterior import Posterior
from bayeslogic.results.sensitivity import Sensitivity
from bayeslogic.results.spectra import best_judged, p_in_words
from bayeslogic.results.storage import Groups, Record, Saveable, fields_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False, eq=False)
class Comparison(Summarised, Saveable):
    """The probabilities of rival models of the same data: the result of ``compare``.

    Attributes
    ----------
    evidences, posteriors
        Each model's ``Evidence`` and ``Posterior``, by name.
    prior
        Each model's probability before the data.
    """

    evidences: Mapping[str, Evidence]
    prior: Mapping[str, float]
    posteriors: Mapping[str, Posterior]
    _: KW_ONLY
    seed: int
    rescaled: Callable[[str, str, float], tuple[float, float]] | None = None

    @property
    def log_probabilities(self) -> pd.Series:
        """The natural log of each model's posterior probability, which never underflows."""
        weights = np.array([self._log_weight(name) for name in self.evidences])
        if np.isneginf(weights).all():
            raise ContradictionError(
                "The data are impossible under every model. Add one that fits."
            )
        weights -= weights.max()
        logs = weights - np.logaddexp.reduce(weights)
        return pd.Series(logs, index=list(self.evidences), name="log_probability")

    @property
    def probabilities(self) -> pd.Series:
        """Each model's posterior probability."""
        return self.log_probabilities.map(math.exp).rename("probability")

    def log_odds(self, a: str, b: str) -> Estimate:
        """The natural log of the posterior odds of model ``a`` against ``b``, with ``.error``."""
        value = self._log_weight(a) - self._log_weight(b)
        if math.isnan(value):
            raise ContradictionError(f"Both {a!r} and {b!r} are impossible, so they have no odds.")
        error = 0.0 if a == b else math.hypot(self.evidences[a].error, self.evidences[b].error)
        return Estimate(value, error, log_number(value, error))

    def odds(self, a: str, b: str) -> Estimate:
        """The posterior odds of model ``a`` against ``b``, with ``.error``.

        Past 1e308 the float is infinite, though it still prints in full: compute with ``log_odds``.
        """
        log_odds = self.log_odds(a, b)
        return odds_from_log(float(log_odds), log_odds.error)

    def average(self) -> Posterior:
        """The posterior over all the models, each weighted by its probability.

        It has the variables that all the probable models share, and one more, ``model``, whose
        states are the models' names.
        """
        errors = [evidence.error for evidence in self.evidences.values()]
        chances = self.probabilities.to_dict()
        return average(chances, self.prior, errors, self.posteriors, self._best_fit(), self.seed)

    def sensitivity(
        self,
        model: str,
        variable: str,
        factors: Sequence[float] = (0.1, 0.3, 1, 3, 10),
        against: str | None = None,
    ) -> Sensitivity:
        """How the odds for a model move as one of its priors is widened or narrowed.

        Parameters
        ----------
        model, variable
            Whose prior to change. The other models keep theirs.
        factors
            What to multiply the prior's width by. Each costs one more evidence.
        against
            The rival; by default, the most probable of the other models.
        """
        self._log_weight(model)
        rivals = [name for name in self._ranking() if name != model]
        if against not in (None, *rivals) or not rivals:
            raise unknown_name(f"rival of {model!r} called", against, rivals)
        rival = rivals[0] if against is None else against
        own = self.evidences[model]
        if own.priors and variable not in own.priors:
            raise unknown_name(f"prior in {model!r} for", variable, own.priors)
        if len(factors) == 0 or not all(0 < factor < math.inf for factor in factors):
            raise InputError(f"The factors must be positive and finite, but they are {factors}.")
        if self.rescaled is None:
            raise InputError(
                "Changing a prior needs the models, which a saved comparison does not hold. "
                "Call compare on them again."
            )
        base = self.log_odds(model, rival) - own.log_z
        rows = {}
        for factor in sorted(set(map(float, factors))):
            changed = self.rescaled(model, variable, factor) if factor != 1 else None
            log_z, error = changed or (own.log_z, own.error)
            rows[factor] = (base + log_z, math.hypot(error, self.evidences[rival].error))
        return Sensitivity(model, rival, variable, own.priors.get(variable, ""), rows)

    def summary(self) -> Summary:
        """The verdict, each model's probability, fit and Ockham factor, and every prior."""
        parts = {name: evidence.summary().record for name, evidence in self.evidences.items()}
        table = self._table()
        priors = [
            (str(name), variable, prior)
            for name, evidence in self.evidences.items()
            for variable, prior in evidence.priors.items()
        ]
        notes = [
            " ".join(
                [f"Evidence of {name!r}: {e.method}.", *check_notes(e.checks, e.compression_error)]
            )
            for name, e in self.evidences.items()
        ]
        fits = [
            (str(name), spectrum, p_in_words(fit), fit["verdict"])
            for name in self._ranking()
            for spectrum, fit in self.evidences[name].goodness.items()
        ]
        said, alarms = best_judged(*self._best_fit())
        verdict = "\n".join([*said, self._verdict()])
        models = {name: {**parts[name], **row} for name, row in table.to_dict("index").items()}
        return Summary(
            verdict,
            [
                self._block(),
                Block(("model", "spectrum", "goodness of fit", "verdict"), fits),
                Block(("model", "variable", "prior"), priors),
            ],
            [*notes, f"ln Z = best-fit ln L + ln Ockham factor. Seed {self.seed}."],
            table,
            {"verdict": verdict, "seed": int(self.seed), "models": models},
            alarms,
        )

    def plot(self) -> "Figure":
        """Draw the models' probabilities, and the fit and Ockham factor behind each."""
        from bayeslogic.plots.comparisons import plot_comparison

        return plot_comparison(self._table())

    def pack(self, groups: Groups) -> Record:
        models = [
            {
                "name": name,
                "prior": self.prior[name],
                "evidence": fields_of(evidence),
                # A model that the data rule out altogether has no posterior.
                "posterior": self.posteriors[name].pack(groups, f"models/{i}/")
                if evidence.log_z > -np.inf
                else None,
            }
            for i, (name, evidence) in enumerate(self.evidences.items())
        ]
        return {"seed": self.seed, "models": models}

    @classmethod
    def unpack(cls, record: Record, groups: Groups) -> Self:
        models = record["models"]
        return cls(
            {model["name"]: Evidence(**model["evidence"]) for model in models},
            {model["name"]: model["prior"] for model in models},
            {
                model["name"]: Posterior.unpack(model["posterior"], groups, f"models/{i}/")
                for i, model in enumerate(models)
                if model["posterior"]
            },
            seed=record["seed"],
        )

    def _log_weight(self, name: str) -> float:
        if name not in self.evidences:
            raise unknown_name("model", name, self.evidences)
        prior = self.prior[name]
        return float(self.evidences[name].log_z + math.log(prior)) if prior else -math.inf

    def _ranking(self) -> list[str]:
        return sorted(self.evidences, key=self._log_weight, reverse=True)

    def _table(self) -> pd.DataFrame:
        rows = {name: evidence.numbers() for name, evidence in self.evidences.items()}
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        p = self.probabilities.to_numpy()
        # Row i holds the derivatives of probability i by each ln Z.
        slopes = p[:, None] * (np.eye(p.size) - p)
        table.insert(0, "prior", [float(self.prior[name]) for name in rows])
        table.insert(1, "probability", p)
        table.insert(2, "probability_error", np.linalg.norm(slopes * table["error"].values, axis=1))
        table.insert(3, "log_probability", self.log_probabilities.to_numpy())
        return table.rename_axis("model")

    def _block(self) -> Block:
        logs, best = self.log_probabilities, self._ranking()[0]
        rows = []
        for name in self._ranking():
            evidence = self.evidences[name]
            split = (evidence.max_log_likelihood, evidence.log_ockham)
            log_rest = np.logaddexp.reduce(logs.drop(name).to_numpy())
            rows.append(
                (
                    str(name),
                    f"{self.prior[name]:.4g}",
                    _probability(logs[name], log_rest),
                    "" if name == best else repr(self.log_odds(name, best)),
                    log_number(evidence.log_z, evidence.error),
                    *("" if part is None else f"{part:z.2f}" for part in split),
                )
            )
        header = ("model", "P before", "P after", "ln odds to best", "ln Z", "best-fit ln L")
        return Block((*header, "ln Ockham"), rows)

    def _best_fit(self) -> tuple[str, dict[str, Mapping[str, Any]]]:
        best = self._ranking()[0]
        return best, dict(self.evidences[best].goodness)

    def _verdict(self) -> str:
        best, *others = self._ranking()
        if not others or self._log_weight(others[0]) == -math.inf:
            return f"{best!r} is the only possible model of those given."
        log_odds = self.log_odds(best, others[0])
        rival = f"{others[0]!r}{', the next best' if len(others) > 1 else ''}"
        figures = f"odds {in_words(log_odds)} (ln odds {log_odds!r})"
        if firmly := strength(log_odds):
            return f"{best!r} is {firmly} favoured over {rival}: {figures}."
        return f"There is little to choose between {best!r} and {rival}: {figures}."


def _probability(log_true: float, log_false: float) -> str:
    if -math.inf < log_false < math.log(1e-3):
        return f"1 - {exponential(log_false, 2)}"
    return exponential(log_true)

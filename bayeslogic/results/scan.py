"""The odds for a line, against its position."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayeslogic.beliefs.estimates import Estimate, odds_from_log
from bayeslogic.beliefs.odds import in_words, verdict
from bayeslogic.digits import aligned, exponential
from bayeslogic.results.display import Block, Summarised, Summary, log_number
from bayeslogic.results.spectra import judged
from bayeslogic.results.storage import Groups, Record, Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLACES = 5
_LOCAL_ODDS = "Local odds hold only for a line whose place was predicted before seeing the data."


@dataclass(repr=False, eq=False)
class Scan(Summarised, Saveable):
    """The odds for a line against none, from even odds before the data.

    Attributes
    ----------
    table
        A row for each interval: its ends ``lower`` and ``upper``; the ``log_odds`` for a line that
        was predicted to lie in it, and their ``error``; and the ``probability`` that the line is
        there, if there is one.
    common_error
        The error of the evidence for no line, which all rows share.
    goodness
        Of the fit with the line at its best place, as ``Evidence`` has it.
    """

    table: pd.DataFrame
    common_error: float
    label: str
    unit: str
    _: KW_ONLY
    priors: Mapping[str, str]
    seed: int
    goodness: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @staticmethod
    def table_of(rows: Sequence[Sequence[float]]) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=["lower", "upper", "log_odds", "error"])
        return table.assign(probability=softmax(table.log_odds + np.log(table.upper - table.lower)))

    @property
    def log_odds(self) -> Estimate:
        """The log of the global odds: for a line anywhere in the scan."""
        table = self.table
        lengths = table.upper - table.lower
        error = np.hypot(np.linalg.norm(table.probability * table.error), self.common_error)
        return Estimate(logsumexp(table.log_odds, b=lengths / lengths.sum()), error)

    @property
    def odds(self) -> Estimate:
        """The global odds, in which the look-elsewhere effect is counted."""
        return odds_from_log(self.log_odds, self.log_odds.error)

    @property
    def best(self) -> pd.Series:
        """The row with the highest local odds."""
        return self.table.iloc[int(self.table.log_odds.argmax())]

    def summary(self) -> Summary:
        """The global odds, the places with the highest local ones, and the priors."""
        table, log_odds = self.table, self.log_odds
        logs = np.pad(table.log_odds, 1, constant_values=-np.inf)
        tops = table[(logs[1:-1] >= logs[:-2]) & (logs[1:-1] > logs[2:])]
        rows = [
            (" to ".join(aligned([a, b], b - a)), exponential(log, 2), log_number(log, error))
            for a, b, log, error, _ in tops.nlargest(_MOST_PLACES, "log_odds").to_numpy()
        ]
        span = f"{table.lower.min():.6g} to {table.upper.max():.6g} {self.unit}".strip()
        said, alarms = judged(self.goodness, "the model with the line at its best place")
        said.append(
            f"A line anywhere from {span} is {verdict(log_odds)}: odds {in_words(log_odds)} "
            f"(ln odds {log_number(log_odds, log_odds.error)}, seed {self.seed})."
        )
        return Summary(
            "\n".join(said),
            [
                Block(("best places", "local odds", "ln odds"), rows),
                Block(("variable", "prior"), list(self.priors.items())),
            ],
            [_LOCAL_ODDS],
            table,
            {
                "log_odds": float(log_odds),
                "error": log_odds.error,
                "best": self.best.to_dict(),
                "steps": table.to_dict("list"),
                "priors": self.priors,
                "seed": self.seed,
                "spectra": self.goodness,
            },
            alarms,
        )

    def plot(self) -> "Figure":
        """The local odds against position, with the global odds."""
        from bayeslogic.plots.searches import plot_scan

        return plot_scan(self.table, self.log_odds, self.label, self.unit)

    def pack(self, groups: Groups) -> Record:
        groups["scan"] = self.table.to_xarray()
        return {"fields": {name: value for name, value in vars(self).items() if name != "table"}}

    @classmethod
    def unpack(cls, record: Record, groups: Groups) -> "Scan":
        columns = groups["scan"][["lower", "upper", "log_odds", "error"]]
        return cls(cls.table_of(columns.to_dataframe().to_numpy()), **record["fields"])

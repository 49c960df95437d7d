"""How the odds depend on the width of one prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from bayeslogic.digits import exponential
from bayeslogic.results.display import Block, Summarised, Summary, log_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Sensitivity(Summarised):
    """The log odds of ``model`` against ``against`` as the prior of ``variable`` is rescaled."""

    model: str
    against: str
    variable: str
    prior: str
    rows: Mapping[float, tuple[float, float]]
    """The log odds and their error, by the factor on the prior's width."""

    @property
    def table(self) -> pd.DataFrame:
        """The columns ``log_odds`` and ``error``, indexed by factor."""
        index = pd.Index(list(self.rows), name="factor")
        return pd.DataFrame(list(self.rows.values()), index, ["log_odds", "error"])

    def summary(self) -> Summary:
        """Whether the favourite changes, and the odds at each width."""
        favourites = {self.model if odds > 0 else self.against for odds, _ in self.rows.values()}
        span = f"{min(self.rows):g} to {max(self.rows):g} times as wide"
        outcome = f"{min(favourites)!r} stays ahead" if len(favourites) == 1 else "the lead changes"
        rows = [
            (f"{factor:g}", log_number(odds, error), exponential(odds))
            for factor, (odds, error) in self.rows.items()
        ]
        record = {"model": self.model, "against": self.against, "variable": self.variable}
        return Summary(
            f"With the prior of {self.variable!r} from {span}, {outcome}.",
            [Block(("width factor", "ln odds", "odds"), rows)],
            [f"Odds of {self.model!r} against {self.against!r}."]
            + [f"At factor 1, {self.variable} ~ {self.prior}."] * bool(self.prior),
            self.table,
            {**record, **self.table.reset_index().to_dict("list")},
        )

    def plot(self) -> "Figure":
        """Draw the log odds against the prior's width."""
        from bayeslogic.plots.comparisons import plot_sensitivity

        return plot_sensitivity(self.table, self.variable, self.model, self.against)

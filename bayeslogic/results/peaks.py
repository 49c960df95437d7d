"""How many peaks a spectrum has, and where they are."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeslogic.data import from_dataset
from bayeslogic.digits import measured
from bayeslogic.results.display import Block, Summarised, Summary
from bayeslogic.results.spectra import StoredSpectrum, goodness, judged
from bayeslogic.results.storage import Groups, Record, Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUANTITIES = ("position", "width", "yield")
_COLUMNS = ["probability", *(name + end for name in _QUANTITIES for end in ("", "_sd"))]


@dataclass(repr=False, eq=False)
class Peaks(Summarised, Saveable):
    """The result of ``find_peaks``.

    Attributes
    ----------
    table
        As many peaks as are most probable, in order of position: the ``probability`` that each is
        there, and if so its ``position``, ``width`` and ``yield``, each with an ``_sd``.
    errors
        The standard errors of ``probabilities``.
    """

    shares: Sequence[float]
    errors: Sequence[float]
    table: pd.DataFrame
    spectrum: StoredSpectrum
    _: KW_ONLY
    priors: Mapping[str, str]
    draws: int
    seed: int

    @staticmethod
    def table_of(rows: Sequence[Sequence[float]]) -> pd.DataFrame:
        index = pd.RangeIndex(1, len(rows) + 1, name="peak")
        return pd.DataFrame(np.reshape(rows, (-1, len(_COLUMNS))), index, _COLUMNS)

    @property
    def probabilities(self) -> pd.Series:
        """The probability of each number of peaks. Zero means that no draw had that number."""
        return pd.Series(self.shares, name="probability").rename_axis("peaks")

    @property
    def count(self) -> int:
        """The most probable number of peaks."""
        return int(np.argmax(self.shares))

    def summary(self) -> Summary:
        """The probability of each number, the peaks, the goodness of fit and the priors."""
        fit = goodness(self.spectrum)
        said, alarms = judged({"spectrum": fit})
        seen = np.flatnonzero(self.shares)
        numbers = sorted({0, *range(max(seen[0] - 1, 0), len(self.shares))})
        peaks = [(str(i), *_cells(row)) for i, row in self.table.iterrows()]
        found = {0: "no peak", 1: "1 peak"}.get(self.count, f"{self.count} peaks")
        said.append(
            f"Most probably {found}: probability {self._probability(self.count)} "
            f"({self.draws} draws, seed {self.seed})."
        )
        return Summary(
            "\n".join(said),
            [
                Block(("peaks", "probability"), [(str(n), self._probability(n)) for n in numbers]),
                Block(("peak", "probability", *_QUANTITIES), peaks),
                Block(("variable", "prior"), list(self.priors.items())),
            ],
            [f"Data: {repr(self.spectrum.data).strip('<>')}."],
            self.table,
            {
                "count": self.count,
                "probabilities": {str(n): share for n, share in enumerate(self.shares)},
                "errors": {str(n): error for n, error in enumerate(self.errors)},
                "peaks": self.table.to_dict("records"),
                "goodness": fit,
                "priors": self.priors,
                "seed": self.seed,
            },
            alarms,
        )

    def _probability(self, count: int) -> str:
        # Draws are not independent, so one that was never seen may be commoner than one in all.
        bound = f"{30 / self.draws:.1g}"
        share, error = self.shares[count], self.errors[count]
        if 0 < share < 1:
            return measured(share, error)
        return f"above 1 - {bound}" if share else f"below {bound}"

    def plot(self, log: bool = False) -> "Figure":
        """The data with the average fit and its peaks, beside the probability of each number."""
        from bayeslogic.plots.searches import plot_peaks

        return plot_peaks(self.spectrum, self.table.position, self.probabilities, self.errors, log)

    def pack(self, groups: Groups) -> Record:
        groups["spectra/0/data"] = self.spectrum.data.to_dataset()
        groups["spectra/0/prediction"] = self.spectrum.prediction
        fields = {name: value for name, value in vars(self).items() if name != "spectrum"}
        return {"fields": fields | {"table": self.table.to_numpy().tolist()}}

    @classmethod
    def unpack(cls, record: Record, groups: Groups) -> "Peaks":
        fields, data = record["fields"], from_dataset(groups["spectra/0/data"])
        spectrum = StoredSpectrum(data, groups["spectra/0/prediction"])
        return cls(table=cls.table_of(fields.pop("table")), spectrum=spectrum, **fields)


def _cells(peak: pd.Series) -> list[str]:
    chance = "above 0.99" if peak["probability"] > 0.99 else f"{peak['probability']:.2f}"
    return [chance, *(measured(peak[name], peak[f"{name}_sd"]) for name in _QUANTITIES)]

"""What is believed after the data."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from bayeslogic.beliefs.fitted import choose_spectrum
from bayeslogic.beliefs.idata import to_idata
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.results.display import Summarised, Summary
from bayeslogic.results.file_format import pack_posterior, unpack_posterior
from bayeslogic.results.spectra import membership
from bayeslogic.results.storage import Groups, Record, Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Posterior(PosteriorBase, Summarised, Saveable):
    """What is believed after the data: the result of ``infer``.

    Wherever a method takes a name, one element of a vector will do too: ``"x[0]"``, or
    ``"x['label']"`` along a labelled dimension. Scalars come back as floats, others as arrays.

    Attributes
    ----------
    variables
        The shape, states and prior of each unknown and Deterministic, by name.
    method
        The engine that ran.
    seed
        The seed that reproduces the result.
    checks
        The engine's diagnostics, such as ``ess`` (the smallest) and ``r_hat`` (the largest).
    compression_error
        The error that compressing the events made in the log likelihood, in nats.
    log_z
        The natural log of the evidence, where the engine gives it on the way.
    """

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, sampler statistics and data, as ArviZ takes them."""
        return to_idata(self)

    def signal_probability(
        self, component: str | Sequence[str] | None = None, spectrum: str | None = None
    ) -> np.ndarray:
        """Each event's probability of belonging to the given components of a spectrum.

        Parameters
        ----------
        component
            One label or several; by default, all that do not contain "background".
        spectrum
            Its name, if the model has several.

        Returns
        -------
        ndarray
            One value for each event in the range, or for Counts, for an event in each bin.
        """
        return membership(choose_spectrum(self.spectra, spectrum), component)

    def summary(self, prob: float = 0.9) -> Summary:
        """The verdict, the estimates with ``prob`` intervals, the priors and the checks."""
        from bayeslogic.results.summary import summarise

        return summarise(self, prob)

    def plot(
        self,
        kind: str | None = None,
        *,
        names: str | Sequence[str] | None = None,
        spectrum: str | None = None,
        bins: int | None = None,
        log: bool = False,
    ) -> "Figure":
        """Draw the fitted spectra or periodic signals if there are any, or else the marginals.

        Parameters
        ----------
        kind
            "spectrum", "periods", "marginals", "joint", "trace", "update" (prior, likelihood and
            posterior), "updates" (the posterior after each batch of data) or "predictive" (what
            each hypothesis predicts, and the value measured).
        names
            The variables to show; by default, the unknowns.
        spectrum, bins, log
            For spectra: which one (by default all), the number of bins for Events, and whether
            the vertical axis is logarithmic.
        """
        from bayeslogic.plots import plot_posterior

        return plot_posterior(self, kind, names, spectrum, bins, log)

    def pack(self, groups: Groups, at: str = "") -> Record:
        return pack_posterior(self, groups, at)

    @classmethod
    def unpack(cls, record: Record, groups: Groups, at: str = "") -> Self:
        return cls(**unpack_posterior(record, groups, at))

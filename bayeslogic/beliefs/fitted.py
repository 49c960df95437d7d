"""What a result may ask of the model and the spectra that it came from."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from bayeslogic.results.posterior import Posterior


class Source(Protocol):
    """The model behind a live result. A loaded result has none."""

    @property
    def earlier(self) -> "Posterior | None":
        """The result that served as prior."""

    def prior_draws(self, n: int) -> Mapping[str, np.ndarray]:
        """Draws from the prior, of shape (n, *shape)."""

    def log_density(
        self, name: str, values: Mapping[str, np.ndarray], grid: np.ndarray
    ) -> np.ndarray:
        """Log density of a scalar free or observed variable on a grid, given its parents."""

    def log_likelihood(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The log likelihood at n points. ``values[name]`` has shape (n, *shape)."""


class FittedSpectrum(Protocol):
    """A spectrum's data, and what the posterior predicts for them."""

    @property
    def data(self) -> Any:
        """The Events, Counts or Measurements."""

    @property
    def goodness(self) -> Mapping[str, Any]:
        """The ``p_value``, ``deviance`` and ``dof``; in words, ``statistic``, ``empty_margins``."""

    @property
    def at_bound(self) -> Mapping[str, float]:
        """For each peak that is piled against an end of its window, that end, by label."""

    def predict(self, bins: int | None = None) -> xr.Dataset:
        """The prediction, for some hundreds of posterior draws.

        ============================ ========================= ==================================
        ``density``                  (sample, component, x)    events per unit x, or y
        ``lower``, ``upper``         (bin)                     edges; both x for Measurements
        ``observed``                 (bin)                     counts, or y
        ``sigma``                    (bin)                     Measurements only
        ``expected``                 (sample, bin)             the prediction of ``observed``
        ============================ ========================= ==================================

        Its attributes are ``kind`` ("events", "counts" or "measurements") and ``goodness``.
        """

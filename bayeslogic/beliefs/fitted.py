"""What a posterior may ask of the spectra that were fitted."""

from collections.abc import Mapping
from typing import Any, Protocol

import xarray as xr

from bayeslogic.errors import InputError, unknown_name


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


def choose_spectrum(spectra: Mapping[str, FittedSpectrum], name: str | None) -> FittedSpectrum:
    """The spectrum of that name, or the only one."""
    if not spectra:
        raise InputError("This needs a model with a Spectrum, and the result's model has none.")
    if name is None and len(spectra) > 1:
        raise InputError(f"There are several spectra. Give spectrum= one of: {', '.join(spectra)}.")
    if name is not None and name not in spectra:
        raise unknown_name("spectrum", name, spectra)
    return spectra[next(iter(spectra)) if name is None else name]

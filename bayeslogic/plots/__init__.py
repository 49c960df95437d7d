"""Figures of results. Importing this loads matplotlib, so it is imported only to draw."""

from collections.abc import Sequence

from bayeslogic import interrupts
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.errors import InputError, unknown_name

with interrupts.guarded():
    from matplotlib.figure import Figure

    from bayeslogic.plots.fitted_spectrum import plot_spectra
    from bayeslogic.plots.marginals import plot_joint, plot_marginals, plot_trace
    from bayeslogic.plots.periods import has_periods, plot_periods
    from bayeslogic.plots.predictive import plot_predictive
    from bayeslogic.plots.update import plot_update, plot_updates

_OF_VARIABLES = {
    "marginals": plot_marginals,
    "joint": plot_joint,
    "trace": plot_trace,
    "update": plot_update,
    "updates": plot_updates,
    "predictive": plot_predictive,
}


@interrupts.guarded()
def plot_posterior(
    posterior: PosteriorBase,
    kind: str | None,
    names: str | Sequence[str] | None,
    spectrum: str | None,
    bins: int | None,
    log: bool,
) -> Figure:
    """The figure of that kind: see ``Posterior.plot``."""
    if kind is None and names is None and has_periods(posterior):
        kind = "periods"
    if kind is None:
        kind = "spectrum" if posterior.spectra and names is None else "marginals"
    if kind not in ("spectrum", "periods", *_OF_VARIABLES):
        raise unknown_name("kind of plot", kind, ["spectrum", "periods", *_OF_VARIABLES])
    if kind == "spectrum":
        if names is not None:
            raise InputError("names= chooses variables; choose a spectrum with spectrum=.")
        return plot_spectra(posterior.spectra, spectrum, bins, log)
    if spectrum is not None or bins is not None or log:
        raise InputError(f"spectrum=, bins= and log= belong to plots of spectra, not to {kind!r}.")
    if kind == "periods":
        if names is not None:
            raise InputError("names= chooses variables, but a plot of periods shows every signal.")
        return plot_periods(posterior)
    return _OF_VARIABLES[kind](posterior, [names] if isinstance(names, str) else names)

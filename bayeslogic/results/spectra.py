"""What a fitted spectrum says: how good the fit is, and which events are signal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayeslogic.beliefs.fitted import FittedSpectrum
from bayeslogic.errors import InputError, unknown_name
from bayeslogic.spectrum.rounding import cells_of, histogram

REJECTED, DOUBTFUL = 0.001, 0.01


@dataclass(frozen=True)
class StoredSpectrum:
    """A fitted spectrum without its model, as a file holds it."""

    data: Any
    prediction: xr.Dataset
    at_bound: Mapping[str, float] = field(default_factory=dict)

    @property
    def goodness(self) -> Mapping[str, Any]:
        """The goodness of fit, as it was stored."""
        return self.prediction.attrs

    def predict(self, bins: int | None = None) -> xr.Dataset:
        """The stored prediction. Events can be binned anew, from the stored curves."""
        stored = self.prediction
        if bins is None or stored.attrs["kind"] != "events":
            return stored
        shown = histogram(self.data, bins)
        lower, upper, observed = shown.lower, shown.upper, shown.counts
        total = stored["density"].values.sum(axis=1)
        return stored.drop_dims("bin").assign(
            lower=("bin", lower),
            upper=("bin", upper),
            observed=("bin", observed),
            expected=(("sample", "bin"), _integrals(stored["x"].values, total, lower, upper)),
        )


def goodness(spectrum: FittedSpectrum) -> dict[str, Any]:
    """The goodness of fit, with its verdict: "adequate", "doubtful", "rejected" or "untested"."""
    fit = spectrum.goodness
    numbers = {name: float(fit[name]) for name in ("p_value", "deviance", "dof")}
    words = {name: str(fit[name]) for name in ("statistic", "empty_margins") if name in fit}
    p = numbers["p_value"]
    verdict = "rejected" if p < REJECTED else "adequate" if p >= DOUBTFUL else "doubtful"
    return {**numbers, **words, "verdict": "untested" if math.isnan(p) else verdict}


class GoodnessOfEach(Mapping[str, Mapping[str, Any]]):
    """The ``goodness`` of some spectra, by name, worked out only if it is asked for."""

    def __init__(self, spectra: Mapping[str, FittedSpectrum]) -> None:
        self._spectra = spectra

    def __getitem__(self, name: str) -> Mapping[str, Any]:
        return goodness(self._spectra[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._spectra)

    def __len__(self) -> int:
        return len(self._spectra)

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return dict, (dict(self),)


def judged(
    fits: Mapping[str, Mapping[str, Any]], model: str = "the model"
) -> tuple[list[str], list[str]]:
    """The lines with which a verdict begins, and those of them that are alarms."""
    lines, alarms = [], []
    for name, fit in fits.items():
        sentence = _goodness_in_words(name, fit, model)
        lines.append(sentence[0].upper() + sentence[1:])
        if fit["verdict"] in ("doubtful", "rejected"):
            alarms.append(lines[-1])
        if margins := fit.get("empty_margins"):
            lines.append(margins)
            alarms.append(margins)
    return lines, alarms


def best_judged(best: str, fits: Mapping[str, Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Odds only rank the models given, so the best one's goodness of fit comes before them."""
    even = "even " * any(fit["verdict"] in ("doubtful", "rejected") for fit in fits.values())
    return judged(fits, f"{even}the most probable model, {best!r},")


def at_bound_in_words(label: str, end: float) -> str:
    """The alarm for a peak that is piled against an end of its window."""
    return (
        f"The position of {label!r} is piled against {end:.7g}, the end of the window that its "
        "prior allows. The peak probably lies beyond, and then the numbers below are not its own. "
        "Move its rough position that way, or give it a wider interval."
    )


def called(name: str) -> str:
    """How a sentence refers to a spectrum."""
    return "the spectrum" if name == "spectrum" else f"the spectrum {name!r}"


def p_in_words(fit: Mapping[str, Any]) -> str:
    """The p-value of a goodness of fit, as far as it can be trusted."""
    if fit["verdict"] == "untested":
        return "no degrees of freedom"
    return f"p = {fit['p_value']:.2g}" if fit["p_value"] >= REJECTED else f"p < {REJECTED}"


def _goodness_in_words(name: str, fit: Mapping[str, Any], model: str) -> str:
    # A saved result may hold the deviance alone.
    deviance = f"deviance {fit['deviance']:.1f} for {fit['dof']:.0f} degrees of freedom"
    subject = f"{called(name)} ({p_in_words(fit)}; {fit.get('statistic', deviance)})"
    return {
        "adequate": f"{model} describes {subject}.",
        "doubtful": f"{model} may not describe {subject}: the fit is doubtful. See its pulls.",
        "rejected": f"{model} does not describe {subject}. The numbers below assume that it does: "
        "see the pulls of the fit, and try other shapes.",
        "untested": f"{model} cannot be tested on {called(name)}: the data are too few to leave "
        "degrees of freedom. Check the range, or fix some parameters.",
    }[fit["verdict"]]


def membership(spectrum: FittedSpectrum, component: str | Sequence[str] | None) -> np.ndarray:
    """The posterior mean of the components' share, at each event or in each bin."""
    prediction = spectrum.predict()
    kind, x = prediction.attrs["kind"], prediction["x"].values
    if kind == "measurements":
        raise InputError("Only Events and Counts are made of events; these data are Measurements.")
    chosen = _chosen([str(label) for label in prediction["component"].values], component)
    density = prediction["density"].values
    part, total = density.sum(axis=1, where=chosen[:, None]), density.sum(axis=1)
    cells = cells_of(spectrum.data) if prediction.attrs.get("digitised") else None
    if cells or kind == "counts":
        edges = cells.bounds if cells else (prediction["lower"].values, prediction["upper"].values)
        part, total = _integrals(x, part, *edges), _integrals(x, total, *edges)
    share = np.divide(part, total, out=np.zeros_like(part), where=total > 0).mean(axis=0)
    if np.any((share < -1e-6) | (share > 1 + 1e-6)):
        raise InputError(
            "A component is negative, so its share of the events is not a probability. "
            "Give the yields priors that keep them positive."
        )
    share = share.clip(0, 1)
    if kind == "counts":
        return share
    return np.interp(spectrum.data.values, cells.values if cells else x, share)


def _chosen(labels: list[str], component: str | Sequence[str] | None) -> np.ndarray:
    if component is None:
        is_signal = np.array(["background" not in label.lower() for label in labels])
        if is_signal.all() and len(labels) > 1:
            raise InputError(
                "No component's label says 'background', so it is unclear which are signal. "
                f"Give component= one or more of: {', '.join(labels)}."
            )
        return is_signal
    wanted = [component] if isinstance(component, str) else list(component)
    for label in wanted:
        if label not in labels:
            raise unknown_name("component", label, labels)
    return np.isin(labels, wanted)


def _integrals(
    x: np.ndarray, curves: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """The integral of each piecewise linear curve over each bin."""
    knots = np.union1d(x, [lower, upper])
    heights = np.array([np.interp(knots, x, curve) for curve in curves])
    areas = np.pad((heights[:, 1:] + heights[:, :-1]) / 2 * np.diff(knots), [(0, 0), (0, 1)])
    # Summed bin by bin, since differences of a running sum would lose the faint bins.
    bounds = np.searchsorted(knots, np.column_stack([lower, upper]).ravel())
    return np.add.reduceat(areas, bounds, axis=1)[:, ::2]

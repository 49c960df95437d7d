"""A fitted spectrum: data, components, credible band and pulls."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayeslogic.beliefs.fitted import FittedSpectrum, choose_spectrum
from bayeslogic.errors import InputError
from bayeslogic.plots.canvas import BLUE, COLOURS, GREY, literal, new_figure

_MOST_ERROR_BARS = 300
_MOST_BINS = 100_000
_MOST_IN_LEGEND = 6
_ONE_SIGMA_TAIL = special.ndtr(-1)


def plot_spectra(
    spectra: Mapping[str, FittedSpectrum], name: str | None, bins: int | None, log: bool
) -> Figure:
    """The named spectrum, or all of them one above the other."""
    if bins is not None and not (isinstance(bins, Integral) and 0 < bins <= _MOST_BINS):
        raise InputError(f"bins is a whole number from 1 to {_MOST_BINS:,}, but it is {bins!r}.")
    chosen = spectra if name is None and spectra else {str(name): choose_spectrum(spectra, name)}
    predictions = {title: spectrum.predict(bins) for title, spectrum in chosen.items()}
    is_dense = any(each.sizes["bin"] > _MOST_ERROR_BARS for each in predictions.values())
    figure = new_figure(10 if is_dense else 7, 5 * len(chosen))
    rows = figure.add_gridspec(len(chosen), 1)
    for row, (title, prediction) in enumerate(predictions.items()):
        pair = rows[row].subgridspec(2, 1, height_ratios=(3.5, 1), hspace=0)
        top = figure.add_subplot(pair[0])
        bottom = figure.add_subplot(pair[1], sharex=top)
        draw_spectrum(top, bottom, chosen[title].data, prediction, log)
        if len(spectra) > 1:
            top.set_title(literal(title), loc="right")
    return figure


def pulls(prediction: xr.Dataset) -> np.ndarray:
    """Residuals in standard deviations. For counts, the signed root of the Poisson deviance."""
    observed, expected = prediction["observed"].values, prediction["expected"].values.mean(axis=0)
    if prediction.attrs["kind"] == "measurements":
        return (observed - expected) / prediction["sigma"].values
    deviance = 2 * special.kl_div(observed, expected).clip(0)
    return np.sign(observed - expected) * np.sqrt(deviance)


def draw_spectrum(top: Axes, bottom: Axes, data: Any, prediction: xr.Dataset, log: bool) -> None:
    """The data and the fit on ``top``, and the pulls on ``bottom``."""
    lower, upper = prediction["lower"].values, prediction["upper"].values
    centres = (lower + upper) / 2
    scale, y_label = vertical_scale(data, prediction)
    y, errors = data_points(prediction, scale)
    handles = [_draw_data(top, centres, y, errors), *_draw_model(top, prediction, scale)]
    top.legend(*zip(*handles, strict=True), frameon=False, fontsize="small", loc="upper right")
    _set_heights(top, prediction, y, errors, log)
    top.set(ylabel=literal(y_label), xlim=(min(data.range[0], lower[0]), data.range[1]))
    top.tick_params(labelbottom=False)
    _draw_pulls(bottom, centres, upper - lower, pulls(prediction))
    unit = f" ({data.unit})" if data.unit else ""
    bottom.set_xlabel(literal((data.label or "x") + unit))
    for axes in (top, bottom):
        axes.minorticks_on()
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.tick_params(which="both", direction="in", top=True, right=True)
        for start, end in zip(data.intervals[:-1, 1], data.intervals[1:, 0], strict=True):
            axes.axvspan(start, end, color=GREY, alpha=0.15, linewidth=0)


def vertical_scale(data: Any, prediction: xr.Dataset) -> tuple[float, str]:
    """The width of x to which heights refer, and the axis label that says so."""
    kind = prediction.attrs["kind"]
    if kind == "measurements":
        return 1.0, data.y_label or "y"
    widths = (prediction["upper"] - prediction["lower"]).values
    # Bins that a calibration or rounded data make a little uneven are scaled to their mean width.
    if np.ptp(widths) > 0.2 * widths.mean():
        return 1.0, f"{kind.capitalize()} / {data.unit or 'unit of ' + (data.label or 'x')}"
    width = float(widths.mean())
    per = f"{width:.3g} {data.unit}" if data.unit else f"bin of width {width:.3g}"
    return width, f"{kind.capitalize()} / {per}"


def data_points(prediction: xr.Dataset, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Heights, and the lengths of their error bars below and above."""
    observed = prediction["observed"].values.astype(float)
    if prediction.attrs["kind"] == "measurements":
        return observed, np.tile(prediction["sigma"].values, (2, 1))
    # Garwood's central 68% interval, which unlike the square root is right for few counts.
    counts, bins = np.unique(observed, return_inverse=True)
    low = np.where(counts > 0, special.gammaincinv(counts.clip(1), _ONE_SIGMA_TAIL), 0)[bins]
    high = special.gammainccinv(counts + 1, _ONE_SIGMA_TAIL)[bins]
    factor = scale / (prediction["upper"] - prediction["lower"]).values
    return observed * factor, np.array([observed - low, high - observed]) * factor


def _draw_data(axes: Axes, x: np.ndarray, y: np.ndarray, errors: np.ndarray) -> tuple[Any, str]:
    if x.size > _MOST_ERROR_BARS:
        size = 2.5 if x.size < 2000 else 1.2
        return axes.plot(x, y, ".", color="0.25", ms=size, mew=0.4, zorder=1.5)[0], "data"
    return axes.errorbar(x, y, errors, fmt="o", color="black", ms=2.8, lw=0.8, zorder=4), "data"


def _draw_model(axes: Axes, prediction: xr.Dataset, scale: float) -> list[tuple[Any, str]]:
    x, density = prediction["x"].values, prediction["density"].values
    total = density.sum(axis=1) * scale
    width = 1.0 if prediction.sizes["bin"] > _MOST_ERROR_BARS else 1.6
    band = axes.fill_between(
        x, *np.quantile(total, [0.05, 0.95], axis=0), color=BLUE, alpha=0.3, linewidth=0
    )
    (line,) = axes.plot(x, total.mean(axis=0), color=BLUE, lw=width, zorder=3)
    handles: list[tuple[Any, str]] = [((band, line), "fit, 90% credible band")]
    labels = prediction["component"].values
    if labels.size == 1:
        return handles
    is_crowded = labels.size > _MOST_IN_LEGEND
    styles = [(shade, dash) for dash in ("--", ":") for shade in COLOURS[1:]]
    for i, (label, curve) in enumerate(zip(labels, density.mean(axis=0) * scale, strict=True)):
        shade, dash = styles[0 if is_crowded else i]
        (line,) = axes.plot(x, curve, color=shade, linestyle=dash, lw=0.75 * width)
        if not is_crowded:
            handles.append((line, literal(label)))
    return handles + [(line, f"{labels.size} components")] * is_crowded


def _set_heights(
    axes: Axes, prediction: xr.Dataset, y: np.ndarray, errors: np.ndarray, log: bool
) -> None:
    """Limits that show the data, with room above those that would lie under the legend."""
    bottom, peak = axes.get_ylim()[0], axes.dataLim.ymax
    x = prediction["upper"].values
    under_legend = (y + errors[1])[x >= x[-1] - 0.36 * np.ptp(x)].max()
    free = 0.94 - 0.06 * len(axes.get_legend().get_texts())  # type: ignore[union-attr]
    if log:
        axes.set_yscale("log")
        positive = y[y > 0] if (y > 0).any() else errors[1]
        bottom = positive.min() / 3
        bottom, peak, under_legend = np.log([bottom, peak, under_legend]).clip(min=np.log(bottom))
    elif prediction.attrs["kind"] != "measurements":
        bottom = min(0, axes.dataLim.ymin)
    top = bottom + max(1.06 * (peak - bottom), (under_legend - bottom) / free)
    axes.set_ylim(*(np.exp([bottom, top]) if log else (bottom, top)))


def _draw_pulls(axes: Axes, x: np.ndarray, widths: np.ndarray, values: np.ndarray) -> None:
    reach = max(3.5, 1.15 * np.abs(values[np.isfinite(values)]).max(initial=0))
    values = values.clip(-reach, reach)
    axes.axhspan(-2, 2, color=BLUE, alpha=0.1, linewidth=0)
    axes.axhline(0, color=BLUE, lw=0.8)
    if x.size > _MOST_ERROR_BARS or not widths.any():
        axes.plot(x, values, ".", color="0.25", ms=np.clip(60 / np.sqrt(x.size), 1, 5), mew=0.3)
    else:
        axes.bar(x, values, widths, color="0.4", linewidth=0)
    axes.set(ylabel="Pull", ylim=(-reach, reach))
    axes.locator_params(axis="y", nbins=4, steps=[1, 2, 4, 5, 10])

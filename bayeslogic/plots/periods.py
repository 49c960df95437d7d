"""For each signal of ``models.periodic_signal``: its period's posterior, and the folded data."""

import itertools

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.digits import measured
from bayeslogic.errors import InputError
from bayeslogic.plots.canvas import BLUE, GREY, ORANGE, colour, literal, new_figure, whole_ticks
from bayeslogic.waves import PARAMETERS, TREND, of_instrument, wave

_BINS = 150
_MOST_CURVES = 400
_MOST_ERROR_BARS = 300

type _Values = dict[str, np.ndarray]


def has_periods(posterior: PosteriorBase) -> bool:
    return "period_range" in posterior.constants and "signal1_period" in posterior.variables


def plot_periods(posterior: PosteriorBase) -> Figure:
    """A row for each signal: all its periods, their most probable peak, and the data folded."""
    if not has_periods(posterior):
        raise InputError(
            "A plot of periods needs the posterior of models.periodic_signal, with a signal or "
            "more. Use plot('marginals')."
        )
    fit = _Fit(posterior)
    figure = new_figure(11.5, 3.2 * len(fit.signals))
    rows = figure.subplots(len(fit.signals), 3, squeeze=False, width_ratios=(3, 2, 3.5))
    for i, (whole, close, folded) in enumerate(rows):
        periods = fit.signals[i]["period"][:, 0]
        in_peak = _main_peak(periods, np.ptp(fit.elapsed))
        _draw_all_periods(whole, periods, in_peak, posterior.constants["period_range"])
        whole.set_title(f"Signal {i + 1}", fontsize="medium")
        _draw_peak(close, periods[in_peak], in_peak.mean())
        _draw_folded(folded, fit, i, np.flatnonzero(in_peak))
        for axes in (whole, close):
            axes.set_xlabel(literal(f"period ({fit.unit})" if fit.unit else "period"))
    return figure


class _Fit:
    """The data, and each parameter's draws as a column."""

    def __init__(self, posterior: PosteriorBase) -> None:
        constants, described = posterior.constants, posterior.data_variables
        self._draws = {
            name: posterior.draws(name)[:, None]
            for name, variable in posterior.variables.items()
            if not variable.shape
        }
        self.y, self._sigma = posterior.observed["y"], constants["sigma"]
        self.elapsed = constants["time"] - self._draws["epoch"][0]
        self.unit, self.y_label = described["unit_and_y_label"].coords["label"]
        self.instruments = described["instrument_points"].coords["instrument"]
        self.instrument = np.arange(len(self.instruments)).repeat(constants["instrument_points"])
        self.signals = list(itertools.takewhile(bool, map(self._signal, itertools.count(1))))

    def _signal(self, number: int) -> _Values:
        names = {role: f"signal{number}_{role}" for role in PARAMETERS["orbit"]}
        return {role: self._draws[name] for role, name in names.items() if name in self._draws}

    def _at_points(self, rows: np.ndarray, *parameters: str) -> np.ndarray:
        names = [of_instrument(each, name) for name in self.instruments for each in parameters]
        values = [self._draws[name][rows].mean() for name in names if name in self._draws]
        return np.array(values)[self.instrument]

    def errors(self, rows: np.ndarray) -> np.ndarray:
        return np.hypot(self._sigma, self._at_points(rows, "jitter", "noise"))

    def curves(self, signal: int, rows: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        return wave(elapsed, {role: each[rows] for role, each in self.signals[signal].items()})

    def isolated(self, signal: int, rows: np.ndarray) -> np.ndarray:
        """The data, less the mean of everything but one signal."""
        rest = self.y - self._at_points(rows, "offset")
        for power, name in enumerate(TREND, 1):
            if name in self._draws:
                rest -= self._draws[name][rows].mean() * self.elapsed**power
        for other in set(range(len(self.signals))) - {signal}:
            rest -= self.curves(other, rows, self.elapsed).mean(0)
        return rest


def _main_peak(periods: np.ndarray, span: float) -> np.ndarray:
    """Which draws lie in the fullest interval of frequency as wide as a periodogram's peak."""
    cycles = np.sort(span / periods)
    ends = np.searchsorted(cycles, cycles + 1)
    first = np.argmax(ends - np.arange(len(cycles)))
    return abs(span / periods - np.median(cycles[first : ends[first]])) <= 0.5


def _draw_all_periods(
    axes: Axes, periods: np.ndarray, in_peak: np.ndarray, ends: np.ndarray
) -> None:
    """Probability in bins, not density, so that a needle and a broad hump compare fairly."""
    low, high = min(ends[0], periods.min()), max(ends[1], periods.max())
    edges, least = np.geomspace(low, high, _BINS + 1), 0.5 / len(periods)
    for shown, shade in [(periods, BLUE), (periods[in_peak], ORANGE)]:
        shares = np.histogram(shown, edges)[0] / len(periods)
        axes.stairs(np.maximum(shares, least), edges, baseline=least, fill=True, color=shade)
    axes.set(xscale="log", yscale="log", ylim=(least, 1.5), ylabel="probability in a bin")
    if high < 5 * low:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
    elif high < 200 * low:
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.10g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def _draw_peak(axes: Axes, periods: np.ndarray, share: float) -> None:
    if np.ptp(periods):
        axes.hist(periods, 40, color=ORANGE, histtype="stepfilled")
        title = f"{measured(periods.mean(), periods.std())}\nprobability {share:.2f}"
    else:
        axes.axvline(periods[0], color=ORANGE)
        title = f"{periods[0]:.10g}"
    axes.set_title(title, fontsize="medium")
    axes.set_yticks([])
    whole_ticks(axes, 3)


def _draw_folded(axes: Axes, fit: _Fit, signal: int, rows: np.ndarray) -> None:
    rows = rows[:: 1 + len(rows) // _MOST_CURVES]
    period = np.median(fit.signals[signal]["period"][rows])
    phases, grid = (fit.elapsed / period + 0.5) % 1 - 0.5, np.linspace(-0.5, 0.5, 401)
    curves = fit.curves(signal, rows, grid * period)
    low, middle, high = np.quantile(curves, [0.05, 0.5, 0.95], axis=0)
    axes.fill_between(grid, low, high, color=ORANGE, alpha=0.35, linewidth=0, zorder=3)
    axes.plot(grid, middle, color=ORANGE, zorder=3)
    y, errors = fit.isolated(signal, rows), fit.errors(rows)
    is_dense, are_several = len(y) > _MOST_ERROR_BARS, len(fit.instruments) > 1
    for i, name in enumerate(fit.instruments):
        own, shade = fit.instrument == i, colour(i + (i > 0)) if are_several else "0.15"
        x, bars, size = phases[own], None if is_dense else errors[own], 1.5 if is_dense else 3
        axes.errorbar(x, y[own], bars, fmt="o", color=shade, ms=size, lw=0.7, label=literal(name))
    if are_several:
        axes.legend(frameon=False, fontsize="small")
    axes.axhline(0, color=GREY, linewidth=0.5, zorder=0)
    axes.set(xlim=(-0.5, 0.5), xlabel="cycles from the epoch", ylabel=literal(fit.y_label))
    axes.set_title("Folded at that peak, with the 90% band", fontsize="medium")

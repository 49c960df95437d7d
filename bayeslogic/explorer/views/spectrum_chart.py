"""The explorer's picture of a spectrum: data, components, credible band, pulls and peak marks."""

import numpy as np
import xarray as xr

from bayeslogic.data import Counts, Events
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.views.chart import AXIS, BAND, BLUE, GRID, INK, Spec, curve, packed, plain
from bayeslogic.plots.canvas import COLOURS
from bayeslogic.plots.fitted_spectrum import data_points, pulls, vertical_scale
from bayeslogic.spectrum.rounding import histogram
from bayeslogic.spectrum.spectrum import SpectrumData

_MOST_ERROR_BARS = 300
_MOST_COMPONENTS = 6
_COLUMNS = 1500
_MARK = "#E69F00"


def unfitted(data: SpectrumData) -> xr.Dataset:
    """The data alone, laid out as in a prediction."""
    kind = type(data).__name__.lower()
    if isinstance(data, Events):
        data = histogram(data, int(min(2.5 * len(data) ** (1 / 3) + 10, 300)))
    if isinstance(data, Counts):
        columns = {"lower": data.lower, "upper": data.upper, "observed": data.counts}
    else:
        sigma = np.zeros(len(data)) if data.sigma is None else data.sigma
        columns = {"lower": data.x, "upper": data.x, "observed": data.y, "sigma": sigma}
    return xr.Dataset({k: ("bin", v) for k, v in columns.items()}, attrs={"kind": kind})


def figure(
    settings: Settings, prediction: xr.Dataset, fit: str, log: bool
) -> tuple[list[Spec], Spec]:
    """Traces and layout. ``fit`` names the curve: "fit", "preview" or "out of date"."""
    data = settings.sketch
    # A preview may have merged the bins, but the picture must hold still.
    points = unfitted(data) if isinstance(settings.selection.whole, Counts) else prediction
    scale, y_label = vertical_scale(data, points)
    y, errors = data_points(points, scale)
    traces = [_data(_centres(points), y, errors)]
    if "density" in prediction:
        model = [*_model(prediction, scale, fit), _pulls(_centres(prediction), pulls(prediction))]
        traces += [each | {"opacity": 0.3 if fit == "out of date" else 1} for each in model]
    else:
        traces.append(_pulls(y[:0], y[:0]))
    x_label = (data.label or "x") + (f" ({data.unit})" if data.unit else "")
    heights = _heights(y, errors, log, isinstance(data, Events | Counts))
    return traces, {
        "height": 420,
        "dragmode": "zoom",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
        | {"traceorder": "normal", "itemclick": False, "itemdoubleclick": False},
        "xaxis": _axis(x_label, range=list(data.range), anchor="y2", fixedrange=False),
        "yaxis": _axis(y_label, domain=[0.24, 1], **heights),
        "yaxis2": _axis("Pull", domain=[0, 0.2], autorangeoptions={"include": [-3.5, 3.5]}),
        **_marks(settings),
    }


def _centres(bins: xr.Dataset) -> np.ndarray:
    return (bins["lower"].values + bins["upper"].values) / 2


def _axis(title: str, **options: object) -> Spec:
    return AXIS | {"title": {"text": plain(title), "standoff": 8}, **options}


def _heights(y: np.ndarray, errors: np.ndarray, log: bool, from_zero: bool) -> Spec:
    """Limits set by the data alone, so that the picture holds still while the fit changes."""
    low, high = (y - errors[0]).min(), (y + errors[1]).max()
    if log and high > 0:
        low, high = np.log10([y[y > 0].min(initial=high) / 3, high])
        ends = [float(low), float(high + 0.12 * (high - low))]
        ticks = {"dtick": "D2", "tickformat": ".6~g"} if high - low < 3 else {"dtick": 1}
        return {"type": "log", "range": ends, **ticks}
    bottom = 0 if from_zero else low - 0.05 * (high - low)
    return {"type": "linear", "range": [float(bottom), float(high + 0.14 * (high - bottom))]}


def _outline(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of far more points than pixels, the lowest and highest of each run: the same picture."""
    length = -(-len(x) // _COLUMNS)
    runs = np.pad(y, (0, -len(y) % length), mode="edge").reshape(-1, length)
    extremes = np.stack([runs.argmin(axis=1), runs.argmax(axis=1)])
    kept = np.unique(np.arange(0, len(y), length) + extremes).astype(int)
    return x[kept], y[kept]


def _data(x: np.ndarray, y: np.ndarray, errors: np.ndarray) -> Spec:
    if len(x) > _MOST_ERROR_BARS:
        return curve(*_outline(x, y), name="data", line={"color": INK, "width": 1, "shape": "hvh"})
    below, above = map(packed, errors)
    bars = {"array": above, "arrayminus": below, "width": 0, "thickness": 1, "color": INK}
    return curve(x, y, name="data", mode="markers", marker={"color": INK, "size": 5}, error_y=bars)


def _model(prediction: xr.Dataset, scale: float, name: str) -> list[Spec]:
    x, density = prediction["x"].values, prediction["density"].values
    total = density.sum(axis=1) * scale
    low, high = np.quantile(total, [0.05, 0.95], axis=0)
    line = {"color": BLUE, "width": 2, "dash": "solid" if name == "fit" else "dot"}
    traces = [
        curve(x, low, line={"width": 0}, showlegend=False),
        curve(x, high, line={"width": 0}, fill="tonexty", fillcolor=BAND, name="90% band"),
        curve(x, total.mean(axis=0), line=line, name=name),
    ]
    parts = dict(zip(prediction["component"].values, density.mean(axis=0) * scale, strict=True))
    if len(parts) == 1:
        return traces
    # Among many peaks, each is told by its mark.
    shown = [label for label in parts if label == "background" or len(parts) <= _MOST_COMPONENTS]
    shades = {label: COLOURS[1 + i % 5] for i, label in enumerate(sorted(shown))}
    return traces + [
        curve(x, parts[k], name=plain(k), line={"color": shades[k], "width": 1.5, "dash": "dash"})
        for k in shown
    ]


def _pulls(x: np.ndarray, values: np.ndarray) -> Spec:
    style: Spec = {"yaxis": "y2", "showlegend": False}
    if len(x) > _MOST_ERROR_BARS:
        return curve(*_outline(x, values), line={"color": INK, "width": 1}, **style)
    return {"type": "bar", "x": packed(x), "y": packed(values), "marker": {"color": INK}, **style}


def _marks(settings: Settings) -> Spec:
    """Each peak's mark and window, the gaps in the range, and the band of ordinary pulls."""
    choice, data = settings.choice, settings.sketch
    box = {"type": "rect", "line": {"width": 0}, "layer": "below", "fillcolor": GRID}
    shapes = [box | {"xref": "paper", "x0": 0, "x1": 1, "yref": "y2", "y0": -2, "y1": 2}]
    for start, end in data.intervals.ravel()[1:-1].reshape(-1, 2).tolist():
        shapes.append(box | {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1})
    labels = []
    for i, (low, high) in enumerate(choice.windows(data.range)):
        x, inset = choice.peaks[i].centre, 0.01 * (high - low)
        window = {"x0": low + inset, "x1": high - inset, "y0": 0.99, "y1": 1, "fillcolor": _MARK}
        mark = {"x0": x, "x1": x, "y0": 0.24, "y1": 1, "type": "line"}
        mark["line"] = {"color": _MARK, "width": 1, "dash": "dot"}
        drawn = [mark] if "position" in choice.peaks[i].priors else [window, mark]
        shapes += [box | each | {"yref": "paper"} for each in drawn]
        text = f"peak{i + 1}" if len(choice.peaks) < _MOST_COMPONENTS else str(i + 1)
        place = {"x": x, "xanchor": "left", "y": 0.985, "yref": "paper", "yanchor": "top"}
        labels.append({"text": text, "showarrow": False, **place})
    return {"shapes": shapes, "annotations": labels}

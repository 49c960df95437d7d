"""The controls of the spectrum explorer."""

import re
from functools import partial
from typing import Any

import ipywidgets as w
import xarray as xr

from bayeslogic.errors import InputError
from bayeslogic.explorer.choice import Where
from bayeslogic.explorer.priors import FAMILIES, FORMS
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.spectrum import SpectrumState
from bayeslogic.explorer.state import Shown, Snapshot
from bayeslogic.explorer.views import spectrum_chart, words
from bayeslogic.explorer.views.frame import FULL_LABEL, Explorer, row
from bayeslogic.models.spectral_fit import BACKGROUNDS, SHAPES
from bayeslogic.spectrum.spectrum import SpectrumData

_HELP = (
    "Drag across the plot to choose the range. Click to add a peak, and click its mark to remove "
    "it. Its bar shows where it may lie."
)


class SpectrumExplorer(Explorer):
    """The widget of ``explore(data)``."""

    def __init__(self, state: SpectrumState) -> None:
        super().__init__(state)
        self._drawn: tuple[object, ...] = ()
        self._picture: tuple[SpectrumData, xr.Dataset] | None = None
        self._odds, self._pins = w.HTML(), w.HTML()
        # Widgets live until they are closed, so each parameter's box is made once.
        self._prior_boxes: dict[str, w.Text] = {}
        self._priors = w.VBox()
        self._chart.on_msg(lambda _, message, __: self._attempt(partial(self._mouse, message)))
        controls = self._model_row(), self._place_row(), w.HTML(words.hint(_HELP))
        results = self._chart, self._refusal, self._status, self._odds, self._tabs()
        self._start([*controls, *results])

    def _model_row(self) -> w.HBox:
        looks = {"style": FULL_LABEL, "layout": {"width": "auto", "margin": "2px 16px 2px 2px"}}
        self._shape = w.Dropdown(options=list(SHAPES), description="Peak shape", **looks)
        self._background = w.Dropdown(options=BACKGROUNDS, description="Background", **looks)
        self._log = w.Checkbox(description="Log axis", indent=False, **looks)
        self._on_change(self._shape, self.state.set_shape)
        self._on_change(self._background, self.state.set_background)
        self._on_change(self._log, lambda _: self._refresh(self.state.snapshot))
        pin = self._button("Pin this fit", self._pin, "Keep this model, to compare it with others")
        return row(self._shape, self._background, self._log, pin)

    def _place_row(self) -> w.HBox:
        looks = {"style": FULL_LABEL, "continuous_update": False}
        self._range = w.Text(description="Range", layout={"width": "17em"}, **looks)
        self._peaks = w.Text(description="Peaks", placeholder="x, or low:high, ...", **looks)
        self._peaks.layout.margin = "2px 2px 2px 16px"
        self._on_change(self._range, self._typed_range)
        self._on_change(self._peaks, lambda text: self.state.set_peaks(_places(text)))
        wider = self._button("Wider", self.state.widen, "Three times the range")
        whole = self._button("Whole", partial(self.state.set_range, None), "All of the data")
        return row(self._range, wider, whole, self._peaks)

    def _tabs(self) -> w.Tab:
        how = f"Type {FORMS}. Empty the box for the default. Families: {', '.join(FAMILIES)}."
        self._pin_name = name = w.Dropdown(layout={"width": "auto"})
        self._pin_row = row(
            name,
            self._button("Go back to it", lambda: self.state.restore(name.value), "And its range"),
            self._button("Unpin", lambda: self.state.unpin(name.value), "Forget it"),
        )
        pages = {
            "Parameters": self._table,
            "Priors": w.VBox([w.HTML(words.hint(how)), self._priors]),
            "Pinned fits": w.VBox([self._pins, self._pin_row]),
            "Code": self._code,
        }
        self._pages = w.Tab(list(pages.values()), titles=list(pages))
        return self._pages

    def _mouse(self, message: dict[str, Any]) -> None:
        if "click" in message:
            self.state.toggle_peak(self.state.rounded(message["click"]))
            return
        try:
            self.state.set_range(tuple(map(self.state.rounded, message["range"])))
        finally:
            # The range may have been refused, or cut back to what it was.
            self._chart.undo_zoom()

    def _typed_range(self, text: str) -> None:
        self.state.set_range(tuple(_places(text.replace(":", " "))) or None)

    def _pin(self) -> None:
        self.state.pin()
        self._pages.selected_index = self._pages.titles.index("Pinned fits")

    def _show_results(self, snapshot: Snapshot[Settings], shown: Shown | None) -> None:
        if shown:
            for name in set(snapshot.settings.parameters) - set(snapshot.settings.choice.priors):
                default = shown.posterior.variables[name].prior
                self._prior_boxes[name].placeholder = default or "default"
        self._draw(snapshot, shown)
        self._odds.value, self._pins.value = words.odds(snapshot), words.pins(snapshot)

    def _show_controls(self, settings: Settings) -> None:
        choice = settings.choice
        self._shape.value, self._background.value = choice.shape, choice.background
        ends = settings.selection.range or map(self.state.rounded, settings.sketch.range)
        self._range.value = ", ".join(f"{end:z.12g}" for end in ends)
        self._peaks.value = ", ".join(map(str, choice.peaks))
        self._priors.children = [self._prior_box(name) for name in settings.parameters]
        for name in settings.parameters:
            box = self._prior_boxes[name]
            box.value, box.placeholder = str(choice.priors.get(name, "")), "default"
        if self._pin_name.options != tuple(settings.pins):
            self._pin_name.options = tuple(settings.pins)
            self._pin_name.value = next(reversed(self._pin_name.options), None)
        self._pin_row.layout.display = None if settings.pins else "none"

    def _prior_box(self, name: str) -> w.Text:
        if name not in self._prior_boxes:
            looks = {"style": {"description_width": "11em"}, "layout": {"width": "98%"}}
            box = w.Text(description=name, continuous_update=False, **looks)
            self._on_change(box, lambda text: self.state.set_prior(name, text.strip() or None))
            self._prior_boxes[name] = box
        return self._prior_boxes[name]

    def _draw(self, snapshot: Snapshot[Settings], shown: Shown | None) -> None:
        data, curve = snapshot.settings.sketch, "out of date"
        if shown:
            [spectrum] = shown.posterior.spectra.values()
            self._picture = data, spectrum.predict()
            curve = "fit" if snapshot.fit else "preview"
        elif self._needs_bare_data(snapshot):
            self._picture = data, spectrum_chart.unfitted(data)
        assert self._picture is not None
        wanted = snapshot.settings, self._picture[1], curve, self._log.value
        if [*map(id, wanted)] != [*map(id, self._drawn)]:
            self._drawn = wanted
            self._chart.draw(*spectrum_chart.figure(*wanted))

    def _needs_bare_data(self, snapshot: Snapshot[Settings]) -> bool:
        if self._picture is None:
            return True
        data, (drawn, prediction) = snapshot.settings.sketch, self._picture
        return drawn is not data or (
            isinstance(snapshot.fit, Exception) and "density" in prediction
        )


def _places(text: str) -> list[Where]:
    """Numbers and ``low:high`` intervals, between commas or spaces."""
    items = re.split(r"[,;]\s+|[;\s]+", re.sub(r"\s*:\s*", ":", text.strip(", ")))
    try:
        places = [tuple(map(float, item.split(":"))) for item in items if item]
    except ValueError:
        raise InputError(
            f"Write numbers with a decimal point and a space between them, such as '3.1, 3.7' or "
            f"'3.0:3.2', not {text!r}."
        ) from None
    return [place[0] if len(place) == 1 else place for place in places]  # type: ignore[misc]

"""The controls of the spectrum explorer."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import xarray as xr

from bayeslogic.errors import InputError, ModelError
from bayeslogic.explorer.peak import Where, in_full
from bayeslogic.explorer.priors import FAMILIES, FORMS
from bayeslogic.explorer.settings import Settings
from bayeslogic.explorer.spectrum_state import SpectrumState
from bayeslogic.explorer.state import Shown, Snapshot
from bayeslogic.explorer.views import controls, spectrum_chart, words
from bayeslogic.explorer.views.chart import Spec, styled
from bayeslogic.explorer.views.controls import box, button, group, labelled, menu, row
from bayeslogic.explorer.views.frame import Explorer
from bayeslogic.models.spectral_fit import BACKGROUNDS, SHAPES
from bayeslogic.spectrum.spectrum import SpectrumData

_PINS = "Pinned fits"
_HELP = (
    "Drag across the plot to choose the range. Click to add a peak, and click its mark to remove "
    "it. Its bar shows where it may lie."
)


class _Trial(NamedTuple):
    """A prior that was typed, and whose fit has yet to arrive."""

    name: str
    settings: Settings
    before: Snapshot[Settings]


class SpectrumExplorer(Explorer):
    """The widget of ``explore(data)``."""

    def __init__(self, state: SpectrumState) -> None:
        self._drawn: tuple[object, ...] = ()
        self._picture: tuple[SpectrumData, xr.Dataset] | None = None
        self._is_log = False
        self._trial: _Trial | None = None
        super().__init__(state)

    def _act(self, action: str, name: str, value: Any) -> None:
        state = self.state
        actions = {
            "shape": lambda: state.set_shape(value),
            "background": lambda: state.set_background(value),
            "log": lambda: setattr(self, "_is_log", value),
            "range": lambda: self._set_range(_places(value.replace(":", " ")), self._typed_ends),
            "drag": lambda: self._set_range(self._rounded(value), self._drawn_ends),
            "wider": state.widen,
            "whole": lambda: state.set_range(None),
            "peaks": lambda: state.set_peaks(_places(value)),
            "click": lambda: state.toggle_peak(state.rounded(value)),
            "prior": lambda: self._try_prior(name, value.strip() or None),
            "pin": state.pin,
            "restore": lambda: state.restore(name),
            "unpin": lambda: state.unpin(name),
        }
        actions[action]()

    def _try_prior(self, name: str, text: str | None) -> None:
        before = self.state.snapshot
        self.state.set_prior(name, text)
        if not isinstance(before.fit, Exception):
            self._trial = _Trial(name, self.state.settings, before)

    def _refresh(self, snapshot: Snapshot[Settings]) -> None:
        trial = self._trial
        if snapshot.fit:
            self._trial = None
        # Only the fit can tell that a prior makes the data impossible. It is then taken back.
        if trial and trial.settings is snapshot.settings and isinstance(snapshot.fit, ModelError):
            self.state.return_to(trial.before)
            lead = f"Not changed: with that prior of {trial.name} there is no fit."
            self._refusals = {trial.name: words.alarm(lead, snapshot.fit)}
        super()._refresh(self.state.snapshot)

    def _set_range(self, ends: Sequence[Where], shown: Sequence[float]) -> None:
        """An end that is still as it was shown stays exactly where it is."""
        exact: dict[Where, float] = dict(zip(shown, self._ends, strict=True))
        self.state.set_range(tuple(exact.get(end, end) for end in ends) or None)

    def _rounded(self, ends: Sequence[float]) -> list[float]:
        return [self.state.rounded(end) for end in ends]

    @property
    def _ends(self) -> tuple[float, float]:
        return self.state.settings.selection.range or self.state.settings.sketch.range

    @property
    def _drawn_ends(self) -> list[float]:
        return self._rounded(self.state.settings.sketch.range)

    @property
    def _typed_ends(self) -> list[float]:
        """Those that the user chose in full, and those of the data rounded."""
        return [self.state.rounded(x) if x in self.state.data.range else x for x in self._ends]

    def _html(self, snapshot: Snapshot[Settings], shown: Shown | None) -> str:
        choice = snapshot.settings.choice
        model = row(
            labelled("Peak shape", menu("shape", choice.shape, SHAPES)),
            labelled("Background", menu("background", choice.background, BACKGROUNDS)),
            labelled("Log axis", controls.checkbox("log", self._is_log)),
            button(
                "Pin this fit", "pin", "Keep this model, to compare it with others", opens=_PINS
            ),
        )
        peaks = box("peaks", ", ".join(map(str, choice.peaks)), placeholder="x, or low:high, ...")
        place = row(
            labelled("Range", box("range", ", ".join(map(in_full, self._typed_ends)))),
            button("Wider", "wider", "Three times the range"),
            button("Whole", "whole", "All of the data"),
            labelled("Peaks", peaks),
        )
        pages = {"Priors": self._priors(snapshot.settings, shown), _PINS: self._pins(snapshot)}
        results = controls.chart(), self._refusal(), self._status(snapshot)
        odds, tabs = controls.result(words.odds(snapshot)), self._tabs(snapshot, shown, pages)
        return "".join([model, place, words.hint(_HELP), *results, odds, tabs])

    def _priors(self, settings: Settings, shown: Shown | None) -> str:
        how = f"Type {FORMS}. Empty the box for the default. Families: {', '.join(FAMILIES)}."
        parts, given = [words.hint(how)], settings.choice.priors
        for name in settings.parameters:
            default = shown and name not in given and shown.posterior.variables[name].prior
            typed = box("prior", str(given.get(name, "")), name, default or "default")
            line = group(labelled(name, typed), style="bl-row bl-line")
            parts.append(group(line, self._refusal(name), key=name))
        return "".join(parts)

    def _pins(self, snapshot: Snapshot[Settings]) -> str:
        parts = []
        for name in snapshot.settings.pins:
            back = button("Go back to it", "restore", "And to its range", name)
            buttons = row(back, button("Unpin", "unpin", "Forget it", name))
            parts.append(
                group(group(words.pin(snapshot, name)), buttons, self._refusal(name), key=name)
            )
        return "".join([*parts, controls.result(words.pinned_odds(snapshot))])

    def _figure(self, snapshot: Snapshot[Settings], shown: Shown | None) -> Spec:
        data, curve = snapshot.settings.sketch, "out of date"
        if shown:
            [spectrum] = shown.posterior.spectra.values()
            self._picture = data, spectrum.predict()
            curve = "fit" if snapshot.fit else "preview"
        elif self._needs_bare_data(snapshot):
            self._picture = data, spectrum_chart.unfitted(data)
        assert self._picture is not None
        wanted = snapshot.settings, self._picture[1], curve, self._is_log
        if [*map(id, wanted)] == [*map(id, self._drawn)]:
            return self._page.figure
        self._drawn = wanted
        return styled(*spectrum_chart.figure(*wanted))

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

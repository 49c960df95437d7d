"""Everything that the user of the spectrum explorer has chosen, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pymc as pm

from bayeslogic.explorer.choice import Choice, Interval
from bayeslogic.explorer.selection import Selection
from bayeslogic.spectrum.spectrum import SpectrumData


@dataclass(frozen=True)
class Pin:
    """A model kept for comparison. ``intervals`` tell which data it describes."""

    choice: Choice
    range: Interval | None
    intervals: list[list[float]]


@dataclass(frozen=True, eq=False)
class Settings:
    """``chosen`` also remembers the peaks that lie outside the selection."""

    selection: Selection
    chosen: Choice
    pins: Mapping[str, Pin] = field(default_factory=dict)

    @property
    def sketch(self) -> SpectrumData:
        return self.selection.sketch

    @cached_property
    def choice(self) -> Choice:
        """What is fitted."""
        inside = tuple(peak for peak in self.chosen.peaks if peak.lies_in(self.sketch.range))
        return replace(self.chosen, peaks=inside)

    @cached_property
    def sketch_model(self) -> pm.Model:
        return self.choice.model(self.sketch)

    @property
    def preview_model(self) -> pm.Model:
        data = self.selection.merged(self.choice.windows(self.sketch.range))
        return self.sketch_model if data is self.sketch else self.choice.model(data)

    @cached_property
    def model(self) -> pm.Model:
        data = self.selection.data
        return self.sketch_model if data is self.sketch else self.choice.model(data)

    @property
    def parameters(self) -> list[str]:
        """The names whose priors can be replaced."""
        model = self.sketch_model
        known = {each.name for each in (*model.free_RVs, *model.deterministics)}
        # The vectors that hold many peaks' parameters are replaced element by element.
        return [n for n in model.named_vars if n in known and not n.startswith("peaks_")]

    @property
    def rivals(self) -> dict[str, Choice]:
        return self.choice.rivals(self.sketch.range)

    @property
    def comparable(self) -> dict[str, Choice]:
        """The pinned models of the current data. Those of another range describe other data."""
        here = self.sketch.intervals.tolist()
        return {name: pin.choice for name, pin in self.pins.items() if pin.intervals == here}

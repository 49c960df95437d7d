"""Everything that the user of the spectrum explorer has chosen, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pymc as pm

from bayeslogic.explorer.choice import Choice
from bayeslogic.explorer.peak import Interval
from bayeslogic.explorer.selection import Selection
from bayeslogic.spectrum.spectrum import SpectrumData


@dataclass(frozen=True)
class Pin:
    """A model kept for comparison. ``intervals`` tell which data it describes.

    A draft is what the user left unpinned on going back to a pin. It is kept, but not compared.
    """

    choice: Choice
    range: Interval | None
    intervals: list[list[float]]
    is_draft: bool = False


@dataclass(frozen=True, eq=False)
class Settings:
    """``chosen`` also remembers the peaks outside the selection, and other shapes' priors."""

    selection: Selection
    chosen: Choice
    pins: Mapping[str, Pin] = field(default_factory=dict)

    @property
    def sketch(self) -> SpectrumData:
        return self.selection.sketch

    @cached_property
    def choice(self) -> Choice:
        """What is fitted."""
        return self.chosen.fitted_in(self.sketch.range)

    @cached_property
    def sketch_model(self) -> pm.Model:
        return self.choice.model(self.sketch, self.selection.defaults)

    @property
    def preview_model(self) -> pm.Model:
        return self._model_of(self.selection.merged(self.choice.windows(self.sketch.range)))

    @cached_property
    def model(self) -> pm.Model:
        return self._model_of(self.selection.data)

    def _model_of(self, data: SpectrumData) -> pm.Model:
        if data is self.sketch:
            return self.sketch_model
        return self.choice.model(data, self.selection.defaults)

    @property
    def parameters(self) -> list[str]:
        """The names whose priors can be replaced."""
        model = self.sketch_model
        known = {each.name for each in (*model.free_RVs, *model.deterministics)}
        # The vectors that hold many peaks' parameters are replaced element by element.
        return [n for n in model.named_vars if n in known and not n.startswith("peaks_")]

    @cached_property
    def rivals(self) -> dict[str, Choice]:
        return self.choice.rivals(self.sketch.range)

    @property
    def comparable(self) -> dict[str, Choice]:
        """The pinned models of the current data. Those of another range describe other data."""
        here = self.sketch.intervals.tolist()
        return {k: p.choice for k, p in self.pins.items() if p.intervals == here and not p.is_draft}

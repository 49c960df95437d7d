"""The state of the spectrum explorer. Each method is one of its controls."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslogic.errors import named_choice, unknown_name
from bayeslogic.explorer import script
from bayeslogic.explorer.choice import Choice, Interval, Peak, Where
from bayeslogic.explorer.priors import Prior
from bayeslogic.explorer.selection import Source
from bayeslogic.explorer.settings import Pin, Settings
from bayeslogic.explorer.state import Shown, Snapshot, State, Step
from bayeslogic.inference.compare import comparison
from bayeslogic.inference.infer import infer
from bayeslogic.inference.preview import preview
from bayeslogic.models.spectral_fit import BACKGROUNDS, SHAPES
from bayeslogic.results.comparison import Comparison
from bayeslogic.spectrum.spectrum import SpectrumData
from bayeslogic.spectrum.windows import peak_windows

ALL_PEAKS = "all peaks"
PRECISION = 0.03
"""Of each ln Z. A few per cent in the odds is finer than anyone reads them while clicking."""
_NEAR = 0.015
"""A click within this share of the range from a peak's mark removes it."""


class SpectrumState(State[Settings]):
    """A spectrum, a range, peaks, shapes, priors and pins. See ``explore`` for the arguments.

    A change that is not valid raises, and leaves everything as it was.
    """

    def __init__(
        self,
        subject: SpectrumData | str | os.PathLike[str],
        *,
        range: Interval | None = None,
        peaks: Sequence[Where] = (),
        shape: str = "gaussian",
        background: str = "exponential",
        priors: Mapping[str, object] | None = None,
        seed: int | None = None,
        variables: Mapping[str, object] | None = None,
        **reading: Any,
    ) -> None:
        self._source = Source(subject, reading, variables or {})
        selection = self._source.select(range)
        kinds = (
            named_choice("shape", shape, SHAPES),
            named_choice("background", background, BACKGROUNDS),
        )
        choice = Choice(tuple(map(Peak, _checked(peaks, selection.sketch))), *kinds)
        for name, prior in (priors or {}).items():
            choice = choice.with_prior(name, Prior.of(prior))
        self._pins_made = 0
        super().__init__(_valid(Settings(selection, choice)), seed)

    @property
    def odds(self) -> Comparison | None:
        """The model "all peaks" beside "without peak1", ...; None without peaks. It waits."""
        return self._awaited("odds")

    @property
    def pinned(self) -> Comparison | None:
        """The pinned models of the current range, if there are two or more. It waits."""
        return self._awaited("pinned")

    def set_range(self, range: Interval | None) -> None:
        """Fit this part of the data, or with None, all of it."""
        selection = self._source.select(range)
        if selection.range != self.settings.selection.range:
            self._change(selection=selection)

    def widen(self) -> None:
        """Make the range three times as wide, as far as the data reach."""
        (low, high), (first, last) = self.settings.sketch.range, self._source.whole.range
        ends = self.rounded(2 * low - high), self.rounded(2 * high - low)
        self.set_range((max(ends[0], min(first, low)), min(ends[1], max(last, high))))

    def rounded(self, x: float) -> float:
        """A position of the mouse, without the digits that mean nothing."""
        return round(float(x), 3 - math.floor(math.log10(np.ptp(self.settings.sketch.range))))

    def toggle_peak(self, x: float) -> None:
        """Remove the peak whose mark is at ``x``, or else add one there."""
        peaks, reach = self.settings.choice.peaks, _NEAR * np.ptp(self.settings.sketch.range)
        nearest = min(peaks, key=lambda peak: abs(peak.centre - x), default=None)
        if nearest and abs(nearest.centre - x) <= reach:
            self._choose(peaks=tuple(peak for peak in peaks if peak is not nearest))
        else:
            self._choose(peaks=(*peaks, *map(Peak, _checked([x], self.settings.sketch))))

    def set_peaks(self, peaks: Sequence[Where]) -> None:
        """Replace the peaks in the range. One that stays, or that alone moves, keeps its priors."""
        wheres, old = _checked(peaks, self.settings.sketch), self.settings.choice.peaks
        priors = {peak.where: peak.priors for peak in old}
        gone, new = [w for w in priors if w not in wheres], [w for w in wheres if w not in priors]
        if len(gone) == len(new) == 1:
            priors[new[0]] = priors[gone[0]]
        self._choose(peaks=tuple(Peak(where, priors.get(where, {})) for where in wheres))

    def set_shape(self, shape: str) -> None:
        """Change the peaks' shape, and forget the priors of parameters that it lacks."""
        shape = named_choice("shape", shape, SHAPES)
        names = ("yield", "position", *SHAPES[shape][1])
        peaks = tuple(
            Peak(peak.where, {k: v for k, v in peak.priors.items() if k in names})
            for peak in self.settings.chosen.peaks
        )
        self._change(chosen=replace(self.settings.chosen, shape=shape, peaks=peaks))

    def set_background(self, background: str) -> None:
        """Change the background's shape, and forget the priors of parameters that it lacks."""
        bare = replace(self.settings.choice, others={})
        bare = replace(bare, background=named_choice("background", background, BACKGROUNDS))
        names = bare.model(self.settings.sketch).named_vars
        others = {k: v for k, v in self.settings.choice.others.items() if k in names}
        self._choose(background=bare.background, others=others)

    def set_prior(self, name: str, prior: object) -> None:
        """Replace a prior by a number, a pair, or text such as "Normal(0, 1)"; None restores it."""
        if name not in self.settings.parameters:
            raise unknown_name("parameter", name, self.settings.parameters)
        choice = self.settings.choice.with_prior(name, None if prior is None else Prior.of(prior))
        self._choose(peaks=choice.peaks, others=choice.others)

    def pin(self) -> str:
        """Keep the current model for comparison, and give its name."""
        now = self.settings
        for name, choice in now.comparable.items():
            if choice == now.choice:
                return name
        self._pins_made += 1
        name = f"fit {self._pins_made}"
        pin = Pin(now.choice, now.selection.range, now.sketch.intervals.tolist())
        self._change(pins={**now.pins, name: pin})
        return name

    def unpin(self, name: str) -> None:
        """Forget a pinned model."""
        gone = self._pin(name)
        self._change(pins={k: pin for k, pin in self.settings.pins.items() if pin is not gone})

    def restore(self, name: str) -> None:
        """Go back to a pinned model and its range."""
        pin = self._pin(name)
        self._change(selection=self._source.select(pin.range), chosen=pin.choice)

    @property
    def code(self) -> str:
        now, data, lines = self.settings, self._source.name, list(self._source.lines)
        if now.selection.range is not None:
            data = f"{self._source.name}_in_range"
            lines.append(f"{data} = {self._source.name}.restrict({now.selection.range})")
        lines += [f"model = {now.choice.source(data)}", f"fit = bl.infer(model, seed={self.seed})"]

        def compared(target: str, first: list[str], models: Mapping[str, Choice]) -> list[str]:
            rows = [f"    {n!r}: {choice.source(data, '    ')}," for n, choice in models.items()]
            last = f"}}, precision={PRECISION}, seed={self.seed})"
            return [f"{target} = bl.compare({{", *first, *rows, last]

        if now.rivals:
            lines += compared("odds", [f"    {ALL_PEAKS!r}: model,"], now.rivals)
        if len(now.comparable) > 1:
            lines += compared("pinned", [], now.comparable)
        return script.script([*lines, "fit.summary()"])

    def _steps(self, settings: Settings) -> Iterator[tuple[str, Step]]:
        def glimpse() -> Shown | None:
            rough = preview(settings.preview_model, self.seed)
            return None if rough is None else Shown.of(rough)

        def odds() -> Comparison | Exception:
            # Where the posterior was refused, the evidence would be too, and no sooner.
            if isinstance(refusal := self.snapshot.fit, Exception):
                return refusal
            return self._weighed(settings, {ALL_PEAKS: settings.choice, **settings.rivals})

        yield "preview", glimpse
        yield "fit", lambda: Shown.of(infer(settings.model, seed=self.seed))
        if settings.rivals:
            yield "odds", odds
        if len(settings.comparable) > 1:
            yield "pinned", partial(self._weighed, settings, settings.comparable)

    def _weighed(self, settings: Settings, choices: Mapping[str, Choice]) -> Comparison:
        """What ``compare`` gives, without weighing again a model that a change has left alone."""
        selection = settings.selection
        # A model's place in a comparison sets its seed, and so the last digits of its evidence.
        keys = {name: (place, repr(each)) for place, (name, each) in enumerate(choices.items())}
        known = {name: e for name, key in keys.items() if (e := selection.evidences.get(key))}
        models = {
            name: settings.model if each == settings.choice else each.model(selection.data)
            for name, each in choices.items()
        }
        found = comparison(models, None, PRECISION, self.seed, compress=True, known=known)
        selection.remember({keys[name]: each for name, each in found.evidences.items()})
        return found

    def _choose(self, **changes: Any) -> None:
        """Change what is fitted, and go on remembering the peaks outside the range."""
        now = self.settings
        if "peaks" in changes:
            changes["peaks"] += tuple(p for p in now.chosen.peaks if p not in now.choice.peaks)
        self._change(chosen=replace(now.chosen, **changes))

    def _change(self, **changes: Any) -> None:
        """Apply valid changes, keeping the results that they leave true."""
        new = _valid(replace(self.settings, **changes))
        with self.lock:
            old, snapshot = self.snapshot, Snapshot(new)
            is_same_data = new.selection is old.settings.selection
            if is_same_data and new.choice == old.settings.choice:
                snapshot = replace(snapshot, preview=old.preview, fit=old.fit, odds=old.odds)
            if is_same_data and new.comparable == old.settings.comparable:
                snapshot = replace(snapshot, pinned=old.pinned)
            self._request(snapshot)

    def _pin(self, name: str) -> Pin:
        if name not in self.settings.pins:
            raise unknown_name("pinned fit", name, self.settings.pins)
        return self.settings.pins[name]


def _valid(settings: Settings) -> Settings:
    _ = settings.sketch_model
    return settings


def _checked(peaks: Sequence[Where], data: SpectrumData) -> list[Where]:
    peak_windows(peaks, data.range)
    return [(float(x[0]), float(x[1])) if len(x) > 1 else float(x[0]) for x in map(np.ravel, peaks)]

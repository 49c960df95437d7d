"""The state of the spectrum explorer. Each method is one of its controls."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslogic.errors import InputError, named_choice, unknown_name
from bayeslogic.explorer import script
from bayeslogic.explorer.choice import Choice
from bayeslogic.explorer.peak import ChosenPeak, Interval, Where
from bayeslogic.explorer.priors import Prior
from bayeslogic.explorer.selection import DataOrigin
from bayeslogic.explorer.settings import Pin, Settings
from bayeslogic.explorer.state import ComparedPins, Shown, Snapshot, Stage, State, outcome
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
_SLACK = 0.01
"""By this share of the range, a click may miss its line."""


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
        self._source = DataOrigin(subject, reading, variables or {})
        selection = self._source.select(range)
        kinds = (
            named_choice("shape", shape, SHAPES),
            named_choice("background", background, BACKGROUNDS),
        )
        choice = Choice(tuple(_placed(peaks, selection.sketch.range)), *kinds)
        for name, prior in (priors or {}).items():
            choice = choice.with_prior(name, Prior.of(prior))
        settings = _valid(Settings(selection, choice.seen_in(selection.sketch.range)))
        for name in priors or {}:
            _check_parameter(name, settings)
        self._made: Counter[str] = Counter()
        super().__init__(settings, seed)

    @property
    def data(self) -> SpectrumData:
        """All the data that are explored, whatever the range."""
        return self._source.whole

    @property
    def odds(self) -> Comparison | None:
        """The model "all peaks" beside "without peak1", ...; None without peaks. It waits."""
        return self._awaited("odds")

    @property
    def pinned(self) -> Comparison | None:
        """The pinned models of the current range, if there are two or more. It waits.

        One that was refused is left out. If that leaves no two, its refusal is raised.
        """
        compared = self._awaited("pinned")
        if compared and not compared.comparison:
            raise next(iter(compared.refusals.values()))
        return compared and compared.comparison

    def set_range(self, range: Interval | None) -> None:
        """Fit this part of the data, or with None, all of it."""
        selection = self._source.select(range)
        if selection.range != self.settings.selection.range:
            chosen = self.settings.chosen.seen_in(selection.sketch.range)
            self._change(selection=selection, chosen=chosen)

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
        peaks, span = self._peaks, self.settings.sketch.range
        length = span[1] - span[0]
        nearest = min(peaks, key=lambda peak: abs(peak.centre - x), default=None)
        if nearest and abs(nearest.centre - x) <= _NEAR * length:
            self._put([peak for peak in peaks if peak is not nearest])
        else:
            self._put([*peaks, replace(_placed([x], span)[0], slack=_SLACK * length)])

    def set_peaks(self, peaks: Sequence[Where]) -> None:
        """Replace the peaks in the range. One that stays, or that alone moves, keeps its priors."""
        wanted, gone, new = _placed(peaks, self.settings.sketch.range), self._peaks, []
        for index, peak in enumerate(wanted):
            if same := [each for each in gone if each.where == peak.where]:
                wanted[index] = same[0]
                gone.remove(same[0])
            else:
                new.append(index)
        if len(gone) == len(new) == 1:
            wanted[new[0]] = replace(wanted[new[0]], priors=gone[0].priors)
        self._put(wanted)

    def set_shape(self, shape: str) -> None:
        """Change the peaks' shape. The priors of parameters that it lacks are set aside."""
        self._choose(shape=named_choice("shape", shape, SHAPES))

    def set_background(self, background: str) -> None:
        """Change the background's shape, and forget the priors of parameters that it lacks."""
        bare = replace(self.settings.choice, others={})
        bare = replace(bare, background=named_choice("background", background, BACKGROUNDS))
        names = bare.model(self.settings.sketch, self.settings.selection.defaults).named_vars
        others = {k: v for k, v in self.settings.choice.others.items() if k in names}
        self._choose(background=bare.background, others=others)

    def set_prior(self, name: str, prior: object) -> None:
        """Replace a prior by a number, a pair, or text such as "Normal(0, 1)"; None restores it."""
        _check_parameter(name, self.settings)
        try:
            given = None if prior is None else Prior.of(prior)
        except InputError as error:
            raise InputError(f"The prior of {name!r}: {error}") from None
        choice = replace(self.settings.chosen, peaks=tuple(self._peaks)).with_prior(name, given)
        self._put(choice.peaks, others=choice.others)

    def pin(self) -> str:
        """Keep the current model for comparison, and give its name."""
        now = self.settings
        for name, choice in now.comparable.items():
            if choice == now.choice:
                return name
        if isinstance(refusal := self.snapshot.fit, Exception):
            raise InputError(f"There is no fit to pin. {refusal}")
        return self._keep(
            "fit", Pin(now.choice, now.selection.range, now.sketch.intervals.tolist())
        )

    def unpin(self, name: str) -> None:
        """Forget a pinned model."""
        gone = self._pin(name)
        self._change(pins={k: pin for k, pin in self.settings.pins.items() if pin is not gone})

    def restore(self, name: str) -> None:
        """Go back to a pinned model and its range. The peaks outside that range stay.

        If that replaces anything that is not pinned, the present settings become a draft.
        """
        pin, now = self._pin(name), self.settings
        selection = self._source.select(pin.range)
        span = selection.sketch.range
        inside, outside = (_peaks_in(now.chosen, span, side) for side in (True, False))
        # A draft also holds peaks outside its range. Those that are still there may be newer.
        places = [peak.where for peak in outside]
        own = [peak for peak in pin.choice.peaks if peak.where not in places]
        changes = {"selection": selection, "chosen": replace(pin.choice, peaks=(*own, *outside))}
        replaced = replace(now.chosen, peaks=tuple(inside))
        if any(each.choice.includes(replaced) for each in now.pins.values()):
            self._change(**changes)
        else:
            draft = Pin(now.chosen, now.selection.range, now.sketch.intervals.tolist(), True)
            self._keep("draft", draft, **changes)

    def code_of(self, snapshot: Snapshot[Settings]) -> str:
        now, data, lines = snapshot.settings, self._source.name, list(self._source.lines)
        if now.selection.range is not None:
            data = f"{self._source.name}_in_range"
            lines.append(f"{data} = {self._source.name}.restrict({now.selection.range})")
        given = data, now.sketch.range, self._source.name
        lines.append(f"model = {now.choice.source(*given)}")
        lines.append(f"fit = bl.infer(model, seed={self.seed})")

        def compared(target: str, first: list[str], models: Mapping[str, Choice]) -> list[str]:
            rows = [f"    {n!r}: {choice.source(*given, '    ')}," for n, choice in models.items()]
            last = f"}}, precision={PRECISION}, seed={self.seed})"
            return [f"{target} = bl.compare({{", *first, *rows, last]

        if now.rivals:
            lines += compared("odds", [f"    {ALL_PEAKS!r}: model,"], now.rivals)
        refused = snapshot.pinned.refusals if isinstance(snapshot.pinned, ComparedPins) else {}
        if len(pins := {n: c for n, c in now.comparable.items() if n not in refused}) > 1:
            lines += compared("pinned", [], pins)
        return script.script([*lines, "fit.summary()"])

    def _steps(self, settings: Settings) -> Iterator[tuple[str, Stage]]:
        def glimpse() -> Shown | None:
            rough = preview(settings.preview_model, self.seed)
            return None if rough is None else Shown.of(rough)

        def odds() -> Comparison | Exception:
            # Where the posterior was refused, the evidence would be too, and no sooner.
            if isinstance(refusal := self.snapshot.fit, Exception):
                return refusal
            return self._compared(settings, {ALL_PEAKS: settings.choice, **settings.rivals})

        yield "preview", glimpse
        yield "fit", lambda: Shown.of(infer(settings.model, seed=self.seed))
        if settings.rivals:
            yield "odds", odds
        if len(settings.comparable) > 1:
            yield "pinned", partial(self._compared_pins, settings)

    def _compared_pins(self, settings: Settings) -> ComparedPins:
        pins = settings.comparable
        if not isinstance(found := outcome(partial(self._compared, settings, pins)), Exception):
            return ComparedPins(found, {})
        # One at a time, to learn which are refused. The others keep their odds.
        kept: dict[str, Choice] = {}
        refusals, last = {}, None
        for name, choice in pins.items():
            found = outcome(partial(self._compared, settings, {**kept, name: choice}))
            if isinstance(found, Exception):
                refusals[name] = found
            else:
                kept[name], last = choice, found
        return ComparedPins(last if len(kept) > 1 else None, refusals)

    def _compared(self, settings: Settings, choices: Mapping[str, Choice]) -> Comparison:
        """What ``compare`` gives, reusing the evidence of each model that has not changed."""
        selection = settings.selection
        given = selection.data, selection.defaults
        # A model's place in a comparison sets its seed, and so the last digits of its evidence.
        keys = {name: (place, repr(each)) for place, (name, each) in enumerate(choices.items())}
        known = {name: e for name, key in keys.items() if (e := selection.evidences.get(key))}
        models = {
            name: settings.model if each == settings.choice else each.model(*given)
            for name, each in choices.items()
        }
        found = comparison(models, None, PRECISION, self.seed, compress=True, known=known)
        selection.remember({keys[name]: each for name, each in found.evidences.items()})
        return found

    @property
    def _peaks(self) -> list[ChosenPeak]:
        """Those in the range, with all the priors that they remember."""
        return _peaks_in(self.settings.chosen, self.settings.sketch.range)

    def _put(self, peaks: Sequence[ChosenPeak], **changes: Any) -> None:
        """Replace the peaks in the range, and go on remembering those outside."""
        span = self.settings.sketch.range
        outside = _peaks_in(self.settings.chosen, span, False)
        self._choose(peaks=(*(peak.seen_in(span) for peak in peaks), *outside), **changes)

    def _choose(self, **changes: Any) -> None:
        self._change(chosen=replace(self.settings.chosen, **changes))

    def _keep(self, kind: str, pin: Pin, **changes: Any) -> str:
        name = f"{kind} {self._made[kind] + 1}"
        self._change(pins={**self.settings.pins, name: pin}, **changes)
        self._made[kind] += 1
        return name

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


def _check_parameter(name: str, settings: Settings) -> None:
    if name not in settings.parameters:
        raise unknown_name("parameter", name, settings.parameters)


def _peaks_in(choice: Choice, range: Interval, is_inside: bool = True) -> list[ChosenPeak]:
    return [peak for peak in choice.peaks if peak.lies_in(range) == is_inside]


def _placed(peaks: Sequence[Where], range: Interval) -> list[ChosenPeak]:
    peak_windows(peaks, range)
    ends = [np.ravel(peak).astype(float).tolist() for peak in peaks]
    return [ChosenPeak((x[0], x[1]) if len(x) > 1 else x[0], home=range) for x in ends]

"""A choice of peaks, shapes and priors: the arguments of ``spectral_fit``, held as plain values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pymc as pm
from pytensor.tensor import TensorVariable

from bayeslogic.explorer.peak import EVERYWHERE, ChosenPeak, Interval, Where
from bayeslogic.explorer.priors import Prior
from bayeslogic.models.spectral_fit import SHAPES, spectral_fit
from bayeslogic.spectrum.spectrum import SpectrumData
from bayeslogic.spectrum.windows import peak_windows

type Defaults = Callable[[Interval, str, str], TensorVariable]
"""From a range, a shape and one of a peak's parameters, its default prior there."""

WIDTHS = ("width", "fwhm")


@dataclass(frozen=True)
class Choice:
    """``others`` holds the priors that belong to no peak."""

    peaks: tuple[ChosenPeak, ...] = ()
    shape: str = "gaussian"
    background: str = "exponential"
    others: Mapping[str, Prior] = field(default_factory=dict)

    @property
    def priors(self) -> dict[str, Prior]:
        """All that replace a default, by the model's names."""
        own = {
            f"peak{number}_{name}": prior
            for number, peak in enumerate(self.peaks, 1)
            for name, prior in peak.priors.items()
        }
        return own | dict(self.others)

    def with_prior(self, name: str, prior: Prior | None) -> "Choice":
        """With that prior, or with the default if it is None."""
        found = re.fullmatch(r"peak([1-9]\d*)_(\w+)", name)
        if not found or int(found[1]) > len(self.peaks):
            return replace(self, others=_with(self.others, name, prior))
        peaks, index = list(self.peaks), int(found[1]) - 1
        peaks[index] = replace(peaks[index], priors=_with(peaks[index].priors, found[2], prior))
        return replace(self, peaks=tuple(peaks))

    @property
    def roles(self) -> tuple[str, ...]:
        """The parameters of each peak."""
        return "yield", "position", *SHAPES[self.shape][1]

    def seen_in(self, range: Interval) -> "Choice":
        """With each peak's bounds narrowed to suit a range."""
        return replace(self, peaks=tuple(peak.seen_in(range, self.peaks) for peak in self.peaks))

    def fitted_in(self, range: Interval) -> "Choice":
        """Without the peaks outside a range, and the priors of parameters that the shape lacks."""
        peaks = tuple(
            replace(peak, priors={k: v for k, v in peak.priors.items() if k in self.roles})
            for peak in self.peaks
            if peak.lies_in(range)
        )
        return replace(self, peaks=peaks)

    def includes(self, other: "Choice") -> bool:
        """Whether all that the user set in ``other`` is set here too."""
        ours = [(peak.where, peak.priors) for peak in self.peaks]
        has_peaks = all((peak.where, peak.priors) in ours for peak in other.peaks)
        return has_peaks and replace(self, peaks=()) == replace(other, peaks=())

    def windows(self, range: Interval) -> list[Interval]:
        """The interval in which each peak may lie."""
        apart = peak_windows([peak.where for peak in self.peaks], EVERYWHERE)
        bounds = [peak.seen_in(range).bounds for peak in self.peaks]
        return [
            (float(max(a[0], b[0], range[0])), float(min(a[1], b[1], range[1])))
            for a, b in zip(apart, bounds, strict=True)
        ]

    def held_widths(self, range: Interval) -> dict[str, tuple[Interval, str]]:
        """The widths that keep the default prior of their peak's home, with it and their role."""
        return {
            f"peak{number}_{role}": (peak.home, role)
            for number, peak in enumerate(self.peaks, 1)
            for role in WIDTHS
            if role in self.roles and role not in peak.priors and peak.is_far_from_home(range)
        }

    def rivals(self, range: Interval) -> dict[str, "Choice"]:
        """For each peak, the same model without it.

        The others keep their windows, or one of them could take the missing peak's place.
        """
        if len(self.peaks) == 1 and self.background == "none":
            return {}
        held = [replace(p, where=w) for p, w in zip(self.peaks, self.windows(range), strict=True)]
        return {
            f"without peak{i + 1}": replace(self, peaks=(*held[:i], *held[i + 1 :]))
            for i, _ in enumerate(held)
        }

    def model(self, data: SpectrumData, defaults: Defaults) -> pm.Model:
        priors = {name: prior.value() for name, prior in self.priors.items()}
        for name, (home, role) in self.held_widths(data.range).items():
            priors[name] = defaults(home, self.shape, role)
        return spectral_fit(data, self._wheres(data.range), self.shape, self.background, priors)

    def source(self, data: str, range: Interval, whole: str, indent: str = "") -> str:
        """The call that makes the same model of ``data``, a variable for a range of ``whole``."""
        priors = {name: prior.source() for name, prior in self.priors.items()}
        for name, (home, role) in self.held_widths(range).items():
            there = f"{whole}.restrict({home}), [{home}], {self.shape!r}"
            priors[name] = f"bl.models.spectral_fit({there})['peak1_{role}']"
        arguments = [data, f"peaks={self._wheres(range)}"]
        arguments += [f"shape={self.shape!r}"] * bool(self.peaks)
        arguments += [f"background={self.background!r}"]
        if not priors:
            return f"bl.models.spectral_fit({', '.join(arguments)})"
        lines = [
            "bl.models.spectral_fit(",
            f"    {', '.join(arguments)},",
            "    priors={",
            *(f"        {name!r}: {prior}," for name, prior in priors.items()),
            "    },",
            ")",
        ]
        return f"\n{indent}".join(lines)

    def _wheres(self, range: Interval) -> list[Where]:
        """The peaks as they were given, if ``spectral_fit`` makes the same windows of that."""
        wheres, windows = [peak.where for peak in self.peaks], self.windows(range)
        return wheres if peak_windows(wheres, range) == windows else list(windows)

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.peaks))
        peaks = f"{self.shape} at {listed}" if self.peaks else "no peak"
        priors = [f"{name} = {prior}" for name, prior in self.priors.items()]
        return "; ".join([peaks, f"background {self.background}", *priors])


def _with(priors: Mapping[str, Prior], name: str, prior: Prior | None) -> dict[str, Prior]:
    return {k: v for k, v in {**priors, name: prior}.items() if v is not None}

"""A choice of peaks, shapes and priors: the arguments of ``spectral_fit``, held as plain values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm

from bayeslogic.explorer.priors import Prior
from bayeslogic.models.spectral_fit import spectral_fit
from bayeslogic.spectrum.spectrum import SpectrumData
from bayeslogic.spectrum.windows import peak_windows

type Interval = tuple[float, float]
type Where = float | Interval


@dataclass(frozen=True)
class Peak:
    """A rough position or an interval. Its priors stay with it when the peaks are renumbered."""

    where: Where
    priors: Mapping[str, Prior] = field(default_factory=dict)

    @property
    def centre(self) -> float:
        return float(np.mean(self.where))

    def lies_in(self, range: Interval) -> bool:
        if isinstance(self.where, tuple):
            return self.where[0] < range[1] and self.where[1] > range[0]
        return range[0] <= self.where <= range[1]

    def __str__(self) -> str:
        return ":".join(f"{end:.12g}" for end in np.atleast_1d(self.where))


@dataclass(frozen=True)
class Choice:
    """``others`` holds the priors that belong to no peak."""

    peaks: tuple[Peak, ...] = ()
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

    def windows(self, range: Interval) -> list[Interval]:
        """The interval in which each peak may lie."""
        ends = peak_windows([peak.where for peak in self.peaks], range)
        return [(float(low), float(high)) for low, high in ends]

    def rivals(self, range: Interval) -> dict[str, "Choice"]:
        """For each peak, the same model without it.

        The others keep their windows, or one of them could take the missing peak's place.
        """
        if len(self.peaks) == 1 and self.background == "none":
            return {}
        held = [
            Peak(ends, p.priors) for ends, p in zip(self.windows(range), self.peaks, strict=True)
        ]
        return {
            f"without peak{i + 1}": replace(self, peaks=(*held[:i], *held[i + 1 :]))
            for i, _ in enumerate(held)
        }

    def model(self, data: SpectrumData) -> pm.Model:
        priors = {name: prior.value() for name, prior in self.priors.items()}
        wheres = [peak.where for peak in self.peaks]
        return spectral_fit(data, wheres, self.shape, self.background, priors)

    def source(self, data: str, indent: str = "") -> str:
        """The call that makes the same model of the variable named ``data``."""
        arguments = [data, f"peaks={[peak.where for peak in self.peaks]}"]
        arguments += [f"shape={self.shape!r}"] * bool(self.peaks)
        arguments += [f"background={self.background!r}"]
        if not self.priors:
            return f"bl.models.spectral_fit({', '.join(arguments)})"
        lines = [
            "bl.models.spectral_fit(",
            f"    {', '.join(arguments)},",
            "    priors={",
            *(f"        {name!r}: {prior.source()}," for name, prior in self.priors.items()),
            "    },",
            ")",
        ]
        return f"\n{indent}".join(lines)

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.peaks))
        peaks = f"{self.shape} at {listed}" if self.peaks else "no peak"
        priors = [f"{name} = {prior}" for name, prior in self.priors.items()]
        return "; ".join([peaks, f"background {self.background}", *priors])


def _with(priors: Mapping[str, Prior], name: str, prior: Prior | None) -> dict[str, Prior]:
    return {k: v for k, v in {**priors, name: prior}.items() if v is not None}

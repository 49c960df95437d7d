"""The measurements of ``periodic_signal``, from one instrument or several, and their scales."""

from collections.abc import Mapping

import numpy as np

from bayeslogic.data import Measurements
from bayeslogic.errors import DataError, InputError

_MOST_CYCLES = 10_000
"""Of the shortest default period, since a few close pairs of times say little about the rest."""
_ROUNDING = 1e-14


class Series:
    """All instruments' points in turn, and their least-squares offsets and trend."""

    def __init__(self, data: Measurements | Mapping[str, Measurements], degree: int) -> None:
        self.parts = _by_instrument(data)
        parts = list(self.parts.values())
        self.sizes = [len(part) for part in parts]
        self.time, self.y = (np.concatenate([getattr(p, axis) for p in parts]) for axis in "xy")
        errors = [np.zeros(len(part)) if part.sigma is None else part.sigma for part in parts]
        self.sigma = np.concatenate(errors)
        self.labels = next((p.unit for p in parts if p.unit), ""), parts[0].y_label or "y"
        self.epoch, self.span = float(self.time.mean()), float(np.ptp(self.time))
        self.indicators = np.repeat(np.eye(len(parts)), self.sizes, axis=0)
        if (found := len(np.unique(self.time))) < (least := len(parts) + degree + 2):
            raise DataError(
                f"A search for periods, beside these offsets and this trend, needs points at "
                f"{least} different times or more, but there are {found}."
            )
        self.spread, self.baseline = self._least_squares(degree)

    def periods(self) -> tuple[float, float]:
        """From twice a short gap, which is Nyquist's limit if all are equal, to twice the span."""
        gap = float(np.quantile(np.diff(np.unique(self.time)), 0.1))
        return max(2 * gap, self.span / _MOST_CYCLES), 2 * self.span

    def _least_squares(self, degree: int) -> tuple[float, list[tuple[float, float]]]:
        """The scatter about the fit, and a normal prior for each offset and power of the time.

        Each is centred on the fit, and is ten times as wide as one point would leave it.
        """
        powers = np.arange(1, degree + 1)
        trend = ((self.time[:, None] - self.epoch) / self.span) ** powers
        design, level = np.hstack([self.indicators, trend]), self.y.mean()
        inverse = np.linalg.pinv(design)
        centres = inverse @ (self.y - level)
        spread = float(np.sqrt(np.mean((self.y - level - design @ centres) ** 2 + self.sigma**2)))
        if spread <= _ROUNDING * abs(self.y).max():
            raise DataError(
                "y has no scatter about its offsets and trend: there is nothing to fit."
            )
        centres[: len(self.parts)] += level
        widths = 10 * spread * np.sqrt(len(self.y) * np.sum(inverse**2, 1))
        units = np.r_[np.ones(len(self.parts)), self.span**powers]
        return spread, list(zip(centres / units, widths / units, strict=True))


def _by_instrument(data: Measurements | Mapping[str, Measurements]) -> dict[str, Measurements]:
    parts = dict(data) if isinstance(data, Mapping) else {"": data}
    for name, part in parts.items() or [("", data)]:
        if not isinstance(part, Measurements):
            raise InputError(
                "The data are Measurements(times, values, sigma), or a dict of them by instrument, "
                f"but got {type(part).__name__}."
            )
        if isinstance(data, Mapping) and not (isinstance(name, str) and name and "/" not in name):
            raise InputError(f"An instrument's name is text without a slash, but one is {name!r}.")
    if len(units := {part.unit for part in parts.values()} - {""}) > 1:
        raise DataError(f"All times must be in one unit, but they are in {sorted(units)}.")
    return parts

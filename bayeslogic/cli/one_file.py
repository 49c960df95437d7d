"""The fit of one file, apart from how it was asked for and how it is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayeslogic.cli.arguments import Interval
from bayeslogic.cli.reading import read

if TYPE_CHECKING:
    import pymc as pm

    from bayeslogic.results.comparison import Comparison
    from bayeslogic.results.display import Summary
    from bayeslogic.results.posterior import Posterior

PEAKS, NONE = "peaks", "none"


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a fit, but for the file. ``reading`` goes to ``read_spectrum``."""

    reading: Mapping[str, Any] = field(default_factory=dict)
    peaks: Sequence[float | Interval] = ()
    shape: str = "gaussian"
    background: str = "exponential"
    priors: Mapping[str, float | Interval] = field(default_factory=dict)
    seed: int | None = None
    compress: bool = True
    odds: bool = True


@dataclass(frozen=True)
class Fit:
    """A file's posterior and, if there are odds, the comparison of its peaks with none."""

    file: str
    posterior: "Posterior"
    comparison: "Comparison | None"

    def summaries(self) -> list["Summary"]:
        """Of the posterior, then of the odds."""
        return [each.summary() for each in (self.posterior, self.comparison) if each is not None]

    def to_dict(self) -> dict[str, Any]:
        """All the numbers, as strict JSON takes them."""
        odds = None if self.comparison is None else self.comparison.log_odds(PEAKS, NONE)
        fitted, *compared = (summary.to_dict() for summary in self.summaries())
        [spectrum] = self.posterior.spectra.values()
        data = spectrum.data
        return {
            "file": self.file,
            "data": {
                "kind": type(data).__name__.lower(),
                "size": len(data),
                "dropped": data.dropped,
                "intervals": data.intervals.tolist(),
                "label": data.label,
                "unit": data.unit,
            },
            "log_odds": None if odds is None else float(odds),
            "log_odds_error": None if odds is None else odds.error,
            **fitted,
            "models": compared[0]["models"] if compared else None,
        }


def models_of(path: str, recipe: Recipe) -> dict[str, "pm.Model"]:
    """The model of a file's peaks and, if there are to be odds, its rival."""
    data = read(path, recipe.reading)

    from bayeslogic import models

    model = models.spectral_fit(data, recipe.peaks, recipe.shape, recipe.background, recipe.priors)
    # With neither peaks nor a background there would be no rival.
    if not (recipe.odds and recipe.peaks and "background_yield" in model.named_vars):
        return {PEAKS: model}
    kept = {name: prior for name, prior in recipe.priors.items() if not name.startswith("peak")}
    rival = models.spectral_fit(data, [], background=recipe.background, priors=kept)
    return {PEAKS: model, NONE: rival}


def fit_file(path: str, recipe: Recipe) -> Fit:
    """Read a file, fit it, and find the odds for its peaks against none."""
    models = models_of(path, recipe)

    from bayeslogic import compare, infer
    from bayeslogic.results.spectra import GoodnessOfEach

    posterior = infer(models[PEAKS], seed=recipe.seed, compress=recipe.compress)
    if NONE not in models:
        return Fit(path, posterior, None)
    odds = compare(models, seed=posterior.seed, compress=recipe.compress)
    # One model is printed with one goodness of fit, to the last digit.
    odds.evidences[PEAKS].goodness = GoodnessOfEach(posterior.spectra)
    return Fit(path, posterior, odds)

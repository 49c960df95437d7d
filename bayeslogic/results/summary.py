"""A posterior in words and tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslogic.beliefs import intervals
from bayeslogic.beliefs.belief import Variable
from bayeslogic.beliefs.draws import is_split
from bayeslogic.beliefs.elements import element_names, listed, state_chances
from bayeslogic.beliefs.estimates import probability
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.beliefs.tables import Tables
from bayeslogic.digits import aligned, percent
from bayeslogic.results.display import Block, Summary, check_notes, log_number
from bayeslogic.results.spectra import at_bound_in_words, best_judged, called, goodness, judged

_MOST_VALUES = 6
"""A discrete variable with no more values than this is shown as their probabilities."""
_MOST_PER_VARIABLE = 12
_MOST_ROWS = 120
_COLUMNS = ["mean", "sd", "lower", "median", "upper"]

type _Row = Sequence[str]


def summarise(posterior: PosteriorBase, prob: float) -> Summary:
    """The summary, with equal-tailed intervals that hold ``prob``."""
    parameters: dict[str, dict[str, Any]] = {}
    numbers: list[_Row] = []
    chances: list[_Row] = []
    for name, variable in listed(posterior.variables, posterior.belief).items():
        own = _estimates(posterior, name, variable, prob)
        states = list(_state_rows(posterior, name, variable, own))
        rows = states or [_number_row(label, each) for label, each in own.items()]
        shown = _abridged(rows, _MOST_PER_VARIABLE)
        block = chances if states else numbers
        prior = "fixed" if variable.is_fixed else variable.prior or "derived"
        block += [(*row, "" if i else prior) for i, row in enumerate(shown)]
        parameters |= own
    spectra = posterior.spectra.items()
    fits = {name: goodness(each) | {"at_edge": dict(each.at_bound)} for name, each in spectra}
    said, alarms = judged(fits)
    if posterior.best_fit:
        said, alarms = best_judged(*posterior.best_fit)
        fits = {name: dict(fit) for name, fit in posterior.best_fit[1].items()}
    alarms[:0] = [at_bound_in_words(*peak) for _, each in spectra for peak in each.at_bound.items()]
    interval = (f"{percent(prob)} from", "to")
    return Summary(
        "\n".join([*said, _provenance(posterior)]),
        [
            Block(("proposition", "probability", "prior"), _abridged(chances, _MOST_ROWS)),
            Block(("variable", "mean", "sd", *interval, "prior"), _abridged(numbers, _MOST_ROWS)),
        ],
        _notes(posterior),
        _table(parameters),
        {"parameters": parameters, "interval_prob": prob, **_record(posterior), "spectra": fits},
        alarms,
    )


def _estimates(
    posterior: PosteriorBase, name: str, variable: Variable, prob: float
) -> dict[str, dict[str, Any]]:
    labels = element_names(name, variable)
    if variable.states or not labels:
        return {label: {} for label in labels.values()}
    low, high = intervals.equal_tailed(posterior.marginals, name, prob)
    median = posterior.marginals.quantiles(name, [0.5])[0]
    # A mean of equal numbers has rounding errors, which would pass for their uncertainty.
    mean, sd = (median, 0 * median) if variable.is_fixed else posterior.marginals.moments(name)
    columns = np.stack([mean, sd, low, median, high], axis=-1, dtype=float)
    return {
        text: dict(zip(_COLUMNS, columns[i].tolist(), strict=True)) for i, text in labels.items()
    }


def _state_rows(
    posterior: PosteriorBase, name: str, variable: Variable, own: dict[str, dict[str, Any]]
) -> Iterator[_Row]:
    """The states' probabilities, which are also added to ``own``. None for many values."""
    is_long = len(own) > _MOST_PER_VARIABLE
    if not variable.states and (is_long or not variable.discrete):
        return
    found = {
        label: state_chances(posterior.belief, (name, index), variable, _MOST_VALUES)
        for index, label in element_names(name, variable).items()
    }
    if not all(found.values()):
        return
    for label, chances in found.items():
        own[label]["probabilities"] = {str(s): float(c.true) for s, c in chances.items()}
        shown = {f"{label} == {state!r}": chance for state, chance in chances.items()}
        if list(chances) == [0, 1]:
            shown = {label: chances[1]}
        elif len(shown) > _MOST_PER_VARIABLE:
            shown = dict(sorted(shown.items(), key=lambda item: -item[1].true))
        yield from ((text, repr(probability(chance))) for text, chance in shown.items())


def _number_row(label: str, estimate: dict[str, float]) -> _Row:
    low, high, sd = estimate["lower"], estimate["upper"], estimate["sd"]
    if sd == 0:
        return (label, f"{estimate['mean']:.15g}", "", "", "")
    # A heavy tail inflates the standard deviation, which would round the interval away.
    scale = min(sd, (high - low) / 2) if high > low else sd
    return (label, *aligned([estimate["mean"], sd, low, high], scale))


def _abridged(rows: Sequence[_Row], most: int) -> list[_Row]:
    if len(rows) <= most:
        return list(rows)
    head, tail = most // 2, most // 4
    gap = (f"... {len(rows) - head - tail} more", *[""] * (len(rows[0]) - 1))
    return [*rows[:head], gap, *rows[-tail:]]


def _table(parameters: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """A row for each number, and for each named state, whose mean is its probability."""
    rows = {}
    for label, estimate in parameters.items():
        if "mean" in estimate:
            rows[label] = [estimate[column] for column in _COLUMNS]
        else:
            for state, p in estimate["probabilities"].items():
                rows[f"{label} == {state!r}"] = [p, *[np.nan] * (len(_COLUMNS) - 1)]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="variable"), _COLUMNS)


def _provenance(posterior: PosteriorBase) -> str:
    size = intervals.sample_size(posterior.belief)
    draws = f", {size} draws, seed {posterior.seed}" if size else ""
    return f"Posterior ({posterior.method}{draws})."


def _notes(posterior: PosteriorBase) -> list[str]:
    spectra = posterior.spectra.items()
    notes = [f"Data of {called(name)}: {repr(each.data).strip('<>')}." for name, each in spectra]
    draws = posterior.marginals.draws()
    shown = listed(posterior.variables, posterior.belief)
    scalars = [name for name, each in shown.items() if each.prior and not each.shape]
    split = ", ".join(name for name in scalars if is_split(draws[name]))
    # The modes of a vector that gives way to its sorted elements may be mere relabellings.
    if split or (posterior.checks.get("modes", 1) > 1 and len(shown) == len(posterior.variables)):
        where = f" in {split}" if split else ""
        notes.append(f"There are several modes{where}, which a mean hides: see plot('marginals').")
    if beyond := [n for n, v in shown.items() if v.is_angle and _passes_pi(draws[n])]:
        notes.append(
            f"Angles are given within π of their circular mean, so {', '.join(beyond)} may pass ±π."
        )
    if sampled := _sampled(posterior):
        size = intervals.sample_size(posterior.belief, sampled[0])
        notes.append(
            f"Too intricate for exact tables, and so estimated from {size} independent draws "
            f"(seed {posterior.seed}): {', '.join(sampled)}. All else is exact."
        )
    if posterior.withheld:
        notes.append(f"Not in every probable model, so left out: {', '.join(posterior.withheld)}.")
    if posterior.log_z is not None:
        notes.append(f"ln Z = {log_number(posterior.log_z)}.")
    return notes + check_notes(posterior.checks, posterior.compression_error)


def _passes_pi(angles: np.ndarray) -> bool:
    return bool(np.any(abs(angles) > np.pi))


def _sampled(posterior: PosteriorBase) -> list[str]:
    return posterior.belief.sampled if isinstance(posterior.belief, Tables) else []


def _record(posterior: PosteriorBase) -> dict[str, Any]:
    optional = {"compression_error": posterior.compression_error, "log_z": posterior.log_z}
    return {
        "priors": {name: each.prior for name, each in posterior.variables.items() if each.prior},
        "method": posterior.method,
        "seed": int(posterior.seed),
        "checks": {name: float(value) for name, value in posterior.checks.items()},
        **{name: None if value is None else float(value) for name, value in optional.items()},
    }

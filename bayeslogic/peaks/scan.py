"""Is there a line, and where?"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from bayeslogic import progress
from bayeslogic.data.ranges import narrow
from bayeslogic.errors import InputError
from bayeslogic.inference.evidence import evidence
from bayeslogic.inference.options import check_between, chosen_seed
from bayeslogic.models._parameters import Prior
from bayeslogic.models.spectral_fit import spectral_fit
from bayeslogic.results.evidence import Evidence
from bayeslogic.results.scan import Scan
from bayeslogic.spectrum.rounding import even_edges
from bayeslogic.spectrum.spectrum import SpectrumData, check_data
from bayeslogic.spectrum.windows import Peak, peak_windows

_MOST_SHARE = 0.25
"""An interval that holds more of the line's probability than this is halved."""
_MOST_HALVINGS = 16


def scan(
    data: SpectrumData,
    range: tuple[float, float] | None = None,
    *,
    steps: int = 40,
    peaks: Sequence[Peak] = (),
    shape: str = "gaussian",
    background: str = "exponential",
    priors: Mapping[str, Prior] | None = None,
    precision: float = 0.05,
    seed: int | None = None,
) -> Scan:
    """The odds for a line against its position, and the odds for a line anywhere.

    Each step is the evidence of ``models.spectral_fit`` with the line somewhere in that interval,
    so no line can fall between the steps. The global odds are the average of the local ones: the
    look-elsewhere effect needs no correction. Steps are halved where the line is likely to be.

    Parameters
    ----------
    data
        ``Events``, ``Counts`` or ``Measurements``.
    range
        Where the line may be; by default, all of the data's range but its gaps.
    steps
        The number of intervals to begin with.
    peaks
        Known peaks, which are in both models. The line is the peak after them.
    shape, background, priors
        As for ``models.spectral_fit``. ``priors={"peak1_width": 0.03}`` fixes the resolution.
    precision, seed
        As for ``evidence``.
    """
    check_data(data)
    check_between("steps", steps, 1, 5000)
    known, priors, seed = peak_windows(peaks, data.range), dict(priors or {}), chosen_seed(seed)
    line, rng = f"peak{len(known) + 1}_", np.random.default_rng(seed)
    if f"{line}position" in priors:
        raise InputError(f"A scan sets {line}position itself. Say where to look with range=.")

    def evidence_of(windows: list[tuple[float, float]], own: Mapping[str, Prior]) -> Evidence:
        model = spectral_fit(data, known + windows, shape, background, own)
        return evidence(model, precision=precision, seed=int(rng.integers(10**9)))

    pieces = even_edges(narrow(data.intervals, range), int(steps))
    cells = [cell for edges in pieces for cell in pairwise(edges.tolist())]
    with progress.shown():
        found: dict[tuple[float, float], Evidence] = {}
        for cell in cells:
            progress.report("Scanning", len(found) / len(cells))
            found[cell] = evidence_of([cell], priors)
        words = {**found[cells[0]].priors, f"{line}position": "uniform over the scan"}
        none = evidence_of([], {name: p for name, p in priors.items() if not name.startswith(line)})
        while len(found) < len(cells) + _MOST_HALVINGS and (crowded := _crowded(found)):
            del found[crowded]
            for half in pairwise(np.linspace(*crowded, 3).tolist()):
                found[half] = evidence_of([half], priors)
    rows = [[*cell, each.log_z - none.log_z, each.error] for cell, each in sorted(found.items())]
    table, fit = Scan.table_of(rows), dict(max(found.values(), key=lambda e: e.log_z).goodness)
    return Scan(table, none.error, data.label, data.unit, priors=words, seed=seed, goodness=fit)


def _crowded(found: dict[tuple[float, float], Evidence]) -> tuple[float, float] | None:
    shares = softmax([each.log_z + np.log(b - a) for (a, b), each in found.items()])
    return list(found)[shares.argmax()] if shares.max() > _MOST_SHARE else None

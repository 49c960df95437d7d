"""How many peaks are there, and where?"""

import math

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bayeslogic import progress
from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.errors import ConvergenceError, InputError, TooLargeError, named_choice
from bayeslogic.inference.options import check_between, chosen_seed
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.wording import Wording
from bayeslogic.models._spectral_starts import detrended
from bayeslogic.models.spectral_fit import BACKGROUNDS, spectral_fit
from bayeslogic.peaks import peak_model
from bayeslogic.peaks.chains import ChainDraws, Draw, run_chains
from bayeslogic.peaks.peak_model import POSITION, SIZE, WIDTH
from bayeslogic.peaks.rjmcmc import MOST_PEAKS
from bayeslogic.results.peaks import Peaks
from bayeslogic.results.spectra import StoredSpectrum
from bayeslogic.spectrum import prediction
from bayeslogic.spectrum.candidates import Profile
from bayeslogic.spectrum.rounding import histogram
from bayeslogic.spectrum.spectrum import SpectrumData, check_data

MOST_BINS = 32_768
_CURVES = 100
_SAME_PEAK = 0.6
"""The overlap of two Gaussians above which they count as one peak, seen in two draws."""


def find_peaks(
    data: SpectrumData,
    *,
    background: str = "exponential",
    expected: float = math.log(2),
    width_spread: float | None = 0.2,
    bins: int | None = None,
    precision: float = 0.03,
    seed: int | None = None,
) -> Peaks:
    """The probability of 0, 1, 2, ... Gaussian peaks over a background, and where they are.

    Each peak has the default priors of ``models.spectral_fit`` and may lie anywhere in the range,
    so the look-elsewhere effect is counted.

    Parameters
    ----------
    data
        ``Events``, ``Counts`` or ``Measurements``. In measurements, dips count as peaks.
    background
        As for ``models.spectral_fit``. What it cannot describe will be taken for peaks.
    expected
        The mean of the Poisson prior on their number. The default gives even odds on none.
    width_spread
        The share by which the peaks' widths typically differ from their common value, as those
        of one detector do. None makes them independent.
    bins
        Events are searched in a histogram: by default of 256 to 4096 bins, by their number.
    precision
        The largest standard error of any probability.
    seed
        Makes the result repeatable.

    Raises
    ------
    ConvergenceError
        If independent chains disagree. The doubtful result is its ``partial``.
    """
    check_data(data)
    background = named_choice("background", background, [b for b in BACKGROUNDS if b != "none"])
    check_between("expected, the number of peaks,", expected, 1e-6, MOST_PEAKS / 2)
    check_between("precision", precision, 1e-4, 0.2)
    if width_spread is not None:
        check_between("width_spread", width_spread, 0.02, 10)
    seed, searched = chosen_seed(seed), _searched(data, bins)
    model = Blueprint.of(spectral_fit(data, [data.range], background=background))
    problem = peak_model.problem_of(searched, background, model, expected, width_spread)
    profile, rng = Profile.of(detrended(searched, background)), np.random.default_rng(seed)
    with progress.shown():
        sampled, has_converged = run_chains(problem, profile, precision, rng)
    shares, errors = sampled.shares()
    table = _located(sampled, int(shares.argmax()))
    curves = _prediction(data, background, sampled.draws, table)
    result = Peaks(
        shares.tolist(),
        errors.tolist(),
        table,
        StoredSpectrum(data, curves),
        priors=_priors(model, expected, width_spread),
        draws=len(sampled.draws),
        seed=seed,
    )
    if not has_converged or len(shares) > MOST_PEAKS:
        reason = "the chains disagree" if len(shares) <= MOST_PEAKS else f"it reached {MOST_PEAKS}"
        raise ConvergenceError(
            f"No count of peaks can be vouched for: {reason}. Most likely Gaussians over a "
            f"background that is {background} do not describe these data: narrow the range, or "
            "choose another background.",
            result,
        )
    return result


def _searched(data: SpectrumData, bins: int | None) -> Counts | Measurements:
    if isinstance(data, Events):
        bins = int(np.clip(4 * np.sqrt(len(data)), 256, 4096)) if bins is None else bins
        check_between("bins", bins, 8, MOST_BINS)
        return histogram(data, int(bins))
    if bins is not None:
        raise InputError(f"bins= is for Events; {type(data).__name__} are searched as they are.")
    if len(data) > MOST_BINS:
        raise TooLargeError(
            f"find_peaks takes at most {MOST_BINS:,} bins or points, but the data have "
            f"{len(data):,}. Search them in parts, with data.restrict((low, high))."
        )
    return data


def _located(sampled: ChainDraws, count: int) -> pd.DataFrame:
    """The peaks of a typical draw with ``count`` of them, each followed through all the draws."""
    draws = sampled.draws
    alike = np.array(
        [d.peaks[d.peaks[:, POSITION].argsort()] for d in draws if len(d.peaks) == count]
    )
    some = alike[:: 1 + len(alike) // 100]
    agreement = [_overlap(some, each).sum() for each in some]
    rows = []
    typical = some[np.argmax(agreement)]
    matches: list[list[np.ndarray]] = [[] for _ in typical]
    for draw in draws:
        overlaps = _overlap(typical[:, None], draw.peaks[None])
        for i, j in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
            if overlaps[i, j] > _SAME_PEAK:
                matches[i].append(draw.peaks[j])
    for found in map(np.array, matches):
        moments = np.array([found.mean(axis=0), found.std(axis=0)])[:, [POSITION, WIDTH, SIZE]]
        rows.append([len(found) / len(draws), *moments.T.ravel()])
    return Peaks.table_of(rows)


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Bhattacharyya's coefficient of two Gaussians; zero for a peak against a dip."""
    variance = a[..., WIDTH] ** 2 + b[..., WIDTH] ** 2
    nearness = np.exp(-((a[..., POSITION] - b[..., POSITION]) ** 2) / (4 * variance))
    is_alike = np.sign(a[..., SIZE]) == np.sign(b[..., SIZE])
    return is_alike * nearness * np.sqrt(2 * a[..., WIDTH] * b[..., WIDTH] / variance)


def _prediction(
    data: SpectrumData, background: str, draws: list[Draw], table: pd.DataFrame
) -> xr.Dataset:
    landmarks, is_signed = table[["position", "width"]].to_numpy(), isinstance(data, Measurements)

    def some(count: int) -> list[Draw]:
        return draws[:: len(draws) // count]

    def curves(lower: np.ndarray, upper: np.ndarray, count: int) -> np.ndarray:
        axis = peak_model.axis_of(lower, upper, data.range, background, is_signed)
        return np.array([peak_model.curves(axis, d.peaks, d.others[1:]) for d in some(count)])

    def expectation(of: Counts | Measurements, count: int) -> list[np.ndarray]:
        if isinstance(of, Counts):
            return [curves(of.lower, of.upper, count).sum(axis=1)]
        expected = curves(of.x, of.x, count).sum(axis=1)
        noise = [draw.others[:1] for draw in some(count)] if of.sigma is None else of.sigma
        return [expected, np.broadcast_to(noise, expected.shape)]

    x, shown = prediction.grid(data, landmarks), prediction.shown_form(data, landmarks)
    named = dict(zip(("peaks", "background"), curves(x, x, _CURVES).swapaxes(0, 1), strict=True))
    fit = prediction.goodness_of(data, expectation)
    bins = prediction.compared(data, shown, expectation(shown, _CURVES), fit)
    return prediction.with_curves(bins, x, named)


def _priors(model: Blueprint, expected: float, width_spread: float | None) -> dict[str, str]:
    words = {name.removeprefix("peak1_"): law for name, law in Wording(model).priors().items()}
    words["width"] += "" if width_spread is None else f", alike to {width_spread:.0%}"
    return {"number": f"Poisson({expected:.3g})", **words}

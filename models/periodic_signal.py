"""Is there a sinusoid or a Keplerian orbit in this series, and how many?"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import circular
from pytensor.tensor import TensorVariable

from bayeslogic.data import Measurements
from bayeslogic.declare import Jeffreys, ModifiedJeffreys
from bayeslogic.errors import TooLargeError, named_choice
from bayeslogic.models._numbers import count, interval
from bayeslogic.models._parameters import Declare, Parameters, Prior
from bayeslogic.models._series import Series
from bayeslogic.waves import PARAMETERS, TREND, of_instrument, wave

MOST_SIGNALS = 10
_DEGREES = {"none": 0, "linear": 1, "quadratic": 2}
_RULES = {"period": "positive", "amplitude": "non-negative", "eccentricity": "from 0 to below 1"}


def periodic_signal(
    data: Measurements | Mapping[str, Measurements],
    signals: int = 1,
    kind: str = "sinusoid",
    periods: tuple[float, float] | None = None,
    trend: str = "none",
    priors: Mapping[str, Prior] | None = None,
) -> pm.Model:
    """Periodic signals of unknown period in a series with Gaussian noise.

    A sinusoid is ``amplitude * cos(2 pi (t - epoch) / period + phase)``, where ``epoch`` is the
    mean time. An orbit is the radial velocity ``amplitude * (cos(v + omega) + e cos(omega))``,
    where v is the true anomaly, and its phase is the mean longitude at the epoch. Angles are in
    radians. The results are ``signal1_period``, ``signal1_amplitude``, ``signal1_phase``, for an
    orbit ``signal1_eccentricity`` and ``signal1_omega``, and so on, in order of rising period.

    Beside them are an ``offset``, and a ``jitter`` that adds to sigma in quadrature, or without
    sigma the ``noise``. The default priors are proper. A signal's depend only on the times and
    the noise, so the odds do not depend on units, on the origin of time or on the zero of y.

    Parameters
    ----------
    data
        ``Measurements`` whose x is the time; or a dict of them by instrument, each of which gets
        its own ``offset_<name>`` and ``jitter_<name>`` or ``noise_<name>``.
    signals
        How many there are. Compare models with 0, 1, 2, ... for the odds.
    kind
        "sinusoid" or "orbit".
    periods
        The ends of the period's prior, which is uniform in the logarithm. By default from twice
        the gap that a tenth of the gaps are below, with at most 10,000 cycles, to twice the span.
    trend
        "none", "linear" (``slope``) or "quadratic" (``curvature`` too), about the epoch.
    priors
        Replacements by name, as for ``spectral_fit``. ``"eccentricity"`` and the like apply to
        every signal. A signal with a prior of its own, such as ``"signal1_period"``, keeps its
        number, and the others are ordered among themselves.
    """
    if (signals := count("signals", signals)) > MOST_SIGNALS:
        raise TooLargeError(f"A series may have {MOST_SIGNALS} signals, but this has {signals}.")
    roles = PARAMETERS[named_choice("kind of signal", kind, PARAMETERS)]
    degree = _DEGREES[named_choice("trend", trend, _DEGREES)]
    series = Series(data, degree)
    ends = series.periods() if periods is None else interval("periods", periods, positive=True)
    with pm.Model(model=None) as model:
        parameter = Parameters(priors or {}, shared=roles)
        time, sigma = _constants(series, ends)
        elapsed = time - pm.Deterministic("epoch", pt.constant(np.float64(series.epoch)))
        extras = _extra_noises(parameter, series)
        # Like Jeffreys's own test, the prior takes its scale from the noise and not the signal.
        known = series.sigma[series.sigma > 0]
        scale = np.median(known) if len(known) else _geometric_mean(extras)
        angle = partial(pm.Uniform, lower=-np.pi, upper=np.pi, default_transform=circular)
        defaults: dict[str, Declare] = {
            "period": partial(Jeffreys, lower=ends[0], upper=ends[1]),
            "amplitude": partial(pm.HalfCauchy, beta=scale),
            "phase": angle,
            "eccentricity": partial(pm.Beta, alpha=1.0, beta=3.0),
            "omega": angle,
        }
        mean = _baseline(parameter, series, elapsed)
        mean += _signals(parameter, signals, {role: defaults[role] for role in roles}, elapsed)
        parameter.check_all_used()
        pm.Normal("y", mean, pt.sqrt(sigma**2 + _at_points(extras, series) ** 2), observed=series.y)
    return model


def _constants(series: Series, ends: tuple[float, float]) -> tuple[TensorVariable, TensorVariable]:
    """The times and their errors. A result keeps these and the others here, for its plot."""
    pm.modelcontext(None).add_coords({"instrument": list(series.parts), "label": series.labels})
    pm.Data("instrument_points", series.sizes, dims="instrument")
    pm.Data("unit_and_y_label", np.arange(2), dims="label")
    pm.Data("period_range", np.array(ends))
    return pm.Data("time", series.time), pm.Data("sigma", series.sigma)


def _extra_noises(parameter: Parameters, series: Series) -> list[TensorVariable]:
    """Their upper bound follows y, but is the same for any number of signals and so cancels."""
    most, extras = 10 * series.spread, []
    for name, part in series.parts.items():
        if part.sigma is None:
            law = partial(Jeffreys, lower=1e-10 * most, upper=most)
            extras.append(parameter(of_instrument("noise", name), law, "positive"))
        else:
            law = partial(ModifiedJeffreys, knee=np.median(part.sigma), upper=most)
            extras.append(parameter(of_instrument("jitter", name), law, "non-negative"))
    return extras


def _geometric_mean(values: list[TensorVariable]) -> TensorVariable:
    return values[0] if len(values) == 1 else pt.exp(pt.mean(pt.log(pt.stack(values))))


def _at_points(values: list[TensorVariable], series: Series) -> TensorVariable:
    """Each point's value, from one for each instrument."""
    if len(values) == 1:
        return values[0]
    return sum(value * own for value, own in zip(values, series.indicators.T, strict=True))


def _baseline(parameter: Parameters, series: Series, elapsed: TensorVariable) -> TensorVariable:
    offsets = [of_instrument("offset", name) for name in series.parts]
    values = [
        parameter(name, partial(pm.Normal, mu=mu, sigma=sigma))
        for name, (mu, sigma) in zip([*offsets, *TREND], series.baseline, strict=False)
    ]
    trend = [value * elapsed**power for power, value in enumerate(values[len(offsets) :], 1)]
    return sum(trend, _at_points(values[: len(offsets)], series))


def _signals(
    parameter: Parameters, signals: int, laws: Mapping[str, Declare], elapsed: TensorVariable
) -> TensorVariable:
    prefixes = [f"signal{number}_" for number in range(1, signals + 1)]
    alike = [p for p in prefixes if all(parameter.is_default(p + role) for role in laws)]
    waves = [_interchangeable(parameter, alike, laws, elapsed)] if len(alike) > 1 else []
    for prefix in prefixes:
        if prefix not in alike or len(alike) == 1:
            values = {
                role: parameter(prefix + role, law, _RULES.get(role, "finite"), shared=role)
                for role, law in laws.items()
            }
            waves.append(wave(elapsed, values, pt))
    return sum(waves)


def _interchangeable(
    parameter: Parameters, prefixes: list[str], laws: Mapping[str, Declare], elapsed: TensorVariable
) -> TensorVariable:
    """Signals with the same priors. They are sorted only afterwards, so the prior has no cut."""
    vectors = {
        role: parameter.alike(
            f"unsorted_{role}", [p + role for p in prefixes], law, _RULES.get(role, "finite"), role
        )
        for role, law in laws.items()
    }
    order = pt.argsort(vectors["period"])
    for i, prefix in enumerate(prefixes):
        for role, vector in vectors.items():
            is_fixed = isinstance(vector, pt.TensorConstant)
            pm.Deterministic(prefix + role, vector[i if is_fixed else order[i]])
    return wave(elapsed[:, None], vectors, pt).sum(1)

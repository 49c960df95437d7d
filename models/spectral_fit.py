"""Peaks over a background, with default priors that hold in any units."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bayeslogic import shapes
from bayeslogic.data import Measurements
from bayeslogic.errors import InputError, named_choice
from bayeslogic.models._parameters import Declare, Parameters, Prior
from bayeslogic.models._spectral_priors import DEGREES, Defaults
from bayeslogic.models._spectral_starts import FEW_PEAKS, starts
from bayeslogic.shapes import Component, Shape
from bayeslogic.spectrum.spectrum import Spectrum, SpectrumData, check_data
from bayeslogic.spectrum.windows import Peak, peak_windows

# Each shape's class, and its parameters after the position.
SHAPES: dict[str, tuple[Callable[..., Shape], tuple[str, ...]]] = {
    "gaussian": (shapes.Gaussian, ("width",)),
    "voigt": (shapes.Voigt, ("width", "fwhm")),
    "crystalball": (shapes.CrystalBall, ("width", "alpha", "n")),
    "doublecrystalball": (
        shapes.DoubleCrystalBall,
        ("width", "alpha_low", "n_low", "alpha_high", "n_high"),
    ),
    "tailedgaussian": (shapes.TailedGaussian, ("width", "alpha")),
    "breitwigner": (shapes.BreitWigner, ("fwhm",)),
    "relativisticbreitwigner": (shapes.RelativisticBreitWigner, ("fwhm",)),
    "gamma": (shapes.TailedGaussian, ("width", "alpha", "step")),
}
BACKGROUNDS = ("exponential", *DEGREES, "powerlaw", "none")
# A peak's parameters must be positive, but for these; some are so only in one shape.
_RULES = {
    "yield": "finite",
    "position": "finite",
    "step": "non-negative",
    "voigt fwhm": "non-negative",
    "crystalball alpha": "non-zero",
    "relativisticbreitwigner position": "positive",
}


def spectral_fit(
    data: SpectrumData,
    peaks: Sequence[Peak] = (),
    shape: str = "gaussian",
    background: str = "exponential",
    priors: Mapping[str, Prior] | None = None,
) -> pm.Model:
    """Peaks over a background: for events, a marked Poisson process.

    The unknowns are ``peak1_yield``, ``peak1_position``, ``peak1_width`` (a Gaussian sigma), ...,
    ``background_yield``, and those of the shapes. The default priors are proper. A peak's
    depend only on the range, the binning and the total count or the noise, and cannot rig the odds.
    With more than three peaks, theirs are elements of the vectors ``peaks_yield`` and so on.

    Parameters
    ----------
    data
        ``Events``, ``Counts`` or ``Measurements``.
    peaks
        For each peak, a ``(low, high)`` interval or a rough position. That stands for 15% of the
        range on either side, or half the way to the next peak.
    shape
        "gaussian", "voigt", "crystalball", "doublecrystalball", "tailedgaussian", "breitwigner",
        "relativisticbreitwigner", or "gamma": a tailed Gaussian with a step under it.
    background
        "exponential", "flat", "linear", "quadratic", "cubic", "powerlaw" or "none".
    priors
        Replacements by name: a number to fix it, ``(low, high)`` for a uniform prior, a
        distribution such as ``pm.Normal.dist(0, 1)``, or a function that takes the name and
        declares the variable.
    """
    check_data(data)
    shape = named_choice("shape", shape, list(SHAPES))
    kind, extras = SHAPES[shape]
    background = named_choice("background", background, BACKGROUNDS)
    windows = peak_windows(peaks, data.range)
    if not windows and background == "none":
        raise InputError("A spectrum needs a peak or a background, but this has neither.")
    defaults = Defaults(data, background)
    with pm.Model(model=None) as model:
        parameter = Parameters(priors or {}, defaults.starts(starts(data, windows, background)))
        laws = {"yield": defaults.peak_yield} | {n: defaults.of_shape(n) for n in extras}
        if len(windows) > FEW_PEAKS:
            _declare_together(parameter, laws, windows)
        rules = {n: _rule(shape, n) for n in ["position", *laws]}
        if background == "none" and len(windows) == 1 and not defaults.is_signed:
            rules["yield"] = "positive"
        components: dict[str, Component] = {}
        for number, window in enumerate(windows, 1):
            own = {"yield": laws["yield"], "position": _uniform(*window), **laws}
            values = {n: parameter(f"peak{number}_{n}", law, rules[n]) for n, law in own.items()}
            components |= _peak(number, kind, values, data.range[0])
        if background != "none":
            components["background"] = _background(background, parameter, defaults)
        is_unknown = isinstance(data, Measurements) and data.sigma is None
        noise = parameter("noise", defaults.noise, "positive") if is_unknown else None
        parameter.check_all_used()
        Spectrum("spectrum", components, observed=data, noise=noise)
    return model


def _rule(shape: str, parameter: str) -> str:
    return _RULES.get(f"{shape} {parameter}") or _RULES.get(parameter, "positive")


def _uniform(low: ArrayLike, high: ArrayLike) -> Declare:
    return lambda name, **size: pm.Uniform(name, low, high, **size)


def _declare_together(
    parameter: Parameters, laws: Mapping[str, Declare], windows: list[tuple[float, float]]
) -> None:
    for role in dict.fromkeys(["yield", "position", *laws]):
        names = np.array([f"peak{i + 1}_{role}" for i in range(len(windows))])
        if (chosen := np.array([parameter.is_default(name) for name in names])).any():
            law = laws.get(role) or _uniform(*np.array(windows)[chosen].T)
            parameter.together(f"peaks_{role}", names[chosen].tolist(), law)


def _peak(
    number: int, kind: Callable[..., Shape], values: dict[str, TensorVariable], low: float
) -> dict[str, Component]:
    size, step = values.pop("yield"), values.pop("step", None)
    components = {f"peak{number}": size * kind(*values.values())}
    if step is not None:
        # The step's height is a share of the Gaussian's, so that it vanishes with its line.
        position, width = values["position"], values["width"]
        area = step * size / (width * np.sqrt(2 * np.pi)) * abs(position - low)
        components[f"background_step{number}"] = area * shapes.Step(position, width)
    return components


def _background(kind: str, parameter: Parameters, defaults: Defaults) -> Component:
    rule = "finite" if defaults.is_signed else "non-negative"
    size = parameter("background_yield", defaults.background_area, rule)
    if kind == "flat":
        return size * shapes.Uniform()
    if kind == "exponential":
        return size * shapes.Exponential(parameter("background_rate", defaults.rate))
    if kind == "powerlaw":
        return size * shapes.PowerLaw(parameter("background_index", defaults.index))
    degree = DEGREES[kind]
    if defaults.is_signed:
        # Measurements may cross zero, so areas move freely between the basis polynomials.
        moved = [
            parameter(f"background_tilt{i + 1}", defaults.background_area) for i in range(degree)
        ]
        areas = [size / (degree + 1) + a - b for a, b in zip([0, *moved], [*moved, 0], strict=True)]
        basis = [shapes.Polynomial(row) for row in np.eye(degree + 1)]
        return Component(tuple(zip(areas, basis, strict=True)))
    if degree == 1:
        slope = parameter("background_slope", _uniform(-1.0, 1.0), "between -1 and 1")
        return size * shapes.Polynomial([1 - slope, 1 + slope])
    flat = partial(pm.Dirichlet, a=np.ones(degree + 1))
    return size * shapes.Polynomial(parameter("background_weights", flat, "non-negative", ndim=1))

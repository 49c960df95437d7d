"""A spectrum as one line of a PyMC model."""

from collections.abc import Mapping

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.errors import InputError, ModelError
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.shapes import Component, Shape
from bayeslogic.shapes.base import scalar
from bayeslogic.shapes.smeared import Resolution
from bayeslogic.spectrum import accuracy
from bayeslogic.spectrum.detector import Efficiency, Response, detected
from bayeslogic.spectrum.graphs import SpectrumData, SpectrumGraphs
from bayeslogic.spectrum.intensity import as_input
from bayeslogic.spectrum.noise import noise_prior
from bayeslogic.spectrum.variable import observe

__all__ = [
    "Spectrum",
    "SpectrumData",
    "check_data",
    "require_events",
    "spectra_of",
    "streamed_spectra",
]


class Spectrum(SpectrumGraphs):
    """Add a spectrum to the enclosing model, as an observed variable.

    Parameters
    ----------
    name
        The name of the variable in the model.
    components
        ``{label: yield * shape}``. A yield is the expected number in the data's range, gaps
        included; for ``Measurements`` it is the area, and may be negative.
    observed
        ``Events``, ``Counts`` or ``Measurements``.
    noise
        For ``Measurements``: a standard deviation, added in quadrature to their own. If they have
        none and this is not given, it becomes the unknown ``<name>_noise``.
    resolution
        The sigma of a Gaussian with which every shape is convolved: a number, a variable, or a
        function of the true x. To blur only some components, use ``shapes.Smeared``.
    efficiency
        The share of events that is seen: a number or variable, a curve ``(x, values)`` that is
        interpolated linearly, or a function of x. Yields then include the events that were missed.
    response
        For ``Counts``: ``(matrix, true_edges)``, where ``matrix[i, j]`` is the chance that an event
        in true bin j is counted in bin i; or the matrix alone if the true bins are the data's.
        Shapes, yields and the efficiency then refer to the true bins.
    """

    def __init__(
        self,
        name: str,
        components: Mapping[str, Component],
        *,
        observed: SpectrumData,
        noise: TensorLike | None = None,
        resolution: Resolution | None = None,
        efficiency: Efficiency | None = None,
        response: Response | None = None,
    ) -> None:
        _check(name, components, observed, noise)
        intensity = detected(components, observed, resolution, efficiency, response)
        sigma = _sigma(name, observed, noise) if isinstance(observed, Measurements) else None
        super().__init__(pm.modelcontext(None).name_for(name), observed, intensity, sigma)
        if self.quadrature_errors:
            accuracy.check_under_prior(name, self.quadrature_errors)
        observe(self)


def spectra_of(blueprint: Blueprint) -> dict[str, Spectrum]:
    """The model's spectra, by name."""
    return {n: each for n, each in blueprint.annotations.items() if isinstance(each, Spectrum)}


def streamed_spectra(blueprint: Blueprint) -> list[str]:
    """The names of the spectra whose likelihood can be had only through compression."""
    spectra = spectra_of(blueprint).items()
    return [n for n, each in spectra if isinstance(each.data, Events) and each.data.is_streamed]


def require_events(blueprint: Blueprint, purpose: str) -> None:
    """Refuse what needs every event, if some are streamed."""
    if names := streamed_spectra(blueprint):
        raise ModelError(
            f"The events must be in memory for {purpose}, but those of {names[0]!r} are streamed. "
            "Do without it, or read fewer events from one file or a NumPy array."
        )


def _sigma(name: str, data: Measurements, noise: TensorLike | None) -> TensorVariable:
    if data.sigma is None:
        return noise_prior(f"{name}_noise", data) if noise is None else scalar("noise", noise)
    sigma = as_input(data.sigma)
    return sigma if noise is None else pt.sqrt(pt.sqr(sigma) + pt.sqr(scalar("noise", noise)))


def check_data(data: object) -> None:
    if not isinstance(data, Events | Counts | Measurements):
        raise InputError(
            f"A spectrum's data must be Events, Counts or Measurements, but they are a "
            f"{type(data).__name__}. Wrap an array of events as Events(values, range=(low, high))."
        )


def _check(name: str, components: object, data: object, noise: object) -> None:
    if pm.Model.get_context(error_if_none=False) is None:
        raise InputError(f"Spectrum {name!r} is part of a model: put it inside `with pm.Model():`.")
    check_data(data)
    if not isinstance(components, Mapping) or not components:
        raise InputError(
            f"Spectrum {name!r} needs a dict of components, such as "
            f"{{'signal': n * shapes.Gaussian(mean, sigma)}}, but got {components!r}."
        )
    for label, component in components.items():
        if not isinstance(component, Component):
            kind = "a shape with no yield" if isinstance(component, Shape) else repr(component)
            raise InputError(
                f"A component is a yield times a shape, but {label!r} is {kind}. Write it as "
                "n * shapes.Gaussian(mean, sigma)."
            )
    if noise is not None and not isinstance(data, Measurements):
        raise InputError(f"noise= is for Measurements; {type(data).__name__} have Poisson noise.")

"""The shapes of peaks and backgrounds: densities, each normalised over the data's range.

Multiply a shape by its yield to make a component of a ``Spectrum``. Parameters are numbers or
scalar variables of the model.
"""

from bayeslogic.shapes.backgrounds import Exponential, Polynomial, PowerLaw, Uniform
from bayeslogic.shapes.base import Component, Shape, Span
from bayeslogic.shapes.custom import Distribution, Function
from bayeslogic.shapes.profiles import (
    CrystalBall,
    DoubleCrystalBall,
    Gaussian,
    Step,
    TailedGaussian,
)
from bayeslogic.shapes.resonances import BreitWigner, RelativisticBreitWigner, Voigt
from bayeslogic.shapes.smeared import Smeared
from bayeslogic.shapes.template import Template

__all__ = [
    "BreitWigner",
    "Component",
    "CrystalBall",
    "Distribution",
    "DoubleCrystalBall",
    "Exponential",
    "Function",
    "Gaussian",
    "Polynomial",
    "PowerLaw",
    "RelativisticBreitWigner",
    "Shape",
    "Smeared",
    "Span",
    "Step",
    "TailedGaussian",
    "Template",
    "Uniform",
    "Voigt",
]

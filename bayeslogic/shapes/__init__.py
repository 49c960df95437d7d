"""The shapes of peaks and backgrounds: densities, each normalised over the data's range.

Multiply a shape by its yield to make a component of a ``Spectrum``. Parameters are numbers or
scalar variables of the model.
"""

from bayeslogic.shapes.backgrounds import Exponential, Polynomial, Uniform
from bayeslogic.shapes.base import Component, Shape, Span
from bayeslogic.shapes.peaks import CrystalBall, DoubleCrystalBall, Gaussian, TailedGaussian, Voigt

__all__ = [
    "Component",
    "CrystalBall",
    "DoubleCrystalBall",
    "Exponential",
    "Gaussian",
    "Polynomial",
    "Shape",
    "Span",
    "TailedGaussian",
    "Uniform",
    "Voigt",
]

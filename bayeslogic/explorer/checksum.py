"""The check by which an explorer's script knows its own data."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorConstant

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.errors import DataError
from bayeslogic.inference.source import observations
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.spectrum.spectrum import SpectrumData, spectra_of


def check_explored(subject: SpectrumData | pm.Model, expected: str) -> None:
    """Refuse data, or a model of data, other than those for which an explorer wrote its script.

    Parameters
    ----------
    subject
        ``Events``, ``Counts``, ``Measurements`` or a model.
    expected
        The checksum of the explorer's own.
    """
    if checksum(subject) != expected:
        raise DataError(
            f"This script is for the data that were explored, but it has others: {subject!r:.100}. "
            "A variable, a file or a factory has changed. Put it back, or to fit these data, "
            "delete the call of check_explored."
        )


def checksum(subject: object) -> str:
    """Of the numbers in some data, or in the data of a model. Names and labels do not count."""
    parts = {hashlib.sha256(np.ravel(each)).digest() for each in _arrays(subject)}
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()[:12]


def _arrays(subject: object) -> Iterator[np.ndarray]:
    if isinstance(subject, Events | Counts | Measurements):
        stored = subject.to_dataset()
        yield from (each.values for each in stored.values())
        # Streamed events are stored as their own checksum.
        yield np.array(repr([stored.attrs.get(each) for each in ("checksum", "step")]).encode())
    elif isinstance(subject, pm.model.core.BaseModel):
        blueprint = Blueprint.of(subject)
        for spectrum in spectra_of(blueprint).values():
            yield from _arrays(spectrum.data)
        yield from observations(blueprint).values()
        yield from (each for each in blueprint.shared.values() if isinstance(each, np.ndarray))
        constants = (v for v in ancestors(blueprint.graphs()) if isinstance(v, TensorConstant))
        yield from (each.data for each in constants)

"""A spectrum's data, and the graphs of what a model expects of them."""

import copy
from collections.abc import Mapping
from functools import reduce
from typing import Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from bayeslogic.data import Counts, Events, Measurements
from bayeslogic.spectrum import likelihood
from bayeslogic.spectrum.intensity import LOG_OF_ZERO, Intensity, is_non_negative
from bayeslogic.spectrum.likelihood import DataInputs
from bayeslogic.spectrum.rounding import cells_of
from bayeslogic.spectrum.substitution import Substitution

type SpectrumData = Events | Counts | Measurements

PEAKS = "peaks/"
"""The auxiliary graph ``PEAKS + name`` gives a spectrum's peaks, and ``name`` its log intensity."""
_MOST_MOVED_PEAKS = 6


class SpectrumGraphs:
    """What the library reads of a ``Spectrum``.

    Attributes
    ----------
    logp, inputs
        The engines' log likelihood, and its data inputs, to which compression and the search may
        give other values.
    conditions
        What must hold for the likelihood to be above zero.
    sigma
        The noise of ``Measurements``.
    """

    def __init__(
        self, name: str, data: SpectrumData, intensity: Intensity, sigma: TensorVariable | None
    ) -> None:
        self.name, self.data, self.intensity, self.sigma = name, data, intensity, sigma
        self.quadrature_errors, self.conditions = intensity.quadrature_errors, intensity.conditions
        self.inputs: DataInputs | None = None
        self.auxiliaries: dict[str, TensorVariable] = {}
        if 0 < len(peaks := intensity.peaks) <= _MOST_MOVED_PEAKS:
            # On a batch, pt.stack would loop in Python.
            self.auxiliaries[PEAKS] = pt.concatenate([x[None] for peak in peaks for x in peak])
        # Asked of the yields as they are here, since pm.do may have made one negative.
        may_be_negative = not all(is_non_negative(size) for size, _ in intensity.terms)
        if isinstance(data, Events):
            if cells := cells_of(data):
                parts = likelihood.of_cells(intensity, data, cells)
            else:
                parts = likelihood.of_events(intensity, data)
            if may_be_negative:
                self.conditions += [intensity.total >= 0, intensity.is_nowhere_negative()]
        elif isinstance(data, Counts):
            parts, expected = likelihood.of_counts(intensity, data)
            if may_be_negative:
                self.conditions.append(pt.all(expected >= 0))
        else:
            assert sigma is not None
            parts = likelihood.of_measurements(intensity, sigma, data)
            self.conditions.append(pt.all(sigma > 0))
        # Merged bins or points can hide a line: safe only if the search tries the candidates.
        if isinstance(data, Events) or (parts.inputs and len(peaks) <= _MOST_MOVED_PEAKS):
            self.inputs, self.auxiliaries[""] = parts.inputs, parts.logs
        charged = parts.total if parts.search_charge is None else parts.total - parts.search_charge
        self._parts, self.logp = parts, self._where_possible(charged)

    def pointwise(self) -> TensorVariable:
        """The log likelihood of each event, bin or point. These add up to ``logp``."""
        return self._where_possible(self._parts.pointwise())

    def _where_possible(self, logp: TensorVariable) -> TensorVariable:
        if isinstance(self.data, Events) and self.intensity.may_vanish:
            logp = pt.switch(logp > LOG_OF_ZERO / 1e20, logp, -np.inf)
        if self.conditions:
            logp = pt.switch(reduce(pt.and_, self.conditions), logp, -np.inf)
        return logp

    def substituted(self, swaps: Mapping[Variable, Variable], data: SpectrumData) -> Self:
        """The same spectrum, on other variables and with other values in its data."""
        other, substitute = copy.copy(self), Substitution(swaps)
        SpectrumGraphs.__init__(other, self.name, data, *substitute([self.intensity, self.sigma]))
        return other

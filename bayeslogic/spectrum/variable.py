"""A spectrum as an observed variable of PyMC.

The variable's inputs are the model's variables that the spectrum uses, so PyMC keeps them right in
every copy of the model. Its likelihood and its draws are those of the spectrum, on these inputs.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_funcify, numba_njit
from pytensor.tensor import TensorVariable

from bayeslogic.backend.program import Program
from bayeslogic.compat.pymc_internals import register_logp
from bayeslogic.data import Measurements
from bayeslogic.errors import ModelError
from bayeslogic.model.blueprint import LikelihoodRV, Restated
from bayeslogic.model.lifting import RANDOM
from bayeslogic.spectrum.graphs import SpectrumGraphs
from bayeslogic.spectrum.simulation import Simulation

# ``infer(prior=...)`` spots repeated data by their graphs, so a model must always give the same.
_restated: WeakKeyDictionary[Variable, SpectrumGraphs] = WeakKeyDictionary()


def observe(spectrum: SpectrumGraphs) -> None:
    """Add the spectrum to the enclosing model."""
    model, values = pm.modelcontext(None), spectrum.data.observations
    draw = _Draw(spectrum, _inputs(spectrum, set(model.root.named_vars.values())), values)
    rng = pytensor.shared(np.random.default_rng())
    inner = [each.type() for each in (rng, *draw.inputs)]
    next_rng, seed = pt.random.integers(2**62, rng=inner[0], return_next_rng=True)
    op = SpectrumRV(inner, [next_rng, draw(seed, *inner[1:])], ndim_supp=1)
    op.draw = draw
    rv = op(rng, *draw.inputs)
    # Shared, so that PyMC neither copies the values nor compiles them in.
    observed = pytensor.shared(values, borrow=True, shape=values.shape)
    rv.name, observed.tag.is_fixed = spectrum.name, True
    model.add_coord(dim := f"{spectrum.name}_{spectrum.data.item}", length=len(values))
    # register_rv would store counts in 32 bits.
    model.add_named_variable(rv, (dim,))
    model.create_value_var(rv, default_transform=None, transform=None, value_var=observed)
    model.observed_RVs.append(rv)
    _restated[rv] = spectrum


def _inputs(spectrum: SpectrumGraphs, named: set[Variable]) -> list[Variable]:
    """The nearest variables above a spectrum that a copy of its model may replace."""

    def is_input(variable: Variable) -> bool:
        node = variable.owner
        has_dims = node and any(hasattr(each.type, "dims") for each in node.inputs)
        return bool(variable in named or has_dims or (node and isinstance(node.op, RANDOM)))

    graphs = [spectrum.logp, *(each for pair in spectrum.intensity.landmarks for each in pair)]
    above = walk(graphs, lambda v: v.owner.inputs if v.owner and not is_input(v) else None)
    return list(filter(is_input, above))


class SpectrumRV(LikelihoodRV):
    """Its elements are the events, the counts in the bins, or the y of the points."""

    name, default_output = "spectrum", 1
    _print_name = ("Spectrum", "\\operatorname{Spectrum}")
    draw: "_Draw"

    def spectrum(self, inputs: Sequence[Variable], observed: Variable) -> SpectrumGraphs:
        """The spectrum on the inputs of a node, with these values as its data."""
        declared, values = self.draw.spectrum, _numbers(observed)
        if values is None:
            raise ModelError(
                f"The data of the spectrum {declared.name!r} must be fixed numbers, but they are "
                f"the variable {observed}. Pass an array, or build the model on the new data."
            )
        data = declared.data
        if not (values is data.observations or np.array_equal(values, data.observations)):
            if isinstance(data, Measurements):
                data.check_order()
            data = data.with_observations(values)
        return declared.substituted(dict(zip(self.draw.inputs, inputs[1:], strict=True)), data)

    def restated(self, rv: TensorVariable, observed: Variable) -> Restated:
        if rv not in _restated:
            _restated[rv] = self.spectrum(rv.owner.inputs, observed)
        spectrum = _restated[rv]
        return Restated(spectrum.logp, spectrum, spectrum.auxiliaries)


def _numbers(observed: Variable) -> np.ndarray | None:
    """The value of a variable that cannot change."""
    if isinstance(observed, Constant):
        return observed.data
    return observed.get_value(borrow=True) if hasattr(observed.tag, "is_fixed") else None


@register_logp(SpectrumRV)
def _pointwise(op: SpectrumRV, values: Sequence[Variable], *inputs: Variable, **_: Any) -> Variable:
    return op.spectrum(inputs, values[0]).pointwise()


class _Draw(Op):
    """A seed and the values of ``inputs`` to simulated data, as many as were observed."""

    def __init__(self, spectrum: SpectrumGraphs, inputs: list[Variable], like: np.ndarray) -> None:
        self.spectrum, self.inputs = spectrum, inputs
        self._type = pt.TensorType(like.dtype, like.shape)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [self._type()])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [self._type.shape]

    @cached_property
    def _simulation(self) -> tuple[Simulation, Program, list[Variable]]:
        above = ancestors([self.spectrum.logp], blockers=self.inputs)
        shared = [each for each in above if isinstance(each, SharedVariable)]
        return Simulation(self.spectrum), Program({}), shared

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        simulation, program, shared = self._simulation
        known = {each: each.get_value(borrow=True) for each in shared}
        known.update(zip(self.inputs, inputs[1:], strict=True))
        rng = np.random.default_rng(int(inputs[0]))
        outputs[0][0] = np.array(simulation.observations(program, known, rng), self._type.dtype)


@numba_funcify.register(_Draw)
def _in_numba(op: _Draw, node: Apply, **kwargs: Any) -> Callable[..., np.ndarray]:
    """As PyTensor would run it, but for the warning that it is slow."""
    kind = get_numba_type(node.outputs[0].type)

    def perform(inputs: Sequence[Any]) -> np.ndarray:
        outputs: list[list[Any]] = [[None]]
        op.perform(node, inputs, outputs)
        return outputs[0][0]

    def draw(*inputs: Any) -> np.ndarray:
        with numba.objmode(values=kind):
            values = perform(inputs)
        return values  # noqa: RET504 (numba cannot return from the block)

    return numba_njit(draw)

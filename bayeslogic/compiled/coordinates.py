"""The unconstrained coordinates of each unknown: PyMC's, with circles and funnels undone."""

from collections.abc import Collection

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import (
    ChainedTransform,
    CircularTransform,
    IntervalTransform,
    LogTransform,
    Transform,
)
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.compiled.fingerprint import is_library_class

# For these, the last two inputs are a location and a scale.
_LOCATION_SCALE = {"normal", "laplace", "cauchy", "logistic", "gumbel", "t", "studentt"}


class Standardised(Transform):
    """``x = location + scale * u``, except for the elements where ``centred`` is true.

    The first form suits effects that the data say little about, whose posterior is otherwise a
    funnel; the second suits well-measured ones. The choice is an input, and compiles nothing.
    """

    name = "standardised"
    ndim_supp = 0

    def __init__(self, centred: TensorVariable) -> None:
        self.centred = centred

    def _affine(self, inputs: tuple[Variable, ...]) -> tuple[TensorVariable, TensorVariable]:
        return pt.switch(self.centred, 0.0, inputs[-2]), pt.switch(self.centred, 1.0, inputs[-1])

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        location, scale = self._affine(inputs)
        return (value - location) / scale

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        location, scale = self._affine(inputs)
        return location + scale * value

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return pt.log(self._affine(inputs)[1])


def one_turn(transform: Transform | None) -> Transform | None:
    """PyMC wraps angles round the whole real line, on which their density has no integral."""
    if isinstance(transform, CircularTransform):
        return IntervalTransform(lambda *_: (pt.constant(-np.pi), pt.constant(np.pi)))
    if isinstance(transform, ChainedTransform):
        return ChainedTransform([one_turn(each) for each in transform.transform_list])
    return transform


def makes_funnel(
    rv: TensorVariable, transform: Transform | None, free: Collection[Variable]
) -> bool:
    """Whether ``rv`` has an unknown scale, and a form that ``standardised`` can undo."""
    op = rv.owner.op
    suits = (
        isinstance(transform, LogTransform)
        if op.name == "lognormal"
        else transform is None and op.name in _LOCATION_SCALE
    )
    return (
        suits
        and is_library_class(type(op))
        and any(each in free for each in ancestors([rv.owner.inputs[-1]]))
    )


def standardised(transform: Transform | None, centred: TensorVariable) -> Transform:
    step = Standardised(centred)
    return step if transform is None else ChainedTransform([transform, step])

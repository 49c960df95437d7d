"""The unconstrained coordinates of each unknown: PyMC's, with circles and funnels undone."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import (
    ChainedTransform,
    CircularTransform,
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    Transform,
)
from pytensor.compile.ops import ViewOp
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.subtensor import Subtensor

from bayeslogic.backend.fingerprint import is_library_class
from bayeslogic.compat.pymc_internals import LOCATION_SCALE
from bayeslogic.model.blueprint import Blueprint, Graphs


def one_turn(transform: Transform | None) -> Transform | None:
    """PyMC wraps angles round the whole real line, on which their density has no integral."""
    if isinstance(transform, CircularTransform):
        return IntervalTransform(lambda *_: (pt.constant(-np.pi), pt.constant(np.pi)))
    if isinstance(transform, ChainedTransform):
        return ChainedTransform([one_turn(each) for each in transform.transform_list])
    return transform


def is_logit(rv: TensorVariable, transform: Transform | None) -> bool:
    """Whether an unknown's coordinates are the logits of its places in an interval."""
    if isinstance(transform, IntervalTransform):
        return all(end is not None for end in transform.args_fn(*rv.owner.inputs))
    return isinstance(transform, LogOddsTransform)


def log_jacobians(
    blueprint: Blueprint, values: Graphs, transforms: Mapping[str, Transform | None]
) -> list[TensorVariable]:
    """For each transformed unknown, the log of the volume of its values in a unit of ``values``."""
    graphs = [
        transform.log_jac_det(values[name], *blueprint.free[name].owner.inputs).sum()
        for name, transform in transforms.items()
        if transform is not None
    ]
    return blueprint.given(graphs, values, transforms) if graphs else []


class Standardised:
    """A blueprint in which each effect of unknown scale is ``location + scale * z``.

    That suits effects that the data say little about, whose posterior is otherwise a funnel.
    Well-measured ones are better left centred: the elements where ``masks`` are true. The masks
    are inputs, so changing them compiles nothing.
    """

    def __init__(
        self, original: Blueprint, shapes: Mapping[str, tuple[int, ...]], funnels: Collection[str]
    ) -> None:
        names = {original.free[name]: name for name in funnels}
        self.masks = {name: pt.tensor(dtype="bool", shape=shapes[name]) for name in names.values()}
        self.inverses: dict[str, TensorVariable] = dict(original.free)
        """Each new unknown, as a graph of the original ones."""
        self.log_jacobians: list[TensorVariable] = []
        """Of the original unknowns with respect to the new, as graphs of the new."""
        new: dict[Variable, Variable] = {}
        inner: dict[str, TensorVariable] = {}
        for node in toposort(original.graphs()):
            inputs = [new.get(each, each) for each in node.inputs]
            if (name := names.get(node.outputs[-1])) is None:
                if inputs != node.inputs:
                    copy = node.clone_with_new_inputs(inputs, strict=False)
                    new.update(zip(node.outputs, copy.outputs, strict=True))
                continue
            rv, mask = node.outputs[-1], self.masks[name]
            into, back = (pt.log, pt.exp) if node.op.name == "lognormal" else (pt.as_tensor,) * 2
            # An invalid scale stays where it was, so that PyMC's own check of it still fails.
            kept = _unless(~mask & (inputs[-1] > 0), *inputs[-2:])
            inner[name] = node.op.make_node(*inputs[:-2], *kept).outputs[-1]
            location, scale = _unless(mask, *inputs[-2:])
            new[rv] = back(location + scale * into(inner[name]))
            stretch = pt.log(abs(scale))
            if node.op.name == "lognormal":
                stretch += location + (scale - 1) * pt.log(inner[name])
            self.log_jacobians.append(stretch.sum())
            location, scale = _unless(mask, *node.inputs[-2:])
            self.inverses[name] = back((into(rv) - location) / scale)
        moved = original.with_graphs([new.get(graph, graph) for graph in original.graphs()])
        self.unknowns = moved.free
        """Each original unknown, as a graph of the new ones."""
        self.blueprint = replace(moved, free={**moved.free, **inner})


def _unless(mask: TensorVariable, location: Variable, scale: Variable) -> list[TensorVariable]:
    return [pt.switch(mask, np.float64(0), location), pt.switch(mask, np.float64(1), scale)]


def makes_funnel(blueprint: Blueprint, name: str) -> bool:
    """Whether an unknown has a location and a scale, and the scale is unknown too."""
    node, transform = blueprint.free[name].owner, blueprint.transforms[name]
    suits = (
        isinstance(transform, LogTransform)
        if node.op.name == "lognormal"
        else transform is None and node.op.name in LOCATION_SCALE
    )
    return (
        suits
        and is_library_class(type(node.op))
        and not set(blueprint.free.values()).isdisjoint(ancestors([node.inputs[-1]]))
    )


def unconstrained(rv: TensorVariable, transform: Transform | None) -> TensorVariable:
    """The coordinates of an unknown, as a graph of its value."""
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)


def interval_ends(rv: TensorVariable, transform: Transform) -> tuple[Variable | None, ...]:
    """The two ends of an interval transform, with None for an open one; nothing for any other."""
    return transform.args_fn(*rv.owner.inputs) if isinstance(transform, IntervalTransform) else ()


def is_angle(blueprint: Blueprint, name: str) -> bool:
    """Whether a variable is an unknown on a circle, or an element of one."""
    if name not in blueprint.free:
        whole = _picked_from(blueprint.deterministics[name])
        return any(rv is whole and is_angle(blueprint, n) for n, rv in blueprint.free.items())
    transform = blueprint.transforms[name]
    chain = getattr(transform, "transform_list", [transform])
    is_circular = any(isinstance(each, CircularTransform) for each in chain)
    return is_circular or blueprint.free[name].owner.op.name == "vonmises"


def _picked_from(graph: TensorVariable) -> TensorVariable | None:
    """The vector of which a Deterministic is an element, if it is one."""
    while graph.owner and isinstance(graph.owner.op, ViewOp):
        graph = graph.owner.inputs[0]
    return graph.owner.inputs[0] if graph.owner and isinstance(graph.owner.op, Subtensor) else None

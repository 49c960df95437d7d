"""Turn a model's data and prior numbers into inputs, so that one compilation serves them all."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorConstant, TensorType, TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i
from scipy.sparse import issparse

from bayeslogic.backend.fingerprint import Fingerprint
from bayeslogic.model.blueprint import Blueprint

RANDOM = (RandomVariable, SymbolicRandomVariable)
_LONGEST_SHAPE = 8


class Lifting:
    """The numbers of a blueprint, each either *lifted* to an input or *baked* into the code.

    Baked are the numbers that the compiler must see: shapes, exponents, infinite bounds, and the
    0 and 1 that its stabilising rewrites look for. With ``only``, all others are baked as well,
    and the model keeps PyMC's coordinates: it is taken literally.
    """

    def __init__(self, blueprint: Blueprint, only: Collection[Variable] | None = None) -> None:
        self._blueprint, self.is_literal = blueprint, only is not None
        self._graphs = blueprint.graphs()
        self._nodes = list(toposort(self._graphs))
        uses = _uses(self._nodes, set(blueprint.observed.values()))
        self.values: dict[Variable, np.ndarray] = {}
        self._types: dict[Variable, TensorType] = {}
        self._baked: dict[Variable, np.ndarray] = {}
        for leaf in dict.fromkeys([*(i for n in self._nodes for i in n.inputs), *self._graphs]):
            if not isinstance(leaf, TensorConstant) and leaf not in blueprint.shared:
                continue
            value = leaf.data if isinstance(leaf, TensorConstant) else blueprint.shared[leaf]
            if issparse(value):
                self._baked[leaf] = value
                continue
            value = np.asarray(value)
            if leaf in blueprint.shared:
                # The user has said that it may change.
                uses[leaf].discard("operand")
            wanted = _is_worth_lifting(value, uses[leaf]) if only is None else leaf in only
            if wanted:
                self._types[leaf] = _input_type(leaf, uses[leaf])
                self.values[leaf] = value.astype(self._types[leaf].dtype, copy=False)
            else:
                self._baked[leaf] = value

    def fingerprint(self) -> Fingerprint:
        """Equal for two liftings whose ``rebuild`` gives the same graphs."""
        blueprint = self._blueprint
        names = [list(getattr(blueprint, role)) for role in blueprint.ROLES]
        fingerprint = Fingerprint().add(names, blueprint.transforms, self.is_literal)
        return fingerprint.add_graph(self._graphs, {**self._types, **self._baked})

    def rebuild(self) -> tuple[Blueprint, list[TensorVariable]]:
        """The blueprint as a graph of new inputs, which take ``values`` in order."""
        inputs = {leaf: kind() for leaf, kind in self._types.items()}
        new: dict[Variable, Variable] = {
            **inputs,
            **{leaf: _constant(leaf, value) for leaf, value in self._baked.items()},
        }
        compound = [node for node in self._nodes if isinstance(node.op, SymbolicRandomVariable)]
        components = {each.owner for node in compound for each in node.inputs}
        for node in self._nodes:
            rebuilt = node.op.make_node(*(new.get(each, each) for each in node.inputs))
            if node in components and isinstance(node.op, RANDOM):
                # Given another static shape, PyMC would no longer see a distribution there.
                rebuilt = Apply(rebuilt.op, rebuilt.inputs, [each.clone() for each in node.outputs])
            new.update(zip(node.outputs, rebuilt.outputs, strict=True))
        blueprint = self._blueprint.with_graphs([new[graph] for graph in self._graphs], shared={})
        return blueprint, list(inputs.values())


def _constant(leaf: Variable, value: np.ndarray) -> Variable:
    return (
        leaf.type.make_constant(value) if issparse(value) else pt.constant(value, dtype=leaf.dtype)
    )


def _uses(nodes: list[Apply], observed: set[Variable]) -> dict[Variable, set[str]]:
    """How each variable is used, directly or through arithmetic on plain numbers."""
    random: set[Variable] = set()
    for node in nodes:
        if isinstance(node.op, RANDOM) or not random.isdisjoint(node.inputs):
            random.update(node.outputs)
    uses: dict[Variable, set[str]] = defaultdict(set)
    for node in reversed(nodes):
        for position, variable in enumerate(node.inputs):
            if isinstance(node.op, RANDOM):
                uses[variable] |= _parameter_use(node, variable, observed)
            elif not isinstance(node.op, Shape | Shape_i):
                inherited = set().union(*(uses[output] for output in node.outputs))
                uses[variable] |= _operand_use(node, position, inherited, node.outputs[0] in random)
    return uses


def _parameter_use(node: Apply, variable: Variable, observed: set[Variable]) -> set[str]:
    symbolic = isinstance(node.op, SymbolicRandomVariable)
    has_size = not symbolic or node.op.extended_signature is not None
    if has_size and variable is node.op.size_param(node):
        # The length of the data should not be part of the code.
        return {"length", "typed"} if node.outputs[-1] in observed else {"shape", "typed"}
    if symbolic:
        return {"typed", "shape"} if _is_integer(variable) else {"typed"}
    return {"count"} if _is_integer(node.outputs[-1]) and _is_integer(variable) else set()


def _operand_use(node: Apply, position: int, inherited: set[str], is_random: bool) -> set[str]:
    op, variable = node.op, node.inputs[position]
    if isinstance(op, DimShuffle):
        return inherited
    use = inherited & {"typed"} if is_random else set(inherited)
    if isinstance(op, Elemwise):
        if isinstance(op.scalar_op, ps.Pow) and position == 1:
            use.add("shape")
        if is_random:
            use.add("operand")
        if _is_integer(variable) and _is_integer(node.outputs[0]):
            use |= {"typed", "shape"}
    elif isinstance(op, HasInnerGraph) or _is_integer(variable):
        use |= {"typed", "shape"} if _is_integer(variable) and "length" not in use else {"typed"}
    return use


def _is_worth_lifting(value: np.ndarray, use: set[str]) -> bool:
    if "shape" in use:
        return value.size > _LONGEST_SHAPE
    if "length" in use:
        return not np.any(value == 1)
    if value.ndim and value.size != 1:
        return True
    return bool(np.isfinite(value).all()) and not ("operand" in use and value.item() in (0, 1, -1))


def _input_type(leaf: TensorVariable, use: set[str]) -> TensorType:
    # PyTensor stores 3 as int8, 3.5 as float32 and 3.1 as float64; to us they are all one input.
    if not use or use == {"operand"}:
        dtype = leaf.dtype if leaf.ndim and _is_integer(leaf) else "float64"
    else:
        dtype = leaf.dtype if "typed" in use else "int64" if _is_integer(leaf) else "float64"
    if "length" in use:
        return TensorType(dtype, leaf.type.shape)
    return TensorType(dtype, tuple(1 if n == 1 else None for n in leaf.type.shape))


def _is_integer(variable: Variable) -> bool:
    return not getattr(variable, "dtype", "float").startswith(("float", "complex"))

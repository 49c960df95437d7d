"""PyTensor's private ways of giving an operation batch axes, and its functions' insides."""

from collections.abc import Callable, Sequence
from typing import Any

from pytensor.graph import Apply, Variable
from pytensor.graph.replace import _vectorize_node

register_vectorised = _vectorize_node.register


def vectorised(node: Apply, inputs: Sequence[Variable]) -> Sequence[Variable]:
    """The outputs of one node, on inputs that have leading batch axes."""
    result = _vectorize_node(node.op, node, *inputs)
    return result.outputs if isinstance(result, Apply) else result


def core_node(node: Apply) -> Apply:
    """The node of a Blockwise for one element of its batch."""
    return node.op._create_dummy_core_node(node.inputs)


def python_source_of(function: Any) -> Callable[..., Any]:
    """The Python function that a ``pytensor.function`` in the numba mode would compile."""
    return function.vm.jit_fn.py_func

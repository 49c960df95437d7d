"""Python code inside a model, such as ``wrap_py`` or a custom Op: it may raise, or keep state."""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Apply

from bayeslogic import interrupts
from bayeslogic.errors import FunctionError, ModelError

_one_at_a_time = threading.RLock()


def perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of a node's Python implementation, with the types that it declares."""
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        with _one_at_a_time:
            node.op.perform(node, list(inputs), cells)
        pairs = zip(node.outputs, cells, strict=True)
        return [output.type.filter(value, allow_downcast=True) for output, (value,) in pairs]
    except Exception as error:
        with np.printoptions(threshold=6, precision=6):
            place = ", ".join(map(str, inputs))
        raise _refusal(f"{node.op} at ({place:.200})", error) from error


def _refusal(what: str, error: Exception) -> ModelError:
    return FunctionError(
        f"A function in a model must give a value wherever the priors allow, but {what} raised "
        f"{type(error).__name__}: {str(error).rstrip('.')}. Extend the function, or bound the "
        "priors to where it is defined."
    )


class PythonKernel(NamedTuple):
    """A kernel that may raise, as a function of a point of this ``size`` and of the table."""

    function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    size: int


class Callback:
    """An address for a ``PythonKernel``, whose exceptions cannot pass through machine code.

    After one it gives NaN at once, and ``check`` raises it.
    """

    def __init__(self, kernel: PythonKernel, table: np.ndarray, width: int) -> None:
        errors: list[BaseException] = []
        # The sampler's threads do not inherit our context, which carries any pending Ctrl-C.
        context = copy_context()
        point, row = ctypes.c_double * kernel.size, ctypes.c_double * width

        def call(x_at: int, out_at: int, table_at: int) -> None:
            x, out = point.from_address(x_at), np.frombuffer(row.from_address(out_at))
            try:
                if not errors and math.isfinite(sum(x)):
                    with _one_at_a_time:
                        context.run(interrupts.check)
                        out[:] = kernel.function(np.frombuffer(x), table)
                    return
            except BaseException as error:
                errors.append(error)
            out[:] = np.nan

        self._errors = errors
        self._pointer = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(call)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value

    def check(self) -> None:
        for error in self._errors:
            if isinstance(error, ModelError) or not isinstance(error, Exception):
                raise error
            raise _refusal("one", error) from error

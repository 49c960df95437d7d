"""A digest of what a graph computes, for keying caches and checkpoints.

Two graphs with one digest must compute the same thing. So whatever cannot be described in full,
such as a user's Op or function, makes the fingerprint *foreign*: valid only while those very
objects live, and never on disk.
"""

import dataclasses
import hashlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType

import numpy as np
from pymc.logprob.transforms import Transform
from pytensor.graph import Op, Type, Variable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarOp
from scipy import sparse

from bayeslogic.compat.pymc_internals import truncated_op

_TRUSTED = ("pytensor.", "pymc.", "bayeslogic.", "builtins.", "numpy.")
_PLAIN = (str, bytes, bool, int, float, type(None), slice, type(...), np.generic, np.dtype)


def is_library_class(cls: type) -> bool:
    """Whether the name of ``cls`` fixes its behaviour, unlike that of a class made on the fly."""
    return (cls.__module__ + ".").startswith(_TRUSTED) and (
        getattr(sys.modules[cls.__module__], cls.__qualname__, None) is cls
    )


@cache
def source_digest(module: str) -> str:
    """For one of our own modules, which can change without a new version number."""
    if not module.startswith("bayeslogic."):
        return ""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The cache is keyed by the source of {module}, which is absent.")
    return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()


def _text(kind: Type) -> str:
    # The repr of some types ends in a memory address, which differs between processes.
    return repr(kind).partition(" at 0x")[0]


class Fingerprint:
    """Collects descriptions of graphs and objects into one digest."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.foreign: list[object] = []

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, *things: object) -> "Fingerprint":
        self._hash.update(repr(self._describe(things)).encode())
        return self

    def add_graph(
        self, outputs: Sequence[Variable], leaves: Mapping[Variable, object]
    ) -> "Fingerprint":
        """Add a graph whose root variables in ``leaves`` stand for the objects given there."""
        self._hash.update(repr(self._describe_graph(outputs, leaves)).encode())
        return self

    def _describe_graph(
        self, outputs: Sequence[Variable], leaves: Mapping[Variable, object]
    ) -> list[object]:
        lines: list[object] = []
        numbers: dict[Variable, int] = {}

        def number(variable: Variable) -> int:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                if variable in leaves:
                    lines.append(self._describe(leaves[variable]))
                else:
                    known = isinstance(variable, Constant)
                    lines.append(self._describe(variable if known else variable.type))
            return numbers[variable]

        for node in toposort(outputs):
            lines.append((self._describe(node.op), [number(each) for each in node.inputs]))
            for output in node.outputs:
                numbers[output] = len(numbers)
        lines.append([number(each) for each in outputs])
        return lines

    def _describe(self, thing: object) -> object:
        match thing:
            case _ if isinstance(thing, _PLAIN):
                return repr(thing)
            case tuple() | list():
                return [self._describe(each) for each in thing]
            case Mapping():
                return self._describe(list(thing.items()))
            case np.ndarray() if not thing.dtype.hasobject:
                content = thing.tobytes() + np.ma.getmask(thing).tobytes()
                return thing.dtype.descr, thing.shape, hashlib.sha256(content).hexdigest()
            case sparse.spmatrix() | sparse.sparray():
                entries = sparse.coo_array(thing)
                return entries.shape, self._describe([*entries.coords, entries.data])
            case Constant():
                return _text(thing.type), self._describe(thing.data)
            case type() if is_library_class(thing):
                return thing.__module__, thing.__qualname__, source_digest(thing.__module__)
            case FunctionType() if str(thing.__module__).startswith("pymc."):
                cells = [cell.cell_contents for cell in thing.__closure__ or ()]
                return thing.__qualname__, thing.__code__.co_firstlineno, self._describe(cells)
            case _ if is_library_class(type(thing)) and (state := self._state(thing)) is not None:
                return self._describe(type(thing)), state
        return self._describe_foreign(thing)

    def _describe_foreign(self, thing: object) -> object:
        self.foreign.append(thing)
        return id(thing)

    def _state(self, thing: object) -> object | None:
        """What tells ``thing`` from other instances of its class, or None if that is unknown."""
        if isinstance(thing, Op):
            return self._op_state(thing)
        if isinstance(thing, Type):
            return _text(thing), getattr(thing, "shape", None)
        if dataclasses.is_dataclass(thing) or isinstance(thing, Transform):
            return self._describe(vars(thing))
        return None

    def _op_state(self, op: Op) -> object | None:
        if (inner := getattr(op, "fgraph", None)) is not None:
            leaves = {each: (i, each.type) for i, each in enumerate(inner.inputs)}
            settings = {k: v for k, v in vars(op).items() if isinstance(v, _PLAIN) and k != "name"}
            public = {k: v for k, v in settings.items() if not k.startswith("_")}
            extras = public, getattr(op, "info", None), truncated_op(op)
            return self._describe_graph(inner.outputs, leaves), self._describe(extras)
        if hasattr(op, "__props__"):
            return self._describe([getattr(op, name) for name in op.__props__])
        if isinstance(op, ScalarOp):
            return str(op)
        return None

"""Digests of data, models and code, which are the same in every process."""

import os
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pytensor.compile import SharedVariable
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.backend.fingerprint import Fingerprint, source_digest
from bayeslogic.data import Data
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.studies import modules

_OUR_VERSION = version("bayeslogic")


def of_data(data: Any) -> str:
    """Of a data set's contents. The path of a file stands for its name, size and time."""
    if isinstance(data, Data):
        dataset = data.to_dataset()
        return of_data([dataset.attrs, [each.values for each in dataset.values()]])
    if isinstance(data, pd.DataFrame | pd.Series):
        table = pd.DataFrame(data)
        return of_data([list(table), pd.util.hash_pandas_object(table).to_numpy()])
    if isinstance(data, Mapping):
        return of_data(sorted(map(of_data, data.items())))
    if isinstance(data, list | tuple):
        return of_object([of_data(each) for each in data])
    if isinstance(data, str | os.PathLike) and os.path.isfile(data):
        status = os.stat(data)
        return of_object((os.path.abspath(data), status.st_size, status.st_mtime_ns))
    return of_object(data)


def of_object(thing: object) -> str:
    """Of any object. That of a function covers its code and all that the code can reach."""
    return _ByContent().add(thing).digest


def of_model(blueprint: Blueprint) -> str:
    """Of a model's names, formulas and numbers, and of the user's code in it."""
    fingerprint = _ByContent().add(blueprint.transforms, blueprint.dims, blueprint.coords)
    fingerprint.add([list(getattr(blueprint, role)) for role in blueprint.ROLES])
    fingerprint.add_graph(blueprint.graphs(), blueprint.shared)
    if any(isinstance(each, Op) for each in fingerprint.foreign):
        # The density of a custom distribution is registered with PyMC, and is no part of its Op.
        values = {name: rv.type() for name, rv in blueprint.free.items()}
        terms = list(blueprint.log_terms(values, {}).values())
        leaves = {value: name for name, value in values.items()}
        fingerprint.add_graph(terms, {**blueprint.shared, **leaves})
    return fingerprint.digest


class _ByContent(Fingerprint):
    """Describes foreign objects by what they hold, where a cache goes by their identity."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers: dict[int, int] = {}

    def _describe_foreign(self, thing: Any) -> object:
        if id(thing) in self._numbers:
            return "again", self._numbers[id(thing)]
        self._numbers[id(thing)] = len(self.foreign)
        self.foreign.append(thing)
        return self._describe(self._content(thing))

    def _content(self, thing: Any) -> object:
        match thing:
            case ModuleType():
                return thing.__name__
            case type() | FunctionType() if _is_installed(thing):
                ours = thing.__module__.startswith("bayeslogic") and _OUR_VERSION
                return thing.__module__, thing.__qualname__, ours, source_digest(thing.__module__)
            case type():
                members = {k: v for k, v in vars(thing).items() if callable(v) or _is_authors(k)}
                return thing.__name__, thing.__bases__, sorted(members.items())
            case FunctionType():
                cells = [_held_by(cell) for cell in thing.__closure__ or ()]
                defaults = thing.__defaults__, thing.__kwdefaults__
                reached = _reached(thing, cells)
                return thing.__code__, defaults, cells, vars(thing), reached
            case CodeType():
                return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
            case property():
                return thing.fget
            case set() | frozenset():
                return sorted(map(of_object, thing))
            case Variable():
                shared = [v for v in ancestors([thing]) if isinstance(v, SharedVariable)]
                numbers = {v: v.get_value() for v in shared if isinstance(v, TensorVariable)}
                return self._describe_graph([thing], numbers)
            case np.ufunc():
                # Its __dict__ depends on what the process has asked of it, such as its signature.
                return type(thing), thing.__name__
            case np.ndarray():
                return thing.tolist()
            case Op():
                return type(thing), self._state(thing) if hasattr(thing, "fgraph") else vars(thing)
            case np.random.RandomState():
                # Each of SciPy's distributions holds the global one.
                return type(thing)
            case _ if hasattr(thing, "__wrapped__") and _is_installed(type(thing)):
                return thing.__wrapped__
        try:
            recipe = thing.__reduce_ex__(4)
        except Exception:
            # Locks, open files and the like have no content that could be compared.
            return type(thing), getattr(thing, "__dict__", None)
        if isinstance(recipe, str):
            return recipe
        return [list(each) if isinstance(each, Iterator) else each for each in recipe]


def _is_installed(thing: type | FunctionType) -> bool:
    """Whether it is a library's, and known by its name."""
    module = sys.modules.get(thing.__module__)
    is_named = getattr(module, thing.__qualname__, None) is thing
    return module is not None and is_named and not modules.is_own(module)


def _is_authors(member: str) -> bool:
    """Whether a class's member is its author's, and not Python's."""
    return not member.startswith(("__", "_abc_"))


def _held_by(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _reached(function: FunctionType, cells: list[object]) -> list[tuple[str, object]]:
    """The globals that a function names, and what it names in the user's modules among them."""
    names = sorted(set(_names(function.__code__)))
    found = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    pending = [*cells, *(value for _, value in found), *map(sys.modules.get, names)]
    seen: list[ModuleType] = []
    for each in pending:
        if isinstance(each, ModuleType) and modules.is_own(each) and each not in seen:
            seen.append(each)
            members = [(name, vars(each)[name]) for name in names if name in vars(each)]
            found += members
            pending += [value for _, value in members]
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

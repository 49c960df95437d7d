"""Digests of data and of models, which are the same in every process."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort

from bayeslogic.compiled.blueprint import Blueprint
from bayeslogic.spectrum.data import Data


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
        return _digest("".join(map(of_data, data)).encode())
    if isinstance(data, np.ndarray | np.generic) and not data.dtype.hasobject:
        mask = np.ma.getmask(data).tobytes()
        return _digest(f"{data.dtype}{data.shape}".encode() + data.tobytes() + mask)
    if isinstance(data, str | os.PathLike) and os.path.isfile(data):
        status = os.stat(data)
        return _digest(repr((os.path.abspath(data), status.st_size, status.st_mtime_ns)).encode())
    is_plain = isinstance(data, str | int | float | None)
    return _digest(repr(data).encode() if is_plain else cloudpickle.dumps(data))


def of_model(blueprint: Blueprint) -> str:
    """Of a model's names, formulas and numbers."""
    digests: dict[Variable, str] = {}

    def of(variable: Variable) -> str:
        if variable not in digests:
            is_constant = isinstance(variable, Constant)
            value = variable.data if is_constant else blueprint.shared.get(variable)
            digests[variable] = of_data(value if isinstance(value, np.ndarray) else None)
        return digests[variable]

    for node in toposort(blueprint.graphs()):
        inputs = [_without_addresses(node.op), *map(of, node.inputs)]
        digests.update({each: of_data([i, *inputs]) for i, each in enumerate(node.outputs)})
    roles = [{n: of(g) for n, g in getattr(blueprint, role).items()} for role in blueprint.ROLES]
    return of_data([roles, {n: type(t).__name__ for n, t in blueprint.transforms.items()}])


def _without_addresses(thing: object) -> str:
    return re.sub(r"0x[0-9a-fA-F]+", "", str(thing))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

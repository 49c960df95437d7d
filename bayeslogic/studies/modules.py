"""The user's own modules, which worker processes import afresh and must see as they now are."""

import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

type Settings = dict[str, dict[str, Any]]

_MAIN = ("__main__", "__mp_main__")
_MOST_ITEMS = 100_000
_MOST_LEVELS = 5


def last_edit() -> float:
    """When any of their files last changed."""
    return max((os.path.getmtime(str(module.__file__)) for _, module in _own()), default=0)


def settings() -> Settings:
    """Their globals that are plain data, such as ``analysis.WIDTH`` after it has been assigned."""
    return {
        name: {k: v for k, v in vars(module).items() if not k.startswith("__") and _is_plain(v)}
        for name, module in _own()
        if name not in _MAIN
    }


def adopt(theirs: Settings) -> None:
    """Give another process's ``settings`` to the modules that this one has imported."""
    for name in theirs.keys() & sys.modules.keys():
        vars(sys.modules[name]).update(theirs[name])


def is_own(module: ModuleType) -> bool:
    """Whether a module is the user's, such as a script or a notebook, and not an installed one."""
    name, file = vars(module).get("__name__", ""), vars(module).get("__file__")
    if not isinstance(file, str):
        return name in _MAIN
    is_installed = file.startswith((sys.prefix, sys.base_prefix)) or "site-packages" in file
    return name in _MAIN or not (is_installed or name.partition(".")[0] == "bayeslogic")


def _own() -> Iterator[tuple[str, ModuleType]]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and is_own(module) and os.path.exists(file):
            yield name, module


def _is_plain(value: Any, level: int = 0) -> bool:
    if type(value) is np.ndarray:
        return value.size <= _MOST_ITEMS and not value.dtype.hasobject
    if type(value) in (list, tuple, dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        is_small = level < _MOST_LEVELS and len(items) <= _MOST_ITEMS
        return is_small and all(_is_plain(item, level + 1) for item in items)
    return type(value) in (bool, int, float, str, type(None)) or isinstance(value, np.number)

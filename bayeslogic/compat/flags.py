"""Make PyTensor's ``change_flags`` safe in threads, on import.

PyTensor changes its default mode and other flags while it builds or compiles any graph. When two
threads overlap, the one that ends last puts back the other's values, and every later
``pm.sample`` runs in the wrong mode.
"""

import threading
from contextlib import suppress
from typing import Any

from pytensor.configparser import _ChangeFlagsDecorator as Change

_enter = Change.__enter__
_lock = threading.RLock()
_active: list[Any] = []


def _begin(change: Any) -> None:
    with _lock:
        _active.append(change)
        _enter(change)


def _end(change: Any, *error: object) -> None:
    with _lock:
        # A block that began before this module was imported is not listed.
        later = _active[_active.index(change) + 1 :] if change in _active else _active
        for name, flag in change.confs.items():
            # A later change that is still in force takes over the duty to restore.
            if heir := next((each for each in later if name in each.confs), None):
                heir.old_vals[name] = change.old_vals[name]
            else:
                flag.__set__(change._root, change.old_vals[name])
        with suppress(ValueError):
            _active.remove(change)


Change.__enter__, Change.__exit__ = _begin, _end

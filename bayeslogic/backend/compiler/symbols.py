"""The functions outside a kernel that it may call: the C library's, SciPy's, and the allocator."""

import ctypes
from functools import cache

from llvmlite import binding

from bayeslogic.compat.scipy_internals import special_function

ALLOCATE, FREE = "PyMem_RawCalloc", "PyMem_RawFree"
_SCIPY = "scipy.special."
_IN_C = {
    *("exp", "expm1", "log", "log1p", "pow", "fmod", "erf", "erfc", "atan2"),
    *(a + f + h for a in ("", "a") for f in ("sin", "cos", "tan") for h in ("", "h")),
}

# Python's raw allocator needs no lock, and is the same on every system.
for _name in (ALLOCATE, FREE):
    binding.add_symbol(_name, ctypes.cast(ctypes.pythonapi[_name], ctypes.c_void_p).value)


def is_scipys(name: str) -> bool:
    """Those take one more argument: a flag of Cython's."""
    return name.startswith(_SCIPY)


@cache
def exists(name: str, count: int) -> bool:
    """Whether there is such a function of so many doubles. LLVM can then find it by that name."""
    if not is_scipys(name):
        return name in _IN_C
    if address := special_function(name.removeprefix(_SCIPY), count):
        binding.add_symbol(name, address)
    return bool(address)

"""The addresses of the functions that SciPy offers to Cython."""

import ctypes
import re


def special_function(name: str, count: int) -> int | None:
    """That of ``double name(double, ..., int)``, with so many doubles, if there is one."""
    from scipy.special import cython_special

    text, anything = ctypes.c_char_p, ctypes.py_object
    signature_of = ctypes.PYFUNCTYPE(text, anything)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, anything, text)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    wanted = f"double ({'double, ' * count}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_\d(_\d)*)?{name}", key) and signature_of(capsule) == wanted:
            return address_of(capsule, wanted)
    return None

"""How loops are compiled: serial, free of the GIL, cached on disk, with NumPy's arithmetic.

Numba's cache misses edits to a callee in another file. After such an edit, delete the caller's
`__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls, on any thread."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def formula(function: Function) -> Function:
    """Compile a small piece of a kernel. LLVM inlines it, which compiles faster than Numba's way."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, njit(error_model="numpy", **options)(function))

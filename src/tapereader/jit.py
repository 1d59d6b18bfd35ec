"""How loops are compiled: serial, free of the GIL, cached on disk, with NumPy's arithmetic.

Numba's cache misses edits to a callee in another file. After such an edit, delete the caller's
`__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL = {"cache": True, "nogil": True}
_INLINED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
# Numba's reference counts cost two atomic operations for each array passed to each piece.
_UNCOUNTED = {"_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls, on any thread."""
    return _compiled(function, _KERNEL)


def formula(function: Function) -> Function:
    """Compile a small piece of a kernel. LLVM inlines it, which is quicker than Numba's way."""
    return _compiled(function, _INLINED)


def lean_kernel(function: Function) -> Function:
    """As `kernel`, for a loop that allocates nothing."""
    return _compiled(function, _KERNEL | _UNCOUNTED)


def lean_formula(function: Function) -> Function:
    """As `formula`, for a piece of such a loop."""
    return _compiled(function, _INLINED | _UNCOUNTED)


def _compiled(function: Function, options: dict[str, Any]) -> Function:
    try:
        return cast(Function, njit(error_model="numpy", **options)(function))
    except RuntimeError:
        if not options.get("cache"):
            raise
        # Neither the package's folder nor the user's cache can be written, so compile each time.
        return _compiled(function, options | {"cache": False})

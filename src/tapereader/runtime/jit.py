"""How loops are compiled: serial, free of the GIL, cached on disk, with NumPy's arithmetic.

Numba's cache misses edits to a callee in another file. After such an edit, delete the caller's
`__pycache__`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_compiled = partial(njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Function, fused: bool = False) -> Function:
    """Compile a loop that Python calls, on any thread. `fused` allows fused multiply-adds."""
    options = {"nogil": True, "fastmath": {"contract"} if fused else False}
    try:
        return cast(Function, _compiled(function, cache=True, **options))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, _compiled(function, **options))


def formula(function: Function) -> Function:
    """Compile a function that only kernels call. LLVM inlines it, more quickly than Numba would."""
    return cast(Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))

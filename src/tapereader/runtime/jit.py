"""How loops are compiled: serial, free of the GIL, cached on disk, with NumPy's arithmetic.

Numba's cache misses edits to a callee in another file. After such an edit, delete the caller's
`__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL = {"nogil": True, "no_cfunc_wrapper": True}
_INLINED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
# Numba's reference counts cost two atomic operations for each array passed to each piece.
_UNCOUNTED = {"_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls, on any thread."""
    return _cached(_compiled(function, _KERNEL))


def formula(function: Function) -> Function:
    """Compile a small piece of a kernel. LLVM inlines it, which is quicker than Numba's way."""
    return _compiled(function, _INLINED)


def lean_kernel(function: Function) -> Function:
    """As `kernel`, for a loop that allocates nothing."""
    return _cached(_compiled(function, _KERNEL | _UNCOUNTED))


def lean_formula(function: Function) -> Function:
    """As `formula`, for a piece of such a loop."""
    return _compiled(function, _INLINED | _UNCOUNTED)


def _compiled(function: Function, options: dict[str, Any]) -> Function:
    return cast(Function, njit(error_model="numpy", **options)(function))


def _cached(dispatcher: Any) -> Any:
    # Raised where neither the package's folder nor the user's cache can be written.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


class _Cache(FunctionCache):
    """Numba's own cache, but a hit does not load the compiler, which doubles a short command."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A full disk there costs only a later compilation, so it need not stop the work.
        with suppress(OSError):
            super().save_overload(signature, compiled)

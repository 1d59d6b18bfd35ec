"""Steps of the feeds' kernels: integers from bytes, a hash, a prefetch and a borrow."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic

from tapereader.runtime.jit import formula

_BYTE_POINTER, _WORD = ir.IntType(8).as_pointer(), ir.IntType(32)
_PREFETCH = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, _WORD, _WORD, _WORD])


@formula
def scatter(key: int) -> Any:
    """32 bits that neighbouring keys do not share, to place them in a hash table."""
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32))


def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _BYTE_POINTER)

    return types.voidptr(types.int64), generate


def _prefetch_at(typing_context: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=_PREFETCH)
        for_reading, keep_in_every_cache, is_data = _WORD(0), _WORD(3), _WORD(1)
        builder.call(function, [arguments[0], for_reading, keep_in_every_cache, is_data])

    return types.void(types.voidptr), generate


as_pointer = cast(Callable[[Any], Any], intrinsic(_as_pointer))
prefetch_at = cast(Callable[[Any], None], intrinsic(_prefetch_at))


def _reader(width: int, big_endian: bool) -> Callable[[np.ndarray, int], int]:
    """`read(data, at)`: the unsigned integer of `width` bytes, in one load. Eight bytes wrap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(arguments[0], ir.IntType(8 * width).as_pointer())
        value = builder.load(pointer, align=1)
        return builder.zext(builder.bswap(value) if big_endian else value, ir.IntType(64))

    def typed(typing_context: Any, pointer: Any) -> Any:
        return types.int64(types.voidptr), generate

    load = cast(Callable[[Any], int], intrinsic(typed))

    @formula
    def read(data: np.ndarray, at: int) -> int:
        # These two cost nothing, unless Numba is asked to check bounds.
        _ = data[np.uint64(at)], data[np.uint64(at + width - 1)]
        return load(as_pointer(np.int64(data.ctypes.data) + at))

    return read


big16, big32, big64 = (_reader(width, big_endian=True) for width in (2, 4, 8))
little16, little32, little64 = (_reader(width, big_endian=False) for width in (2, 4, 8))


@formula
def prefetch(array: np.ndarray, index: int) -> None:
    """Start loading a row into the cache. Any index is safe."""
    prefetch_at(as_pointer(np.int64(array.ctypes.data) + index * array.itemsize))


@formula
def borrowed(array: np.ndarray) -> np.ndarray:
    """A contiguous array's memory, for as long as the kernel that was given the array runs.

    It has no count of references, which Numba would otherwise change, atomically, for every record.
    """
    return carray(as_pointer(np.int64(array.ctypes.data)), array.shape, array.dtype)

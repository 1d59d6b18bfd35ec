"""Low-level steps of the feeds' kernels: integers from bytes, a hash and a prefetch."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tapereader.runtime.jit import formula


@formula
def scatter(key: int) -> Any:
    """32 bits that neighbouring keys do not share, to place them in a hash table."""
    return np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32))


def _reader(width: int, big_endian: bool) -> Callable[[np.ndarray, int], int]:
    """`read(data, at)`: the unsigned integer of `width` bytes. Eight bytes wrap."""

    @formula
    def read(data: np.ndarray, at: int) -> int:
        value = 0
        for byte in range(width):  # LLVM makes one load of this
            place = width - 1 - byte if big_endian else byte
            value |= int(np.int64(data[np.uint64(at + byte)])) << 8 * place
        return value

    return read


big16, big32, big64 = (_reader(width, big_endian=True) for width in (2, 4, 8))
little16, little32, little64 = (_reader(width, big_endian=False) for width in (2, 4, 8))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(rows.data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), generate


# prefetch(array, index) starts loading a row into the cache. Any index is safe.
prefetch = cast(Callable[[np.ndarray, int], None], intrinsic(_prefetch))

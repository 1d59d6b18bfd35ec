"""Steps of the feeds' kernels: integers from bytes, a hash, a prefetch and a borrow."""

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
    """`read(data, at)`: the unsigned integer of `width` bytes, in one load. Eight bytes wrap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0])
        at = arguments[1]
        if context.enable_boundscheck:
            for index in (at, builder.add(at, at.type(width - 1))):
                cgutils.do_boundscheck(context, builder, index, data.nitems)
        integer = ir.IntType(8 * width)
        pointer = builder.bitcast(builder.gep(data.data, [at]), integer.as_pointer())
        value = builder.load(pointer, align=1)
        return builder.zext(builder.bswap(value) if big_endian else value, ir.IntType(64))

    def read(typing_context: Any, data: Any, at: Any) -> Any:
        return types.int64(data, types.int64), generate

    return cast(Callable[[np.ndarray, int], int], intrinsic(read))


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


def _borrowed(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_value(
            arguments[0], ir.Constant(arguments[0].type.elements[0], None), 0
        )

    return array(array), generate


# borrowed(array) is the same memory without a count of references, which Numba would otherwise
# change, atomically, for every record. It must not outlive the kernel that was given the array.
borrowed = cast(Callable[[np.ndarray], np.ndarray], intrinsic(_borrowed))

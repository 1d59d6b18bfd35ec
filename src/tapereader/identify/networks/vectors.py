"""A run of float32 values that kernels keep in the processor's vector registers.

Numba vectorises loops over arrays, but stores every sum back to memory. A matrix product runs near
the processor's peak only while its sums stay in registers, which this type lets a kernel say.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model

# Those that Numba compiles for and keys its cache by, so that cached code always fits LANES.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
_REGISTER = ir.VectorType(ir.FloatType(), 16 if "+avx512f" in _FEATURES else 8)
# Three registers: four such sums and their weights then fill those of most processors.
_RUN = ir.ArrayType(_REGISTER, 3)
LANES = _RUN.count * _REGISTER.count
_CACHE_LINE = 64


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _RUN)


_VECTOR = _Vector("vector")


def _operation(typed: Callable[..., Any]) -> Any:
    """Kernels call it with the arguments after `typing_context`."""
    return intrinsic(typed)


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, as a load across two takes twice as long."""
    size = 4 * int(np.prod(shape))
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the run that starts at `matrix[row, column]`, which are the first three arguments."""
    kind, (matrix, row, column) = signature.args[0], arguments[:3]
    array = context.make_array(kind)(context, builder, matrix)
    for place in (builder.add(column, column.type(LANES - 1)), column):
        first = cgutils.get_item_pointer(
            context, builder, kind, array, [row, place], boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(first, _RUN.as_pointer())


@_operation
def load(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _VECTOR(matrix, types.intp, types.intp), generate


@_operation
def store(typing_context: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _VECTOR), generate


def _by_register(builder: Any, operation: Callable[..., Any], *runs: Any) -> Any:
    parts = zip(*(cgutils.unpack_tuple(builder, run, _RUN.count) for run in runs), strict=True)
    return cgutils.pack_array(builder, [operation(*registers) for registers in parts])


@_operation
def add(typing_context: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _by_register(builder, builder.fadd, *arguments)

    return _VECTOR(_VECTOR, _VECTOR), generate


@_operation
def add_scaled(typing_context: Any, total: Any, factor: Any, values: Any) -> Any:
    """total + factor × values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane = ir.IntType(32)
        first = builder.insert_element(_REGISTER(None), arguments[1], lane(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(lane, _REGISTER.count)(None))

        def fused(total: Any, values: Any) -> Any:
            product = builder.fmul(factors, values, flags=["contract"])
            return builder.fadd(total, product, flags=["contract"])

        return _by_register(builder, fused, arguments[0], arguments[2])

    return _VECTOR(_VECTOR, types.float32, _VECTOR), generate


@_operation
def relu(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def clipped(values: Any) -> Any:
            zero = _REGISTER(None)
            return builder.select(builder.fcmp_ordered("<", values, zero), zero, values)

        return _by_register(builder, clipped, *arguments)

    return _VECTOR(_VECTOR), generate

"""Checks on what a model folder holds. Checksums find damage, but any program can write them."""

import dataclasses
import types
import typing
from typing import Any

import numpy as np

# Above anything that tables, whose numbers end at 1e30, can lead to, and far below an overflow.
LARGEST = 1e70


def restored(kind: Any, value: Any) -> Any:
    """`value`, from JSON, as the annotation `kind`. Raises ValueError if it is not one.

    >>> restored(dict[str, list[float | None]], {"a": [1, None]})
    {'a': [1.0, None]}
    """
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = typing.get_type_hints(kind)
        return typing.cast(Any, kind)(
            **{name: restored(fields[name], value[name]) for name in fields}
        )
    if origin is types.UnionType:
        return None if value is None else restored(parts[0], value)
    if origin is dict and isinstance(value, dict):
        return {key: restored(parts[1], item) for key, item in value.items()}
    if origin is list and isinstance(value, list):
        return [restored(parts[0], item) for item in value]
    if origin is tuple and isinstance(value, list):
        return tuple(restored(*pair) for pair in zip(parts, value, strict=True))
    if kind is float and type(value) in (int, float):
        require(abs(value) < LARGEST, f"{value!r:.40} is not a number, or is absurd")
        return float(value)
    if type(value) is kind or (origin is typing.Literal and value in parts):
        return value
    raise ValueError(f"{value!r:.40} is not {getattr(kind, '__name__', kind)}")


def require(is_true: Any, fault: str) -> None:
    if not is_true:
        raise ValueError(fault)


def finite_arrays(content: bytes) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file."""
    from safetensors.numpy import load

    arrays = load(content)
    for name, array in arrays.items():
        require(np.isfinite(array).all(), f"{name} holds a value that is not a number")
    return arrays

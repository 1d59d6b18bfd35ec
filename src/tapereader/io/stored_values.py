"""Checks on what a model folder holds. Checksums find damage, but any program can write them."""

from typing import Any

import msgspec
import numpy as np

# Above anything that tables, whose numbers end at 1e30, can lead to, and far below an overflow.
LARGEST = 1e70


def restored(kind: Any, value: Any) -> Any:
    """`value`, from JSON, as the annotation `kind`. Raises ValueError if it is not one.

    >>> restored(dict[str, list[float | None]], {"a": [1, None]})
    {'a': [1.0, None]}
    """
    _require_sane_numbers(value)
    return msgspec.convert(value, kind, str_keys=True)


def _require_sane_numbers(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _require_sane_numbers(item)
    elif isinstance(value, int | float) and not abs(value) < LARGEST:
        raise ValueError(f"{value!r:.40} is not a number, or is absurd")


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

"""A recipe is a frozen dataclass of settings. This module changes one from users' values."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from tapereader.errors import InputError, suggest

Recipe = TypeVar("Recipe")
Value = TypeVar("Value")

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}
_FINITE = Annotated[float, msgspec.Meta(gt=-1e300, lt=1e300)]


def setting(
    default: Value,
    about: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] | None = None,
) -> Value:
    """Declare a recipe's field. The default's type is the setting's type."""
    limits = {"about": about, "low": low, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata=limits)


def resolve(
    recipes: Mapping[str, Recipe], name: str, overrides: Mapping[str, Any] | None = None
) -> Recipe:
    """The recipe called `name`, with `overrides` checked and applied."""
    if name not in recipes:
        raise InputError(f'no recipe "{name}". {suggest(str(name), recipes)}')
    recipe: Any = recipes[name]
    fields = {field.name: field for field in dataclasses.fields(recipe) if field.metadata}
    changes = {}
    for key, value in (overrides or {}).items():
        if key not in fields:
            raise InputError(f'no setting "{key}" in recipe "{name}". {suggest(key, fields)}')
        changes[key] = _within_limits(fields[key], _typed(fields[key], value))
    return dataclasses.replace(recipe, **changes)


def _typed(field: dataclasses.Field, value: Any) -> Any:
    kind, text = type(field.default), str(value).strip()
    if kind is str:
        return text
    if kind is tuple:
        items = value if isinstance(value, list | tuple) else text.split(",")
        return tuple(str(item).strip() for item in items if str(item).strip())
    try:
        plain: Any = text.lower() if kind is bool else msgspec.convert(float(text), _FINITE)
        return msgspec.convert({"yes": True, "no": False}.get(plain, plain), kind, strict=False)
    except ValueError:
        wanted = _KIND_NAMES[kind]
        raise InputError(f'setting "{field.name}" is "{value}", which is not {wanted}.') from None


def _within_limits(field: dataclasses.Field, value: Any) -> Any:
    low, high, choices = (field.metadata[key] for key in ("low", "high", "choices"))
    if low is not None and value < low:
        raise InputError(f'setting "{field.name}" is {value}; it must be at least {low}.')
    if high is not None and value > high:
        raise InputError(f'setting "{field.name}" is {value}; it must be at most {high}.')
    for item in value if isinstance(value, tuple) else (value,):
        if choices is not None and item not in choices:
            raise InputError(f'setting "{field.name}" cannot be "{item}". {suggest(item, choices)}')
    return value

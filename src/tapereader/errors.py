"""The one error and the one warning that users meet."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches

CHECKS = ("refuse", "warn")


class InputError(ValueError):
    """Bad data, settings or paths. The message says where, what and how to mend it."""


class DataWarning(UserWarning):
    """A warning that the work went on, but that the result may not be what you meant."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones.

    >>> suggest("tress", ["trees", "leaves"])
    'Did you mean "trees"?'
    """
    known = list(choices)
    close = get_close_matches(name.lower(), known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from {', '.join(known)}."


def require_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{name} is {value}; it must be from {least:,} to {most:,}.")


def require_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise InputError(f'{name} cannot be "{value}". {suggest(str(value), choices)}')


def refuse_or_warn(message: str, checks: str) -> None:
    """A model's refusal of a unit or a leak, which the user may turn into a warning."""
    if checks != "warn":
        raise InputError(message)
    warnings.warn(message, DataWarning, stacklevel=3)

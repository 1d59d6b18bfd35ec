"""--function: the user's own feature function, from a file or module that they name."""

import atexit
import importlib
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tapereader.cli.shutdown import skip_teardown
from tapereader.errors import InputError

Function = Annotated[
    str | None,
    typer.Option(
        "--function",
        metavar="FILE.py:NAME",
        help="Your function from a day's rows to new columns. The file, or module, is run.",
    ),
]


def own_function(spec: str | None) -> Callable[[Any], Any] | None:
    if spec is None:
        return None
    atexit.unregister(skip_teardown)  # the user's code may count on the teardown to close its files
    source, _, name = spec.rpartition(":")
    if not source:
        raise InputError(f'--function "{spec}" needs the form FILE.py:NAME or MODULE:NAME.')
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{source} does not exist.")
    try:
        names = (
            runpy.run_path(source)
            if source.endswith(".py")
            else vars(importlib.import_module(source))
        )
    except Exception as error:
        raise InputError(f"{source} could not be loaded: {type(error).__name__}: {error}") from None
    if not callable(names.get(name)):
        raise InputError(f"{source} has no function {name}.")
    return names[name]

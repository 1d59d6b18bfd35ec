"""What every command does before and after its library call."""

from __future__ import annotations

import logging
import os
import tomllib
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tapereader.errors import InputError

if TYPE_CHECKING:
    from tapereader.result import Result


def begin(threads: int | None = None, quiet: bool = False) -> None:
    """Route notes and warnings, and cap the libraries that size their threads on import."""
    log = logging.getLogger("tapereader")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    warnings.showwarning = lambda message, *where, **more: log.warning("warning: %s", message)
    if threads:
        for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ[name] = str(threads)


def check_outputs(
    inputs: Iterable[str | None], out: str | None = None, report: str | None = None
) -> None:
    """Refuse, before any work, a table or report that could not or must not be written."""
    from tapereader.io.outputs import refuse_overwrite
    from tapereader.result import check_report_path
    from tapereader.tables import check_table_path

    inputs = list(inputs)
    refuse_overwrite(out, inputs)
    refuse_overwrite(report, inputs)
    if out is not None:
        check_table_path(out)
    if report is not None:
        check_report_path(report)


def overrides(assignments: list[str] | None, config: str | None) -> dict[str, Any] | None:
    """The settings from --config, then from --set."""
    from tapereader.io.files import read_bytes

    try:
        settings = tomllib.loads(read_bytes(config).decode("utf-8-sig")) if config else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{config} is not valid TOML: {error}.") from None
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f'--set "{assignment}" needs the form KEY=VALUE.')
        settings[key.strip()] = value
    return settings or None


def checkpoint_folder(chosen: str | None) -> str:
    from platformdirs import user_cache_path

    return chosen or str(user_cache_path("tapereader") / "checkpoints")


def show(result: Result, json: bool = False, report: str | None = None) -> None:
    if report:
        result.save_report(report)
    print(result.to_json() if json else result)
    if json:
        for note in result.notes:
            logging.getLogger("tapereader").info("note: %s", note)

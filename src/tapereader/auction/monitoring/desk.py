"""Saved models by their folders, and one result for several of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from tapereader.auction.model import KIND
from tapereader.auction.monitoring.status import status_of
from tapereader.auction.monitoring.track_record import TrackRecord
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import load_model
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.versions import kept_versions
from tapereader.report.layout import PageLayout
from tapereader.result import Result
from tapereader.version import __version__

_STATUS_COLUMNS = ("target", "model_version", "last_day", "days", "gain", "gain_low", "gain_high")


def model_status(models: PathLike | Sequence[PathLike]) -> Result:
    """What `auction status` shows: how saved models scored on each day before they learnt it.

    It needs neither a model's feature function nor its estimator.

    Args:
        models: An auction model's folder, or several of them.
    """
    paths = as_paths(models)
    if not paths:
        raise InputError("give a model's folder, or a list of them.")
    results = {path: status_of(track_record(path), path, kept_versions(path)) for path in paths}
    if len(results) == 1:
        return results[paths[0]]
    desk = together(results, _STATUS_COLUMNS)
    return replace(desk, layout=partial(_layout, results))


def track_record(path: PathLike) -> TrackRecord:
    return load_model(path, KIND, TrackRecord.from_stored)


def together(results: Mapping[str, Result], columns: Sequence[str]) -> Result:
    """The models' results of one kind, by their names, with those `columns` side by side."""
    summaries = {name: result.summary for name, result in results.items()}
    rows = [
        {"model": name} | {column: summary[column] for column in (*columns, "decayed")}
        for name, summary in summaries.items()
    ]
    summary = {key: any(own[key] for own in summaries.values()) for key in ("decayed", "simulated")}
    return Result(
        next(iter(results.values())).kind,
        " ".join(result.headline for result in results.values()),
        summary | {"models": summaries},
        {"models": pl.DataFrame(rows).cast({pl.Null: pl.Float64})},
        ("models",),
        tuple(f"{name}: {note}" for name, result in results.items() for note in result.notes),
        {"models": ", ".join(results), "version": __version__},
    )


def _layout(results: Mapping[str, Result], desk: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.monitoring.pages import desk_page

    return desk_page(results, desk)

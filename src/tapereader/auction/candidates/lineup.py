"""From the arguments `model` and `forecasts` to named candidates, and the days to judge them on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from tapereader.auction.candidates.candidate import Candidate, Forecaster
from tapereader.auction.candidates.forecast_table import ForecastTable, read_forecasts
from tapereader.auction.candidates.wording import UNNAMED_TABLE
from tapereader.auction.features.history import LONGEST_WINDOW
from tapereader.auction.model import AuctionModel
from tapereader.auction.targets import check_targets
from tapereader.auction.training import TrainingPlan
from tapereader.errors import InputError, suggest
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.columns import plain_name
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Snapshots

Models: TypeAlias = "Forecaster | Sequence[Forecaster] | Mapping[str, Forecaster]"
OutsideForecasts: TypeAlias = "Data | Mapping[str, Data]"

WHERE = tuple(it.name for it in fields(Compute))
PLANNED = tuple(it.name for it in fields(TrainingPlan) if it.name != "recipe_name")


@dataclass(frozen=True)
class Lineup:
    """Candidates by name, and the days that they are judged on.

    `is_single` says that the caller gave one thing and no name, and so gets one flat summary.
    """

    candidates: dict[str, Candidate]
    table: Snapshots
    notes: list[str]
    is_single: bool

    @property
    def first(self) -> Candidate:
        return next(iter(self.candidates.values()))


def check_params(params: Mapping[str, Any], usable: Iterable[str], subject: str) -> None:
    """Refuse a keyword that does not exist, or that would have no effect on `subject`."""
    for name in params:
        if name not in (known := (*WHERE, *PLANNED)):
            raise InputError(f'no parameter "{name}". {suggest(name, known)}')
        if name not in (*WHERE, *usable):
            raise InputError(f"{subject} is scored as it stands: give no {name} with it.")


def running_where(candidate: Candidate, params: Mapping[str, Any]) -> Candidate:
    where = {name: params[name] for name in WHERE if name in params}
    return replace(candidate, compute=replace(candidate.compute, **where))


def trained_lineup(
    table: Snapshots,
    model: Models | None,
    forecasts: OutsideForecasts | None,
    params: Mapping[str, Any],
    usual_target: str = "wap",
    usual_index: str | None = None,
) -> Lineup:
    """Models and tables of forecasts, on the days that no model has seen and every table has."""
    if forecasts is None:
        check_params(params, ("seed", "target", "horizon"), "a trained model")
    else:
        check_params(params, ("seed", "target", "horizon", "index"), "a table of forecasts")
    candidates, notes = _named_models(model), list[str]()
    for name, candidate in candidates.items():
        _check_asked(name, candidate.target, params.get("target"), params.get("horizon"))
    asked = {name: params.get(name) for name in ("target", "horizon")}
    asked["index"] = usual_index
    for candidate in list(candidates.values())[:1]:
        # Beside a model, forecasts are taken to be of what it forecasts.
        asked["target"], asked["horizon"] = candidate.target.name, candidate.target.horizon
        asked["index"] = candidate.index
    if (index := params.get("index")) is not None:
        asked["index"] = index
    outside, named = {}, _named_tables(forecasts)
    for name, data in named.items():
        for column, own in read_forecasts(data, table, usual_target=usual_target, **asked).items():
            prefix = f"{name}: " * (len(named) + len(candidates) > 1)
            outside[prefix + column if column else name] = own
    if index is not None and not any(
        it.target.uses_index(table.columns) for it in outside.values()
    ):
        raise InputError(f"the outcomes are read from {table.name}, so give no index with them.")
    for name in outside.keys() & candidates.keys():
        raise InputError(f'a model and a table of forecasts are both named "{name}". Rename one.')
    scored = _unseen([it.model for it in candidates.values()], table, notes)
    scored = _forecast_by_all(outside.values(), scored, notes)
    candidates = {name: _seeing_the_rest(it, table, scored) for name, it in candidates.items()}
    candidates |= {name: Candidate(it, Compute()) for name, it in outside.items()}
    if not candidates:
        raise InputError("give a model, or a table of forecasts.")
    check_same_target({name: it.target for name, it in candidates.items()})
    paired_with = tuple(outside.values()) if len(candidates) > 1 else ()
    return Lineup(
        {
            name: replace(running_where(it, params), paired_with=paired_with)
            for name, it in candidates.items()
        },
        scored,
        list(dict.fromkeys(notes)),
        len(candidates) == 1 and not isinstance(model, Mapping) and not _is_named(forecasts),
    )


def check_same_target(targets: Mapping[str, Target]) -> None:
    (first, wanted), *others = ((name, it.description) for name, it in targets.items())
    for name, found in others:
        if found != wanted:
            raise InputError(
                f"{first} forecasts {wanted} and {name} forecasts {found}, so they cannot be "
                "compared. Give them one at a time."
            )


def path_names(paths: Sequence[str]) -> list[str]:
    """Each path's last part, or the paths as given if those parts would not tell them apart.

    >>> path_names(["models/old/", "new"]), path_names(["a/model", "b/model"])
    (['old', 'new'], ['a/model', 'b/model'])
    """
    if twice := [path for place, path in enumerate(paths) if path in paths[:place]]:
        raise InputError(f"{twice[0]} is given twice.")
    names = [PurePath(path).name or path for path in paths]
    return names if len(set(names)) == len(names) else list(paths)


def _named_models(model: Models | None) -> dict[str, Candidate]:
    if model is None:
        return {}
    if isinstance(model, Mapping):
        return {str(name): _fitted(it) for name, it in model.items()}
    if not isinstance(model, list | tuple):
        return {(only := _fitted(model)).model.recipe_name: only}
    candidates = [_fitted(it) for it in model]
    stored = [it.model.stored for it in candidates]
    if not all(stored):
        raise InputError('name models that were not loaded from folders: {"old": a, "new": b}.')
    return dict(zip(path_names([it.path for it in stored]), candidates, strict=True))


def _fitted(model: Any) -> Any:
    if not isinstance(model, Forecaster):
        cause = "a path" if isinstance(model, str | os.PathLike) else f"a {type(model).__name__}"
        raise InputError(f"model is {cause}. Give a fitted AuctionForecaster, or tr.load(folder).")
    if not isinstance((candidate := model.as_candidate()).model, AuctionModel):
        raise InputError("the model is not fitted. Call fit first.")
    return candidate


def _is_named(forecasts: OutsideForecasts | None) -> bool:
    """A dict of names and tables, as against a dict of one table's columns."""
    return isinstance(forecasts, Mapping) and "stock_id" not in map(plain_name, map(str, forecasts))


def _named_tables(forecasts: Any) -> dict[str, Data]:
    if forecasts is None or _is_named(forecasts):
        return {str(name): data for name, data in (forecasts or {}).items()}
    paths = as_paths(forecasts)
    return {path_names(paths)[0] if len(paths) == 1 else UNNAMED_TABLE: forecasts}


def _check_asked(name: str, target: Target, asked: str | None, horizon: int | None) -> None:
    if asked not in (None, target.name) or horizon not in (None, target.horizon):
        raise InputError(
            f"{name} forecasts {target.description}, and is scored on that: "
            "give no other target or horizon with it."
        )


def _unseen(models: list[Any], table: Snapshots, notes: list[str]) -> Snapshots:
    given = len(table.days)
    for model in models:
        table = model.unseen_days(table)
        model.check_table(table)
        check_targets(model.task.target, table)
    if left_out := given - len(table.days):
        whose = "the model" if len(models) == 1 else "a model"
        notes.append(f"{left_out} days that {whose} trained on were left out.")
    return table


def _seeing_the_rest(candidate: Candidate, table: Snapshots, scored: Snapshots) -> Candidate:
    """A scored day reads the summaries of the days before it, even of those that are not scored."""
    model = candidate.model
    assert isinstance(model, AuctionModel)
    places = np.searchsorted(table.days, scored.days)
    before = {day for it in places for day in table.days[max(0, it - LONGEST_WINDOW) : it].tolist()}
    if not (rest := before - {*scored.day_rows, *model.space.history.days}):
        return candidate
    return replace(candidate, model=model.seeing(table.on_days(rest), candidate.compute))


def _forecast_by_all(
    tables: Iterable[ForecastTable], table: Snapshots, notes: list[str]
) -> Snapshots:
    for forecasts in tables:
        given, table = len(table.days), table.on_days(forecasts.days)
        if not len(table.days):
            raise InputError(f"{forecasts.name} has none of the days that the others can score.")
        if left_out := given - len(table.days):
            notes.append(f"{left_out} days without forecasts in {forecasts.name} were left out.")
        notes += [*forecasts.notes, "Forecasts made elsewhere are not checked for look-ahead."]
    return table

"""From the arguments `recipes`, `model` and `forecasts` to named candidates, and their days."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePath
from typing import Any, TypeAlias, TypeVar

from tapereader.auction.candidates.candidate import (
    Candidate,
    Forecaster,
    ModelCandidate,
    ReadyCandidate,
    RecipeCandidate,
    TableCandidate,
)
from tapereader.auction.candidates.forecast_reading import Question, read_forecasts
from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.candidates.wording import UNNAMED_TABLE, counted
from tapereader.auction.recipes import recipe_named
from tapereader.auction.targets import check_targets, unweighted
from tapereader.auction.training import TrainingPlan
from tapereader.errors import InputError, suggest
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.columns import plain_name
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Snapshots, read_snapshots

Recipes: TypeAlias = "str | Sequence[str] | Mapping[str, Forecaster]"
Models: TypeAlias = "Forecaster | Sequence[Forecaster] | Mapping[str, Forecaster]"
OutsideForecasts: TypeAlias = "Data | Mapping[str, Data]"
Kind = TypeVar("Kind", bound=Candidate)

_WHERE = tuple(field.name for field in fields(Compute))
_PLANNED = tuple(field.name for field in fields(TrainingPlan) if field.name != "recipe_name")


@dataclass(frozen=True)
class Lineup:
    """Candidates by name, the `table` of days that they are judged on, and all that is `known`.

    `target` names what is scored; each candidate has its own fit of it. `is_single` says that the
    caller gave one thing and no name, and so gets one flat summary.
    """

    candidates: Mapping[str, Candidate]
    target: Target
    table: Snapshots
    known: Snapshots
    notes: tuple[str, ...] = ()
    is_single: bool = False

    @property
    def first(self) -> Candidate:
        return next(iter(self.candidates.values()))


def read_known(data: Data | Snapshots, sizes: str | None, forecasters: Any) -> Snapshots:
    """The data, with its sizes in the unit that the caller or else its forecasters declare."""
    if isinstance(forecasters, Mapping):
        forecasters = list(forecasters.values())
    given = forecasters if isinstance(forecasters, list | tuple) else [forecasters]
    declared = {sizes} if sizes else {own.sizes for own in given if hasattr(own, "sizes")}
    if len(declared) > 1:
        raise InputError("the forecasters expect sizes in different units. Give sizes=.")
    return read_snapshots(data, sizes=declared.pop() if declared else "dollars")


def recipe_lineup(
    known: Snapshots, table: Snapshots, recipes: Recipes | None, params: Mapping[str, Any]
) -> Lineup:
    """Recipes, each to be trained on every fold; or a dict of forecasters, fitted or not."""
    if isinstance(recipes, Mapping):
        candidates = {name: _named_forecaster(name, given) for name, given in recipes.items()}
        untrained = [candidate.needs_training for candidate in candidates.values()]
        if not any(untrained):
            return trained_lineup(known, table, recipes, None, params)
        if not all(untrained):
            raise InputError("give forecasters that are all fitted, or all still to be trained.")
        _check_params(params, ("checks",), "a forecaster")
    else:
        names = [recipes] if isinstance(recipes, str | Forecaster) else recipes or ["default"]
        candidates = _planned(names, params)
    candidates = {name: _running(candidate, params) for name, candidate in candidates.items()}
    return Lineup(candidates, _common_target(candidates, table), table, known)


def trained_lineup(
    known: Snapshots,
    table: Snapshots,
    model: Models | None,
    forecasts: OutsideForecasts | None,
    params: Mapping[str, Any],
    usual_target: str = "wap",
    usual_index: str | None = None,
) -> Lineup:
    """Models and tables of forecasts, on the days that no model has seen and every table has."""
    usable = ("seed", "target", "horizon", "checks")
    if forecasts is None:
        _check_params(params, usable, "a trained model")
    else:
        _check_params(params, (*usable, "index"), "a table of forecasts")
    question = Question(
        params.get("target"), params.get("horizon"), params.get("index"), usual_target, usual_index
    )
    models = {name: _running(given, params) for name, given in _named_models(model).items()}
    for name, candidate in models.items():
        _check_asked(name, candidate.target, question)
    if models:
        # Beside a model, forecasts are taken to be of what it forecasts.
        first = next(iter(models.values()))
        name, horizon = first.target.name, first.target.horizon
        question = replace(question, target=name, horizon=horizon, usual_index=first.index)
    tables = _forecast_tables(forecasts, known, question, beside=list(models))
    if not (models or tables):
        raise InputError("give a model, or a table of forecasts.")
    notes: list[str] = []
    table = _forecast_by_all(tables.values(), _unseen(list(models.values()), table, notes), notes)
    candidates: dict[str, ReadyCandidate] = {**models}
    candidates |= {name: _running(TableCandidate(own), params) for name, own in tables.items()}
    if len(candidates) > 1:
        paired = tuple(tables.values())
        candidates = {name: replace(own, paired_with=paired) for name, own in candidates.items()}
    is_single = len(candidates) == 1 and not isinstance(model, Mapping) and not _is_named(forecasts)
    target = _common_target(candidates, table)
    return Lineup(candidates, target, table, known, tuple(dict.fromkeys(notes)), is_single)


def path_names(paths: Sequence[str]) -> list[str]:
    """Each path's last part, or the paths as given if those parts would not tell them apart.

    >>> path_names(["models/old/", "new"]), path_names(["a/model", "b/model"])
    (['old', 'new'], ['a/model', 'b/model'])
    """
    twice = [path for place, path in enumerate(paths) if path in paths[:place]]
    if twice:
        raise InputError(f"{twice[0]} is given twice.")
    names = [PurePath(path).name or path for path in paths]
    return names if len(set(names)) == len(names) else list(paths)


def _check_params(params: Mapping[str, Any], usable: Iterable[str], subject: str) -> None:
    """Refuse a keyword that does not exist, or that would have no effect on `subject`."""
    known = (*_WHERE, *_PLANNED)
    for name in params:
        if name not in known:
            raise InputError(f'no parameter "{name}". {suggest(name, known)}')
        if name not in (*_WHERE, *usable):
            raise InputError(f"{subject} is scored as it stands: give no {name} with it.")


def _running(candidate: Kind, params: Mapping[str, Any]) -> Kind:
    """Where the caller says, and with the caller's checks."""
    where = {name: params[name] for name in _WHERE if name in params}
    candidate = replace(candidate, compute=replace(candidate.compute, **where))
    return candidate.checking(params["checks"]) if "checks" in params else candidate


def _planned(recipes: Sequence[Any], params: Mapping[str, Any]) -> dict[str, Candidate]:
    _check_params(params, _PLANNED, "a recipe")
    planned = {name: params[name] for name in _PLANNED if params.get(name) is not None}
    for name in recipes:
        if not isinstance(name, str):
            raise InputError('give a fitted forecaster as model=, or name each: {"mine": model}.')
        recipe_named(name, params.get("settings"))
    return {name: RecipeCandidate(TrainingPlan(name, **planned)) for name in recipes}


def _common_target(candidates: Mapping[str, Candidate], table: Snapshots) -> Target:
    (first, wanted), *others = ((name, own.target_on(table)) for name, own in candidates.items())
    for name, found in others:
        if found.description != wanted.description:
            raise InputError(
                f"{first} forecasts {wanted.description} and {name} forecasts "
                f"{found.description}, so they cannot be compared. Give them one at a time."
            )
    return wanted


def _named_forecaster(name: str, given: Any) -> Candidate:
    if not isinstance(given, Forecaster):
        raise InputError(f'"{name}" must name an AuctionForecaster.')
    return given.as_candidate()


def _named_models(model: Models | None) -> dict[str, ModelCandidate]:
    if model is None:
        return {}
    if isinstance(model, Mapping):
        return {str(name): fitted_candidate(given) for name, given in model.items()}
    if not isinstance(model, list | tuple):
        only = fitted_candidate(model)
        return {only.model.recipe_name: only}
    candidates = [fitted_candidate(given) for given in model]
    paths = [own.model.stored.path for own in candidates if own.model.stored]
    if len(paths) < len(candidates):
        raise InputError('name models that were not loaded from folders: {"old": a, "new": b}.')
    return dict(zip(path_names(paths), candidates, strict=True))


def fitted_candidate(model: Any) -> ModelCandidate:
    if not isinstance(model, Forecaster):
        cause = "a path" if isinstance(model, str | os.PathLike) else f"a {type(model).__name__}"
        raise InputError(f"model is {cause}. Give a fitted AuctionForecaster, or tr.load(folder).")
    candidate = model.as_candidate()
    if not isinstance(candidate, ModelCandidate):
        raise InputError("the model is not fitted. Call fit first.")
    return candidate


def _is_named(forecasts: OutsideForecasts | None) -> bool:
    """A dict of names and tables, as against a dict of one table's columns."""
    return isinstance(forecasts, Mapping) and "stock_id" not in map(plain_name, map(str, forecasts))


def _named_data(forecasts: Any) -> dict[str, Data]:
    if forecasts is None or _is_named(forecasts):
        return {str(name): data for name, data in (forecasts or {}).items()}
    paths = as_paths(forecasts)
    return {path_names(paths)[0] if len(paths) == 1 else UNNAMED_TABLE: forecasts}


def _forecast_tables(
    forecasts: OutsideForecasts | None, known: Snapshots, question: Question, beside: list[str]
) -> dict[str, ForecastTable]:
    tables, named = {}, _named_data(forecasts)
    for name, data in named.items():
        prefix = f"{name}: " if len(named) + len(beside) > 1 else ""
        for column, own in read_forecasts(data, known, question).items():
            tables[prefix + column if column else name] = own
    uses_index = any(own.target.uses_index(known.columns) for own in tables.values())
    if question.index is not None and not (uses_index or unweighted(question.index).is_none):
        raise InputError(f"the outcomes are read from {known.name}, so give no index with them.")
    twice = [name for name in beside if name in tables]
    if twice:
        raise InputError(
            f'a model and a table of forecasts are both named "{twice[0]}". Rename one.'
        )
    return tables


def _check_asked(name: str, target: Target, asked: Question) -> None:
    if asked.target not in (None, target.name) or asked.horizon not in (None, target.horizon):
        raise InputError(
            f"{name} forecasts {target.description}, and is scored on that: "
            "give no other target or horizon with it."
        )


def _unseen(models: list[ModelCandidate], table: Snapshots, notes: list[str]) -> Snapshots:
    given = len(table.days)
    for candidate in models:
        table = candidate.model.unseen_days(table)
        candidate.model.check_table(table)
        check_targets(candidate.target, table)
    if len(table.days) < given:
        whose = "the model" if len(models) == 1 else "a model"
        notes.append(_left_out(given - len(table.days), f"that {whose} trained on"))
    return table


def _forecast_by_all(
    tables: Iterable[ForecastTable], table: Snapshots, notes: list[str]
) -> Snapshots:
    for forecasts in tables:
        given, table = len(table.days), table.on_days(forecasts.days)
        if not len(table.days):
            raise InputError(f"{forecasts.name} has none of the days that are to be scored.")
        if len(table.days) < given:
            which = f"without forecasts in {forecasts.name}"
            notes.append(_left_out(given - len(table.days), which))
        notes += [*forecasts.notes, "Forecasts made elsewhere are not checked for look-ahead."]
    return table


def _left_out(days: int, which: str) -> str:
    return f"{counted(days, 'day')} {which} {'was' if days == 1 else 'were'} left out."

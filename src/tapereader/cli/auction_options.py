"""The options that several `tapereader auction` commands share, and what they stand for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapereader.cli import options
from tapereader.cli.output import overrides
from tapereader.cli.own_function import Function, own_function
from tapereader.errors import InputError
from tapereader.market.extras import Extras

if TYPE_CHECKING:
    from tapereader.auction.model import AuctionModel
    from tapereader.auction.training import TrainingPlan
    from tapereader.io.model_folder import StoredModel
    from tapereader.tables import Snapshots

Recipe = Annotated[
    str, typer.Option(metavar="R", help="The recipe: default, ensemble or published.")
]
Index = Annotated[
    str | None, typer.Option("--index", metavar="FILE", help="A table of index weights by stock.")
]
Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="NAME",
        help="What to forecast: wap (the default), mid, close_price, close_size or a column.",
    ),
]
Horizon = Annotated[
    int | None,
    typer.Option(
        "--horizon",
        metavar="SECONDS",
        help="How far ahead a wap or mid move is measured; 60 by default.",
    ),
]
RefitEvery = Annotated[
    int | None,
    typer.Option(
        "--refit-every",
        metavar="DAYS",
        help="Refit the model after this many days' outcomes are known.",
    ),
]
Sizes = Annotated[
    str, typer.Option("--sizes", metavar="dollars|shares", help="The unit of the rows' sizes.")
]


@dataclass(frozen=True)
class Days(options.Shared):
    """Which days of DATA to use, and how to read them."""

    first: options.FromDay = None
    last: options.UntilDay = None
    sizes: Sizes = "dollars"

    def read(
        self,
        data: list[str],
        *readers: AuctionModel | TrainingPlan,
        also: Iterable[str] | None = (),
    ) -> Snapshots:
        """The chosen days. See `read_all` for the arguments."""
        return self.chosen(self.read_all(data, *readers, also=also))

    def read_all(
        self,
        data: list[str],
        *readers: AuctionModel | TrainingPlan,
        also: Iterable[str] | None = (),
    ) -> Snapshots:
        """Every day, with those of the user's own columns that `readers` need or `also` names.

        None is all of them: a table of forecasts, for one, may be of any column.
        """
        from tapereader.tables import read_snapshots

        needs = [also, *(reader.columns_read for reader in readers)]
        columns = None if None in needs else {name for names in needs for name in names or ()}
        return read_snapshots(data, columns, self.sizes)

    def chosen(self, table: Snapshots) -> Snapshots:
        return table.between(self.first, self.last)

    def before(self, table: Snapshots) -> Snapshots:
        """The earlier days that the chosen ones read: --from never chooses what is known."""
        from tapereader.auction.features.history import LONGEST_WINDOW

        earlier = table.days[table.days < self.chosen(table).days[0]]
        return table.on_days(earlier[-LONGEST_WINDOW:])


@dataclass(frozen=True)
class Asked(options.Shared):
    """What to give beside each forecast."""

    interval: Annotated[
        float | None,
        typer.Option(metavar="0.8", help="Add a prediction interval for this share of outcomes."),
    ] = None
    quantiles: Annotated[
        str | None,
        typer.Option(metavar="0.1,0.5,0.9", help="Add these quantiles, as q10 and so on."),
    ] = None
    probability: Annotated[
        bool, typer.Option("--probability", help="Add p_up, the chance of a rise.")
    ] = False

    @property
    def extras(self) -> Extras:
        return Extras.of(self.interval, self.quantiles, self.probability)


@dataclass(frozen=True)
class Own(options.Shared):
    """What the user gives a model each time that it runs."""

    function: Function = None
    daily: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Each stock's daily or fixed values, as features."),
    ] = None
    aliases: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of ticker changes: old, new, date.")
    ] = None
    checks: options.Checks = "refuse"

    @property
    def files(self) -> list[str | None]:
        """Those that no output may replace."""
        return [self.daily, self.aliases]

    def model(self, path: str) -> AuctionModel:
        return next(iter(self.models([path]).values()))

    def models(self, paths: list[str]) -> dict[str, AuctionModel]:
        """By their folders' names. Of several, those that had a function or daily table get it."""
        from tapereader.auction.model import KIND, AuctionModel
        from tapereader.io.model_folder import load_model

        function = own_function(self.function)

        def restore(stored: StoredModel) -> AuctionModel:
            takes_it = len(paths) == 1 or stored.metadata["features"]["function"]
            return AuctionModel.from_stored(stored, function if takes_it else None)

        models = {Path(path).name or path: load_model(path, KIND, restore) for path in paths}
        if len(models) < len(paths):
            raise InputError(
                "two of the models' folders have the same name, which labels their answers."
            )
        if function and not any(model.space.function for model in models.values()):
            raise InputError("none of the models was trained with a feature function.")
        if self.daily and not any(model.space.own.daily for model in models.values()):
            raise InputError("--daily needs a model that was trained with a daily table.")
        for name, model in models.items():
            daily = self.daily if model.space.own.daily else None
            models[name] = model.extended(daily, self.aliases).checking(self.checks)
        return models


@dataclass(frozen=True)
class Training(Own):
    """The further choices that a new model is made with."""

    assignments: options.Set = None
    config: options.Config = None
    index: Index = None
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column", metavar="NAME", help="Use this column of DATA or --daily as a feature."
        ),
    ] = None

    @property
    def files(self) -> list[str | None]:
        return [*super().files, self.config, self.index]

    def params(self, *recipes: str) -> dict[str, Any]:
        """A forecaster's parameters, with the settings checked before any data is read."""
        from tapereader.auction.recipes import recipe_named

        settings = overrides(self.assignments, self.config)
        for recipe in recipes:
            recipe_named(recipe, settings)
        return {
            "settings": settings,
            "index": self.index,
            "columns": self.columns or (),
            "function": own_function(self.function),
            "daily": self.daily,
            "aliases": self.aliases,
            "checks": self.checks,
        }

"""Matching orders with a table's days and stocks. One that does not fit keeps its `problem`."""

from __future__ import annotations

import warnings

import polars as pl

from tapereader.auction.model import AuctionModel
from tapereader.errors import DataWarning, InputError
from tapereader.execution.orders import DeskTable
from tapereader.io.versions import kept_versions, read_version
from tapereader.market.tickers import Spellings, named
from tapereader.runtime.progress import log
from tapereader.tables import Snapshots


def located(orders: DeskTable, table: Snapshots, chosen: Snapshots) -> pl.DataFrame:
    """The orders with their `place` in the input, `day` and `stock`, and any `problem`."""
    orders.require_days_like(table.calendar)
    rows = orders.rows.with_columns(place=pl.int_range(pl.len()), problem=pl.lit(None, pl.String))
    if rows["order_id"].has_nulls():
        rows = rows.with_columns(order_id=pl.col("place") + 1)
    if not orders.calendar:
        if len(chosen.days) > 1:
            raise InputError(
                f"{orders.source.name} has no dates, and {table.name} has {len(chosen.days):,} "
                "days. Add a column date, or choose one day with --from and --until."
            )
        rows = rows.with_columns(day=pl.lit(chosen.days[0], pl.Int64))
    codes = {name: code for code, name in enumerate(table.stocks.cast(pl.String))}
    spellings = Spellings(codes)
    found = {symbol: codes.get(spellings.find(symbol)) for symbol in rows["symbol"].unique()}
    rows = rows.with_columns(stock=pl.col("symbol").replace_strict(found, return_dtype=pl.Int64))
    problems = {
        "it is for no shares": pl.col("shares") == 0,
        "its day is not in the data": ~pl.col("day").is_in(table.days.tolist()),
        "its day is not among those chosen": ~pl.col("day").is_in(chosen.days.tolist()),
        "its symbol is not in the data": pl.col("stock").is_null(),
    }
    for problem, applies in problems.items():
        rows = with_problem(rows, applies, problem)
    return rows


def with_problem(rows: pl.DataFrame, applies: pl.Expr, problem: str) -> pl.DataFrame:
    """An order keeps the first problem that is found."""
    return rows.with_columns(pl.col("problem").fill_null(pl.when(applies).then(pl.lit(problem))))


def open_days(rows: pl.DataFrame, table: Snapshots) -> Snapshots:
    """The days of the orders that have no problem."""
    return table.on_days(rows.filter(pl.col("problem").is_null())["day"].unique())


def before_learning(model: AuctionModel, days: Snapshots) -> AuctionModel:
    """If updates have taught a saved model all of these days, the version from before them.

    So the morning report may follow the night's update, and is of the model that served the close.
    """
    if model.stored and set(days.day_rows) <= set(model.days):
        earlier = [number for number in kept_versions(model.stored.path) if number < model.version]
        for number in sorted(earlier, reverse=True):
            version = model.other_version(read_version(model.stored.path, number))
            if set(days.day_rows).isdisjoint(version.days):
                log.info(
                    "note: version %d of %s had not learnt the orders' days, and plans them.",
                    number,
                    model.stored.path,
                )
                return version
    return model


def without_learnt_days(rows: pl.DataFrame, table: Snapshots, model: AuctionModel) -> pl.DataFrame:
    """A model that has learnt a day's cross would plan it better than it ever could live."""
    model.record.check_calendar(table)
    try:
        unseen = model.unseen_days(open_days(rows, table))
    except InputError:
        raise InputError(
            f"the {model.task.target.name} model has already trained on every day of the orders, "
            "and so has seen their crosses. Train it on earlier days only, with --until."
        ) from None
    model.check_table(unseen)
    is_learnt = ~pl.col("day").is_in(unseen.days.tolist())
    return with_problem(rows, is_learnt, "a model has trained on its day")


def require_some(rows: pl.DataFrame, orders: DeskTable, table: Snapshots) -> None:
    if not rows["problem"].has_nulls():
        first = rows.row(0, named=True)
        raise InputError(
            f"no order can be planned on {table.name}. The first ({orders.source.where(0)}) is "
            f"for {first['symbol']} on day {table.calendar.text(first['day'])}: {first['problem']}."
        )


def warn_of_problems(rows: pl.DataFrame, orders: DeskTable) -> None:
    for (problem,), own in rows.drop_nulls("problem").group_by("problem", maintain_order=True):
        names = [f"{order_id} ({symbol})" for order_id, symbol in own["order_id", "symbol"].rows()]
        message = f"{orders.source.name}: not planned, as {problem}: order {named(names)}."
        warnings.warn(message, DataWarning, stacklevel=4)

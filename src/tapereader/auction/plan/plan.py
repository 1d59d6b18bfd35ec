"""`plan_orders`: from a desk's orders and recorded days to a scored plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from tapereader.auction.candidates.wording import has_stand_in_crosses
from tapereader.auction.model import AuctionModel
from tapereader.auction.plan.crosses import with_crosses, with_earlier_days
from tapereader.auction.plan.fills import matched_fills, with_fills
from tapereader.auction.plan.matching import (
    before_learning,
    located,
    open_days,
    require_some,
    warn_of_problems,
    with_problem,
    without_learnt_days,
)
from tapereader.auction.plan.outcome import plan_result
from tapereader.auction.plan.replay import Replayed, replay_batch
from tapereader.auction.prediction import map_forecasts
from tapereader.errors import InputError
from tapereader.execution.market import SIZE_TARGET, TIMING_TARGET, model_roles, require_dollars
from tapereader.execution.orders import read_fills, read_orders
from tapereader.execution.planner import Limits, cross_second_of
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Snapshots, read_snapshots
from tapereader.tables.cutoff import delay_of
from tapereader.version import __version__

if TYPE_CHECKING:
    from tapereader.auction.forecaster import AuctionForecaster


def plan_orders(
    data: Data | Snapshots,
    orders: Data,
    models: AuctionForecaster | Sequence[AuctionForecaster] | Mapping[str, AuctionForecaster],
    max_share: float = Limits.max_share,
    risk: float = Limits.risk,
    *,
    fills: Data | None = None,
) -> Result:
    """Split orders between the closing cross and the quotes, and score that against the close.

    The result's table `children` has the child orders, and `orders` what became of each order.

    Args:
        data: The snapshots, with `opening_wap`. Earlier days serve the models and the usual rule.
        orders: A table of `symbol`, `side` and `shares`, and perhaps `order_id`, `date` and
            `max_share`. Without dates, `data` must be one day.
        models: A fitted `AuctionForecaster` of `close_size`, or a list or dict of it and one of
            `mid`, which times the trades at the quotes.
        max_share: The most of a stock's cross that its orders should be, from 0 to 1.
        risk: The greatest chance that they turn out to be more.
        fills: What the desk really did, to score beside the plan: a table of `fill_id`,
            `order_id`, `seconds_in_bucket`, `kind`, `shares` and `price`.

    >>> import tapereader as tr
    >>> table = tr.read_snapshots(tr.simulate_auction(stocks=5, days=6))
    >>> size = tr.AuctionForecaster(target="close_size").fit(table.between(0, 4))
    >>> orders = {"symbol": [3], "side": ["buy"], "shares": [50_000], "date": [5]}
    >>> tr.plan_orders(table, orders, size).tables["children"]["shares"].sum()
    50000
    """
    if not isinstance(models, Mapping):
        listed: Sequence[Any] = (
            models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
        )
        models = {f"model {number}": model for number, model in enumerate(listed, 1)}
    if not models or not all(hasattr(model, "as_served") for model in models.values()):
        raise InputError("models must be fitted AuctionForecasters, such as tr.load(folder) gives.")
    fitted = {name: model.as_served().model for name, model in models.items()}
    first = next(iter(models.values()))
    table = read_snapshots(data, sizes=first.sizes)
    return plan(table, table, orders, fitted, Limits(max_share, risk), fills, first.compute)


def plan(
    table: Snapshots,
    chosen: Snapshots,
    orders: Data,
    models: Mapping[str, AuctionModel],
    limits: Limits,
    fills: Data | None,
    compute: Compute,
) -> Result:
    """Plan the orders of the `chosen` days. The rest of `table` is only known."""
    sizing, timing = _roles(models)
    require_dollars(table.columns, table.name)
    given = read_orders(orders, limits.max_share)
    rows = located(given, table, chosen)
    reported = None if fills is None else matched_fills(read_fills(fills), rows, table.calendar)
    require_some(rows, given, table)
    models = {
        name: before_learning(model, open_days(rows, table)) for name, model in models.items()
    }
    for model in models.values():
        rows = without_learnt_days(rows, table, model)

    size, mid = models[sizing], None if timing is None else models[timing]
    replayed = _replayed(rows, table, size, mid, limits.risk, compute)
    planned = replayed.orders.filter("has_rows")
    is_absent = ~pl.col("place").is_in(planned["place"].implode())
    rows = with_problem(rows, is_absent, "its stock has no rows on that day")
    require_some(rows, given, table)
    warn_of_problems(rows, given)

    days = open_days(rows, table)
    record = {
        "data": table.name,
        "orders": given.source.name,
        "fills": reported and reported.source.name,
        "models": ", ".join(
            f"{model.task.target.name} version {model.version}" for model in models.values()
        ),
        "days": len(days.days),
        "simulated": table.origin.simulated,
        "max_share": limits.max_share,
        "risk": limits.risk,
        "cutoff": table.spec.cutoff,
        "version": __version__,
    }
    caveats = {
        "timed": timing is not None,
        "stand_in_crosses": has_stand_in_crosses(size.task.target, days),
    }
    planned = with_fills(planned, reported) if reported else planned
    return plan_result(rows, Replayed(planned, replayed.children), table, record, caveats)


def _roles(models: Mapping[str, AuctionModel]) -> tuple[str, str | None]:
    targets = {name: model.task.target.name for name, model in models.items()}
    sizing, timing = model_roles(targets)
    unused = [name for name in models if name not in (sizing, timing)]
    if unused:
        raise InputError(
            f"{unused[0]} forecasts {targets[unused[0]]}, and a plan uses only models of "
            f"{SIZE_TARGET} and {TIMING_TARGET}. Leave it out."
        )
    return sizing, timing


def _replayed(
    orders: pl.DataFrame,
    table: Snapshots,
    size: AuctionModel,
    timing: AuctionModel | None,
    risk: float,
    compute: Compute,
) -> Replayed:
    days, orders = open_days(orders, table), orders.filter(pl.col("problem").is_null())
    known = with_earlier_days(table, days.days)
    cross_seconds = {day: _cross_second(table, size, day) for day in days.day_rows}
    orders = with_crosses(orders, known, size.space.own.aliases).with_columns(
        cross_second=pl.col("day").replace_strict(cross_seconds, return_dtype=pl.Int64)
    )
    if timing:
        timing = timing.seeing(known, compute).running_on(Compute(1, compute.device))
    earlier = known.on_days(set(known.day_rows) - set(days.day_rows))
    size = size.seeing(earlier, compute) if len(earlier) else size
    work = partial(
        replay_batch,
        spec=size.space.spec,
        known_stocks=size.stocks,
        timing=timing,
        orders=orders,
        risk=risk,
    )
    facts, children = zip(*map_forecasts(size, work, days, compute, "Planning"), strict=True)
    return Replayed(pl.concat(facts).sort("place"), pl.concat(children))


def _cross_second(table: Snapshots, size: AuctionModel, day: int) -> int:
    """Rows that do not say when they were cut are taken to be cut like the model's."""
    origins = (table.on_days([day]).origin, table.origin, size.record.origin)
    delay = next((delay_of(origin) for origin in origins if origin.conversion), 0.0)
    return cross_second_of(size.space.spec, table.calendar, day, delay)

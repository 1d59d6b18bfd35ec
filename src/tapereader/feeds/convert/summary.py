"""What a conversion did: its counts, and the stocks left out with the reasons."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.convert.jobs import Job
from tapereader.feeds.convert.tasks import JUMP, AuctionTask, ConversionTask, DayStats, EventsTask
from tapereader.market.symbols import Universe
from tapereader.market.tickers import named
from tapereader.result import Result

ABSENT = "absent from the day's feed"
# Shown always; any other count is shown where it is not zero.
_COUNTS = ("messages", "unknown_messages", "unknown_orders", "crossed")
_UNKNOWN_ORDERS_TO_WARN = 0.01
# By count: what to warn of where it is not zero.
WARNINGS = {
    "index_jumps": f"at {{:,}} instants a few stocks' quotes move the index by over {JUMP} basis "
    "points, and all targets with it. Choose liquid stocks with --symbols, or give --index.",
    "gaps": "the feed has gaps ({:,}). No target or window touches one, and snapshots are marked "
    "stale until their stock's quotes are stated anew.",
    "degraded_days": "Databento's condition.json marks {:,} of the days as degraded, so events may "
    "be missing. Such a day's snapshots are marked stale, and have no targets.",
    "files_cut_short": "{:,} of the ITCH files end before the close without their last message, so "
    "they were cut short.",
    "days_ending_before_close": "the feed ends before the close on {:,} of the days, so their "
    "later rows and targets are absent.",
    "stocks_listed_elsewhere": "some of the symbols are listed on another exchange ({:,} "
    "stock-days). Nasdaq's small cross is not their close, so their cross_price and cross_size are "
    "empty.",
    "stocks_of_unknown_listing": "the feed does not say which market lists its stocks ({:,} "
    "stock-days), so some may be listed elsewhere than on Nasdaq. Give Databento's definition "
    "files too, or choose stocks with --symbols.",
}


def summarise(
    task: ConversionTask,
    jobs: Sequence[Job],
    stats: Mapping[str, DayStats],
    skipped: Collection[str],
    out: str,
) -> Result:
    """The result of a conversion, or an error if a symbol was in no day, or there are no rows."""
    counts: dict[date, Counter[str]] = defaultdict(Counter)
    reasons: dict[date, dict[str, str | None]] = defaultdict(dict)
    for job in jobs:
        counts[job.day].update(stats[job.name].counts)
        reasons[job.day] |= stats[job.name].stocks
    total = sum(counts.values(), Counter[str]())
    seen = frozenset().union(*reasons.values())
    source = str(jobs[0].sources[0].file) + (" and the other sources" if len(jobs) > 1 else "")
    universe = task.universe
    if universe:
        _check_symbols(universe, seen, source, has_rows=bool(total["rows"]))

    left_out = pl.DataFrame(
        [
            (day, symbol, reason)
            for day, found in reasons.items()
            if found  # a day without any stock is a holiday
            for symbol, reason in (
                dict.fromkeys(universe.absent(found, day) if universe else (), ABSENT) | found
            ).items()
            if reason
        ],
        schema={"date": pl.Date, "stock": pl.String, "reason": pl.String},
        orient="row",
    )
    by_reason = dict(Counter(left_out["reason"]).most_common())
    if not total["rows"]:
        why = "; ".join(f"{reason} ({count:,})" for reason, count in by_reason.items())
        raise InputError(f"{source} gives no rows: {why or 'it has no orders'}. {task.advice}")
    simulated = any(job.origin()["simulated"] for job in jobs)
    if simulated:
        del total["stocks_of_unknown_listing"]  # the first release's simulator did not say
    if all(job.sources[0].role != "events" for job in jobs):
        # LOBSTER states its quotes, so orders that it does not show do no harm.
        warn_of_unknown_orders(total, source)
    warn_of(total)
    if isinstance(task, AuctionTask):
        converted = {job.day: stats[job.name] for job in jobs if counts[job.day]["rows"]}
        task.warn_of_absent_members(converted, source)

    days = [day for day in counts if counts[day]["rows"]]
    stocks = {name for found in reasons.values() for name, reason in found.items() if not reason}
    shown = dict.fromkeys(_COUNTS, 0) | dict(total)
    shown.pop("book_updates", None)
    if isinstance(task, EventsTask):
        shown.pop("closing_imbalances", None)
    made = f"{total['windows']:,} windows" if total["windows"] else f"{total['rows']:,} snapshots"
    days_skipped = len({job.day for job in jobs if job.name in skipped} & set(days))
    return Result(
        kind=f"convert {task.kind}",
        headline=f"{out} holds {made} of {_counted(len(stocks), 'stock')} on "
        f"{_counted(len(days), 'day')}{', from a simulated feed' if simulated else ''}.",
        summary={
            "out": out,
            "days": len(days),
            "days_skipped": days_skipped,
            "stocks": len(stocks),
            **shown,
            "left_out": by_reason,
            "simulated": simulated,
        },
        tables={
            "counts": pl.DataFrame(
                {"what": [name.replace("_", " ") for name in shown], "count": list(shown.values())}
            ),
            "stocks left out": _by_reason(left_out),
            "left out by day": left_out,
            "days": pl.DataFrame(
                [{"date": day, **{name: counts[day][name] for name in shown}} for day in days]
            ),
        },
        shown=("counts", "stocks left out") if by_reason else ("counts",),
        notes=(f"Skipped {_counted(days_skipped, 'day')} already done.",) if days_skipped else (),
        record={"data": source},
    )


def _check_symbols(universe: Universe, seen: Collection[str], source: str, has_rows: bool) -> None:
    """A typed symbol that is absent is most likely a slip. A file may list more than a feed has."""
    absent = universe.absent(seen)
    if not absent:
        return
    message = f"{named(absent)}: absent from every day of {source}."
    if universe.is_typed or not seen:
        raise InputError(f"{message} The other symbols' days are kept." if has_rows else message)
    warnings.warn(message, DataWarning, stacklevel=3)


def _by_reason(left_out: pl.DataFrame) -> pl.DataFrame:
    examples = pl.col("stock").unique().sort().head(4).str.join(", ")
    grouped = left_out.group_by("reason").agg(stock_days=pl.len(), such_as=examples)
    return grouped.sort("stock_days", "reason", descending=True)


def warn_of(counts: Counter[str]) -> None:
    """Warn of those counts that mean that rows may not be what the user expects."""
    for name, message in WARNINGS.items():
        if counts[name]:
            warnings.warn(message.format(counts[name]), DataWarning, stacklevel=2)


def warn_of_unknown_orders(total: Counter[str], source: str) -> None:
    """Against the updates that the book was given, which may be few of the file's messages."""
    applied = total["book_updates"] or total["messages"]
    if total["unknown_orders"] > _UNKNOWN_ORDERS_TO_WARN * applied:
        warnings.warn(
            f"{total['unknown_orders']:,} messages of {source} name orders that it never added, so "
            "the best quotes may be wrong. The feed must start before the day's first order, or "
            "with a snapshot.",
            DataWarning,
            stacklevel=2,
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

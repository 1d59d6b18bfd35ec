"""What a conversion did: its counts, and the stocks left out with the reasons."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.convert.jobs import Job
from tapereader.feeds.convert.tasks import JUMP, DayStats, EventsTask, Task
from tapereader.result import Result

ABSENT = "absent from the day's feed"
# Shown always; any other count is shown where it is not zero.
_COUNTS = ("messages", "unknown_messages", "unknown_orders", "crossed")
_UNKNOWN_ORDERS_TO_WARN = 0.01


def summarise(
    task: Task,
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
    if absent := sorted((task.symbols or seen) - seen):
        raise InputError(_absence(absent, source, is_only_problem=bool(total["rows"])))

    left_out = pl.DataFrame(
        [
            (day, symbol, reason)
            for day, found in reasons.items()
            if found  # a day without any stock is a holiday
            for symbol, reason in (
                dict.fromkeys(sorted(task.symbols or ()), ABSENT) | found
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
    _warn_of_partial_books(jobs, total, source)
    if total["index_jumps"]:
        warnings.warn(
            f"at {total['index_jumps']:,} instants a few stocks' quotes move the index by over "
            f"{JUMP} basis points, and all targets with it. Choose liquid stocks with --symbols, "
            "or give --index.",
            DataWarning,
            stacklevel=2,
        )

    days = [day for day in counts if counts[day]["rows"]]
    stocks = {name for found in reasons.values() for name, reason in found.items() if not reason}
    shown = dict.fromkeys(_COUNTS, 0) | dict(total)
    if isinstance(task, EventsTask):
        shown.pop("closing_imbalances", None)
    made = f"{total['windows']:,} windows" if total["windows"] else f"{total['rows']:,} snapshots"
    simulated = any(job.origin()["simulated"] for job in jobs)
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


def _absence(absent: list[str], source: str, is_only_problem: bool) -> str:
    names = ", ".join(absent[:10]) + (f" and {len(absent) - 10} more" if len(absent) > 10 else "")
    case = " Symbols are case-sensitive." if any(name != name.upper() for name in absent) else ""
    kept = " The other symbols' days are kept." if is_only_problem else ""
    return f"{names}: absent from every day of {source}.{case}{kept}"


def _by_reason(left_out: pl.DataFrame) -> pl.DataFrame:
    examples = pl.col("stock").unique().sort().head(4).str.join(", ")
    grouped = left_out.group_by("reason").agg(stock_days=pl.len(), such_as=examples)
    return grouped.sort("stock_days", "reason", descending=True)


def _warn_of_partial_books(jobs: Sequence[Job], total: Counter[str], source: str) -> None:
    # LOBSTER states its quotes, so orders that it does not show do no harm.
    is_rebuilt = all(job.sources[0].role != "events" for job in jobs)
    if is_rebuilt and total["unknown_orders"] > _UNKNOWN_ORDERS_TO_WARN * total["messages"]:
        warnings.warn(
            f"{total['unknown_orders']:,} messages of {source} name orders that it never added, so "
            "the best quotes may be wrong. The feed must start before the day's first order, or "
            "with a snapshot.",
            DataWarning,
            stacklevel=2,
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""Reading auction snapshots: one pass that checks every row and notes where each day lies."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tapereader.compute import require_memory
from tapereader.errors import InputError
from tapereader.forks import fork_safe
from tapereader.tables.columns import ROW
from tapereader.tables.dates import Calendar, read_days
from tapereader.tables.frames import FrameKind
from tapereader.tables.ids import id_order, typed_ids
from tapereader.tables.origin import Origin
from tapereader.tables.pieces import PIECE_ROWS, Piece, data_name, scan, stacked
from tapereader.tables.snapshots import (
    INPUT_ROW,
    KEY,
    LAYOUT,
    MOST_STOCKS,
    DayRows,
    Part,
    Snapshots,
    packed_key,
    stock_codes,
)

_PIECE = "__piece"


@dataclass
class _Survey:
    """What the pass over the pieces has found so far."""

    pieces: list[Piece] = field(default_factory=list)
    offsets: list[int] = field(default_factory=lambda: [0])
    dates: list[pl.DataFrame] = field(default_factory=list)
    ordered: list[bool] = field(default_factory=list)
    ends: list[tuple[Any, ...]] = field(default_factory=list)
    stocks: set[str] = field(default_factory=set)
    columns: dict[str, None] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    def add(self, piece: Piece, rows: pl.DataFrame) -> None:
        stocks = rows["stock_id"].unique()
        self.stocks.update(stocks.cast(pl.String))
        if len(self.stocks) > MOST_STOCKS:
            raise InputError(f"{piece.source} has more than {MOST_STOCKS:,} stocks, the limit.")
        runs = rows["date_id"].rle().struct.unnest()
        ends = pl.col("len").cast(pl.Int64).cum_sum() + self.offsets[-1]
        dates = (
            runs.with_columns(first=ends - pl.col("len"), last=ends - 1)
            .group_by("value", maintain_order=True)
            .agg(pl.col("len").sum(), pl.col("first").min(), pl.col("last").max())
        )
        places = np.repeat(np.arange(len(runs)), runs["len"].to_numpy())
        key = packed_key(
            places,
            rows["seconds_in_bucket"].to_numpy(),
            stock_codes(rows["stock_id"], stocks.sort()),
        )
        self.ordered.append(len(dates) == len(runs) and bool((key[1:] > key[:-1]).all()))
        self.ends.append(tuple(rows.select("seconds_in_bucket", "stock_id")[[0, -1]].rows()))
        self.pieces.append(piece)
        self.offsets.append(self.offsets[-1] + len(rows))
        self.dates.append(dates)
        self.columns.update(dict.fromkeys(rows.columns))
        self.origin = self.origin.including(rows)

    def where(self, value: Any) -> str:
        number = next(n for n, dates in enumerate(self.dates) if value in dates["value"].to_list())
        rows = self.pieces[number].load().filter(pl.col("date_id") == value)
        return f"{self.pieces[number].where(rows[ROW][0])}: date_id"


@fork_safe
def read_snapshots(data: Any) -> Snapshots:
    """Read and check auction rows from files, folders or a frame, in any order."""
    if isinstance(data, Snapshots):
        return data
    survey = _Survey()
    for piece, rows in scan(data, LAYOUT):
        survey.add(piece, rows)
    values = dict.fromkeys(value for dates in survey.dates for value in dates["value"])
    calendar, days = read_days(values, survey.where)
    parts = [
        Part(piece, offset, {value: days[value] for value in dates["value"]})
        for piece, offset, dates in zip(survey.pieces, survey.offsets, survey.dates, strict=False)
    ]
    day_rows: dict[int, DayRows] = {}
    for dates in survey.dates:
        for value, count, first, last in dates.rows():
            known = day_rows.get(days[value], DayRows(0, first, last))
            day_rows[days[value]] = DayRows(known.count + count, known.first, max(last, known.last))
    texts = pl.Series("stock_id", sorted(survey.stocks, key=id_order), pl.String)
    stocks = texts if any(piece.text_ids for piece in survey.pieces) else typed_ids(texts)
    if not _plainly_unique(survey, parts):
        parts = _checked_and_sorted(parts, stocks, calendar, survey.offsets[-1])
    return Snapshots(
        name=data_name(data),
        calendar=calendar,
        stocks=stocks,
        columns=tuple(name for name in survey.columns if name != ROW),
        origin=survey.origin,
        kind=FrameKind.of(data),
        day_rows=dict(sorted(day_rows.items())),
        _parts=parts,
    )


def _plainly_unique(survey: _Survey, parts: list[Part]) -> bool:
    """Whether each day is one run of rising keys, as most files have it: none can then repeat."""
    seen: set[int] = set()
    previous_day, previous_end = None, None
    for part, ordered, (start, end) in zip(parts, survey.ordered, survey.ends, strict=True):
        days = list(part.days.values())
        if days[0] == previous_day:
            comparable = previous_end is not None and type(start[1]) is type(previous_end[1])
            if not (comparable and start > previous_end):
                return False
            seen.remove(days[0])
        if not ordered or len(set(days)) < len(days) or not seen.isdisjoint(days):
            return False
        seen.update(days)
        previous_day, previous_end = days[-1], end
    return True


def _checked_and_sorted(
    parts: list[Part], stocks: pl.Series, calendar: Calendar, rows: int
) -> list[Part]:
    """Refuse repeated keys. If days are scattered over the pieces, load them and sort by day."""
    last_part = {day: number for number, part in enumerate(parts) for day in part.days.values()}
    scattered = sum(len(part.days) for part in parts) > len(last_part) + 2 * len(parts)
    if scattered:
        require_memory(300 * rows, "Sorting rows that are not in day order")
    loaded: list[pl.DataFrame] = []
    waiting: list[pl.DataFrame] = []
    for number, part in enumerate(parts):
        cells = part.piece.load().with_row_index(INPUT_ROW)
        cells = cells.with_columns(
            pl.col(INPUT_ROW).cast(pl.Int64) + part.offset,
            pl.col("date_id").replace_strict(part.days, return_dtype=pl.Int32),
            pl.col("stock_id").cast(stocks.dtype),
        )
        if scattered:
            loaded.append(cells)
        waiting.append(cells.select(*KEY, ROW, pl.lit(number).alias(_PIECE)))
        if not scattered or number == len(parts) - 1:
            keys = stacked(waiting)
            _refuse_repeats(keys, parts, stocks, calendar)
            unfinished = [day for day in keys["date_id"].unique() if last_part[day] > number]
            waiting = [keys.filter(pl.col("date_id").is_in(unfinished))]
    if not scattered:
        return parts
    return [
        Part(
            replace(parts[0].piece, read=None, shared=False, held=cells),
            0,
            {day: day for day in cells["date_id"].unique()},
        )
        for cells in stacked(loaded).sort("date_id").iter_slices(PIECE_ROWS)
    ]


def _refuse_repeats(
    keys: pl.DataFrame, parts: list[Part], stocks: pl.Series, calendar: Calendar
) -> None:
    packed = packed_key(
        keys["date_id"].to_numpy(),
        keys["seconds_in_bucket"].to_numpy(),
        stock_codes(keys["stock_id"], stocks),
    )
    ranked = np.sort(packed)
    if not len(repeated := ranked[1:][ranked[1:] == ranked[:-1]]):
        return
    one, other = keys.filter(packed == repeated[0]).head(2).iter_rows(named=True)
    a, b = parts[one[_PIECE]].piece, parts[other[_PIECE]].piece
    places = f"{a.unit}s {a.first + one[ROW]} and {b.first + other[ROW]}"
    if a.source != b.source:
        places = f"{a.unit} {a.first + one[ROW]}, and {b.where(other[ROW])}"
    raise InputError(
        f"{a.source} has two rows for stock {one['stock_id']}, day "
        f"{calendar.text(one['date_id'])}, second {one['seconds_in_bucket']} ({places})."
    )

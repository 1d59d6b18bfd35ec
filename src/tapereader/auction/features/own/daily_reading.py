"""Reading a daily table: whose each row is, when it was known, and which columns are numbers."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import polars as pl

from tapereader.auction.features.own.daily import ALWAYS, TIME, DailyLike, DailyTable
from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.columns import (
    Column,
    is_plain,
    own_numbers,
    plain_name,
    truths_as_digits,
)
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.number_text import unnamed, unread_amounts
from tapereader.io.tabular.sections import Expected, TableSection, name_key, read_sections
from tapereader.io.tabular.small_tables import SmallTable, checked_table, filled, written_numbers
from tapereader.market.aliases import Aliases
from tapereader.market.known_times import DAY_SECONDS, read_moments
from tapereader.market.tickers import named, spelt_like
from tapereader.runtime.progress import log
from tapereader.tables.snapshot_layout import LAYOUT

_STOCK = {"stock_id": Column("id")}
_WHEN = dict.fromkeys(("known_from", "date"), Column("day", required=False))
_EXPECTED = Expected(_STOCK | _WHEN, {"stock_id": ("symbol", "ticker"), "date": ("date_id",)})
_OUR_KEYS = {name_key(other) for name in _EXPECTED.layout for other in _EXPECTED.names_of(name)}
_TIME_KEYS = ("time", "knowntime", "knownfromtime", "timeofday")


@dataclass(frozen=True)
class DailyNeeds:
    """What a model needs of a daily table's columns. Any of these may be another table's.

    `numbers` must be numbers, `texts` stay text, and `groups` may be either. If the table has one
    that is `chosen`, it is read for these columns alone.
    """

    chosen: Collection[str] = ()
    numbers: Collection[str] = ()
    texts: Collection[str] = ()
    groups: Collection[str] = ()


def read_daily(
    data: DailyLike, calendar: Calendar, needs: DailyNeeds, stocks: Collection[str]
) -> DailyTable:
    """From a table of a stock, perhaps a day, and values, spelt as the data's `stocks` are."""
    if isinstance(data, DailyTable):
        return data
    sections = [filled(section) for section in read_sections(data, _EXPECTED)]
    lacking = [section.source for section in sections if "stock_id" not in section.places]
    if lacking:
        raise InputError(f"{lacking[0]} has no column stock_id, symbol or ticker.")
    table = checked_table(data_name(data), sections, _STOCK)
    written = table.rows["stock_id"]
    symbols = written.replace_strict(spelt_like(written.unique(), stocks)).alias("stock_id")
    key = _when_known(table, calendar).insert_column(0, symbols)
    twice = key.is_duplicated().arg_true()
    if len(twice):
        rows = key.with_row_index().join(key[twice[0]], key.columns)["index"].sort()
        hint = " Add a column date if they are daily." if key["known_from"][0] == ALWAYS else ""
        raise InputError(
            f"{table.name} has two rows for stock {symbols[twice[0]]} "
            f"({table.where(rows[0])} and {table.where(rows[1])}).{hint}"
        )
    values = [_values(table, name, needs) for name in _own_columns(table, needs)]
    if not values:
        raise InputError(f"{table.name} has no column of values.")
    return DailyTable(key.hstack(values).sort(key.columns))


def name_unmatched(daily: DailyTable, stocks: list[str], aliases: Aliases, source: str) -> None:
    """A table may well cover more stocks than the data. With gaps too, some are likely misspelt."""
    listed = set(daily.rows["stock_id"].unique())
    unmatched = sorted(listed - set(stocks) - aliases.tickers)
    lacking = [stock for stock in stocks if stock not in listed and stock not in aliases.tickers]
    if unmatched and lacking:
        warnings.warn(
            f"the daily table has no row for {named(lacking)}, and {source} has no stock "
            f"{named(unmatched)}. Check their spellings, and give ticker changes with --aliases.",
            DataWarning,
            stacklevel=2,
        )
    elif unmatched:
        log.info("note: %s has no stock %s of the daily table.", source, named(unmatched))


def _when_known(table: SmallTable, calendar: Calendar) -> pl.DataFrame:
    """The columns `known_from` and `TIME`."""
    present = [name for name in _WHEN if any(name in section.places for section in table.sections)]
    if not present:
        return _days_and_times(pl.repeat(ALWAYS, len(table.rows), eager=True), 0)
    dates = checked_table(table.name, table.sections, {present[0]: Column("day")}).rows.to_series()
    if present[0] == "date":
        written, days = read_days(dates.unique(), lambda _: f"a date in {table.name}")
        calendar.require_like(written, table.name)
        # A day's own figures are final only after its close, so its auction does not see them.
        return _days_and_times(dates.replace_strict(days, return_dtype=pl.Int64), DAY_SECONDS)
    cells = pl.concat(map(_known_from_text, table.sections)).alias("known_from")
    moments = read_moments(cells, calendar, table.where)
    return _days_and_times(moments // DAY_SECONDS, moments % DAY_SECONDS)


def _days_and_times(days: pl.Series, times: pl.Series | int) -> pl.DataFrame:
    return pl.DataFrame({"known_from": days}).with_columns(**{TIME: times}).cast(pl.Int64)


def _known_from_text(section: TableSection) -> pl.Series:
    """With the time of day, if that has a column of its own."""
    text = section.text("known_from")
    for cells in section.columns:
        if name_key(cells.name) in _TIME_KEYS and cells.dtype in (pl.String, pl.Time):
            clock = cells.dt.to_string("%T%.f") if cells.dtype == pl.Time else cells
            if clock.str.contains(r"^\s*\d\d?:\d\d").any():
                day = text.str.replace(r"[T ]00:00(:00(\.0+)?)?$", "")
                text = (day + " " + clock.fill_null("").str.strip_chars()).str.strip_chars()
    return text


def _own_columns(table: SmallTable, needs: DailyNeeds) -> list[str]:
    """The names of those to read, each as the model spells it."""
    needed = [*needs.chosen, *needs.numbers, *needs.texts, *needs.groups]
    present = dict.fromkeys(
        cells.name
        for section in table.sections
        for cells in section.columns
        if cells.name
        and not cells.name.startswith("__")
        and (is_plain(cells) or cells.name in needed)
    )
    names = [name for name in present if name_key(name) not in _OUR_KEYS]
    # A later file may have the model's columns in another letter case.
    respelt = {plain_name(name): name for name in needs.chosen if name not in present}
    names = [name if name in needed else respelt.get(plain_name(name), name) for name in names]
    is_choosing = any(name in needs.chosen for name in names)
    return [name for name in dict.fromkeys(names) if name in needed or not is_choosing]


def _cells(section: TableSection, name: str) -> pl.Series:
    found = [cells for cells in section.columns if cells.name == name] or [
        cells for cells in section.columns if plain_name(cells.name) == plain_name(name)
    ]
    if len(found) > 1:
        raise InputError(f"{section.source} has two columns named {name}.")
    cells = found[0] if found else pl.repeat(None, len(section.lines), eager=True)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return unnamed(cells)
    if not is_plain(cells):
        raise InputError(f"{section.source}: {name} holds {cells.dtype}, not plain values.")
    return unnamed(cells).cast(pl.String).str.strip_chars().replace("", None)


def _values(table: SmallTable, name: str, needs: DailyNeeds) -> pl.Series:
    """Numbers if every cell is one or is empty, and otherwise text."""
    parts = [_cells(section, name) for section in table.sections]
    text = pl.concat([cells.cast(pl.String) for cells in parts])
    if name in needs.texts:
        return text.alias(name)
    numbers = pl.concat(map(partial(_numbers, name), table.sections, parts))
    unread = unread_amounts(text, numbers).arg_true()
    is_numeric = not len(unread)
    if name in LAYOUT and (is_numeric or name in needs.groups):
        raise InputError(
            f"{table.name} has a column {name}, as snapshots do. Rename it, or choose the "
            "columns that you want with --column."
        )
    if is_numeric:
        return own_numbers(numbers.alias(name), table.where)
    fault = f'{table.where(unread[0])}: {name} is "{text[unread[0]][:60]}", which is not a number'
    if name in needs.numbers:
        hint = "" if numbers.count() else f" A formula can only group by text: by={name!r}."
        raise InputError(f"{fault}.{hint}")
    if numbers.count() and name not in needs.groups:
        warnings.warn(f"{fault}, so the column is text and no feature.", DataWarning, stacklevel=2)
    return text.alias(name)


def _numbers(name: str, section: TableSection, cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    return written_numbers(section, truths_as_digits(cells).alias(name))

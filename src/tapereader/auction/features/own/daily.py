"""A table of daily or fixed values for each stock, and which of its rows each snapshot may see."""

from __future__ import annotations

import io
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import TypeAlias

import numpy as np
import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.stored_values import require
from tapereader.io.tabular.dates import Calendar
from tapereader.market.aliases import Aliases
from tapereader.market.known_times import DAY_SECONDS, USUAL_START, auction_moment
from tapereader.market.tickers import Spellings, named
from tapereader.runtime.progress import log
from tapereader.tables import Data, SnapshotBlock

DailyLike: TypeAlias = "DailyTable | Data"
ALWAYS = -(2**31)
TIME = "__time"
_KEY = ("stock_id", "known_from", TIME)
_MOMENT = (pl.col("known_from") * DAY_SECONDS + pl.col(TIME)).alias("__moment")
# A table is overdue after twice its longest pause, and never within a long weekend.
_FEWEST_DATES, _LONG_WEEKEND = 3, 4


@dataclass(frozen=True, eq=False)
class DailyTable:
    """`rows` has `stock_id`, when each row became known, and columns of float64 or of text.

    That is the day `known_from`, whose tickers the row uses, and the `TIME` in seconds since its
    midnight in New York. A day's own figures have the day's end. Fixed values have `ALWAYS`.
    """

    rows: pl.DataFrame

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in self.rows.columns if name not in _KEY]

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if self.rows[name].dtype == pl.Float64)

    @property
    def is_fixed(self) -> bool:
        return self.rows["known_from"][0] == ALWAYS

    @property
    def is_of_format_2(self) -> bool:
        """Such a table has no times, and `known_from` is the first day on which a row is used."""
        return TIME not in self.rows

    @cached_property
    def timed_rows(self) -> pl.DataFrame:
        if not self.is_of_format_2:
            return self.rows
        days_back = 0 if self.is_fixed else 1
        time = pl.lit(days_back * DAY_SECONDS, pl.Int64).alias(TIME)
        return self.rows.with_columns(pl.col("known_from") - days_back, time)

    def without(self, columns: Collection[str]) -> DailyTable:
        return DailyTable(pl.DataFrame([cells for cells in self.rows if cells.name not in columns]))

    def merged(self, newer: DailyTable, name: str) -> DailyTable:
        """With the rows of `newer`, which replace those of the same stock and moment."""
        if newer.is_fixed != self.is_fixed:
            has = "no dates" if self.is_fixed else "dates"
            raise InputError(f"the model's daily table has {has}, so {name} must have {has} too.")
        for column in self.columns:
            if column not in newer.columns:
                raise InputError(f"{name} has no column {column}, which the model uses.")
        added = newer.without(set(newer.columns) - set(self.columns)).timed_rows
        rows = pl.concat([self.timed_rows, added], how="diagonal_relaxed").with_columns(_MOMENT)
        key = ["stock_id", "__moment"]
        return DailyTable(rows.unique(key, keep="last").sort(key).drop("__moment"))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        self.rows.write_parquet(file)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> DailyTable:
        table = cls(pl.read_parquet(io.BytesIO(content)))
        require(len(table.rows), "its daily table is empty")
        key = table.timed_rows.select(_KEY)
        require(
            key.dtypes == [pl.String, pl.Int64, pl.Int64]
            and len(key.drop_nulls()) == len(key)
            and all(table.rows[name].dtype in (pl.Float64, pl.String) for name in table.columns),
            "its daily table is of another kind",
        )
        return table


class DailyValues:
    """Finds each snapshot's latest known row of a daily table, through any change of ticker."""

    def __init__(self, table: DailyTable, aliases: Aliases) -> None:
        self.table, self._aliases = table, aliases
        rows = table.timed_rows.with_columns(_MOMENT, stock_id=_companies(table, aliases))
        self._rows = rows = rows.sort("stock_id", "__moment", "known_from")
        companies = rows["stock_id"].unique(maintain_order=True)
        self._codes = {company: code for code, company in enumerate(companies)}
        self._spellings = Spellings(() if table.is_of_format_2 else companies)
        self._moments, ranks = np.unique(rows["__moment"].to_numpy(), return_inverse=True)
        self._keys = _packed(rows["stock_id"].rle_id().to_numpy(), ranks + 1)
        self._has_times = bool((self._moments % DAY_SECONDS).any())
        self._numbers: dict[str, np.ndarray] = {}
        self._groups: dict[str, np.ndarray] = {}
        days = np.unique(self._moments // DAY_SECONDS)
        pause = max(_LONG_WEEKEND, 2 * np.diff(days).max(initial=0))
        self._due = days[-1] + pause if len(days) >= _FEWEST_DATES else inf

    def numbers(self, column: str) -> np.ndarray:
        """A column, and then an empty value for a stock without a row."""
        if column not in self._numbers:
            self._numbers[column] = np.append(self._rows[column].to_numpy(), np.nan)
        return self._numbers[column]

    def groups(self, column: str) -> np.ndarray:
        """The same for the numbers of a column's groups."""
        if column not in self._groups:
            self._groups[column] = np.append(group_numbers(self._rows[column]), np.nan)
        return self._groups[column]

    def rows_of(self, block: SnapshotBlock) -> np.ndarray:
        """For each of the block's rows, its place in `numbers` and `groups`."""
        found = np.empty(len(block), np.int64)
        for span in block.day_spans():
            day, slots = int(block.day[span.start]), block.slots(span)[0]
            present = np.flatnonzero(np.bincount(block.stock[span])).tolist()
            codes = self._codes_on(day, [block.stock_names[stock] for stock in present])
            start = self._auction_moment(day, block.calendar)
            if self._has_times:
                found[span] = self._latest(
                    codes[slots], start + block.second[span].astype(np.int64)
                )
            else:
                found[span] = self._latest(codes, start)[slots]
        return found

    def warn_if_lacking(self, block: SnapshotBlock) -> None:
        day = int(block.day[-1])
        if day > self._due:
            warnings.warn(
                f"the daily table has no recent rows for day {block.calendar.text(day)} of "
                f"{block.name}, so its last values are used. Give newer ones with --daily.",
                DataWarning,
                stacklevel=5,
            )
        is_last = (block.day == day) & (block.second == block.second[-1])
        is_lacking = self.rows_of(block)[is_last] < 0
        lacking = [block.stock_names[stock] for stock in block.stock[is_last][is_lacking]]
        when = f"on day {block.calendar.text(day)}"
        if is_lacking.mean() > 0.5:
            warnings.warn(
                f"the daily table has no row yet for most stocks of {block.name} {when}: "
                f"{named(lacking)}.",
                DataWarning,
                stacklevel=5,
            )
        elif lacking:
            log.info("note: the daily table has no row %s for %s.", when, named(lacking))

    def _auction_moment(self, day: int, calendar: Calendar) -> int:
        # Without times a half day makes no difference, and the holidays are slow to load.
        return auction_moment(day, calendar) if self._has_times else day * DAY_SECONDS + USUAL_START

    def _codes_on(self, day: int, tickers: list[str]) -> np.ndarray:
        """The number of each of that day's stocks among the table's companies, or -1."""
        companies = self._aliases.renamed(tickers, day)
        if self._aliases.changes and self.table.is_fixed and not self.table.is_of_format_2:
            # Where the table has both tickers of a change, each keeps its own row, as in an index.
            listed = dict(zip(self._aliases.formerly(self._codes, day), self._codes, strict=True))
            companies = list(map(listed.get, tickers, companies))
        spelt = (self._spellings.find(company) or company for company in companies)
        return np.array([self._codes.get(company, -1) for company in spelt], np.int64)

    def _latest(self, codes: np.ndarray, moments: np.ndarray | int) -> np.ndarray:
        wanted = _packed(codes, np.searchsorted(self._moments, moments, "right"))
        latest = np.searchsorted(self._keys, wanted, "right") - 1
        return np.where(self._keys[latest] >> 32 == codes, latest, -1)


def group_numbers(cells: pl.Series) -> np.ndarray:
    """A small whole number for each distinct value, and NaN for an empty one."""
    # Polars' own ranking costs more than all the rest of a live instant's features.
    labels = cells.to_list()
    filled = (
        label for label in dict.fromkeys(labels) if label == label and label not in (None, "")
    )
    numbers = {label: number for number, label in enumerate(filled)}
    return np.array([numbers.get(label, np.nan) for label in labels], np.float64)


def _companies(table: DailyTable, aliases: Aliases) -> pl.Series:
    """Each row's company, by its ticker after every change."""
    tickers, spellings = table.rows["stock_id"], Spellings(aliases.tickers)
    changing = [ticker for ticker in tickers.unique() if spellings.find(ticker)]
    rows = table.rows.select("stock_id", "known_from", row=pl.int_range(pl.len()))
    by_day = rows.filter(pl.col("stock_id").is_in(changing)).group_by("known_from").all()
    places, companies = [], []
    for day, listed, own_places in by_day.iter_rows():
        places += own_places
        if table.is_of_format_2:  # read as it was in training, so that its forecasts stay
            companies += aliases.renamed(listed, day - 1)
        else:
            companies += aliases.companies(listed, None if day == ALWAYS else day)
    return tickers.clone().scatter(places, companies) if places else tickers


def _packed(codes: np.ndarray, ranks: np.ndarray | np.intp) -> np.ndarray:
    """One number that sorts rows by company and moment."""
    return (codes.astype(np.int64) << 32) + ranks

"""Lists of stocks, with or without weights and dates: a desk's own, or a fund issuer's holdings."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io import files
from tapereader.io.tabular.chunks import CHUNK_ROWS, as_paths, data_name, stacked
from tapereader.io.tabular.columns import ROW, Column, checked, plain_name
from tapereader.io.tabular.csv_files import refuse_other_formats
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.ids import id_text
from tapereader.io.tabular.number_text import has_decimal_comma
from tapereader.io.tabular.raw_chunks import Wanted, arrow_chunks
from tapereader.io.tabular.table_files import table_files

LARGEST_FILE_BYTES = 1 << 28
SYMBOL_NAMES = ("symbol", "ticker", "stock", "stock_id")
# Headers are matched by their letters alone, so "% of Net Assets" is "of net assets".
_SYMBOLS = (
    *SYMBOL_NAMES,
    *("holding ticker", "stock ticker", "ticker symbol", "issuer ticker", "identifier"),
)
_WEIGHTS = (
    *("weight", "weighting", "weightings", "portfolio weight", "index weight", "tna"),
    *("of net assets", "of fund", "of funds", "percent of assets", "holdings percent"),
)
_DATES = ("date", "date_id", "as of date", "trade date")
_NAMES = ("name", "company", "holdings", "holding name", "security name", "security description")
_CLASSES = ("asset class", "class of shares", "security type", "sector")
_NO_TICKER = ("", "-", "--")
_CASH_CLASS = r"(?i)^(cash|currency|money market|fx$)|futures?$|swaps?$|collateral"
_CASH_NAME = r"(?i)cash|dollar|currency|money|treasury|total|other"
_TOTAL = r"^(Grand [Tt]|Subt|T|t)otals?\b"  # in capitals it may be a ticker
_LAYOUT = {
    "symbol": Column("id"),
    "weight": Column("number", required=False, low=0, percent=True),
    "date": Column("day", required=False),
}
_HEADER_WITHIN_LINES = 100


@dataclass(frozen=True)
class _Header:
    """The position of each column that we use, or None where there is none."""

    symbol: int | None
    weight: int | None
    date: int | None
    name: int | None
    classes: list[int]
    is_issuers: bool

    @classmethod
    def of(cls, cells: Sequence[str], preferred: str) -> "_Header":
        keys = [_letters(cell) for cell in cells]

        def places(names: Iterable[str]) -> list[int]:
            return [keys.index(key) for key in map(_letters, names) if key in keys]

        symbol, weight, date, name = (
            next(iter(places(names)), None)
            for names in ((preferred, *_SYMBOLS), _WEIGHTS, _DATES, _NAMES)
        )
        spelt = {
            plain_name(cells[it]).replace("_", "") for it in (symbol, weight) if it is not None
        }
        is_issuers = not spelt <= {*map(_letters, SYMBOL_NAMES), "weight"}
        return cls(symbol, weight, date, name, places(_CLASSES), is_issuers)


def read_holdings(given: Any, preferred: str = "symbol", weighted: bool = True) -> pl.DataFrame:
    """The columns `symbol`, `weight` if `weighted`, and `date` as it is written, or empty.

    The stocks are in the column `preferred`, or else in another that names stocks. Notes around
    the table and rows of cash are left out.

    >>> fund = {"Ticker": ["A", "USD"], "Name": ["A Inc", "US DOLLAR"], "% TNA": [99, 1]}
    >>> read_holdings(fund).rows()
    [('A', 99, None)]
    """
    tables = [
        _holdings(rows, source, _Header.of(rows.columns[1:], preferred), weighted, preferred)
        for source, rows in _raw_tables(given, preferred)
    ]
    if not tables or not len(holdings := stacked(tables)):
        raise InputError(f"{data_name(given)} has no rows.")
    return holdings


def symbols_by_date(path: files.PathLike) -> dict[Any, list[str]]:
    """A file's symbols by their date as it is written, or else by None. It needs no header."""
    found: dict[Any, list[str]] = {}
    for symbol, date in read_holdings(path, weighted=False).iter_rows():
        found.setdefault(date, []).append(symbol)
    return found


def _holdings(
    rows: pl.DataFrame, source: str, header: _Header, weighted: bool, preferred: str
) -> pl.DataFrame:
    """`rows` starts with a column that names each one's line or row."""
    if header.symbol is None or (weighted and header.weight is None):
        raise InputError(
            f"{source} has no column {preferred if header.symbol is None else 'weight'}."
        )
    places, rows = rows.to_series(0), rows[:, 1:]
    is_stock = ~_is_no_stock(rows, header, source)
    places, rows = places.filter(is_stock), rows.filter(is_stock)
    columns = {"symbol": header.symbol, "weight": header.weight if weighted else None}
    # An issuer's one date is the day of the download, and its weights are meant for any day.
    if header.date is not None and (
        dates := id_text(rows.to_series(header.date)).drop_nulls().n_unique()
    ):
        columns["date"] = None if header.is_issuers and dates == 1 else header.date
    # Checked under the names that the file gives them, which are what an error should say.
    written = {rows.columns[place]: name for name, place in columns.items() if place is not None}
    layout = {it: replace(_LAYOUT[name], required=True) for it, name in written.items()}
    # A weight of 50,000 has a decimal comma if any other column has.
    comma = any(has_decimal_comma(cells) for cells in rows if cells.dtype == pl.String)
    typed = checked(rows[list(written)], layout, lambda row: f"{source}, {places[row]}", comma)
    typed = typed.drop(ROW).rename(written)
    return typed.with_columns(id_text(typed["symbol"]), date=typed.get_column("date", default=None))


def _is_no_stock(rows: pl.DataFrame, header: _Header, source: str) -> pl.Series:
    """Totals, cash, futures and holdings without a ticker. USD and CASH alone are real tickers."""

    def text(place: int | None) -> pl.Series:
        cells = (
            pl.Series([""] * len(rows), dtype=pl.String) if place is None else rows.to_series(place)
        )
        return cells.cast(pl.String).str.strip_chars().fill_null("")

    symbols, names = text(header.symbol), text(header.name)
    is_unlisted = symbols.is_in(_NO_TICKER) & (names != "")
    is_cash = symbols.str.contains(r"^(CASH[_ ]\w+|\$USD|\W+CASH\W*)$")
    is_cash |= symbols.is_in(["USD", "CASH"]) & names.str.contains("(?i)cash|dollar|currency")
    is_cash |= is_unlisted & names.str.contains(_CASH_NAME)
    for place in header.classes:
        is_cash |= text(place).str.contains(_CASH_CLASS)
    if len(unknown := names.filter(is_unlisted & ~is_cash)):
        warnings.warn(
            f"{source}: left out {len(unknown)} holdings without a ticker, such as {unknown[0]}.",
            DataWarning,
            stacklevel=2,
        )
    is_total = symbols.str.contains(_TOTAL) | (symbols == "") & text(0).str.contains(_TOTAL)
    return is_cash | is_unlisted | is_total


def _raw_tables(given: Any, preferred: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each source's name and unchecked rows, after a first column that says where each row is."""

    def numbered(rows: pl.DataFrame, first: int) -> pl.DataFrame:
        return rows.select(pl.format("row {}", pl.int_range(pl.len()) + first).alias(ROW), pl.all())

    if not (paths := as_paths(given)):
        yield "the frame", numbered(to_polars(given), 0)
    for path in paths:
        for file, form in table_files(path, {}):
            if form == "text":
                yield file, _text_table(file, preferred)
                continue
            for chunk in arrow_chunks(file, form, path, Wanted({}), CHUNK_ROWS):
                yield file, numbered(chunk.decode(), chunk.location.place(0).number)


def _text_table(path: str, preferred: str) -> pl.DataFrame:
    lines = list(io.StringIO(_text_of(path), newline=""))
    if not (found := _find_header(lines, preferred)):
        return _bare_list(lines, path)
    start, separator, names = found
    header, rows = _Header.of(names, preferred), []
    reader = csv.reader(lines[start + 1 :], delimiter=separator)
    try:
        for cells in reader:
            line = f"line {start + 1 + reader.line_num}"
            if _is_note(cells, header):
                continue
            if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}, {line} has {len(cells)} cells, and the header has {len(names)}."
                )
            rows.append([line, *cells[: len(names)]])
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}.") from None
    for place in (header.symbol, header.weight, header.date):
        if place is not None and names.count(names[place]) > 1:
            raise InputError(f"{path} has two columns named {names[place]}.")
    unique = [it if it and names.index(it) == at else f"__{at}" for at, it in enumerate(names)]
    return pl.DataFrame(rows, dict.fromkeys([ROW, *unique], pl.String), orient="row")


def _text_of(path: str) -> str:
    with files.open_decompressed(path) as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    if len(content) > LARGEST_FILE_BYTES:
        raise InputError(f"{path} is larger than {LARGEST_FILE_BYTES >> 20} MiB. Use Parquet.")
    refuse_other_formats(content, path)
    # Names and notes may be in any encoding. Tickers and numbers are ASCII in all of them.
    return content.decode("utf-8-sig", errors="replace")


def _find_header(lines: list[str], preferred: str) -> tuple[int, str, list[str]] | None:
    """A line that names stocks and weights, or else stocks alone. Titles may say "Ticker" too."""
    found = []
    for (number, line), separator in product(enumerate(lines[:_HEADER_WITHIN_LINES]), ",;\t"):
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
        names = [cell.strip().strip('"') for cell in cells]
        header = _Header.of(names, preferred)
        if header.symbol is not None:
            found.append((header.weight is None, -len(names), number, separator, names))
    return min(found)[2:] if found else None


def _is_note(cells: list[str], header: _Header) -> bool:
    """An empty line, or a sentence where there is no ticker and weight."""
    words = next((cell.strip() for cell in cells if cell.strip()), "")
    symbol, weight = (
        cells[place].strip() if place is not None and place < len(cells) else ""
        for place in (header.symbol, header.weight)
    )
    is_sentence = words.startswith(("#", "*", "©")) or ":" in words or len(words.split()) > 2
    is_holding = re.fullmatch(r"[A-Z\d][A-Z\d./ -]{0,23}", symbol) or re.fullmatch(
        r"[-\d.,% ]+", weight
    )
    return not words or (is_sentence and not is_holding)


def _bare_list(lines: list[str], path: str) -> pl.DataFrame:
    """Symbols one to a line, or separated as cells are."""
    rows = [
        (f"line {number}", symbol)
        for number, line in enumerate(lines, 1)
        if not line.startswith("#")
        for cell in re.split(r"[,;\t]", line)
        if (symbol := cell.strip().strip('"'))
    ]
    is_table = len(rows) > len({line for line, _ in rows}) > 1
    if is_table and any(re.search(r"[a-z]|\d\.\d|%", symbol) for _, symbol in rows):
        raise InputError(f"{path} has no header with a column named {' or '.join(SYMBOL_NAMES)}.")
    return pl.DataFrame(rows, {ROW: pl.String, "symbol": pl.String}, orient="row")


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())

"""Lists of stocks, with or without weights and dates: a desk's own, or a fund issuer's holdings."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import as_paths, data_name, stacked
from tapereader.io.tabular.columns import Column, plain_name
from tapereader.io.tabular.sections import (
    SEPARATORS,
    Expected,
    NoHeader,
    TableSection,
    read_sections,
)
from tapereader.io.tabular.small_tables import checked_table, filled, kept_rows
from tapereader.market.tickers import named

SYMBOL_NAMES = ("symbol", "ticker", "stock", "stock_id")
_ISSUERS_SYMBOLS = (
    *("holding ticker", "stock ticker", "ticker symbol", "issuer ticker", "identifier"),
    *("nasdaq symbol", "act symbol"),
)
_OTHER_NAMES = {
    "weight": (
        *("weighting", "weightings", "portfolio weight", "index weight", "tna"),
        *("of net assets", "of fund", "of funds", "percent of assets", "holdings percent"),
    ),
    "date": ("date_id", "as of date", "trade date"),
    "name": ("company", "holdings", "holding name", "security name", "security description"),
    "maturity": ("maturity date", "coupon", "face amount"),
}
_CLASSES = ("asset class", "class of shares", "security type", "sector")
_CHECKED = {"symbol": Column("id"), "weight": Column("number", low=0), "date": Column("day")}
_CLUES = dict.fromkeys(("date", "name", "maturity", *_CLASSES), Column("text", required=False))

_NO_TICKER = r"^([-–—]*|#?[Nn]/[Aa])$"
_NO_STOCK = (
    r"cash|currenc(y|ies)|money markets?|fx|short.term|fixed.income|bonds?|treasur(y|ies)"
    r"|derivatives?|futures?|swaps?|collateral"
)
_NO_STOCK_CLASS = rf"(?i)^({_NO_STOCK})\b|\b(bond|future|swap)s?$|collateral"
# A fund's own name, such as "Cash Cows ETF", is no heading.
_NO_STOCK_HEADING = (
    rf"(?i:((corporate|government|u\.?s\.?) )?({_NO_STOCK})"
    r"( (&|and|reserves?|investments?|holdings|equivalents|securities|bills|contracts)\b.*)?:?)"
)
_HEADING = re.compile(rf"{_NO_STOCK_HEADING}|(?i:equit(y|ies)|common stocks?|stocks):?")
_CASH_NAME = r"(?i)cash|dollar|currency|money|treasury|total|other"
_TOTAL = r"^(Grand [Tt]|Subt|T|t)otals?\b"  # in capitals it may be a ticker


def read_holdings(given: Any, preferred: str = "symbol", weighted: bool = True) -> pl.DataFrame:
    """The columns `symbol`, `weight` if `weighted`, and `date` as it is written, or empty.

    The stocks are in the column `preferred`, or else in another that names stocks. Notes, totals
    and holdings that are no stocks are left out.

    >>> fund = {"Ticker": ["A", "USD"], "Name": ["A Inc", "US DOLLAR"], "% TNA": [99, 1]}
    >>> read_holdings(fund).rows()
    [('A', 99.0, None)]
    """
    layout = _CHECKED | {"weight": replace(_CHECKED["weight"], required=weighted)} | _CLUES
    names = _OTHER_NAMES | {"symbol": (preferred, *SYMBOL_NAMES, *_ISSUERS_SYMBOLS)}
    expected = Expected(layout, names, _HEADING)
    tables = []
    for source in as_paths(given) or [given]:
        try:
            sections = list(read_sections(source, expected))
        except NoHeader as error:
            sections = [_bare_list(error)]
        tables += [_stocks(section, weighted) for section in _of_stocks(sections)]
    tables = [rows for rows in tables if len(rows)]
    if not tables:
        raise InputError(f"{data_name(given)} has no rows of stocks.")
    return stacked(tables)


def symbols_by_date(given: Any) -> dict[Any, list[str]]:
    """A file's symbols by their date as it is written, or else by None. It needs no header."""
    found: dict[Any, list[str]] = {}
    for symbol, date in read_holdings(given, weighted=False).iter_rows():
        found.setdefault(date, []).append(symbol)
    return found


def _of_stocks(sections: list[TableSection]) -> Iterable[TableSection]:
    """Not those of bonds or cash, which a title shows, or a column that the others lack."""
    all_mature = all("maturity" in section.places for section in sections)
    return (
        section
        for section in sections
        if not re.fullmatch(_NO_STOCK_HEADING, section.title)
        and (all_mature or "maturity" not in section.places)
    )


def _stocks(section: TableSection, weighted: bool) -> pl.DataFrame:
    wanted = ["symbol", "weight"] if weighted else ["symbol"]
    section = filled(section)
    if "symbol" in section.places:
        section = kept_rows(section, ~_is_no_stock(section))
    dates = set(section.text("date").unique()) - {""}
    # An issuer's one date is the day of the download, and its weights are meant for any day.
    if len(dates) > 1 or (dates and not _is_issuers(section)):
        wanted.append("date")
    is_bound = section.text("weight").str.starts_with("<")
    if is_bound.any():
        columns = list(section.columns)
        columns[section.places["weight"]] = section.text("weight").str.strip_chars_start("< ")
        section = replace(section, columns=columns)
    layout = {name: _CHECKED[name] for name in wanted}
    rows = checked_table(section.source, [section], layout, may_be_empty=True).rows
    if weighted:
        # "<0.01%" lies between nothing and that. A fund may have thousands, so take the middle.
        rows = rows.with_columns(rows["weight"] / (1 + is_bound.cast(pl.Int8)))
    return rows if "date" in wanted else rows.with_columns(date=None)


def _is_issuers(section: TableSection) -> bool:
    """Whether the stocks or the weights have another header than ours."""
    ours = {name.replace("_", "") for name in (*SYMBOL_NAMES, "weight")}
    headers = (section.cells(name).name for name in ("symbol", "weight") if name in section.places)
    return any(plain_name(header).replace("_", "") not in ours for header in headers)


def _is_no_stock(section: TableSection) -> pl.Series:
    """Totals, cash, bonds and holdings without a ticker. USD and CASH alone are real tickers."""
    symbols, names = section.text("symbol"), section.text("name")
    is_unlisted = symbols.str.contains(_NO_TICKER) & ((names != "") | (symbols != ""))
    is_other = symbols.str.contains(r"^(CASH[_ ]\w{3,}|\$USD|\W+CASH\W*)$")
    is_other |= symbols.is_in(["USD", "CASH"]) & names.str.contains("(?i)cash|dollar|currency")
    is_other |= is_unlisted & names.str.contains(_CASH_NAME)
    for name in _CLASSES:
        is_other |= section.text(name).str.contains(_NO_STOCK_CLASS)
    unknown = (is_unlisted & ~is_other).arg_true()
    if len(unknown):
        holdings = [names[row] or f"{section.unit} {section.lines[row]}" for row in unknown]
        warnings.warn(
            f"{section.source}: left out {len(unknown)} holdings without a ticker: "
            f"{named(holdings)}.",
            DataWarning,
            stacklevel=2,
        )
    is_total = symbols.str.contains(_TOTAL)
    if section.columns[0].dtype == pl.String:
        first = section.columns[0].str.strip_chars().fill_null("")
        is_total |= (symbols == "") & first.str.contains(_TOTAL)
    return is_other | is_unlisted | is_total


def _bare_list(file: NoHeader) -> TableSection:
    """Symbols one to a line, or separated as cells are."""
    numbers: list[int] = []
    symbols: list[str] = []
    for number, line in enumerate(file.lines, 1):
        if not line.isspace() and not line.startswith("#"):
            cells = (cell.strip().strip('"') for cell in re.split(f"[{SEPARATORS}]", line))
            symbols += filter(None, cells)
            numbers += [number] * (len(symbols) - len(numbers))
    is_table = len(symbols) > len(set(numbers)) > 1
    if is_table and any(re.search(r"[a-z]|\d\.\d|%", symbol) for symbol in symbols):
        raise file
    column, lines = pl.Series("symbol", symbols, pl.String), pl.Series(numbers, dtype=pl.Int64)
    return TableSection(file.source, "line", ["symbol"], {"symbol": 0}, [column], lines)

"""Databento's CSV and Parquet exports, turned back into its binary records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.feeds.updates import ALL_SHARES, DOLLAR, NO_PRICE, FeedChunk, FeedStocks
from tapereader.feeds.vendors.databento import dbn, ordering, records
from tapereader.feeds.vendors.databento.decoder import Decoder
from tapereader.feeds.vendors.databento.fields import FIELDS
from tapereader.feeds.vendors.databento.symbology import Symbology, ticker
from tapereader.feeds.vendors.databento.time_zones import ZoneEvidence, lacks_zone
from tapereader.feeds.vendors.source import File, Source
from tapereader.feeds.vendors.venues import IS_STOCK_EXCHANGE, VENUE_OF
from tapereader.io.tabular import csv_files, parquet
from tapereader.io.tabular.chunks import CHUNK_ROWS, renamed
from tapereader.io.tabular.columns import ROW, Column, Layout, Where, checked, plain_name
from tapereader.io.tabular.ids import id_text
from tapereader.market.calendar import DAY, LAST_TIME, MAX_DISORDER, utc_date

_PRICE = Column("number", gaps=True)
_COUNT = Column("whole", low=0, high=ALL_SHARES)
_SIZE = Column("number", gaps=True, low=0, high=ALL_SHARES)
_SHORT = Column("whole", low=0, high=2**16 - 1)
_SIDE = Column("choice", choices=("A", "B", "N"))
_TEXT = Column("text")
_ACTION = Column("choice", choices=tuple("ACMRTFN"))
_FLAGS = Column("whole", low=0, high=255)
_TIMES = ("ts_recv", "ts_event")
_EXACT = (*_TIMES, "order_id")  # too long to pass through a float

_COMMON = {
    "ts_recv": _TEXT,
    "publisher_id": _SHORT,
    "instrument_id": Column("whole", required=False, low=0, high=ALL_SHARES),
    "symbol": Column("text", required=False),
}
_MBP = _COMMON | {"rtype": _SHORT, "bid_px_00": _PRICE, "ask_px_00": _PRICE}
_MBP |= {"bid_sz_00": _SIZE, "ask_sz_00": _SIZE}
# Only events need these, and bbo-1s has no action.
_CHANGE = {"action": _ACTION, "side": _SIDE, "price": _PRICE, "size": _COUNT}
_CHANGE |= {"flags": _FLAGS, "sequence": _COUNT}
_MBP |= {name: replace(column, required=False) for name, column in _CHANGE.items()}
_MBO = _COMMON | {"ts_event": _TEXT, "order_id": _TEXT, "price": _PRICE, "size": _COUNT}
_MBO |= {"side": _SIDE, "action": _ACTION, "sequence": _COUNT}
_MBO |= {"flags": _FLAGS}
_IMBALANCE = _COMMON | {"paired_qty": _SIZE, "total_imbalance_qty": _SIZE, "side": _SIDE}
_IMBALANCE |= dict.fromkeys(("ref_price", "cont_book_clr_price", "auct_interest_clr_price"), _PRICE)
_IMBALANCE |= {"auction_type": _TEXT}
_STATUS = _COMMON | {"action": _SHORT, "is_trading": _TEXT}
_STATISTICS = _COMMON | {
    "stat_type": _SHORT,
    "price": _PRICE,
    "quantity": Column("number", gaps=True),
}
_DEFINITION = _COMMON | {"raw_symbol": _TEXT, "exchange": _TEXT}
_PRICES = (
    "price",
    "bid_px_00",
    "ask_px_00",
    "ref_price",
    "cont_book_clr_price",
    "auct_interest_clr_price",
)


class Schema(NamedTuple):
    telling_column: str
    record_type: int
    layout: Layout


SCHEMAS = {
    "mbp-1": Schema("bid_px_00", records.MBP_1, _MBP),
    "mbo": Schema("order_id", records.MBO, _MBO),
    "imbalance": Schema("paired_qty", records.IMBALANCE, _IMBALANCE),
    "status": Schema("is_trading", records.STATUS, _STATUS),
    "statistics": Schema("stat_type", records.STATISTICS, _STATISTICS),
    "definition": Schema("raw_symbol", records.DEFINITION, _DEFINITION),
}
# No price is $10,000,000, and in billionths every price of a cent or more is at least this.
_LEAST_FIXED_PRICE = 1e7


@dataclass(frozen=True)
class Export(Source):
    in_dollars: bool = False  # its prices are decimal
    is_ordered: bool = True  # False if it holds one symbol after another
    zone_evidence: ZoneEvidence | None = None  # None if its times state their zone


def describe(file: File) -> Source | None:
    """Read the whole export once, as it has no metadata. None if it has no rows."""
    start, end, venue, schema = LAST_TIME, 0, 0, ""
    symbols: set[str] = set()
    in_dollars, is_ordered, highest = False, True, 0.0
    quote_schemas: set[str] = set()
    instruments: set[tuple[int, int]] = set()
    zone_evidence = None
    for schema, rows, is_zoneless in _chunks(file):
        quote_schemas.add(_quote_schema(file, rows) if schema == "mbp-1" else schema)
        times = rows["ts_recv"].to_numpy()
        is_ordered &= bool((times >= np.maximum.accumulate(times).clip(end) - MAX_DISORDER).all())
        start, end = min(start, int(times.min())), max(end, int(times.max()) + 1)
        venue = int(VENUE_OF[rows["publisher_id"][0]])
        if is_zoneless:
            zone_evidence = zone_evidence or ZoneEvidence()
            if IS_STOCK_EXCHANGE[venue]:
                zone_evidence = zone_evidence.with_rows(rows)
        if "symbol" in rows:
            symbols.update(map(ticker, id_text(rows["symbol"].unique()).drop_nulls()))
        else:
            instruments.update(
                rows.select(pl.col("ts_recv") // DAY, "instrument_id").unique().rows()
            )
        for name in set(_PRICES) & set(rows.columns):
            prices = np.abs(rows[name].cast(pl.Float64).to_numpy())
            in_dollars |= bool((prices % 1 > 0).any())
            highest = max(highest, prices[prices < 9e18].max(initial=0))
    if not schema:
        return None
    schema = min(quote_schemas)  # a chunk of mbp-1 may hold only trades
    return Export(
        file,
        "databento",
        dbn.ROLES[schema],
        start,
        end,
        venue,
        depth="full" if schema == "mbo" else "1",
        schema=schema,
        symbols=frozenset(symbols) or None,
        instruments=frozenset(instruments) or None,
        in_dollars=in_dollars or highest < _LEAST_FIXED_PRICE,
        is_ordered=is_ordered,
        zone_evidence=zone_evidence,
    )


def _quote_schema(file: File, rows: pl.DataFrame) -> str:
    """Four schemas share mbp-1's columns. In tbbo, every record is a trade."""
    for record_type in rows["rtype"].unique():
        schema = dbn.SCHEMA_OF_TYPE.get(record_type, f"of rtype {record_type}")
        dbn.role_of(file, schema)
    if not set(_CHANGE) <= set(rows.columns):
        schema = "tbbo" if ".tbbo" in file.name.lower() else "bbo-1s"
    if "action" in rows and (rows["action"] == _ACTION.choices.index("T")).all():
        schema = "tbbo"
    return schema


def definitions(file: File) -> Iterator[tuple[int, str, str, date]]:
    """Each definition's instrument, symbol, exchange and day."""
    for _, rows, _ in _chunks(file):
        ids = rows.get_column("instrument_id", default=pl.zeros(len(rows), pl.Int64, eager=True))
        symbols, exchanges = (
            id_text(rows[name]).fill_null("") for name in ("raw_symbol", "exchange")
        )
        yield from zip(ids, symbols, exchanges, map(utc_date, rows["ts_recv"]), strict=True)


def read(
    source: Export, symbology: Symbology, stocks: FeedStocks, counts: Counter[str]
) -> Iterator[FeedChunk]:
    span = source.start, source.end
    decoder = Decoder(str(source.file), symbology, stocks, counts, *span, source.role)
    instruments: dict[str | None, int] = {None: 0}
    chunks: Iterator[np.ndarray] = (
        _records(schema, _with_instruments(rows, instruments, symbology), source.in_dollars)
        for schema, rows, _ in _chunks(source.file)
    )
    if not source.is_ordered:
        chunks = ordering.by_time(source.file, chunks)
    if source.has_quotes:
        chunks = ordering.with_ties_restored(source.file, chunks)
    for chunk in chunks:
        yield decoder.decode(chunk.tobytes())
    yield decoder.decode(b"", whole=True)


def _with_instruments(
    rows: pl.DataFrame, instruments: dict[str | None, int], symbology: Symbology
) -> pl.DataFrame:
    """The rows with ids of our own for their symbols, as the vendor's change from day to day."""
    if "symbol" not in rows:
        return rows
    written = rows["symbol"].unique()
    symbols = id_text(written)
    for symbol in symbols:
        if symbol not in instruments:
            instruments[symbol] = len(instruments)
            symbology.add(instruments[symbol], symbol)
    ids = [instruments[symbol] for symbol in symbols]
    return rows.with_columns(instrument_id=rows["symbol"].replace_strict(written, ids))


def _records(schema: str, rows: pl.DataFrame, in_dollars: bool) -> np.ndarray:
    _, record_type, layout = SCHEMAS[schema]
    built = np.zeros(len(rows), FIELDS[record_type])
    for name in set(layout) & set(rows.columns) - {"symbol"}:
        cells, column = rows[name], layout[name]
        if name in _PRICES:
            prices = cells.cast(pl.Float64).to_numpy() * (DOLLAR if in_dollars else 1)
            defined = np.abs(prices) < 9e18
            built[name] = np.rint(np.where(defined, prices, 0))
            built[name][~defined] = NO_PRICE
        elif name == "quantity":
            shares = cells.cast(pl.Float64).to_numpy()
            built[name] = np.where(abs(shares) < 2**31 - 1, shares, -1)  # beyond, it is undefined
        elif column is _SIZE:
            undefined = ALL_SHARES if schema == "imbalance" else 0
            built[name] = cells.cast(pl.Float64).fill_nan(None).fill_null(undefined).to_numpy()
        elif column.choices:
            built[name] = np.array(column.choices, "S1")[cells.to_numpy()]
        elif cells.dtype == pl.String:
            letter = cells.str.strip_chars().str.to_uppercase().fill_null("")
            is_known = [(letter == known).to_numpy() for known in "CY"]
            built[name] = np.select(is_known, [b"C", b"Y"], b"~")
        else:
            built[name] = cells.to_numpy()
    built["length"], built["rtype"] = built.itemsize // 4, record_type
    return built


def _chunks(file: File) -> Iterator[tuple[str, pl.DataFrame, bool]]:
    """The schema, the checked rows, and whether their times lack a zone, a chunk at a time."""
    for schema, raw, unit, first in _raw_chunks(file):
        where, layout = partial(_place, f"{file}, {unit}", first), SCHEMAS[schema].layout
        plain = {name: column for name, column in layout.items() if name not in _EXACT}
        rows = checked(raw.select(name for name in layout if name in raw), plain, where)
        if not len(rows):
            continue
        exact = (_exact(rows[name], rows[ROW], where) for name in _EXACT if name in rows)
        yield schema, rows.with_columns(exact), lacks_zone(rows["ts_recv"])


def _exact(cells: pl.Series, places: pl.Series, where: Where) -> pl.Series:
    """Order ids, and times as nanoseconds or ISO text, without losing a digit."""
    is_time = cells.name in _TIMES
    if cells.dtype == pl.Datetime:
        values = cells.dt.epoch("ns")
    elif cells.dtype.is_integer():
        values = cells
    else:
        text = cells.cast(pl.String).str.strip_chars()
        values = text.cast(pl.UInt64, strict=False)
        if values.has_nulls() and is_time:
            values = values.fill_null(_iso_nanoseconds(text).cast(pl.UInt64, strict=False))
        if values.has_nulls():
            whole = text.str.extract(r"^(\d{1,15})\.0+$").cast(pl.UInt64)
            values = values.fill_null(whole)
    values = values.cast(pl.UInt64, strict=False)
    is_right = values.is_not_null()
    if cells.name == "ts_recv":
        is_right &= values.is_between(LAST_TIME // 5, LAST_TIME - 1)  # from 1996: not microseconds
    if not is_right.all():
        row = int((~is_right).arg_true()[0])
        wanted = "nanoseconds or a time such as 2024-01-31T14:30:00.5Z" if is_time else "an id"
        cell = str(cells[row] or "")[:60]
        raise InputError(f'{where(places[row])}: {cells.name} is "{cell}", which is not {wanted}.')
    return values.cast(pl.Int64) if cells.name == "ts_recv" else values


def _iso_nanoseconds(text: pl.Series) -> pl.Series:
    def read(cells: pl.Series, spelling: str) -> pl.Series:
        return cells.str.to_datetime(spelling, time_unit="ns", strict=False).dt.epoch("ns")

    times = read(text, "%Y-%m-%dT%H:%M:%S.%9fZ")  # the vendor's own, which Polars reads fastest
    if times.has_nulls():
        # pandas writes a space and an offset. Without one, `time_zones` judges the reading.
        text = text.str.replace(" ", "T", literal=True)
        for spelling in ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f"):
            times = times.fill_null(read(text, spelling))
    return times


def _schema_of(file: File, header: list[str]) -> str:
    names = {plain_name(name).replace("_", "") for name in header}
    if not names & {"symbol", "instrumentid"}:
        raise InputError(f"{file} has no column symbol.")
    for schema, (telling, *_) in SCHEMAS.items():
        if telling.replace("_", "") in names:
            return schema
    is_damaged_mbo = {"action", "channelid"} <= names
    raise (InputError if is_damaged_mbo else dbn.OtherSchemaError)(
        f"{file} has none of the columns order_id, bid_px_00 and paired_qty, so its schema is not "
        "mbo, mbp-1, bbo-1s or imbalance."
    )


def _raw_chunks(file: File) -> Iterator[tuple[str, pl.DataFrame, str, int]]:
    """The schema, some rows as written, and the word and number for the place of the first."""
    if file.head.startswith(b"PAR1"):
        if file.member:
            raise InputError(f"{file} is Parquet inside a zip. Unzip it first.")
        row = 1
        for raw in parquet.frames(file.path, CHUNK_ROWS):
            schema = _schema_of(file, raw.columns)
            yield schema, renamed(raw, SCHEMAS[schema].layout, str(file)), "row", row
            row += len(raw)
        return
    with file.open() as stream:
        start = stream.read(csv_files.LONGEST_LINE)
        header = csv_files.find_header(start, {"publisher_id": _SHORT}, str(file))
        schema = _schema_of(file, list(header.names))
        layout = SCHEMAS[schema].layout
        header = csv_files.find_header(start, layout, str(file))
        for lines, text in csv_files.chunks(stream, start, header, str(file)):
            yield (
                schema,
                csv_files.parse(text, header, layout, str(file), lines[0]),
                "line",
                lines[0],
            )


def _place(prefix: str, first: int, row: int) -> str:
    return f"{prefix} {first + row}"

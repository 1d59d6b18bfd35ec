"""Databento's DBN files, and the records that its live client yields."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import databento_dbn

from tapereader.errors import InputError
from tapereader.feeds.updates import FeedChunk, FeedStocks
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.decoder import Decoder, symbol_and_exchange, time_of
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.feeds.vendors.source import File, FileRole, Source
from tapereader.feeds.vendors.venues import VENUE_OF
from tapereader.market.calendar import DAY, LAST_TIME, MAX_DISORDER, utc_date

SIMULATED_DATASET = "SIMULATED"
NEWEST_VERSION = 3  # whose offsets `records` knows
MAX_METADATA_BYTES = 1 << 28
LONGEST_BELIEVED = 3660 * DAY

ROLES: dict[str, FileRole] = {
    "mbo": "orders",
    "mbp-1": "quotes",
    "mbp-10": "quotes",
    "bbo-1s": "quotes",
    "tbbo": "trades",
    "imbalance": "imbalances",
    "statistics": "crosses",
    "status": "status",
    "definition": "definitions",
}
SCHEMA_OF_TYPE = {
    records.MBO: "mbo",
    records.MBP_1: "mbp-1",
    records.MBP_10: "mbp-10",
    records.BBO_1S: "bbo-1s",
}


class OtherSchemaError(InputError):
    """A file of Databento's that holds nothing that we use."""


class Survey(NamedTuple):
    """What reading a file through shows. The times are zero if no record has one."""

    first_time: int
    last_time: int
    first_venue: int
    quote_type: int
    instruments: frozenset[tuple[int, int]]


def is_dbn(file: File) -> bool:
    return file.head.startswith(b"DBN")


def check_version(version: int, name: object) -> None:
    """Databento's library may decode a version whose fields are not where we read them."""
    if not 1 <= version <= NEWEST_VERSION:
        raise InputError(
            f"{name} is of DBN version {version}, and only versions 1 to {NEWEST_VERSION} are "
            "read. Upgrade tapereader, or export the records as CSV or Parquet."
        )


def role_of(file: File, schema: str) -> FileRole:
    if schema not in ROLES:
        raise OtherSchemaError(
            f"{file} has the schema {schema}. Events need mbo, mbp-10, mbp-1 or tbbo; snapshots "
            "need imbalance and one of mbo, mbp-10, mbp-1 and bbo-1s."
        )
    return ROLES[schema]


def describe(file: File) -> Source | None:
    """None for a file without records, as Databento gives for a holiday."""
    metadata, length = _read_metadata(file)
    with file.open() as stream:
        first = stream.read(length + 4 * 255)[length:]
    role = "everything" if metadata.schema is None else role_of(file, str(metadata.schema))
    if not first:
        return None
    symbology = symbology_of(metadata)
    start, end = metadata.start, metadata.end
    venue = int(VENUE_OF[int.from_bytes(first[2:4], "little")])
    schema = str(metadata.schema or "")
    is_promised = end is not None and start < end < min(start + LONGEST_BELIEVED, LAST_TIME)
    if is_promised and time_of(first):
        is_promised = start - MAX_DISORDER <= time_of(first) <= end
    if role == "everything" or not is_promised:
        # A recording's metadata states neither its times nor its depth, so read it through.
        found = survey(file)
        start, end = found.first_time, found.last_time + 1 if found.first_time else 0
        schema = schema or SCHEMA_OF_TYPE.get(found.quote_type, "")
        venue = found.first_venue if start else venue
        if not end and role != "definitions":
            return None
    return Source(
        file,
        "databento",
        role,
        start,
        end or LAST_TIME,
        venue,
        depth="full" if schema == "mbo" else "1",
        schema=schema,
        end_is_promised=is_promised and not metadata.limit and role != "everything",
        symbols=symbology.symbols() or None,
        simulated=metadata.dataset == SIMULATED_DATASET,
    )


def survey(file: File) -> Survey:
    decoder = Decoder(str(file), Symbology(), FeedStocks(wanted=()), Counter())
    for data in file.chunks(skip=_metadata_length(file)):
        decoder.decode(data)
    last = decoder.decode(b"", whole=True).clock
    instruments = frozenset(decoder.instruments_met)
    return Survey(decoder.first_time, last, decoder.first_venue, decoder.quote_type, instruments)


def read(
    source: Source, symbology: Symbology, stocks: FeedStocks, counts: Counter[str], size: int
) -> Iterator[FeedChunk]:
    metadata, length = _read_metadata(source.file)
    symbology.add_mappings(metadata.mappings)
    # A batch download that is split into files states each one's last record as its end.
    end = source.end + MAX_DISORDER
    decoder = Decoder(str(source.file), symbology, stocks, counts, source.start, end, source.role)
    yield from map(decoder.decode, source.file.chunks(size, skip=length))
    last = decoder.decode(b"", whole=True)
    yield last._replace(clock=max(last.clock, source.end - 1)) if source.end_is_promised else last


def symbology_of(metadata: Any) -> Symbology:
    symbology = Symbology()
    symbology.add_mappings(metadata.mappings)
    return symbology


def definitions(file: File) -> Iterator[tuple[int, str, str, date]]:
    """Each definition's instrument, symbol, exchange and day."""
    _, length = _read_metadata(file)
    with file.open() as stream:
        stream.read(length)
        while record := stream.read(1):
            record += stream.read(max(4 * record[0] - 1, 0))
            time = int.from_bytes(record[16:24], "little")
            if len(record) < max(4 * record[0], records.HEADER_BYTES):
                raise InputError(f"{file} is cut short or corrupt: a record lacks its end.")
            if record[1] == records.DEFINITION and time < LAST_TIME:
                instrument = int.from_bytes(record[4:8], "little")
                yield instrument, *symbol_and_exchange(record), utc_date(time)


def _metadata_length(file: File) -> int:
    return 8 + int.from_bytes(file.head[4:8], "little")


def _read_metadata(file: File) -> tuple[Any, int]:
    """The metadata, and how many bytes it takes."""
    if len(file.head) > 3:
        check_version(file.head[3], file)
    length = _metadata_length(file)
    if length > MAX_METADATA_BYTES:
        raise InputError(f"{file}: its metadata is over {MAX_METADATA_BYTES >> 20} MB, or corrupt.")
    with file.open() as stream:
        data = stream.read(length)
    if len(data) < length:
        raise InputError(f"{file}, byte {len(data):,}: the file ends inside its metadata.")
    try:
        metadata = databento_dbn.Metadata.decode(data)
        metadata.mappings  # noqa: B018 (its dates are checked only when they are read)
    except (databento_dbn.DBNError, ValueError) as error:
        raise InputError(f"{file}: its DBN metadata cannot be read: {error}.") from None
    return metadata, length

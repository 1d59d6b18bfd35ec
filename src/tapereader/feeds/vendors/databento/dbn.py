"""Databento's DBN files, and the records that its live client yields."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import databento_dbn

from tapereader.errors import InputError
from tapereader.feeds.updates import Chunk, Stocks
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.feeds.vendors.source import CHUNK, File, Role, Source
from tapereader.feeds.vendors.venues import VENUE_OF
from tapereader.market.calendar import DAY, LAST_TIME, MAX_DISORDER, utc_date

SIMULATED_DATASET = "SIMULATED"
MAX_METADATA_BYTES = 1 << 28
LONGEST_BELIEVED = 3660 * DAY

ROLES: dict[str, Role] = {
    "mbo": "orders",
    "mbp-1": "quotes",
    "mbp-10": "quotes",
    "bbo-1s": "quotes",
    "imbalance": "imbalances",
    "status": "status",
    "definition": "definitions",
}


def role_of(file: File, schema: str) -> Role:
    if schema not in ROLES:
        raise InputError(
            f"{file} has the schema {schema}. Events need mbo; snapshots need imbalance and one of "
            "mbo, mbp-1 and bbo-1s."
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
    has_orders = role == "orders"
    is_promised = end is not None and start < end < min(start + LONGEST_BELIEVED, LAST_TIME)
    if is_promised and (time := records.time_of(first)):
        is_promised = start - MAX_DISORDER <= time <= end
    if role == "everything" or not is_promised:
        # A recording's metadata states neither its times nor its depth, so read it through.
        survey = records.Decoder(str(file), symbology, Stocks(wanted=()), Counter())
        for data in file.chunks(skip=length):
            survey.decode(data)
        last = survey.decode(b"", whole=True).clock
        start, end, has_orders = (
            survey.first_time,
            survey.first_time and last + 1,
            survey.has_orders,
        )
        venue = survey.first_venue if start else venue
        if not end and role != "definitions":
            return None
    return Source(
        file,
        "databento",
        role,
        start,
        end or LAST_TIME,
        venue,
        depth="full" if has_orders else "1",
        end_is_promised=is_promised and not metadata.limit and role != "everything",
        symbols=symbology.symbols() or None,
        simulated=metadata.dataset == SIMULATED_DATASET,
    )


def read(source: Source, stocks: Stocks, counts: Counter[str], size: int) -> Iterator[Chunk]:
    metadata, length = _read_metadata(source.file)
    symbology = symbology_of(metadata)
    add_companions(symbology, source)
    # A batch download that is split into files states each one's last record as its end.
    end = source.end + MAX_DISORDER
    decoder = records.Decoder(str(source.file), symbology, stocks, counts, source.start, end)
    yield from map(decoder.decode, source.file.chunks(size, skip=length))
    last = decoder.decode(b"", whole=True)
    yield last._replace(clock=max(last.clock, source.end - 1)) if source.end_is_promised else last


def symbology_of(metadata: Any) -> Symbology:
    symbology = Symbology()
    symbology.add_mappings(metadata.mappings)
    return symbology


def add_companions(symbology: Symbology, source: Source) -> None:
    """Requests for all symbols come without mappings: the names are in other files."""
    for file in source.companions:
        if file.name.endswith(".json"):
            symbology.add_json(file)
            continue
        decoder = databento_dbn.DBNDecoder()
        try:
            for chunk in file.chunks():
                decoder.write(chunk)
                for record in decoder.decode():
                    if isinstance(record, databento_dbn.InstrumentDefMsg):
                        day = utc_date(record.ts_recv)
                        symbology.add(record.instrument_id, record.raw_symbol, day)
        except databento_dbn.DBNError as error:
            raise InputError(f"{file} is corrupt: {error}.") from None


def live_chunks(
    feed: Iterable[Any], decoder: records.Decoder, next_cut: Callable[[int], int]
) -> Iterator[Chunk]:
    """Chunks of records as they arrive, handed on as soon as one is past `next_cut(clock)`."""
    waiting, due = bytearray(), 0
    for record in feed:
        if isinstance(record, databento_dbn.Metadata):
            decoder.symbology.add_mappings(record.mappings)
            continue
        if not hasattr(record, "rtype"):
            raise InputError(f"{decoder.name} gave a {type(record).__name__}, not a DBN record.")
        waiting += bytes(record)
        if getattr(record, "ts_recv", LAST_TIME) > due or len(waiting) > CHUNK:
            chunk = decoder.decode(bytes(waiting), whole=True)
            waiting, due = bytearray(), next_cut(chunk.clock)
            yield chunk
    yield decoder.decode(bytes(waiting), whole=True)


def _read_metadata(file: File) -> tuple[Any, int]:
    """The metadata, and how many bytes it takes."""
    if (length := 8 + int.from_bytes(file.head[4:8], "little")) > MAX_METADATA_BYTES:
        raise InputError(f"{file}: its metadata is over {MAX_METADATA_BYTES >> 20} MB, or corrupt.")
    with file.open() as stream:
        if len(data := stream.read(length)) < length:
            raise InputError(f"{file}, byte {len(data):,}: the file ends inside its metadata.")
    try:
        metadata = databento_dbn.Metadata.decode(data)
        metadata.mappings  # noqa: B018 (its dates are checked only when they are read)
    except (databento_dbn.DBNError, ValueError) as error:
        raise InputError(f"{file}: its DBN metadata cannot be read: {error}.") from None
    return metadata, length

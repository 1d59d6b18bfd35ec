"""Databento's DBN files, and the records that its live client yields."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import databento_dbn

from tapereader.errors import InputError
from tapereader.feeds.updates import Block, Stocks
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
    with file.open() as stream:
        metadata, _ = _read_metadata(file, stream)
        first = stream.read(4 * 255)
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
        start, end, venue, has_orders = _survey(file) or (0, 0, venue, False)
        if not end and role != "definitions":
            return None
    return Source(
        file,
        "dbn",
        role,
        start,
        end or LAST_TIME,
        venue,
        depth="full" if has_orders else "1",
        end_is_promised=is_promised and not metadata.limit and role != "everything",
        symbols=symbology.symbols() or None,
        simulated=metadata.dataset == SIMULATED_DATASET,
    )


def blocks(source: Source, stocks: Stocks, counts: Counter[str], chunk: int) -> Iterator[Block]:
    symbology, chunks = _open(source.file, chunk)
    add_companions(symbology, source)
    # A batch download that is split into files states each one's last record as its end.
    end = source.end + MAX_DISORDER
    decoder = records.Decoder(str(source.file), symbology, stocks, counts, source.start, end)
    for data in chunks:
        yield decoder.decode(data)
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


def live_blocks(
    feed: Iterable[Any], decoder: records.Decoder, next_cut: Callable[[int], int]
) -> Iterator[Block]:
    """Blocks of records as they arrive, handed on as soon as one is past `next_cut(clock)`."""
    waiting, due = bytearray(), 0
    for record in feed:
        if isinstance(record, databento_dbn.Metadata):
            decoder.symbology.add_mappings(record.mappings)
            continue
        if not hasattr(record, "rtype"):
            raise InputError(f"{decoder.name} gave a {type(record).__name__}, not a DBN record.")
        waiting += bytes(record)
        if getattr(record, "ts_recv", LAST_TIME) > due or len(waiting) > CHUNK:
            block = decoder.decode(bytes(waiting), whole=True)
            waiting, due = bytearray(), next_cut(block.clock)
            yield block
    yield decoder.decode(bytes(waiting), whole=True)


def _read_metadata(file: File, stream: IO[bytes]) -> tuple[Any, int]:
    """The metadata, and how many bytes it takes."""
    prelude = stream.read(8)
    length = int.from_bytes(prelude[4:], "little")
    if length > MAX_METADATA_BYTES:
        raise InputError(f"{file}: its metadata is over {MAX_METADATA_BYTES >> 20} MB, or corrupt.")
    body = stream.read(length)
    if len(body) < length or len(prelude) < 8:
        raise InputError(f"{file}, byte {8 + len(body):,}: the file ends inside its metadata.")
    try:
        metadata = databento_dbn.Metadata.decode(prelude + body)
        metadata.mappings  # noqa: B018 (its dates are checked only when they are read)
    except (databento_dbn.DBNError, ValueError) as error:
        raise InputError(f"{file}: its DBN metadata cannot be read: {error}.") from None
    return metadata, 8 + length


def _open(file: File, chunk: int) -> tuple[Symbology, Iterator[bytes]]:
    with file.open() as stream:
        metadata, length = _read_metadata(file, stream)
    return symbology_of(metadata), file.chunks(chunk, skip=length)


def _survey(file: File) -> tuple[int, int, int, bool] | None:
    """The start, end, venue and depth of a recording, whose metadata does not state them."""
    symbology, chunks = _open(file, CHUNK)
    decoder = records.Decoder(str(file), symbology, Stocks(wanted=()), Counter())
    for data in chunks:
        decoder.decode(data)
    last = decoder.decode(b"", whole=True)
    if not decoder.first_time:
        return None
    return decoder.first_time, last.clock + 1, decoder.first_venue, decoder.has_orders

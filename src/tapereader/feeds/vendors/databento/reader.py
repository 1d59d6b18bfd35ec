"""Databento's DBN files and its exports, as one reader."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from tapereader.errors import InputError
from tapereader.feeds.updates import FeedChunk, FeedStocks
from tapereader.feeds.vendors.databento import dbn, exports, parts, time_zones
from tapereader.feeds.vendors.databento.symbology import MAX_JSON_BYTES, Symbology
from tapereader.feeds.vendors.source import File, Source
from tapereader.runtime.progress import log


def recognises(file: File) -> bool:
    return bool(re.search(rb"^DBN|^PAR1|(?i:publisher.?id|ts.?recv)", file.head))


def describe(files: Sequence[File], day: date | None) -> list[Source]:
    """Files of schemas that we do not read are skipped, unless there are no others."""
    sources, others = [], []
    for file in files:
        try:
            sources.append((dbn if dbn.is_dbn(file) else exports).describe(file))
        except dbn.OtherSchemaError as error:
            others.append((file, error))
    if others and not any(sources):
        raise InputError(str(others[0][1]))
    for file, _ in others:
        log.info("Skipped %s, whose schema is not used.", file)
    definitions = [source for source in sources if source and source.role == "definitions"]
    used = [source for source in sources if source and source.role != "definitions"]
    _check_time_zones(used)
    degraded_days = cache(_degraded_days)
    return [
        replace(
            source,
            companions=_companions(source, definitions),
            degraded_days=degraded_days(source.file.sibling("condition.json")),
        )
        for source in parts.told_apart(used)
    ]


def read(
    source: Source, stocks: FeedStocks, counts: Counter[str], size: int
) -> Iterator[FeedChunk]:
    symbology = Symbology()
    for file in source.companions:
        if file.name.endswith(".json"):
            symbology.add_json(file)
            continue
        definitions = dbn.definitions if dbn.is_dbn(file) else exports.definitions
        for instrument, symbol, exchange, day in definitions(file):
            symbology.add_listing(symbol, exchange, day)
            if not source.symbols:
                symbology.add(instrument, symbol, day)
    if isinstance(source, exports.Export):
        yield from exports.read(source, symbology, stocks, counts)
    else:
        yield from dbn.read(source, symbology, stocks, counts, size)


def _check_time_zones(sources: Sequence[Source]) -> None:
    """Times without an offset are read as UTC only if some of them can be nothing else."""
    evidence = {
        source.file: source.zone_evidence
        for source in sources
        if isinstance(source, exports.Export) and source.zone_evidence
    }
    is_shown = any(found.shows_utc for found in evidence.values())
    doubtful = [file for file, found in evidence.items() if not (is_shown and found.could_be_utc)]
    if doubtful:
        raise time_zones.refusal(doubtful[0])


def _companions(source: Source, definitions: Sequence[Source]) -> tuple[File, ...]:
    """What names the instruments of a request for all symbols, and says where stocks are listed."""
    if source.symbols and source.role not in ("imbalances", "everything"):
        return ()
    # An export's times are those of its records, and a day's definitions come before all others.
    found = [
        other.file
        for other in definitions
        if other.venue == source.venue and other.shares_a_day(source)
    ]
    beside = source.file.sibling("symbology.json")
    return tuple(found or ([beside] if not source.symbols and beside.exists() else []))


def _degraded_days(file: File) -> frozenset[date]:
    """The days that a batch download's condition.json does not vouch for."""
    if not file.exists():
        return frozenset()
    try:
        with file.open() as stream:
            days = json.loads(stream.read(MAX_JSON_BYTES))
        return frozenset(
            date.fromisoformat(day["date"]) for day in days if day["condition"] == "degraded"
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is not Databento's list of conditions: {error}.") from None

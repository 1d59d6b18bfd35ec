"""Databento's DBN files and its exports, as one reader."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from tapereader.errors import InputError
from tapereader.feeds.updates import FeedChunk, Stocks
from tapereader.feeds.vendors.databento import dbn, exports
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
            sources.append((dbn if _is_dbn(file) else exports).describe(file))
        except dbn.OtherSchemaError as error:
            others.append((file, error))
    if others and not any(sources):
        raise InputError(str(others[0][1]))
    for file, _ in others:
        log.info("Skipped %s, whose schema is not used.", file)
    definitions = [it for it in sources if it and it.role == "definitions"]
    degraded_days = cache(_degraded_days)
    return [
        replace(
            source,
            companions=_companions(source, definitions),
            degraded_days=degraded_days(source.file.sibling("condition.json")),
        )
        for source in sources
        if source and source.role != "definitions"
    ]


def read(source: Source, stocks: Stocks, counts: Counter[str], size: int) -> Iterator[FeedChunk]:
    symbology = Symbology()
    for file in source.companions:
        if file.name.endswith(".json"):
            symbology.add_json(file)
            continue
        for instrument, symbol, exchange, day in (dbn if _is_dbn(file) else exports).definitions(
            file
        ):
            symbology.add_listing(symbol, exchange, day)
            if not source.symbols:
                symbology.add(instrument, symbol, day)
    if isinstance(source, exports.Export):
        yield from exports.read(source, symbology, stocks, counts)
    else:
        yield from dbn.read(source, symbology, stocks, counts, size)


def _is_dbn(file: File) -> bool:
    return file.head.startswith(b"DBN")


def _companions(source: Source, definitions: Sequence[Source]) -> tuple[File, ...]:
    """What names the instruments of a request for all symbols, and says where stocks are listed."""
    if source.symbols and source.role not in ("imbalances", "everything"):
        return ()
    # An export's times are those of its records, and a day's definitions come before all others.
    found = [it.file for it in definitions if it.venue == source.venue and it.shares_a_day(source)]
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
            date.fromisoformat(it["date"]) for it in days if it["condition"] == "degraded"
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is not Databento's list of conditions: {error}.") from None

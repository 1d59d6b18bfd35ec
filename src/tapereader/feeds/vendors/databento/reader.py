"""Databento's DBN files and its exports, as one reader."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from tapereader.feeds.updates import Chunk, Stocks
from tapereader.feeds.vendors.databento import dbn, exports
from tapereader.feeds.vendors.source import File, Source
from tapereader.io.files import exists


def recognises(file: File) -> bool:
    return bool(re.search(rb"^DBN|^PAR1|(?i:publisher.?id|ts.?recv)", file.head))


def describe(files: Sequence[File], day: date | None) -> list[Source]:
    described = ((dbn if it.head.startswith(b"DBN") else exports).describe(it) for it in files)
    sources = [source for source in described if source]
    definitions = [source for source in sources if source.role == "definitions"]
    return [_with_symbols(it, definitions) for it in sources if it.role != "definitions"]


def read(source: Source, stocks: Stocks, counts: Counter[str], size: int) -> Iterator[Chunk]:
    if isinstance(source, exports.Export):
        return exports.read(source, stocks, counts)
    return dbn.read(source, stocks, counts, size)


def _with_symbols(source: Source, definitions: Sequence[Source]) -> Source:
    """Attach what names the instruments of a file that does not name them itself."""
    if source.symbols:
        return source
    companions = [other.file for other in definitions if other.overlaps(source)]
    if not companions and exists((beside := source.file.sibling("symbology.json")).path):
        companions = [beside]
    return replace(source, companions=tuple(companions))

"""Which of the given sources a conversion reads."""

from collections.abc import Sequence
from dataclasses import replace

from tapereader.errors import InputError
from tapereader.feeds.vendors.source import FileRole, Source
from tapereader.runtime.progress import log

# From the most detail to the least. Vendors without schemas have every order.
_SCHEMAS = ("", "mbo", "mbp-10", "mbp-1", "bbo-1s", "tbbo")


def for_events(sources: Sequence[Source]) -> list[Source]:
    """Those of the most detailed schema, as windows of different depths must not mix."""
    able = [source for source in sources if source.has_quotes and source.schema != "bbo-1s"]
    if not able:
        raise InputError(
            f"{names(sources)} holds {sources[0].schema or sources[0].role}, not events. They "
            "need ITCH, LOBSTER, or Databento's schema mbo, mbp-10, mbp-1 or tbbo."
        )
    best = min((source.schema for source in able if source.schema), key=_SCHEMAS.index, default="")
    used = [
        source
        for source in sources
        if source.role == "status" or (source.has_quotes and source.schema in ("", best))
    ]
    _note_skipped(sources, used)
    if best in ("", "mbo"):
        return used
    role: FileRole = "trades" if best == "tbbo" else "levels"
    return [
        replace(source, role=role, depth=best) if source.schema == best else source
        for source in used
    ]


def for_snapshots(sources: Sequence[Source]) -> list[Source]:
    """All but trades, and quotes that a more detailed schema has too."""
    for source in sources:
        if source.role == "events":
            raise InputError(
                f"{source.file} is {source.vendor.upper()}'s, which has no closing imbalances. "
                "Snapshots need ITCH, or Databento's imbalance schema and quotes."
            )
    quotes = [source for source in sources if source.has_quotes and source.schema != "tbbo"]
    trades = [source for source in sources if source.schema == "tbbo"]
    if trades and not quotes:
        raise InputError(
            f"{names(trades)} has the schema tbbo, with quotes only at trades. Snapshots need "
            "imbalance and one of mbo, mbp-10, mbp-1 and bbo-1s."
        )
    used = [source for source in sources if not source.has_quotes]
    used += [source for source in quotes if not _is_outdone(source, quotes)]
    _note_skipped(sources, used)
    return used


def _is_outdone(source: Source, others: Sequence[Source]) -> bool:
    """Whether a more detailed schema holds all of the same quotes."""
    return any(
        other.schema in _SCHEMAS[1 : _SCHEMAS.index(source.schema)]
        and other.overlaps(source)
        and (not other.symbols or bool(source.symbols and source.symbols <= other.symbols))
        for other in others
    )


def _note_skipped(sources: Sequence[Source], used: Sequence[Source]) -> None:
    kept = set(used)
    skipped = [source for source in sources if source.has_quotes and source not in kept]
    if skipped:
        log.info("Skipped %s, as another schema has more detail.", names(skipped))


def names(sources: Sequence[Source]) -> str:
    files = list(dict.fromkeys(str(source.file) for source in sources))
    return files[0] if len(files) == 1 else f"{files[0]} (with {len(files) - 1} more)"

"""A session's input as lines of JSON, as clients send it and as the journal keeps it."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl

from tapereader.errors import InputError
from tapereader.live.days import KeptDay
from tapereader.tables import SnapshotBlock
from tapereader.tables.instants import read_instant

_KINDS = ("rows", "catch_up", "targets", "orders", "fills")


def encode(kind: str, rows: pl.DataFrame) -> str:
    return f'{{"{kind}":{rows.write_json()}}}'


def recorded_day(lines: Iterable[bytes], sizes: str) -> KeptDay:
    """The day that a session had made of these lines of its journal."""
    instants: list[SnapshotBlock] = []
    pieces: list[pl.DataFrame] = []
    for kind, rows in map(decode, lines):
        if kind == "rows":
            instants.append(read_instant(rows))
        elif kind == "catch_up":
            instants = list(map(read_instant, rows.partition_by("seconds_in_bucket")))
        else:
            pieces.append(rows)
    day = KeptDay(sizes).then(*instants)
    for piece in pieces:
        day, _ = day.told(piece)
    return day


def decode(line: bytes) -> tuple[str, pl.DataFrame]:
    """The kind of message, and its rows."""
    message = _parsed(line)
    if isinstance(message, list):
        message = {"rows": message}
    kinds = [kind for kind in _KINDS if kind in message] if isinstance(message, dict) else []
    if len(kinds) != 1:
        raise InputError(f"a message is an object with exactly one of {', '.join(_KINDS)}.")
    content = message[kinds[0]]
    if isinstance(content, list) and set(map(type, content)) <= {dict}:
        content = _by_column(content)
    is_columns = isinstance(content, dict) and all(
        isinstance(values, list) for values in content.values()
    )
    if not is_columns:
        raise InputError(f"{kinds[0]} must be a list of objects, or an object of lists.")
    if len({len(values) for values in content.values()}) > 1:
        raise InputError(f"the lists in {kinds[0]} differ in length.")
    try:
        return kinds[0], pl.DataFrame([_column(name, values) for name, values in content.items()])
    except UnicodeError:
        raise InputError("the line holds text that is not valid Unicode.") from None


def _parsed(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        pass
    # Python's own parser takes three times as long, but reads the NaN that Python's clients write.
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the line is not JSON: {error}.") from None


def _by_column(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The names are in the order in which they first come.

    >>> _by_column([{"b": 1}, {"a": 2, "b": 3}])
    {'b': [1, 3], 'a': [None, 2]}
    """
    names: dict[str, Any] = {}
    for row in rows:
        names |= row
    return {name: [row.get(name) for row in rows] for name in names}


def _column(name: str, values: list[Any]) -> pl.Series:
    """Numbers as numbers. Anything mixed goes as text, for the table's checks to read or name."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    try:
        if kinds <= {int, float}:
            return pl.Series(name, values, pl.Int64 if kinds == {int} else pl.Float64)
    except (TypeError, OverflowError):
        pass
    texts = [None if value is None else str(value) for value in values]
    return pl.Series(name, texts, pl.String)

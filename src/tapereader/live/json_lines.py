"""A live session over JSON Lines: one line in, one line out. docs/live.md lists the messages."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import IO, Any

import polars as pl

from tapereader.errors import InputError
from tapereader.live.messages import decode, encode
from tapereader.live.session import LiveSession
from tapereader.tables import Data, Snapshots, read_snapshots
from tapereader.tables.snapshots import KEY

LONGEST_LINE = 32 << 20


def serve(
    session: LiveSession, lines: IO[bytes], answers: IO[str], interval: float | None = None
) -> None:
    """Answer each line at once, until `lines` ends."""
    for number, line in enumerate(iter(partial(lines.readline, LONGEST_LINE), b""), 1):
        try:
            if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                while (rest := lines.readline(LONGEST_LINE)) and not rest.endswith(b"\n"):
                    pass
                raise InputError(f"the line is longer than {LONGEST_LINE >> 20} MiB, the limit.")
            if not line.strip():
                continue
            answer = _answer(session, line, interval)
        except InputError as error:
            answer = {"error": str(error), "line": number}
        print(json.dumps(answer, default=str), file=answers, flush=True)


def _answer(session: LiveSession, line: bytes, interval: float | None) -> dict[str, Any]:
    kind, rows = decode(line)
    if kind == "targets":
        session.reveal(rows)
        return {"revealed": True, "model_version": session.version}
    if kind == "rows":
        session.update(rows)
    else:
        session.catch_up(rows)
    return answer_of(session, interval)


def answer_of(session: LiveSession, interval: float | None = None) -> dict[str, Any]:
    """The message that reports the session's last forecasts."""
    last = session.last
    block, order = last.block, last.block.rows.argsort()
    columns = {"stock_id": block.stocks.gather(order).to_list()}
    for passed_through in ("row_id", "opening_wap"):
        if passed_through in block.cells:
            cells = block.cells[passed_through].gather(order)
            columns[passed_through] = (
                cells.fill_nan(None) if cells.dtype.is_float() else cells
            ).to_list()
    columns["forecast"] = last.forecasts.values[order].tolist()
    if interval is not None:
        columns["low"], columns["high"] = session.interval(interval).T.tolist()
    return {
        "date_id": block.calendar.written(pl.Series(block.day[:1]))[0],
        "seconds_in_bucket": int(block.second[0]),
        "model_version": session.version,
        "incomplete": last.incomplete,
        "forecasts": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }


def replay(data: Data | Snapshots, reveal: bool = True) -> Iterator[str]:
    """A table as a live session's input: each instant's rows, and after each day its targets."""
    for block in read_snapshots(data).blocks():
        frame, edges = block.frame(), block.instant_edges
        rows = frame.drop("target", strict=False)
        day_starts = {day.stop: day.start for day in block.day_spans()}
        for start, end in pairwise(edges):
            yield encode("rows", rows[start:end])
            if reveal and "target" in frame and end in day_starts:
                targets = frame[day_starts[end] : end].select(*KEY, "target").drop_nulls()
                if len(targets):
                    yield encode("targets", targets)

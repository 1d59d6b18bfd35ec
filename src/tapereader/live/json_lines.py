"""A live session over JSON Lines: one line in, one line out. docs/live.md lists the messages."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import IO, Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.live.messages import decode, encode
from tapereader.live.model_session import ModelSession
from tapereader.live.session import LiveSession
from tapereader.market.target import OUTCOMES
from tapereader.tables import Data, Snapshots, read_snapshots
from tapereader.tables.snapshot_layout import KEY

LONGEST_LINE = 32 << 20


def serve(session: LiveSession, lines: IO[bytes], answers: IO[str]) -> None:
    """Answer each line at once, until `lines` ends."""
    read_line = partial(lines.readline, LONGEST_LINE)
    for number, line in enumerate(iter(read_line, b""), 1):
        try:
            if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = read_line()
                raise InputError(f"the line is longer than {LONGEST_LINE >> 20} MiB, the limit.")
            if not line.strip():
                continue
            answer = answer_to(session, *decode(line))
        except InputError as error:
            answer = {"error": str(error), "line": number}
        print(json.dumps(answer, default=str), file=answers, flush=True)


def answer_to(session: LiveSession, kind: str, rows: pl.DataFrame) -> dict[str, Any]:
    """Give the session one decoded message."""
    if kind in ("orders", "fills"):
        take = session.orders.add if kind == "orders" else session.orders.fill
        return {"orders": [], **take(rows)}
    if kind == "targets":
        matched = session.reveal(rows)
        counts = {"matched": matched, "unmatched": len(rows) - matched}
        answer = _by_model(
            session, lambda model: {"revealed": True, "model_version": model.version} | counts
        )
        return answer | {"orders": []} if session.orders.is_used else answer
    if kind == "rows":
        session.update(rows)
    else:
        session.catch_up(rows)
    return answer_of(session)


def answer_of(session: LiveSession) -> dict[str, Any]:
    """The message that reports the session's last forecasts."""
    block = session.last
    order = block.rows.argsort()
    date_id = block.calendar.written(pl.Series(block.day[:1]))[0]
    given = {"stock_id": _plain(block.stocks.to_numpy()[order])}
    for name in filter(block.has, ("row_id", "opening_wap")):
        given[name] = _plain(block.cells[name].to_numpy()[order])
    flags = {"incomplete": session.incomplete}
    if block.has("stale"):
        flags["stale"] = session.stale
    row_flags = {name: values.tolist() for name, values in flags.items() if block.has(name)}

    def answer(model: ModelSession) -> dict[str, Any]:
        made = {name: _plain(values) for name, values in model.columns().items()}
        columns = given | made | row_flags
        if model.last.reasons:
            columns["reason"] = model.reasons
        return {
            "date_id": date_id,
            "seconds_in_bucket": int(block.second[0]),
            "target_name": model.given.target,
            "model_version": model.version,
            **{name: bool(values.any()) for name, values in flags.items()},
            "forecasts": _by_row(columns),
        }

    return _by_model(session, answer) | session.orders.answer()


def _by_model(
    session: LiveSession, answer: Callable[[ModelSession], dict[str, Any]]
) -> dict[str, Any]:
    """The one model's answer, or each model's under its name."""
    answers = {name: answer(model) for name, model in session.models.items()}
    return answers if session.is_named else answers[""]


def _plain(values: np.ndarray) -> list[Any]:
    """JSON has no NaN."""
    has_gaps = values.dtype.kind == "f" and np.isnan(values).any()
    return (np.where(np.isnan(values), np.array(None), values) if has_gaps else values).tolist()


def _by_row(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Filled a column at a time, which takes half as long as zipping each row."""
    blank = dict.fromkeys(columns)
    rows = [blank.copy() for _ in columns["stock_id"]]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return rows


def replay(data: Data | Snapshots, reveal: bool = True) -> Iterator[str]:
    """A table as a live session's input: each instant's rows, and after each day its outcomes."""
    for block in read_snapshots(data).blocks():
        frame, edges = block.frame(), block.instant_edges
        outcomes = [name for name in OUTCOMES if name in frame]
        rows = frame.drop(outcomes)
        day_starts = {day.stop: day.start for day in block.day_spans()}
        for start, end in pairwise(edges):
            yield encode("rows", rows[start:end])
            if reveal and outcomes and end in day_starts:
                day = frame[day_starts[end] : end].select(*KEY, *outcomes)
                known = day.filter(pl.any_horizontal(pl.col(outcomes).is_not_null()))
                if len(known):
                    yield encode("targets", known)

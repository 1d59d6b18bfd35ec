"""A live session over JSON Lines: one line in, one line out. docs/live.md lists the messages."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import IO, Any

import polars as pl

from tapereader.auction.forecaster import AuctionForecaster
from tapereader.auction.intervals import check_interval
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.live.journal import Journal
from tapereader.live.session import LiveSession
from tapereader.tables import read_snapshots
from tapereader.tables.instants import read_instant
from tapereader.tables.snapshots import KEY

LONGEST_LINE = 32 << 20
_KINDS = ("rows", "catch_up", "targets")


class Server:
    """Answers messages. With `state`, it first continues from whatever that folder holds."""

    def __init__(
        self,
        model: AuctionForecaster,
        refit_every: int | None = None,
        interval: float | None = None,
        state: PathLike | None = None,
    ) -> None:
        check_interval(interval)
        self.session, self._interval = model.live(refit_every=refit_every), interval
        self.session.warm_up()
        self._journal = None if state is None else Journal(state, model.fitted_)
        if self._journal:
            self._resume(self._journal, model)

    def serve(self, lines: IO[bytes], answers: IO[str]) -> None:
        """Answer each line at once, until `lines` ends."""
        number = 0
        while line := lines.readline(LONGEST_LINE):
            number += 1
            try:
                if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                    while (rest := lines.readline(LONGEST_LINE)) and not rest.endswith(b"\n"):
                        pass
                    raise InputError(
                        f"the line is longer than {LONGEST_LINE >> 20} MiB, the limit."
                    )
                if not line.strip():
                    continue
                answer = self.answer(line)
            except InputError as error:
                answer = {"error": str(error), "line": number}
            print(json.dumps(answer, default=str), file=answers, flush=True)
        self.close()

    def answer(self, line: bytes) -> dict[str, Any]:
        kind, content = _parsed(line)
        session = self.session
        if kind == "targets":
            session.reveal(content)
            return {"revealed": True, "model_version": session.version}
        before = session.latest
        _send(session, kind, content)
        last = session.last
        if self._journal and (before is None or last.forecasts is not before.forecasts):
            self._journal.append(int(last.block.day[0]), session.version, line)
        return answer_of(session, self._interval)

    def close(self) -> None:
        self.session.wait()
        if self._journal:
            self._journal.close()

    def _resume(self, journal: Journal, model: AuctionForecaster) -> None:
        refitter, newest = self.session.refitter, journal.model()
        days = [day for day in journal.days() if day[2]]
        for day, version, lines in days:
            is_today = day == days[-1][0]
            # Earlier days matter only as rows that still await their targets.
            if is_today or (refitter.every and day not in newest.days):
                refitter.fitted = (journal.model(version) if is_today else newest).running_on(
                    model.compute
                )
                for line in lines:
                    _send(self.session, *_parsed(line))
        refitter.fitted = newest.running_on(model.compute)
        refitter.on_reveal = journal.save_revealed
        refitter.on_refit = partial(journal.save_model, identity=model.identity)
        for day, rows in list(journal.revealed(newest)):
            refitter.replace_rows(day, [])
            refitter.learn(day, rows)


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
    columns["forecast"] = last.forecasts[order].tolist()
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


def replay(data: Any, reveal: bool = True) -> Iterator[str]:
    """A table as a live session's input: each instant's rows, and after each day its targets."""
    for block in read_snapshots(data).blocks():
        frame, edges = block.frame(), block.instant_edges
        rows = frame.drop("target", strict=False)
        day_starts = {day.stop: day.start for day in block.day_spans()}
        for start, end in pairwise(edges):
            yield f'{{"rows":{rows[start:end].write_json()}}}'
            if reveal and "target" in frame and end in day_starts:
                targets = frame[day_starts[end] : end].select(*KEY, "target").drop_nulls()
                if len(targets):
                    yield f'{{"targets":{targets.write_json()}}}'


def _send(session: LiveSession, kind: str, rows: Any) -> None:
    if kind == "rows":
        session.take(read_instant(rows))
    else:
        session.catch_up(rows)


def _parsed(line: bytes) -> tuple[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the line is not JSON: {error}.") from None
    if isinstance(message, list):
        message = {"rows": message}
    kinds = [kind for kind in _KINDS if kind in message] if isinstance(message, dict) else []
    if len(kinds) != 1:
        raise InputError(f"a message is an object with exactly one of {', '.join(_KINDS)}.")
    content = message[kinds[0]]
    if isinstance(content, list) and all(isinstance(row, dict) for row in content):
        names = dict.fromkeys(name for row in content for name in row)
        content = {name: [row.get(name) for row in content] for name in names}
    if not isinstance(content, dict) or not all(isinstance(it, list) for it in content.values()):
        raise InputError(f"{kinds[0]} must be a list of objects, or an object of lists.")
    if len({len(values) for values in content.values()}) > 1:
        raise InputError(f"the lists in {kinds[0]} differ in length.")
    try:
        return kinds[0], pl.DataFrame([_column(name, values) for name, values in content.items()])
    except UnicodeError:
        raise InputError("the line holds text that is not valid Unicode.") from None


def _column(name: str, values: list[Any]) -> pl.Series:
    """Numbers as numbers. Anything mixed goes as text, for the table's checks to read or name."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {int, float}:
            return pl.Series(name, values, pl.Int64 if kinds == {int} else pl.Float64)
    except (TypeError, OverflowError):
        pass
    return pl.Series(name, [None if it is None else str(it) for it in values], pl.String)

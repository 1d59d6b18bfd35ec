"""The loop of Optiver's contest: drive its environment, or stand in for it over its files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.frames import FrameKind, to_polars
from tapereader.live.session import LiveSession
from tapereader.tables import read_snapshots, write_table
from tapereader.tables.snapshot_layout import KEY_LAYOUT

_NUMBER = Column("number", gaps=True)
_REVEALED = {
    **KEY_LAYOUT,
    **dict.fromkeys(("stock_id", "revealed_target", "revealed_date_id"), _NUMBER),
    **dict.fromkeys(("time_id", "revealed_time_id"), Column("number", required=False, gaps=True)),
}
_SUBMISSION = {"row_id": Column("text"), "target": _NUMBER}


class GoesLive(Protocol):
    def live(self, refit_every: int | None = None) -> LiveSession: ...


def run_contest(model: GoesLive, env: Any, refit_every: int | None = None) -> LiveSession:
    """Answer every instant of a contest environment, and return the live session that did so.

    Args:
        model: A fitted `AuctionForecaster`.
        env: Any object with the contest's `iter_test()` and `predict()`, such as a
            `LocalEnvironment`.
        refit_every: Refit on the revealed targets after this many days.
    """
    session = model.live(refit_every=refit_every)
    for test, revealed, sample in env.iter_test():
        session.reveal(revealed)
        # The contest's clock stops for us, and waiting makes its scores repeatable.
        session.wait()
        session.update(test)
        forecasts = session[""].or_baseline()
        if "row_id" in test.columns:
            place = {row_id: row for row, row_id in enumerate(test["row_id"])}
            forecasts = forecasts[[place[row_id] for row_id in sample["row_id"]]]
        if isinstance(sample, pl.DataFrame):
            env.predict(sample.with_columns(target=forecasts))
        else:
            env.predict(sample.assign(target=forecasts))
    return session


class LocalEnvironment:
    """A stand-in for the contest's environment, which plays back a folder of its files.

    Args:
        folder: A folder like the contest's `example_test_files`, with `test.csv` and
            `revealed_targets.csv`.
        frames: The kind of frame to hand out: "pandas", as in the contest, or "polars".
    """

    def __init__(self, folder: PathLike, frames: str = "pandas") -> None:
        if frames not in ("pandas", "polars"):
            raise InputError(f'frames is "{frames}"; it must be "pandas" or "polars".')
        self._kind = FrameKind("pandas" if frames == "pandas" else "polars")
        test = read_snapshots(f"{folder}/test.csv").to_frame().drop("target", strict=False)
        if "row_id" not in test:
            raise InputError(f"{folder}/test.csv has no column row_id.")
        if "currently_scored" in test:
            test = test.with_columns(
                pl.col("currently_scored").str.to_lowercase().is_in(["true", "1"])
            )
        self._test = test.cast({"time_id": pl.Int64} if "time_id" in test else {}, strict=False)
        revealed = read_whole(f"{folder}/revealed_targets.csv", _REVEALED)
        self._revealed = revealed.cast({pl.Float32: pl.Float64})
        self._answers: list[pl.DataFrame] = []
        self._asked: pl.Series | None = None
        self._started = False

    def iter_test(self) -> Iterator[tuple[Any, Any, Any]]:
        """For each instant, its rows, any revealed targets, and a sample of the answer."""
        if self._started:
            raise InputError("iter_test can be called only once.")
        self._started = True
        key = ["date_id", "seconds_in_bucket"]
        # A day's targets all come at the next day's second 0, whatever their own second.
        told_at = (
            pl.when(pl.col("revealed_date_id").is_null()).then("seconds_in_bucket").otherwise(0)
        )
        revealed = dict(iter(self._revealed.group_by("date_id", told_at.alias("told_at"))))
        for instant, test in sorted(self._test.partition_by(key, as_dict=True).items()):
            self._asked = test["row_id"]
            told = revealed.get(instant, self._revealed.clear(1))
            sample = test.select("row_id", target=0.0)
            yield self._kind.convert(test), self._kind.convert(told), self._kind.convert(sample)
            if self._asked is not None:
                raise InputError("call predict with this instant's answer before taking the next.")

    def predict(self, answer: Any) -> None:
        """Take the present instant's answer: a frame of `row_id` and `target`."""
        if self._asked is None:
            raise InputError("no instant is waiting for an answer: each takes exactly one.")
        rows = read_whole(to_polars(answer, "the answer"), _SUBMISSION).select(*_SUBMISSION)
        if not rows["row_id"].sort().equals(self._asked.sort()):
            raise InputError("the answer must have each of this instant's row_ids, once.")
        if not np.isfinite(rows["target"].to_numpy()).all():
            raise InputError("the answer has an empty target.")
        self._answers.append(rows.cast({"target": pl.Float64}))
        self._asked = None

    @property
    def submission(self) -> Any:
        """The answers so far: row_id and target."""
        empty = pl.DataFrame(schema={"row_id": pl.String, "target": pl.Float64})
        return self._kind.convert(pl.concat([empty, *self._answers]))

    def write_submission(self, path: PathLike) -> None:
        """Write the answers so far to a file."""
        write_table(self.submission, path)

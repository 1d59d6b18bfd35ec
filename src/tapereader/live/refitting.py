"""A live session's learning: keep recent days, join their targets, and refit in the background."""

from __future__ import annotations

import threading
import warnings
from typing import Any

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import as_paths, read_whole, stacked
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import to_polars
from tapereader.live.journal import DAYS_AWAITED, Journal
from tapereader.live.model import LiveModel
from tapereader.tables import SnapshotBlock, read_snapshots
from tapereader.tables.snapshots import KEY, KEY_LAYOUT

_TARGETS = KEY_LAYOUT | {"target": Column("number", gaps=True)}


class Refitter:
    """`model` is the newest. The journal hears of each new one before it can be used."""

    def __init__(self, model: LiveModel, every: int | None, journal: Journal | None) -> None:
        self.model, self.every, self._journal = model, every, journal
        if every:
            model.prepare_refits()
        self._awaiting: dict[int, list[SnapshotBlock]] = {}
        self._revealed: dict[int, pl.DataFrame] = {}
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None

    def keep(self, instant: SnapshotBlock) -> None:
        if self.every:
            self._awaiting.setdefault(int(instant.day[0]), []).append(instant)
            for stale in list(self._awaiting)[: -DAYS_AWAITED - 1]:
                del self._awaiting[stale]

    def rows_of(self, day: int) -> list[SnapshotBlock]:
        return self._awaiting.get(day, [])

    def replace_rows(self, day: int, instants: list[SnapshotBlock]) -> None:
        self._awaiting.pop(day, None)
        if instants:
            self._awaiting[day] = instants

    def reveal(self, targets: Any) -> None:
        """Join targets to the rows kept for their days. Days never seen are passed over."""
        for day, own in _targets_by_day(targets).items():
            if day in self._awaiting and day not in self.model.days:
                rows = stacked([block.frame() for block in self._awaiting[day]])
                rows = rows.drop("target", strict=False).cast({"stock_id": pl.String})
                rows = rows.join(
                    own, ["stock_id", "seconds_in_bucket"], "left", maintain_order="left"
                )
                if rows["target"].count():
                    if self._journal:
                        self._journal.save_revealed(day, rows)
                    del self._awaiting[day]
                    self.learn(day, rows)

    def learn(self, day: int, rows: pl.DataFrame) -> None:
        """Queue a day's rows and targets, and start a refit if one is due."""
        with self._lock:
            self._revealed[day] = rows
            if self._worker is None and self.every and len(self._revealed) >= self.every:
                self._worker = threading.Thread(target=self._refit_while_due, daemon=True)
                self._worker.start()

    def wait(self) -> None:
        if worker := self._worker:
            worker.join()

    def _refit_while_due(self) -> None:
        # Always the same number of days at a time, so that the models do not depend on timing.
        while True:
            with self._lock:
                if not self.every or len(self._revealed) < self.every:
                    self._worker = None
                    return
                days = [self._revealed.pop(day) for day in sorted(self._revealed)[: self.every]]
            try:
                refitted = self.model.refitted(read_snapshots(days))
                if self._journal:
                    self._journal.save_model(refitted)
                self.model = refitted
            except Exception as error:
                # Forecasts must go on, with the model that there is.
                warnings.warn(f"refitting failed: {error}", DataWarning, stacklevel=1)


def _targets_by_day(targets: Any) -> dict[int, pl.DataFrame]:
    if not as_paths(targets):
        targets = to_polars(targets, "the targets")
        if "revealed_target" in targets:
            # The contest keys these by the day on which they are told, and pads with null rows.
            told = targets.cast({"revealed_date_id": pl.Float64}, strict=False)
            targets = told.filter(pl.col("revealed_date_id").is_not_nan()).select(
                "stock_id",
                "seconds_in_bucket",
                date_id="revealed_date_id",
                target="revealed_target",
            )
        if not len(targets):
            return {}
    rows = read_whole(targets, _TARGETS).cast(
        {"stock_id": pl.String, "seconds_in_bucket": pl.Int64}
    )
    _, days = read_days(rows["date_id"].unique(), lambda _: "the targets' date_id")
    rows = rows.select(*KEY, pl.col("target").cast(pl.Float64).fill_nan(None)).with_columns(
        pl.col("date_id").replace_strict(days)
    )
    for stock, _, second in rows.select(KEY).filter(pl.struct(KEY).is_duplicated()).head(1).rows():
        raise InputError(f"the targets have two rows for stock {stock}, second {second} of a day.")
    by_day = rows.sort("date_id").partition_by("date_id", as_dict=True, include_key=False)
    return {day: own for (day,), own in by_day.items()}

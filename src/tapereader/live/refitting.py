"""One model's learning in a live session: finished days queue up, and are learnt on a thread."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable

from tapereader.errors import DataWarning
from tapereader.live.days import KeptDay
from tapereader.live.model import LiveModel
from tapereader.live.model_store import ModelStore
from tapereader.tables import read_snapshots

# Outcomes may come in pieces. With fewer than this share of them, a refit waits for the next day.
_ENOUGH_OUTCOMES = 0.5
# Each refit takes all cores but one, and sets the whole process's number of BLAS threads.
_ONE_AT_A_TIME = threading.Lock()


class Refitter:
    """`newest` has learnt the days taken from the queue, on top of the model that is serving.

    A refit is provisional until it serves: if one of its days gains outcomes, it is done again.
    """

    def __init__(self, model: LiveModel, every: int | None, store: ModelStore | None) -> None:
        self.every, self._store, self._trained = every, store, set(model.days)
        self.newest = self._serving = store.newest() if store else model
        self._queue: dict[int, KeptDay] = {}
        self._taken: set[int] = set()
        self._refused = store.refused() if store else set()
        self._redone = 0
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        if every:
            model.prepare_refits()

    @property
    def queued(self) -> list[KeptDay]:
        return list(self._queue.values())

    def resume(self, days: Iterable[KeptDay], today: int, serving: LiveModel) -> None:
        """Take up the days of an earlier process, and the refits that it had not finished."""
        if not self.every:
            return
        ready = {day.number: day for day in days if self._is_ready(day, day.number < today)}
        taken = set(self.newest.days) - set(serving.days)
        with self._lock:
            if taken <= ready.keys():
                self._serving, self._taken = serving, taken
            done = {*self._serving.days, *self._refused}
            self._queue = {number: day for number, day in ready.items() if number not in done}
            self._start_if_due()

    def offer(self, day: KeptDay, is_past: bool = False) -> None:
        """Queue a day that has changed, if it is over and has enough of its outcomes.

        Once a later day has begun, any outcomes are enough.
        """
        if not self.every or day.number in self._serving.days:
            return
        if day.number not in self._queue and not self._is_ready(day, is_past):
            return
        with self._lock:
            if day.number in self._taken:
                self._undo_refits()
            self._set_refused(self._refused - {day.number})
            self._queue[day.number] = day
            self._start_if_due()

    def last_call(self, day: KeptDay) -> None:
        """The next day has begun, so take this one as it is."""
        if not self.every or day.number in {*self._queue, *self._refused, *self._serving.days}:
            return
        self.offer(day, is_past=True)
        if day.number not in self._queue and day.outcomes is not None:
            warnings.warn(
                f"{day.name} has no {' and '.join(self.newest.outcome_columns)} so far, which the "
                f"model of {self.newest.target} needs to learn from it.",
                DataWarning,
                stacklevel=2,
            )

    def has_finished_with(self, day: int) -> bool:
        """Whether a refit has learnt the day and is serving, so that more outcomes are too late."""
        return day in self._serving.days and day not in self._trained

    def serve(self, model: LiveModel) -> None:
        """This model, which was `newest`, now makes the forecasts. So its days are final."""
        with self._lock:
            if model.version > self._serving.version:
                self._serving = model
            done = {*self._serving.days, *self._refused}
            self._queue = {number: day for number, day in self._queue.items() if number not in done}
            self._taken -= done

    def wait(self) -> None:
        worker = self._worker
        if worker:
            worker.join()

    def _is_ready(self, day: KeptDay, is_past: bool) -> bool:
        if not is_past and not day.is_over(self.newest.spec.seconds[-1]):
            return False
        share = day.known_share(self.newest.outcome_columns)
        return share > 0 if is_past else share >= _ENOUGH_OUTCOMES

    def _undo_refits(self) -> None:
        self._set_refused(self._refused - self._taken)
        self.newest, self._taken, self._redone = self._serving, set(), self._redone + 1
        if self._store:
            self._store.discard_after(self._serving)

    def _set_refused(self, days: set[int]) -> None:
        if self._store and days != self._refused:
            self._store.set_refused(days)
        self._refused = days

    def _due(self) -> list[KeptDay]:
        # Always the same number of days at a time, so that the models do not depend on timing.
        waiting = sorted(self._queue.keys() - self._taken)[: self.every]
        return [self._queue[number] for number in waiting] if len(waiting) == self.every else []

    def _start_if_due(self) -> None:
        if not (self._worker and self._worker.is_alive()) and self._due():
            self._worker = threading.Thread(target=self._refit_while_due, daemon=True)
            self._worker.start()

    def _refit_while_due(self) -> None:
        while True:
            with self._lock:
                days = self._due()
                if not days:
                    self._worker = None
                    return
                self._taken.update(day.number for day in days)
                model, attempt = self.newest, self._redone
            self._refit(model, days, attempt)

    def _refit(self, model: LiveModel, days: list[KeptDay], attempt: int) -> None:
        try:
            with _ONE_AT_A_TIME:
                refitted = model.refitted(read_snapshots([day.block().frame() for day in days]))
            with self._lock:
                if attempt == self._redone:
                    if self._store:
                        self._store.save(refitted)
                    self.newest = refitted
        except Exception as error:
            # Forecasts must go on, with the model that there is.
            with self._lock:
                if attempt != self._redone:
                    return
                self._set_refused(self._refused | {day.number for day in days})
            warnings.warn(
                f"refitting failed on {', '.join(day.name for day in days)}, so the model of "
                f"{model.target} stays as it was, at version {model.version}: {error}",
                DataWarning,
                stacklevel=1,
            )

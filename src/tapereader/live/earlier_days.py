"""A session's summaries of the days that it has finished, which its models' features read."""

from __future__ import annotations

from collections.abc import Collection

from tapereader.live.days import KeptDay
from tapereader.live.model import Summaries
from tapereader.live.model_session import ModelSession
from tapereader.tables.quality import Quality


class EarlierDays:
    """`summaries` are of the days before the latest, or None if no model reads any."""

    def __init__(self, models: Collection[ModelSession], has_state: bool) -> None:
        self._models, self._has_state = models, has_state
        self.summaries: Summaries | None = None
        self._prepared: tuple[KeptDay, Summaries | None] | None = None
        self.take_up()

    def take_up(self) -> None:
        """Begin to keep summaries, if one of the models that are now given reads them."""
        for model in self._models:
            self.summaries = self.summaries or model.given.blank_history()

    def prepare(self, today: KeptDay) -> None:
        """Summarise a day that is over now, so that tomorrow's first instant does not wait."""
        if today.is_over(self._last_second):
            self._prepared = today, self.after(today)

    def after(self, today: KeptDay) -> Summaries | None:
        """With the latest day too. This changes nothing."""
        if self._prepared and self._prepared[0] is today:
            return self._prepared[1]
        if self.summaries is None or not self._is_worth_keeping(today):
            return self.summaries
        block = today.block()
        return self.summaries.latest().extended(block) if len(block) else self.summaries

    @property
    def _last_second(self) -> int:
        return max(model.given.spec.seconds[-1] for model in self._models)

    def _is_worth_keeping(self, today: KeptDay) -> bool:
        # Such a day is in another unit, and would spoil the usual sizes.
        if any((model.last.quality == Quality.INVALID).all() for model in self._models):
            return False
        # A model that was updated overnight may know the whole of a day that was cut short here.
        is_learnt = all(today.number in model.given.days for model in self._models)
        return today.is_whole(self._last_second) or not (self._has_state and is_learnt)

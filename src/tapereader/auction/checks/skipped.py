"""The days that nightly updates could not learn. A model lists each until it is learnt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from tapereader.io.model_folder import StoredModel
from tapereader.io.tabular.dates import Calendar

SKIPPED_FILE = "skipped.json"
ABSENT = "it is a trading day, and the data has no rows for it."


@dataclass(frozen=True)
class Skipped:
    """A day that was not learnt, or else a `file` whose days could not even be told."""

    day: int | None
    cause: str
    file: str | None = None

    @property
    def key(self) -> tuple[int | None, str | None, bool]:
        """Equal while the trouble is the same. An absent day that turns up unusable is news."""
        return self.day, self.file, self.cause == ABSENT

    def name(self, calendar: Calendar) -> str:
        return str(self.file) if self.day is None else f"day {calendar.text(self.day)}"


def skipped_sentences(
    skipped: Sequence[Skipped], calendar: Calendar, model: str = "The model"
) -> list[str]:
    """One for each cause, so that a month of absent days is not a page."""
    names: dict[str, list[str]] = {}
    for entry in skipped:
        names.setdefault(entry.cause, []).append(entry.name(calendar))
    return [f"{model} did not learn {', '.join(own)}: {cause}" for cause, own in names.items()]


def skipped_to_files(skipped: tuple[Skipped, ...]) -> dict[str, bytes]:
    return {SKIPPED_FILE: msgspec.json.encode(skipped)} if skipped else {}


def skipped_from_stored(stored: StoredModel) -> tuple[Skipped, ...]:
    return msgspec.json.decode(stored.files.get(SKIPPED_FILE, b"[]"), type=tuple[Skipped, ...])

"""Exports whose times were saved without an offset, which may be UTC's or a local clock's."""

import re
from dataclasses import dataclass

import polars as pl

from tapereader.errors import InputError
from tapereader.feeds.vendors.source import File
from tapereader.market import calendar
from tapereader.market.calendar import HOUR, MINUTE

_ENDS_IN_A_CLOCK = re.compile(r"[T ]\d\d:\d\d:\d\d(\.\d+)?\s*$")
# New York's clock. Stock exchanges send nothing from a little after 20:00 until they start up.
_EVENING, _MORNING = 20 * HOUR + 15 * MINUTE, 3 * HOUR
# Closing imbalances come around 16:00, or around 13:00 on half days.
_CLOSING_HOURS = 12 * HOUR + 30 * MINUTE, 16 * HOUR + 30 * MINUTE


def lacks_zone(times: pl.Series) -> bool:
    """Whether a column of times, as it was written, does not say which clock they are by."""
    if isinstance(times.dtype, pl.Datetime):
        return times.dtype.time_zone is None
    return bool(_ENDS_IN_A_CLOCK.search(str(times[0])))


@dataclass(frozen=True)
class ZoneEvidence:
    """Whether a stock exchange could have sent some records, by each reading of their times."""

    could_be_utc: bool = True
    could_be_new_york: bool = True

    @property
    def shows_utc(self) -> bool:
        return self.could_be_utc and not self.could_be_new_york

    def with_rows(self, rows: pl.DataFrame) -> "ZoneEvidence":
        written = rows["ts_recv"].cast(pl.Datetime("ns"))
        from_utc = written.dt.replace_time_zone("UTC").dt.convert_time_zone(calendar.NEW_YORK.key)
        return ZoneEvidence(
            self.could_be_utc and _is_possible(from_utc, rows),
            self.could_be_new_york and _is_possible(written, rows),
        )


def _is_possible(local: pl.Series, rows: pl.DataFrame) -> bool:
    clock = local.dt.time().to_physical()
    is_open = clock.is_between(_MORNING, _EVENING)
    is_open |= local.dt.date() >= calendar.NIGHT_SESSIONS_FROM
    if "auction_type" in rows:
        is_closing = rows["auction_type"].str.strip_chars().str.to_uppercase() == "C"
        is_open &= ~is_closing | clock.is_between(*_CLOSING_HOURS)
    return is_open.all()


def refusal(file: File) -> InputError:
    return InputError(
        f"{file}: ts_recv has no time zone, and its times could be UTC or local, such as New "
        "York's. Export them with their offset, as in 2024-01-31T14:30:00Z or 2024-01-31 "
        "09:30:00-05:00. In pandas, tz_localize puts the zone back."
    )

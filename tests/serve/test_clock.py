"""Ages, and when a feed counts as frozen."""

import datetime as dt

import polars as pl
import pytest

from tapereader.market.calendar import NEW_YORK
from tapereader.market.spec import AuctionSpec
from tapereader.serve.clock import AuctionClock, Moment
from tapereader.serve.sources import next_renewal, replay_start
from tapereader.tables.instants import read_instant

LIVE = AuctionClock(AuctionSpec(), speed=None)


def at(clock, day="2024-03-12"):
    return dt.datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=NEW_YORK).timestamp()


@pytest.fixture
def moment(close):
    def moment(second, arrived, live_days=1, date_id=dt.date(2024, 3, 12)):
        rows = close.filter(seconds_in_bucket=second).with_columns(date_id=pl.lit(date_id))
        return Moment.of(read_instant(rows), arrived, live_days)

    return moment


def test_todays_rows_are_as_old_as_the_exchanges_clock_says_however_late_they_come(moment):
    late = moment(60, at("15:54:00"))
    assert (late.time, late.age(at("15:54:01"))) == ("2024-03-12T15:51:00-04:00", 181)
    assert LIVE.read(late, at("15:54:01")).state == "frozen"


def test_rehearsed_rows_are_as_old_as_their_arrival(moment):
    evening, morning, next_day = at("18:00:00"), at("09:00:00"), at("15:54:00", "2024-03-13")
    assert moment(60, evening, live_days=0).age(evening + 2) == 2
    assert moment(60, morning).age(morning + 2) == 2
    assert moment(60, next_day).age(next_day + 2) == 2
    assert moment(60, evening, date_id=480).time is None


def test_a_service_that_resumes_the_last_close_still_misses_the_next(moment):
    resumed = moment(540, at("09:00:00", "2024-03-13"), live_days=7)
    assert resumed.age(at("15:59:00", "2024-03-13")) == 24 * 3600
    assert LIVE.read(resumed, at("15:51:00", "2024-03-13")).state == "frozen"


def test_a_half_day_closes_at_one(moment):
    half_day = moment(0, at("12:50:01", "2024-11-29"), date_id=dt.date(2024, 11, 29))
    assert (half_day.time, half_day.born) == (
        "2024-11-29T12:50:00-05:00",
        at("12:50", "2024-11-29"),
    )


@pytest.mark.parametrize(
    ("second", "now", "state"),
    [
        (None, at("15:50:15"), "waiting"),
        (None, at("15:50:17"), "frozen"),
        (None, at("15:55:00", "2024-03-16"), "waiting"),  # a Saturday
        (None, at("18:00:00"), "waiting"),
        (60, at("15:51:15"), "running"),
        (60, at("15:51:17"), "frozen"),
        (540, at("17:00:00"), "closed"),
        (540, at("15:49:00", "2024-03-13"), "waiting"),
        (540, at("15:51:00", "2024-03-13"), "frozen"),
    ],
)
def test_an_instant_is_overdue_six_seconds_after_it_was_due(moment, second, now, state):
    last = second and moment(second, at("15:50:01") + second)
    assert LIVE.read(last, now).state == state


def test_a_replays_clock_runs_at_its_speed_and_waits_for_the_next_instant(moment):
    clock, last = AuctionClock(AuctionSpec(), speed=5), moment(60, 1000.0, live_days=0)
    readings = [clock.read(last, 1000.0 + later) for later in (1, 7, 9)]
    assert [reading.second for reading in readings] == [65, 69, 69]
    assert [reading.state for reading in readings] == ["running", "running", "frozen"]
    assert readings[0].clock == 15 * 3600 + 51 * 60 + 5


def test_a_late_subscription_replays_from_before_the_auction_or_the_last_instant_kept():
    assert replay_start(at("12:00:00"), None) is None
    assert replay_start(at("15:56:00", "2024-03-16"), None) is None
    assert replay_start(at("15:56:00"), None) == at("15:35:00")
    assert replay_start(at("15:56:30"), at("15:56:00")) == at("15:55:00")


def test_the_link_is_renewed_at_three_each_night():
    assert next_renewal(at("02:00:00")) == at("03:00:00")
    assert next_renewal(at("03:00:00")) == at("03:00:00", "2024-03-13")

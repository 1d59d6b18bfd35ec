import datetime as dt
import json

import polars as pl
import pytest

import tapereader as tr
from tapereader.tables.cutoff import before_cutoff
from tapereader.tables.snapshot_layout import MARKET


def rows_of(day, delay=None):
    notes = [None if delay is None else json.dumps({"delay": delay})] + [None] * 309
    rows = {"stock_id": "A", "date_id": day, "seconds_in_bucket": range(310), "conversion": notes}
    return pl.DataFrame(rows | dict.fromkeys(MARKET, 1.0), schema_overrides={"conversion": str})


def last_seconds(*days):
    table = tr.read_snapshots(pl.concat(days))
    block = table.block()
    in_time = before_cutoff(table, block)
    return [block.second[day][in_time[day]].max(initial=-1) for day in block.day_spans()]


def test_each_days_own_delay_decides_which_rows_are_cut_before_the_cutoff():
    days = [rows_of(dt.date(2024, 3, 4 + n), delay) for n, delay in enumerate([2.0, 0.5, 1.0])]
    assert last_seconds(*days) == [297, 299, 298]


@pytest.mark.parametrize(
    ("day", "last"), [(dt.date(2018, 10, 26), -1), (dt.date(2018, 10, 29), 299), (7, 299)]
)
def test_the_cutoff_follows_the_date_and_a_day_number_has_todays(day, last):
    assert last_seconds(rows_of(day)) == [last]

"""Simulated inputs for the benchmarks, made once and kept in the temporary folder."""

from itertools import islice

from benchmarks.harness import CACHE
from tapereader.simulate.auction import auction_days
from tapereader.simulate.events import event_days
from tapereader.tables import write_table

SEED = 7


def auction_file(days, suffix=".parquet", first_day=0):
    """200 stocks."""
    frames = islice(auction_days(200, first_day + days, SEED), first_day, None)
    return _kept(f"auction-{first_day}+{days}{suffix}", frames)


def events_file(per_day):
    """CFM's shape: 24 stocks, 335 days and no dates. 20 a day makes its 160,800 windows."""
    frames = (day.drop("date", "time") for day in event_days(24, 335, per_day, SEED))
    return _kept(f"events-{per_day}.csv", frames)


def _kept(name, frames):
    if not (CACHE / name).exists():
        write_table(frames, CACHE / name)
    return CACHE / name

"""Which rows of a table were cut while the exchange still took on-close orders."""

import json

import numpy as np

from tapereader.io.tabular.dates import as_date
from tapereader.market.spec import AuctionSpec
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_block import SnapshotBlock
from tapereader.tables.snapshots import Snapshots


def delay_of(origin: Origin) -> float:
    """How many seconds after their instants rows were cut. Zero where nothing says."""
    return float(json.loads(origin.conversion).get("delay", 0)) if origin.conversion else 0.0


def rules_on(table: Snapshots, day: int) -> tuple[AuctionSpec, float]:
    """The auction's rules on one of a table's days, and that day's delay."""
    origin = table.on_days([day]).origin
    delay = delay_of(origin if origin.conversion else table.origin)
    return table.spec.on(as_date(day) if table.calendar.dated else None), delay


def before_cutoff(table: Snapshots, block: SnapshotBlock) -> np.ndarray:
    """For each row of one of the table's blocks, whether an on-close order could still follow."""
    in_time = np.zeros(len(block), np.bool_)
    for rows in block.day_spans():
        spec, delay = rules_on(table, int(block.day[rows.start]))
        in_time[rows] = spec.is_before_cutoff(block.second[rows], delay)
    return in_time

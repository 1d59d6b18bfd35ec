"""The edge: everything is checked once here, and becomes one of two typed tables."""

from tapereader.io.tabular.dates import Day
from tapereader.io.tabular.frames import Data, Frame, Rows
from tapereader.io.tabular.writing import check_table_path, is_table_path, write_table
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_block import SnapshotBlock
from tapereader.tables.snapshot_reading import read_snapshots
from tapereader.tables.snapshots import (
    Snapshots,
    day_batches,
    in_input_order,
    input_kind,
    row_for_row,
    row_positions,
)
from tapereader.tables.window_reading import read_windows
from tapereader.tables.windows import WindowBlock, Windows, map_blocks

__all__ = [
    "Data",
    "Day",
    "Frame",
    "Origin",
    "Rows",
    "SnapshotBlock",
    "Snapshots",
    "WindowBlock",
    "Windows",
    "check_table_path",
    "day_batches",
    "in_input_order",
    "input_kind",
    "is_table_path",
    "map_blocks",
    "read_snapshots",
    "read_windows",
    "row_for_row",
    "row_positions",
    "write_table",
]

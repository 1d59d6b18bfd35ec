"""The edge: everything is checked once here, and becomes one of two typed tables."""

from tapereader.io.tabular.writing import check_table_path, is_table_path, write_table
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_reading import read_snapshots
from tapereader.tables.snapshots import SnapshotBlock, Snapshots
from tapereader.tables.window_reading import read_windows
from tapereader.tables.windows import WindowBlock, Windows

__all__ = [
    "Origin",
    "SnapshotBlock",
    "Snapshots",
    "WindowBlock",
    "Windows",
    "check_table_path",
    "is_table_path",
    "read_snapshots",
    "read_windows",
    "write_table",
]

"""Damaged CSV and Parquet files of snapshots and windows."""

from functools import partial

import tapereader as tr
from tests.fuzz.damage import damaged


def trials(folder):
    tables = {
        "snapshots": (tr.simulate_auction(3, 1).head(30), tr.auction_features),
        "windows": (tr.simulate_events(2, 1, 2, length=8), tr.profile_stocks),
    }
    found = {}
    for name, (rows, use) in tables.items():
        rows.write_csv(folder / f"{name}.csv")
        rows.write_parquet(folder / f"{name}.parquet", compression="uncompressed")
        for file in folder.glob(f"{name}.*"):
            found[file.name] = partial(_trial, file, use)
    return dict(sorted(found.items()))


def _trial(file, use, dice, scratch):
    (scratch / file.name).write_bytes(damaged(file.read_bytes(), dice))
    use(scratch / file.name)

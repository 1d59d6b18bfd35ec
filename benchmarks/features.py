"""The 183 published features of a contest-sized table, from a frame in memory to a frame."""

import time
from collections import deque

from benchmarks.harness import Row, in_child
from benchmarks.inputs import SEED, auction_file


def run(quick):
    path = auction_file(10 if quick else 481)
    in_child(_whole, auction_file(10))
    (pandas_s, pandas_mb), (polars_s, _) = in_child(_pandas, path), in_child(_polars, path)
    rows = []
    for name, way in (("in blocks", _in_blocks), ("as one frame", _whole)):
        seconds, mb = in_child(way, path)
        rows += [
            Row(f"183 features {name}, against pandas", pandas_s, seconds, 10),
            Row(f"183 features {name}, against Polars", polars_s, seconds, 2),
            Row(f"183 features {name}, peak memory against pandas", pandas_mb, mb, 2, "MB"),
        ]
    return rows


def _weights():
    from tapereader.simulate.auction import true_weights

    return true_weights(200, SEED)


def _timed(work):
    started = time.perf_counter()
    features = work()
    assert features.shape[1] == 183
    return time.perf_counter() - started


def _pandas(path):
    import pandas as pd

    from benchmarks.plain.features import pandas_features, pandas_statistics

    rows, weights = pd.read_parquet(path), pd.Series(_weights())
    return _timed(lambda: pandas_features(rows, weights, pandas_statistics(rows)))


def _polars(path):
    import polars as pl

    from benchmarks.plain.polars_features import polars_features

    rows, weights = (
        pl.read_parquet(path),
        pl.DataFrame({"stock_id": range(200), "weight": _weights()}),
    )
    return _timed(lambda: polars_features(rows, weights))


def _whole(path):
    return _ours(path, lambda maker, table: maker.transform(table))


def _in_blocks(path):
    """As training and prediction take them: every block is made, and only the last is kept."""
    return _ours(path, lambda maker, table: deque(maker.blocks(table), maxlen=1)[0][1])


def _ours(path, take):
    """Unlike the baselines' times, this includes checking the table."""
    import polars as pl

    import tapereader as tr

    rows = pl.read_parquet(path)
    maker = tr.AuctionFeatures("published", index=dict(enumerate(_weights())))
    maker.fit_transform(rows.head(1000))

    def work():
        table = tr.read_snapshots(rows)
        return take(maker.fit(table), table)

    return _timed(work)

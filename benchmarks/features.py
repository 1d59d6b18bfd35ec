"""The 183 published features of a contest-sized table, from a frame in memory to a frame."""

import time

from benchmarks.harness import Row, in_child
from benchmarks.inputs import SEED, auction_file


def run(quick):
    path = auction_file(10 if quick else 481)
    in_child(_ours, auction_file(10))
    (pandas_s, pandas_mb), (polars_s, _), (our_s, our_mb) = (
        in_child(way, path) for way in (_pandas, _polars, _ours)
    )
    return [
        Row("183 features, against pandas", pandas_s, our_s, 10),
        Row("183 features, against Polars", polars_s, our_s, 2),
        Row("183 features, peak memory against pandas", pandas_mb, our_mb, 2, "MB"),
    ]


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

    from benchmarks.plain.features import polars_features

    rows, weights = (
        pl.read_parquet(path),
        pl.DataFrame({"stock_id": range(200), "weight": _weights()}),
    )
    return _timed(lambda: polars_features(rows, weights))


def _ours(path):
    """Unlike the baselines', this time includes checking the table."""
    import polars as pl

    import tapereader as tr

    rows, weights = pl.read_parquet(path), dict(enumerate(_weights()))
    tr.auction_features(rows.head(1000), "published", index=weights)
    return _timed(lambda: tr.auction_features(rows, "published", index=weights))

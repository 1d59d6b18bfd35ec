"""The 183 published features of a contest-sized table, from a frame in memory to a frame.

Each way runs several times in its own process. A virtual machine can take seconds to hand out
gigabytes that it has not touched lately, and one run each would charge that to whoever met it.
"""

from collections import deque

from benchmarks.harness import Row, baseline, in_child, latencies, measured
from benchmarks.plain.features import pandas_features, pandas_statistics

RUNS = 4


def run(quick):
    # Here, because the baselines' processes load this module and must not load tapereader.
    from benchmarks.inputs import SEED, auction_file
    from tapereader.simulate.auction import true_weights

    given = auction_file(10 if quick else 481), true_weights(200, SEED)
    pandas_s, pandas_mb = baseline(measured, _pandas, *given)
    polars_s, _ = baseline(measured, _polars, *given)
    rows = []
    for name, take in (("in blocks", _in_blocks), ("as one frame", _whole)):
        seconds, mb = in_child(_ours, *given, name, take)
        rows += [
            Row(f"183 features {name}, against pandas", pandas_s, seconds),
            Row(f"183 features {name}, against Polars", polars_s, seconds, 1.5),
            Row(f"183 features {name}, peak memory against pandas", pandas_mb, mb, unit="MB"),
        ]
    return rows


def _timed(name, work, runs=RUNS):
    def whole_work(_):
        assert work().shape[1] == 183

    seconds = latencies(whole_work, range(runs))
    print(f"{name}, first run: {seconds[0]:.2f} s", flush=True)
    return min(seconds)


def _pandas(path, weights):
    import pandas as pd

    rows, weights = pd.read_parquet(path), pd.Series(weights)
    return _timed(
        "pandas", lambda: pandas_features(rows, weights, pandas_statistics(rows)), RUNS // 2
    )


def _polars(path, weights):
    import polars as pl

    from benchmarks.plain.polars_features import polars_features

    rows, weights = pl.read_parquet(path), pl.DataFrame({"stock_id": range(200), "weight": weights})
    return _timed("Polars", lambda: polars_features(rows, weights))


def _whole(maker, table):
    return maker.transform(table)


def _in_blocks(maker, table):
    """As training and prediction take them: every block is made, and only the last is kept."""
    return deque(maker.blocks(table), maxlen=1)[0][1]


def _ours(path, weights, name, take):
    """Unlike the baselines' times, this includes checking the table."""
    import polars as pl

    import tapereader as tr

    rows = pl.read_parquet(path)
    maker = tr.AuctionFeatures("published", index=dict(enumerate(weights)))

    def work():
        table = tr.read_snapshots(rows)
        return take(maker.fit(table), table)

    return _timed(f"ours {name}", work)

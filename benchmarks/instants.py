"""The seconds of the median live instant, with whichever version of tapereader is on the path.

python -m benchmarks.instants MODEL DATA pandas|polars
"""

import sys
import warnings

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.harness import latencies

if __name__ == "__main__":
    model, data, library = sys.argv[1:]
    warnings.simplefilter("ignore", tr.DataWarning)
    rows = pl.read_parquet(data).drop("target", "cross_price", "cross_size")
    instants = rows.partition_by("time_id")
    if library == "pandas":
        instants = [instant.to_pandas() for instant in instants]
    session = tr.load(model).live()
    session.warm_up()
    print(np.median(latencies(session.update, instants)))

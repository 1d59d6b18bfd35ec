"""Each feed through its usual reader. Only itch2parquet and LOBSTER's write a table, as we do.

python -m benchmarks.plain.feeds itch|itch2parquet|dbn|lobster FOLDER OUT
"""

import datetime
import subprocess
import sys
import warnings
from pathlib import Path


def itch(folder, out):
    """itch-book's best quotes"""
    import itch_book

    with itch_book.open(str(next(folder.iterdir())), date=datetime.date(2024, 1, 2)) as feed:
        for _ in feed.batches(tables=("bbo",)):
            pass


def itch2parquet(folder, out):
    """itch2parquet's quotes and messages"""
    program = Path(sys.executable).with_name("itch2parquet")
    options = ["--tables", "bbo,messages", "--no-md5"]
    subprocess.run([program, "convert", *options, next(folder.iterdir()), out], check=True)


def dbn(folder, out):
    """databento's to_ndarray()"""
    _dbn_store(folder).to_ndarray()


def dbn_frame(folder, out):
    """databento's to_df()"""
    store = _dbn_store(folder)
    with warnings.catch_warnings(action="ignore"):  # about pandas' deprecations
        store.to_df()


def _dbn_store(folder):
    import databento

    return databento.DBNStore.from_file(next(folder.glob("*.mbo.*")))


def lobster(folder, out):
    """pandas"""
    from benchmarks.plain.lobster import windows

    windows(folder).to_parquet(out)


READERS = {"itch": itch, "itch2parquet": itch2parquet, "dbn": dbn, "lobster": lobster}

if __name__ == "__main__":
    READERS[sys.argv[1]](*map(Path, sys.argv[2:]))

"""Each feed through its usual reader. Only LOBSTER's makes a table and writes it, as ours do.

python -m benchmarks.plain.feeds itch|dbn|lobster FOLDER OUT
"""

import datetime
import sys
import warnings
from pathlib import Path


def itch(folder, out):
    """itch-book's best quotes"""
    import itch_book

    with itch_book.open(str(next(folder.iterdir())), date=datetime.date(2024, 1, 2)) as feed:
        for _ in feed.batches(tables=("bbo",)):
            pass


def dbn(folder, out):
    """databento's to_df()"""
    import databento

    warnings.simplefilter("ignore")  # about pandas' deprecations
    databento.DBNStore.from_file(next(folder.glob("*.mbo.*"))).to_df()


def lobster(folder, out):
    """pandas"""
    from benchmarks.plain.lobster import windows

    windows(folder).to_parquet(out)


READERS = {"itch": itch, "dbn": dbn, "lobster": lobster}

if __name__ == "__main__":
    READERS[sys.argv[1]](*map(Path, sys.argv[2:]))

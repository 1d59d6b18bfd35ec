"""Convert damaged feeds: each must give a table or an InputError, quickly and in little memory.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.feeds.fuzz [ROUNDS [SEED]]
"""

import faulthandler
import gzip
import io
import json
import random
import resource
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import databento_dbn
import polars as pl

from tapereader import InputError, convert_auction, convert_events
from tests.feeds.builders import (
    ITCH_NAME,
    Itch,
    imbalance,
    mapping,
    mbo,
    save_dbn,
    save_lobster,
    top,
)

SECONDS, MEMORY = 20, 3 << 30
ODD = [b"\0" * 8, b"\xff" * 8, b"\xff" * 4, b"\x7f" + b"\xff" * 7, b"\xff" * 7 + b"\x7f", b"\0\0"]
ODD += [b"\n", b",", b"-", b'"', b".", b"9" * 25, b"nan", b"1e99", b"\r"]


def samples(folder):
    """By format, the names and bytes of one day's files."""
    feed, orders = Itch("AAA", "BBB").quote(1, 9, 11), [mbo(35_000, "A", "A", 1, 9, 11)]
    for n in range(10, 400, 10):
        feed.at(36_000 + n).add(n, "B", 50, 8 + n / 400).execute(n, 5).cancel(n, 5)
        feed.replace(n, n + 1, 9, 7 + n / 400).state("HTT"[n % 3]).delete(n - 9)
        orders += [
            mbo(36_000 + n, action, "B", n, 50 - 9 * step, 8, n)
            for step, action in enumerate("AFCMCA")
        ]
    feed.at("15:50:00.3").imbalance(9, 9, "B", 9).end()
    makers = {
        "itch": feed.save,
        "dbn": lambda it: (
            save_dbn(it / "a.dbn", "mbo", orders),
            save_dbn(
                it / "i.dbn", "imbalance", [imbalance(57_000.3 + n, 9, 9, "B", 9) for n in range(9)]
            ),
        ),
        "recording": lambda it: save_dbn(
            it / "live.dbn",
            None,
            [
                databento_dbn.SystemMsg(1, "Heartbeat"),
                mapping(1, "AAA"),
                *(top(56_990 + n, 9, 10) for n in range(9)),
                imbalance(57_000.3, 9, 9, "B", 9),
            ],
        ),
        "lobster": lambda it: save_lobster(
            it,
            [(36_000.5 + n, 1 + n % 7, n // 7, 9, 1, 1) for n in range(70)],
            [(10, 1, 9, 1)] * 70,
        ),
    }
    found = {}
    for name, make in makers.items():
        (folder / name).mkdir()
        make(folder / name)
        found[name] = {path.name: path.read_bytes() for path in (folder / name).iterdir()}
    found["gzip"] = {f"{ITCH_NAME}.gz": gzip.compress(found["itch"][ITCH_NAME], mtime=0)}
    found["csv"] = {f"{name}.csv": _as_csv(data) for name, data in found["dbn"].items()}
    archive, table = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in found["lobster"].items():
            packed.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    pl.read_csv(found["csv"]["a.dbn.csv"]).write_parquet(table, compression="uncompressed")
    return found | {
        "zip": {"a.zip": archive.getvalue()},
        "parquet": {"a.parquet": table.getvalue()},
    }


def _as_csv(data):
    text = io.BytesIO()
    transcoder = databento_dbn.Transcoder(
        text, databento_dbn.Encoding.CSV, databento_dbn.Compression.NONE
    )
    transcoder.write(data)
    transcoder.flush()
    return text.getvalue()


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 5])):
        at = dice.randrange(min(len(data), dice.choice([400, 10**6, 10**6])) + 1)
        odd, other = dice.choice(ODD), dice.randrange(len(data) + 1)
        start, end, new = dice.choice(
            [
                *[(at, at + 1, dice.randbytes(1)), (at, at + len(odd), odd)] * 3,
                *((at, at, odd), (at, at + dice.randrange(60), b""), (at, len(data), b"")),
                (at, at, data[other : other + dice.choice([56, 112, 200])]),
            ]
        )
        data[start:end] = new
    return data


def main(rounds=40, seed=0):
    warnings.simplefilter("ignore")
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "in"), Path(scratch, "out")
        for name, files in samples(Path(scratch)).items():
            for number in range(rounds):
                dice = random.Random(f"{seed} {name} {number}")
                for folder in (source, out):
                    shutil.rmtree(folder, ignore_errors=True)
                source.mkdir()
                victim = dice.choice(sorted(files))
                for file, data in files.items():
                    (source / file).write_bytes(damaged(data, dice) if file == victim else data)
                faulthandler.dump_traceback_later(SECONDS, exit=True)
                try:
                    if name == "recording" or (name in ("itch", "dbn", "csv") and number % 3 == 0):
                        convert_auction(sorted(source.iterdir()), out, index="none")
                    else:
                        options = {"length": 2, "per_day": dice.choice([None, 3])}
                        convert_events(sorted(source.iterdir()), out, **options)
                    outcomes[f"{name} converted"] += 1
                except InputError:
                    outcomes[f"{name} refused"] += 1
                except BaseException as error:
                    print(f"{name} {number}: {error!r:.200}", file=sys.stderr)
                    outcomes["crashed"] += 1
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(outcomes, sort_keys=True))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    main(*map(int, sys.argv[1:]))

"""Damaged ITCH, DBN, LOBSTER and Databento exports."""

import gzip
import io
import zipfile
from functools import partial

import databento_dbn
import polars as pl
import zstandard

from tapereader import convert_auction, convert_events, simulate_feed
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
from tests.feeds.vendors.databento.test_levels import LEVELS
from tests.fuzz.damage import damaged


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
    feed.at("15:50:00.3").imbalance(9, 9, "B", 9).at("16:00:00.2").cross(9, 9).end()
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
        "levels": lambda it: save_dbn(it / "q.dbn", "mbp-1", LEVELS),
        "simulated": lambda it: simulate_feed(it, "dbn", stocks=2, days=1, events=200, halts=1),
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
    schemas = {
        name[:-4]: zstandard.ZstdDecompressor().decompressobj().decompress(data)
        for name, data in found["simulated"].items()
    }
    found["simulated"], found["exports"] = (
        schemas,
        {f"{name}.csv": _as_csv(data) for name, data in schemas.items()},
    )
    found["levels.csv"] = {"q.csv": _as_csv(found["levels"]["q.dbn"])}
    batch = io.BytesIO()
    with zipfile.ZipFile(batch, "w") as packed:
        for name, data in (found["dbn"] | {"condition.json": b"[]"}).items():
            packed.writestr(zipfile.ZipInfo(name), data)
    found["batch"] = {"batch.zip": batch.getvalue()}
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


def trials(folder):
    def trial(name, files, dice, scratch):
        source, victim = scratch / "in", dice.choice(sorted(files))
        source.mkdir()
        for file, data in files.items():
            (source / file).write_bytes(damaged(data, dice) if file == victim else data)
        paths, out = sorted(source.iterdir()), scratch / "out"
        if name in ("recording", "simulated", "exports") or (
            name in ("itch", "dbn", "csv") and dice.random() < 1 / 3
        ):
            convert_auction(paths, out, index="none")
        else:
            convert_events(paths, out, length=2, per_day=dice.choice([None, 3]))

    return {name: partial(trial, name, files) for name, files in samples(folder).items()}

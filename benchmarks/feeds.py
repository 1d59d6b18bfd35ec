"""Converting simulated feeds, beside itch-book, databento and pandas.

Where a feed has two plain readers, the faster counts. Start-up is left out, except in the rows
that are run from the shell.
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks import deep_itch
from benchmarks.harness import Row, baseline, in_child, in_shell, in_turns, measured, warmed
from benchmarks.inputs import feed_folder
from benchmarks.plain.feeds import READERS, dbn, dbn_frame, itch, lobster

MEMORY_LIMIT_MB = 2000
# Stocks and events for each. A replace is two events but one message, so ITCH has 50M messages.
SIZES = {"itch": (2000, 29_200), "dbn": (500, 10_000), "lobster": (4, 1_000_000)}
DEEP_DAY = (3000, 33_000_000)  # stocks and events in all, which make about 30M messages
WARM_UP = (20, 2000)


def run(quick):
    folders = {}
    for kind, (stocks, events) in SIZES.items():
        sizes = (max(stocks // 20, 2), events // 10) if quick else (stocks, events)
        folders[kind] = [feed_folder(kind, *WARM_UP), feed_folder(kind, *sizes)]

    rows = []
    for kind, target, readers, tasks in [
        ("itch", 2, [itch], [_auction, _drawn_events]),
        ("dbn", 2, [dbn, dbn_frame], [_auction, _drawn_events, _all_events]),
        ("lobster", 3, [lobster], [_all_events]),
    ]:
        times = {it.__doc__: baseline(measured, warmed, it, *folders[kind]) for it in readers}
        for reader, (seconds, mb) in times.items():
            print(f"{kind}: {reader} takes {seconds:.2f} s and {mb:,.0f} MB", flush=True)
        fastest = min(times, key=times.get)
        plain, plain_mb = times[fastest]
        for task in tasks:
            ours, our_mb = in_child(warmed, task, *folders[kind])
            name = f"{kind}: {task.__doc__}, against {fastest}"
            rows.append(Row(name, plain, ours, None if quick else target))
            print(f"{name}: peak {our_mb:,.0f} MB against {plain_mb:,.0f} MB", flush=True)
            if our_mb > MEMORY_LIMIT_MB:
                print(f"  MISSED the limit of {MEMORY_LIMIT_MB:,} MB")
    return rows + list(_from_the_shell(quick))


def _from_the_shell(quick):
    stocks, events = DEEP_DAY
    days = deep_itch.folders(*((stocks // 20, events // 100) if quick else DEEP_DAY))
    for kind, folder in days.items():
        for task, peer, target in (("auction", "itch", 2), ("events", "itch2parquet", 3)):
            seconds = in_turns(
                partial(_command, "benchmarks.plain.feeds", peer, folder),
                partial(_command, "tapereader", "convert", task, folder, "--quiet", "--out"),
            )
            name = f"deep itch, {kind}: convert {task} in a shell, against {READERS[peer].__doc__}"
            yield Row(name, *seconds, None if quick else target)


def _command(module, *arguments):
    """Its last argument is a new path to write."""
    with tempfile.TemporaryDirectory() as scratch:
        in_shell("-m", module, *arguments, Path(scratch, "out"))


def _auction(folder, out):
    """convert auction"""
    from tapereader.feeds import convert_auction

    return convert_auction(folder, out)


def _drawn_events(folder, out):
    """convert events --per-day 20"""
    from tapereader.feeds import convert_events

    return convert_events(folder, out, per_day=20)


def _all_events(folder, out):
    """convert events"""
    from tapereader.feeds import convert_events

    return convert_events(folder, out)

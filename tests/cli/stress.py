"""Kill, interrupt and starve of disk every command that writes: python -m tests.cli.stress [KILLS]

Each command is seeded, so whatever befalls a later run, the folder must stay as the first left it.
"""

import hashlib
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

COMMANDS = (
    "simulate auction --stocks 30 --days 6 --out rows.csv",
    "simulate events --stocks 3 --days 4 --out events.csv.gz",
    "simulate feed --stocks 22 --days 2 --events 1000 --out raw",
    "convert auction raw --out snapshots.parquet",
    "convert events raw --out windows.csv",
    "auction weights rows.csv --out weights.csv",
    "auction features rows.csv --out features.parquet",
    "auction train rows.csv --until 3 --set trees=20 --model model",
    "auction update rows.csv --model model --out newer",
    "auction predict rows.csv --model model --out forecasts.csv",
    "auction evaluate rows.csv --model model --out scored.csv --report auction.html",
    "identify train events.csv.gz --until 2 --set batches=60 --model classifier",
    "identify predict events.csv.gz --model classifier --out names.csv",
    "identify profile events.csv.gz --report profile.html",
    "identify similar events.csv.gz --model classifier --report similar.html",
    "auction explain --model model --report explained.html",
    "convert auction raw --step 1 --last-second 599 --out seconds.parquet",
    "auction train rows.csv --until 3 --target close_size --set trees=20 --model sizes",
    "auction evaluate rows.csv --forecasts forecasts.csv --by spread --report given.html",
    "auction backtest rows.csv --model model --policy timing --report trades.html",
    "auction status --model newer --report status.html",
    "auction predict rows.csv --model sizes --quantiles 0.1,0.9 --out quantiles.csv",
    "auction plan rows.csv --orders orders.csv --model sizes --out children.csv --report plan.html",
    "identify predict events.csv.gz --model classifier --group-by stock --match --out groups.csv",
    "identify evaluate events.csv.gz --model classifier --out answers.csv --report named.html",
    "identify update events.csv.gz --from 3 --model classifier --out updated",
    "identify explain events.csv.gz --model classifier --report why.html",
    "identify embed events.csv.gz --model classifier --out vectors.parquet",
)


def contents(folder):
    visible = (it for it in folder.rglob("*") if it.is_file() and "/." not in str(it))
    return {it: hashlib.sha256(it.read_bytes()).digest() for it in visible}


def outcome(command, folder, stop=None, after=0.0, **options):
    """The exit status, what was said, and the seconds to the end from the start or the signal."""
    words = [sys.executable, "-m", "tapereader", *command.split(), "--quiet"]
    process = subprocess.Popen(
        words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )
    if stop:
        # Stop it when a write is under way, or else at the random moment.
        deadline, partial = time.monotonic() + after, set(folder.rglob(".*partial"))
        while time.monotonic() < deadline and set(folder.rglob(".*partial")) <= partial:
            time.sleep(0.002)
        process.send_signal(stop)
    started = time.monotonic()
    said = process.communicate(timeout=120)[1]
    assert "Traceback" not in said, (command, said)
    return process.returncode, said, time.monotonic() - started


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))


if __name__ == "__main__":
    chance, counts, slowest = random.Random(0), Counter(), 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "orders.csv").write_text("date,symbol,side,shares\n5,1,buy,9000\n5,2,sell,700\n")
        for command in COMMANDS:
            status, said, seconds = outcome(command, folder)
            assert status == 0, (command, said)
            earlier = contents(folder)
            for stop in [signal.SIGINT] + [signal.SIGKILL] * int([*sys.argv, 2][1]):
                status, _, took = outcome(command, folder, stop, chance.uniform(0.2, 1.3 * seconds))
                counts[stop.name] += status != 0
                slowest = max(slowest, took)
                assert contents(folder) == earlier, (command, stop)
            status, said, _ = outcome(command, folder, preexec_fn=small_disk)
            assert status == 1 and said.splitlines()[-1].startswith("error: "), (command, said)
            assert contents(folder) == earlier, command
            assert outcome(command, folder)[0] == 0 and contents(folder) == earlier, command
            counts["full disk"] += 1
    print(f"Survived {dict(counts)}; the slowest stop took {slowest:.2f} s.")

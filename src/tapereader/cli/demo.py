"""`tapereader demo`: from a simulated raw feed to a forecast, a plan and the names of stocks.

Each command runs as a child, as a user would type it. That also keeps PyTorch and LightGBM out of
one process, where their two copies of OpenMP can clash.
"""

import re
import subprocess
import sys
import textwrap
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.serve import require_extra, serve_demo
from tapereader.errors import InputError

MARKER = ".tapereader-demo"
_EARLIER, _LATER = "--until 2024-02-29", "--from 2024-03-01"
_FIRST_LATER_DAY = date(2024, 3, 1)
# As large as the default cap, so that the cross can take most of each order and seldom all.
_PART_OF_A_CROSS = 0.1

DemoStep = str | Callable[[Path], None]


def _write_orders(folder: Path) -> None:
    """For each stock and later day, buys and sells in turn, sized by its earlier crosses."""
    import polars as pl

    from tapereader.tables import read_snapshots, write_table

    rows = pl.concat(block.frame() for block in read_snapshots(folder / "snapshots").blocks())
    is_earlier = pl.col("date_id") < _FIRST_LATER_DAY
    usual_cross = (pl.col("cross_size") / pl.col("opening_wap")).filter(is_earlier).median()
    turn = pl.col("stock_id").rank("dense") + pl.col("date_id").rank("dense")
    orders = rows.select(
        date="date_id",
        symbol="stock_id",
        side=pl.when(turn % 2 == 0).then(pl.lit("buy")).otherwise(pl.lit("sell")),
        shares=(_PART_OF_A_CROSS * usual_cross.over("stock_id")).cast(pl.Int64),
    )
    later = orders.filter(pl.col("date") >= _FIRST_LATER_DAY).drop_nulls()
    write_table(later.unique(maintain_order=True), folder / "orders.csv")


def _training(target: str) -> str:
    return f"auction train snapshots {_EARLIER} --target {target} --model {target}"


FEED = "simulate feed --out raw --stocks 24 --days 61 --events 1500"
# The commands whose headlines tell the story.
STORY = {
    "The feed": "convert auction raw --out snapshots",
    "The size of the close": (
        f"auction evaluate snapshots {_LATER} --model close_size --report close_size.html"
    ),
    "The next minute": f"auction evaluate snapshots {_LATER} --model mid --report auction.html",
    "A plan for a desk's orders": (
        "auction plan snapshots --orders orders.csv --model close_size --model mid "
        "--out children.csv --report plan.html"
    ),
    "Naming stocks": (
        f"identify evaluate windows {_LATER} --model classifier --report identify.html"
    ),
}
_CONVERT, _SCORE_SIZE, _SCORE_MOVE, _PLAN, _SCORE_NAMES = STORY.values()
JOBS: dict[str, Sequence[DemoStep]] = {
    "auction": (
        _CONVERT,
        *(_training("close_size"), _SCORE_SIZE),
        *(_training("mid"), _SCORE_MOVE),
        *(_write_orders, _PLAN),
    ),
    "identify": (
        "convert events raw --out windows --per-day 8",
        f"identify train windows {_EARLIER} --model classifier --set batches=200",
        _SCORE_NAMES,
    ),
}
_SENTENCES_TOLD = 2  # of each headline; its report has the rest
_NEXT = """\
All of this data is simulated: the figures say nothing about real markets.
To go on with real data:

  Optiver's files
    tapereader auction evaluate train.csv --report auction.html
  CFM's files
    tapereader identify evaluate X_train.csv --labels y_train.csv \\
        --report identify.html
  Your own ITCH or Databento files in feed/ (for events, LOBSTER too)
    tapereader convert auction feed --out snapshots --symbols my_stocks.txt
    tapereader convert events feed --out windows --per-day 20
    tapereader auction evaluate snapshots --report auction.html
    tapereader identify evaluate windows --report identify.html"""


class _Steps:
    """Runs commands in one folder, from any thread, until one fails or all are stopped."""

    def __init__(self, folder: Path, quiet: bool) -> None:
        self.folder, self.quiet = folder, quiet
        self.children: list[subprocess.Popen[str]] = []
        self.headlines: dict[str, str] = {}
        self.is_stopped = False
        self.lock = threading.RLock()

    def run(self, commands: Sequence[DemoStep], threads: int) -> None:
        """Run `commands` in turn, and keep the headline of each."""
        for command in commands:
            with self.lock:
                if self.is_stopped:
                    break
                if callable(command):
                    command(self.folder)
                    continue
                if not self.quiet:
                    print(_as_typed(command), file=sys.stderr, flush=True)
                words = [*command.split(), "--threads", str(threads), "--quiet"]
                child = subprocess.Popen(
                    [sys.executable, "-m", "tapereader", *words],
                    cwd=self.folder,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
                self.children.append(child)
            printed, problems = child.communicate()
            with self.lock:
                if not self.is_stopped:
                    sys.stderr.write(problems)
                    if child.returncode:
                        print(f'error: the demo failed at "{command}".', file=sys.stderr)
                        self.stop()
                self.headlines[command] = printed.partition("\n\n")[0]

    def stop(self) -> None:
        with self.lock:
            self.is_stopped = True
            for child in self.children:
                child.terminate()  # which lets it remove what it had half written
            for child in self.children:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.7)
                child.kill()


def demo(
    out: Annotated[
        str, typer.Option("--out", metavar="DIR", help="A new folder, or an earlier demo's.")
    ] = "tapereader-demo",
    serve: Annotated[
        bool, typer.Option("--serve", help="Then replay a simulated close on the screen.")
    ] = False,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="The port of --serve. By default, any free one."
        ),
    ] = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Run both jobs on a simulated feed, and write their reports."""
    from tapereader.io import outputs
    from tapereader.runtime.compute import Compute

    if serve:
        require_extra()
    steps, cores = _Steps(_claimed(out), quiet), Compute(threads).cores
    outputs.cleanups.insert(0, steps.stop)
    if not quiet:
        print(f"Running both jobs on a simulated exchange, in {out}:\n", file=sys.stderr)
    steps.run([FEED], cores)
    at_once = min(cores, len(JOBS))
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda job: steps.run(job, cores // at_once), JOBS.values()))
    if serve:
        steps.run([_training("close_price")], cores)
    outputs.cleanups.remove(steps.stop)
    if steps.is_stopped:
        raise typer.Exit(1)
    for number, (title, command) in enumerate(STORY.items(), 1):
        print(_chapter(f"{number}. {title}", command, steps.headlines[command], out))
    print(f"\n{_NEXT}")
    if serve:
        serve_demo(Path(out), port, options.OnDevice(threads, quiet))


def _chapter(title: str, command: str, headline: str, out: str) -> str:
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z])", headline)[:_SENTENCES_TOLD]
    lines = ["", title, textwrap.fill(" ".join(sentences), 80)]
    report = command.partition(" --report ")[2]
    if report:
        lines.append(f"Report: {Path(out, report)}")
    return "\n".join(lines)


def _claimed(out: str) -> Path:
    """The folder, marked as the demo's. A rerun replaces the demo's own files and no others."""
    from tapereader.io.files import is_remote
    from tapereader.io.outputs import atomic_file

    folder = Path(out)
    if is_remote(out) or folder.is_file():
        raise InputError(f"{out} is not a folder on this machine. Choose another with --out.")
    if folder.is_dir() and not (folder / MARKER).is_file() and any(folder.iterdir()):
        raise InputError(f"{out} holds files and is not a demo's. Choose another with --out.")
    with atomic_file(folder / MARKER) as marker:
        marker.write_text("Everything that the demo wrote here is simulated.\n")
    return folder


def _as_typed(command: str) -> str:
    line = f"$ tapereader {command}"
    cut = line.rfind(" --", 0, 79)
    return line if len(line) <= 80 else f"{line[:cut]} \\\n     {line[cut:]}"

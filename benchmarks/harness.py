"""Timing tools. Every figure is a ratio against a baseline in the same run."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(tempfile.gettempdir(), "tapereader-benchmarks")
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass
class Row:
    name: str
    plain_seconds: float
    our_seconds: float
    target: float | None = None
    unit: str = "s"


def best_of(function, repeats=3, seconds=float("inf")):
    """The fastest of `repeats` runs, or of as many as start within `seconds`."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def in_child(function, *arguments):
    """Seconds and peak MB of `function` in a fresh process. It may return its own seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, arguments).result()


def in_shell(*arguments, env=None, stdin=None):
    """Seconds, start-up included, and peak MB of one `python ARGUMENTS`."""
    import psutil

    started, peak = time.perf_counter(), 0.0
    command = [sys.executable, *map(str, arguments)]
    with Path(stdin or os.devnull).open("rb") as lines:
        child = subprocess.Popen(
            command, stdin=lines, stdout=subprocess.DEVNULL, env=os.environ | (env or {})
        )
    while child.poll() is None:
        try:
            peak = max(peak, _peak_mb(psutil.Process(child.pid)))
        except (psutil.Error, OSError):
            break
        # Looking often would take processor time from a long run.
        time.sleep(0.005 + (time.perf_counter() - started) / 200)
    if child.wait():
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, peak


def show(rows):
    print("| work | plain way | ours | ratio | target |\n|---|--:|--:|--:|---|")
    for row in rows:
        ratio = row.plain_seconds / row.our_seconds
        verdict = (
            f"{row.target:g}×, {'met' if ratio >= row.target else 'MISSED'}" if row.target else ""
        )
        plain, ours = (amount(it, row.unit) for it in (row.plain_seconds, row.our_seconds))
        print(f"| {row.name} | {plain} | {ours} | {ratio:.1f}× | {verdict} |", flush=True)


def amount(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _measured(function, arguments):
    import psutil

    started = time.perf_counter()
    own = function(*arguments)
    seconds = own if isinstance(own, float) else time.perf_counter() - started
    return seconds, _peak_mb(psutil.Process())


def _peak_mb(process):
    # Linux's own high-water mark starts afresh at exec, which getrusage's does not.
    status = Path(f"/proc/{process.pid}/status")
    for line in status.read_text().splitlines() if status.exists() else []:
        if line.startswith("VmHWM"):
            return int(line.split()[1]) * 1024 / 1e6
    return process.memory_info().rss / 1e6

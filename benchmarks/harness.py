"""Timing tools. Every figure is a ratio against a baseline in the same run."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

CACHE = Path(tempfile.gettempdir(), "tapereader-benchmarks")
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
# Taken before any work, so that no child inherits a variable that a library has set since.
_ENVIRONMENT = os.environ.copy()
_ENOUGH_SECONDS, _SLOW_SECONDS, _MOST_RUNS = 1, 2, 7


@dataclass
class Row:
    name: str
    plain_seconds: float
    our_seconds: float
    target: float | None = None
    unit: str = "s"


class Loaded:
    """An argument that a child process makes for itself, as `load(*arguments)`, before timing."""

    def __init__(self, load, *arguments):
        self._call = load, arguments

    def __reduce__(self):
        return self._call


def best(function):
    """The fastest of several runs. The first pays for lazy imports, so only a slow one is alone."""
    times = [_seconds(function)]
    if times[0] < _SLOW_SECONDS:
        times.append(_seconds(function))
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(_seconds(function))
    return min(times)


def in_turns(*functions, rounds=3):
    """Each function's fastest run. They take turns, so that a slow spell falls on them all."""
    times = [[_seconds(function) for function in functions] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def warmed(convert, small, large):
    """The faster of two runs of `convert(large, out)`, after a small one that pays for imports."""
    with tempfile.TemporaryDirectory() as scratch:
        convert(small, Path(scratch, "warm-up"))
        return min(_seconds(partial(convert, large, Path(scratch, out))) for out in "ab")


def latencies(function, inputs):
    """The seconds of `function` on each input in turn."""
    return [_seconds(partial(function, it)) for it in inputs]


def baseline(function, *arguments):
    """What `function` returns in a fresh process, which must not import tapereader.

    OpenMP reads its settings once, so in our process a baseline would run with ours.
    """
    return _apart(_without_ours, function, arguments)


def baseline_seconds(function, *arguments):
    return baseline(best, partial(function, *arguments))


def in_child(function, *arguments):
    """Seconds and peak MB of `function` in a fresh process. It may return its own seconds."""
    return _apart(measured, function, *arguments)


def in_shell(*arguments, env=None, stdin=None):
    """Seconds, start-up included, and peak MB of one `python ARGUMENTS`."""
    import psutil

    started, peak = time.perf_counter(), 0.0
    command = [sys.executable, *map(str, arguments)]
    with Path(stdin or os.devnull).open("rb") as lines:
        child = subprocess.Popen(
            command, stdin=lines, stdout=subprocess.DEVNULL, env=_ENVIRONMENT | (env or {})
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


def show(rows, baseline="plain way"):
    print(f"| work | {baseline} | ours | ratio | target |\n|---|--:|--:|--:|---|")
    for row in rows:
        ratio = row.plain_seconds / row.our_seconds
        verdict = (
            f"{row.target:g}×, {'met' if ratio >= row.target else 'MISSED'}" if row.target else ""
        )
        plain, ours = (amount(it, row.unit) for it in (row.plain_seconds, row.our_seconds))
        print(f"| {row.name} | {plain} | {ours} | {ratio:.2f}× | {verdict} |", flush=True)


def amount(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def measured(function, *arguments):
    """As `in_child`, in this process."""
    import psutil

    started = time.perf_counter()
    own = function(*arguments)
    seconds = own if isinstance(own, float) else time.perf_counter() - started
    return seconds, _peak_mb(psutil.Process())


def _seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _apart(function, *arguments):
    # multiprocessing would import the parent's main module in the child, and tapereader with it.
    with tempfile.TemporaryDirectory() as folder:
        call = Path(folder, "call")
        call.write_bytes(pickle.dumps(partial(function, *arguments)))
        command = [sys.executable, "-m", "benchmarks.harness", call]
        subprocess.run(command, cwd=Path(__file__).parents[1], env=_ENVIRONMENT, check=True)
        return pickle.loads(call.read_bytes())


def _without_ours(function, arguments):
    result = function(*arguments)
    if "tapereader" in sys.modules:
        raise RuntimeError(f"the baseline {function} imported tapereader.")
    return result


def _peak_mb(process):
    # Linux's own high-water mark starts afresh at exec, which getrusage's does not.
    status = Path(f"/proc/{process.pid}/status")
    for line in status.read_text().splitlines() if status.exists() else []:
        if line.startswith("VmHWM"):
            return int(line.split()[1]) * 1024 / 1e6
    return process.memory_info().rss / 1e6


if __name__ == "__main__":
    call = Path(sys.argv[1])
    call.write_bytes(pickle.dumps(pickle.loads(call.read_bytes())()))

"""One row of the table, and how its cells are timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl

from benchmarks.harness import Loaded, amount, baseline_seconds, best, in_shell

WAYS = ("shell", "shell, first run", "Python, pandas", "Python, Polars")


@dataclass
class Work:
    """Each way is a pair: the plain way, and ours.

    From the shell, both are a command's words. In Python, the plain way is the seconds that it
    took in its own process, and ours is a function. A number in place of either is a known time.
    """

    task: str
    size: str
    shell: tuple[list | float, list] | None = None
    pandas: tuple[float, Callable | float] | None = None
    polars: tuple[float, Callable | float] | None = None
    stdin: Path | None = None
    reset: Callable[[], object] = lambda: None  # undoes what our command changes in place

    @property
    def name(self):
        return f"{self.task}, {self.size}"

    def cells(self, scratch):
        """For each way, our time and how many times as fast as the plain way that is."""
        times = self._shell_times(scratch) if self.shell else [None, None]
        times += [pair and (pair[0], _seconds(pair[1])) for pair in (self.pandas, self.polars)]
        return [_cell(*pair) if pair else "" for pair in times]

    def _shell_times(self, scratch):
        """Compiling takes as long for any input, so only a task's first size has a first run."""
        plain, ours = self.shell
        if isinstance(plain, list):
            module = f"benchmarks.plain.{plain[0]}"
            plain = best(partial(in_shell, "-m", module, *plain[1:], stdin=self.stdin))
        compiled = scratch / "compiled" / self.task

        def command():
            self.reset()
            env = {"NUMBA_CACHE_DIR": str(compiled)}
            return in_shell("-m", "tapereader", *ours, "--quiet", stdin=self.stdin, env=env)[0]

        first = None if compiled.exists() else (plain, command())
        compiled.mkdir(parents=True, exist_ok=True)
        return [(plain, best(command)), first]


def on_frames(task, size, data, shell, plain, ours):
    """`plain` and `ours` take the rows of the CSV file `data`.

    Given a Polars frame, the plain way is still pandas', and is spared the conversion.
    """
    rows = pd.read_csv(data)
    plain = baseline_seconds(plain, Loaded(pd.read_csv, data))
    ways = ((plain, partial(ours, it)) for it in (rows, pl.from_pandas(rows)))
    return Work(task, size, shell, *ways)


def _seconds(way):
    return way if isinstance(way, float) else best(way)


def _cell(plain, ours):
    ratio = f"{plain / ours:.1f}" if plain / ours >= 0.05 else "under 0.1"
    return f"{amount(ours, 's')}, {ratio}×"

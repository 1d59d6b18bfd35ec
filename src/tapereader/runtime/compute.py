"""Where work runs: how many threads, which device, and this machine or a Dask cluster."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tapereader.errors import InputError, suggest
from tapereader.runtime.cluster import map_on_cluster
from tapereader.runtime.host import brief_spinning, refuse_if_forked
from tapereader.runtime.resources import task_cores, with_cores

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Answer = TypeVar("Answer")

DEVICES = ("auto", "cpu", "cuda", "mps")
# NVIDIA's, WSL's and AMD's.
_GPU_DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/dxg"), Path("/dev/kfd"))


@dataclass(frozen=True)
class Compute:
    """`cluster` is a Dask scheduler's address, a `distributed.Client` or a Dask cluster object."""

    threads: int | None = None
    device: str = "auto"
    cluster: Any = None

    def __post_init__(self) -> None:
        refuse_if_forked()
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads is {self.threads}; it must be at least 1.")
        if self.device not in DEVICES:
            raise InputError(f'no device "{self.device}". {suggest(self.device, DEVICES)}')

    def __reduce__(self) -> tuple[type[Compute], tuple[int | None, str]]:
        # A task sent to a worker runs there; it does not go back to the cluster.
        return Compute, (self.threads, self.device)

    @property
    def cores(self) -> int:
        available = task_cores()
        return min(self.threads or available, available)

    def map(self, function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """Apply a single-threaded `function` to `items` side by side, answering in order."""
        rest = iter(items)
        first = deque(islice(rest, 2 if self.cluster is None else 0))
        # Popped, so that the first items are not kept alive until the last is done.
        items = chain((first.popleft() for _ in range(len(first))), rest)
        if len(first) < 2 or self.cores == 1:
            yield from self.map_jobs(function, items)
            return
        with ThreadPoolExecutor(self.cores) as pool:
            submit = partial(pool.submit, with_cores, 1, function)
            yield from _in_order(submit, items, ahead=self.cores)

    def map_jobs(
        self, function: Callable[[Item], Answer], items: Iterable[Item]
    ) -> Iterator[Answer]:
        """Like `map`, for jobs that fill a machine: in turn here, side by side on a cluster."""
        if self.cluster is None:
            return map(function, items)
        return map_on_cluster(self.cluster, function, items)

    @property
    def is_on_cpu(self) -> bool:
        """Whether networks run there. Where there can be no GPU, PyTorch is not loaded to ask."""
        may_have_gpu = sys.platform == "win32" or any(map(Path.exists, _GPU_DRIVERS))
        if self.device == "cpu" or (self.device == "auto" and not may_have_gpu):
            return True
        return self.torch_device().type == "cpu"

    def torch_device(self) -> torch.device:
        """The device for networks. `torch_session` runs work on it."""
        with brief_spinning():
            import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        if self.device == "auto":
            return torch.device("cuda" if present["cuda"] else "cpu")
        if not present.get(self.device, True):
            if self.cluster is not None:  # the device is the workers', which check for themselves
                return torch.device("cpu")
            raise InputError(f'PyTorch finds no "{self.device}" device here. Use auto or cpu.')
        return torch.device(self.device)


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    """Results in order, with only `ahead` tasks waiting, so that memory stays flat."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()

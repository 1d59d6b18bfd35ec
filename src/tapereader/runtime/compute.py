"""Where work runs: how many threads, which device, and this machine or a Dask cluster."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

from tapereader.errors import InputError, suggest
from tapereader.runtime.host import refuse_if_forked
from tapereader.runtime.resources import available_cores

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Answer = TypeVar("Answer")

DEVICES = ("auto", "cpu", "cuda", "mps")
CONNECT_SECONDS = 5
# NVIDIA's, WSL's and AMD's.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")

# Set inside a mapped task: the cores that it may use without crowding the other tasks.
_task_cores: ContextVar[int | None] = ContextVar("task_cores", default=None)


@dataclass(frozen=True)
class Compute:
    """`cluster` is a Dask scheduler's address or a `distributed.Client`."""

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
        available = _task_cores.get() or available_cores()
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
            submit = partial(pool.submit, _with_cores, 1, function)
            yield from _in_order(submit, items, ahead=self.cores)

    def map_jobs(
        self, function: Callable[[Item], Answer], items: Iterable[Item]
    ) -> Iterator[Answer]:
        """Like `map`, for jobs that fill a machine: in turn here, side by side on a cluster."""
        if self.cluster is None:
            yield from map(function, items)
            return
        with _connected(self.cluster) as client:
            slots: Counter[str] = Counter()
            for worker in client.scheduler_info(n_workers=-1)["workers"].values():
                slots[worker["host"]] += worker["nthreads"]
            # Tasks and answers go wrapped, as Dask treats lists, tuples and networks specially.
            for wrapped in _in_order(
                lambda item: client.submit(_on_worker, partial(function, item), slots, pure=False),
                items,
                ahead=2 * slots.total(),
            ):
                yield wrapped.answer

    @property
    def is_on_cpu(self) -> bool:
        """Whether networks run there. Where there can be no GPU, PyTorch is not loaded to ask."""
        may_have_gpu = sys.platform == "win32" or any(Path(it).exists() for it in _GPU_DRIVERS)
        if self.device == "cpu" or (self.device == "auto" and not may_have_gpu):
            return True
        return self.torch_device().type == "cpu"

    def torch_device(self) -> torch.device:
        """The device for networks. `torch_session` runs work on it."""
        import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        if self.device == "auto":
            return torch.device("cuda" if present["cuda"] else "cpu")
        if not present.get(self.device, True):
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


def _with_cores(cores: int, function: Callable[..., Answer], *arguments: Any) -> Answer:
    token = _task_cores.set(cores)
    try:
        return function(*arguments)
    finally:
        _task_cores.reset(token)


def _on_worker(task: Callable[[], Answer], slots: Counter[str]) -> SimpleNamespace:
    """Run `task` with this host's cores divided among all the tasks that it can run at once."""
    from distributed import get_worker

    cores = max(1, available_cores() // slots.get(get_worker().ip, 1))
    return SimpleNamespace(answer=_with_cores(cores, task))


@contextmanager
def _connected(cluster: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a cluster needs Dask: install the "cluster" extra.') from None
    client = cluster
    try:
        if isinstance(cluster, str):
            client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {cluster}: {error}") from None
    try:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask cluster at {cluster} has no workers.") from None
        yield client
    finally:
        if client is not cluster:
            client.close()

"""Running tasks on a Dask cluster, which may start with no workers and grow as tasks arrive."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeVar

from tapereader.errors import InputError
from tapereader.runtime.progress import log
from tapereader.runtime.resources import available_cores, with_cores

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CONNECT_SECONDS = 5
# A batch queue can take minutes to start a worker.
SECONDS_WITHOUT_WORKERS = 600
_SECONDS_BETWEEN_LOOKS = 0.5
# An adaptive cluster grows only while more tasks wait than it has workers for.
_SPARE_TASKS = 8


def map_on_cluster(
    cluster: Any, function: Callable[[Item], Answer], items: Iterable[Item]
) -> Iterator[Answer]:
    """Answers in order, with only about two tasks for each slot waiting, so memory stays flat."""
    rest, pending = iter(items), deque[Any]()
    with _connected(cluster) as client:
        workers = _Workers(client)
        try:
            while True:
                slots = workers.slots()
                for item in islice(rest, max(2 * slots.total() + _SPARE_TASKS - len(pending), 0)):
                    # Tasks go wrapped, as Dask treats lists, tuples and networks specially.
                    task = partial(function, item)
                    pending.append(client.submit(_on_worker, task, slots, pure=False))
                if not pending:
                    return
                if _is_done_soon(pending[0]):
                    yield pending.popleft().result().answer
        finally:
            for future in pending:
                future.cancel()


class _Workers:
    """How many tasks each host can run at once, asked for again as the cluster changes."""

    def __init__(self, client: Any) -> None:
        self._client, self._slots = client, Counter[str]()
        self._asked_at, self._seen_at = -_SECONDS_BETWEEN_LOOKS, time.monotonic()
        self._has_warned = False

    def slots(self) -> Counter[str]:
        now = time.monotonic()
        if now - self._asked_at >= _SECONDS_BETWEEN_LOOKS:
            self._asked_at, self._slots = now, Counter()
            for worker in self._client.scheduler_info(n_workers=-1)["workers"].values():
                self._slots[worker["host"]] += worker["nthreads"]
        if self._slots:
            self._seen_at = now
        elif now - self._seen_at > SECONDS_WITHOUT_WORKERS:
            raise InputError(
                f"the Dask cluster at {self._client.scheduler.address} has no workers."
            )
        elif now - self._seen_at > CONNECT_SECONDS and not self._has_warned:
            log.warning("Waiting for the Dask cluster to start a worker.")
            self._has_warned = True
        return self._slots


def _is_done_soon(future: Any) -> bool:
    with suppress(TimeoutError):
        future.exception(timeout=_SECONDS_BETWEEN_LOOKS)  # which waits, and fetches no answer
    return future.done()


def _on_worker(task: Callable[[], Answer], slots: Counter[str]) -> SimpleNamespace:
    """Run `task` with this host's cores divided among all the tasks that it can run at once."""
    from distributed import get_worker

    cores = max(1, available_cores() // slots.get(get_worker().ip, 1))
    return SimpleNamespace(answer=with_cores(cores, task))


@contextmanager
def _connected(cluster: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a cluster needs Dask: install the "cluster" extra.') from None
    if isinstance(cluster, Client):
        yield cluster
        return
    try:
        client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"no Dask scheduler answers at {cluster}: {error}") from None
    try:
        yield client
    finally:
        client.close()

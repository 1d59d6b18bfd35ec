"""Sharing a process with other code: forks, shared settings, and what OpenMP reads as it loads."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock

from tapereader.errors import InputError

# These wait for ever on their threads, which a fork does not copy.
_THREADED = ("polars", "lightgbm", "torch")
_loaded_before_fork: list[str] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=lambda: _loaded_before_fork.extend(
            name for name in _THREADED if name in sys.modules
        )
    )


class SharedSetting:
    """A change to the whole process, made by the first thread to enter and undone by the last."""

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._lock, self._users, self._undo = change, Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


def refuse_if_forked() -> None:
    if not _loaded_before_fork:
        return
    import multiprocessing

    # A fork server imports the main script, but does none of its work, so has no such threads.
    if multiprocessing.get_start_method(allow_none=True) != "forkserver":
        raise InputError(
            f"this process was forked after {_loaded_before_fork[0]} was loaded, and would hang "
            'here. Use spawn, as in multiprocessing.get_context("spawn").Pool().'
        )


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Import LightGBM or PyTorch in this block, as OpenMP reads its settings when it loads.

    By default their threads spin for milliseconds while they wait for each other. Beside another
    busy process, that makes training fifty times as slow.
    """
    is_ours = not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys()
    if is_ours:
        os.environ["GOMP_SPINCOUNT"] = "1000"
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop("GOMP_SPINCOUNT", None)

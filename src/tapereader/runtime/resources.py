"""The cores and memory that this process may use, in a container too."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tapereader.errors import InputError


def available_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _kernel_numbers("/sys/fs/cgroup/cpu.max") or _kernel_numbers(
        "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"
    )
    if quota and quota[0] > 0:
        return min(cores or 1, math.ceil(quota[0] / quota[1]))
    return cores or 1


def total_memory() -> float:
    """The bytes of memory that this machine, or this container, has."""
    limits: list[float] = [math.inf]
    limits += _kernel_numbers("/sys/fs/cgroup/memory.max")
    limits += _kernel_numbers("/sys/fs/cgroup/memory/memory.limit_in_bytes")
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def require_memory(needed: float, what: str) -> None:
    """Refuse, before it starts, work that needs more bytes than there are."""
    if needed > (present := total_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and this machine has "
            f"{present / 1e9:.1f} GB. Use fewer days or stocks, or a larger machine."
        )


@cache
def _kernel_numbers(*paths: str) -> list[int]:
    with suppress(OSError, ValueError):
        return [int(word) for path in paths for word in Path(path).read_text().split()]
    return []

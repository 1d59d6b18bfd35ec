"""Long jobs, such as training a model, each on a share of this machine's cores.

Threads that share one small model mostly wait for each other, above all beside other work.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event

from tapereader.runtime.compute import Answer, Compute, Item

Advance = Callable[[int], object]


def side_by_side(
    work: Callable[[Item, Compute, Advance], Answer],
    jobs: Sequence[Item],
    compute: Compute,
    most_at_once: int,
    advance: Advance,
) -> Iterator[Answer]:
    """Each job's answer, in order. After a failure or Ctrl-C, the rest stop as they advance."""
    at_once = max(1, min(compute.cores, most_at_once))
    stopping, share = Event(), Compute(compute.cores // at_once, compute.device)

    def advance_or_stop(steps: int) -> None:
        if stopping.is_set():
            raise CancelledError
        advance(steps)

    def run(job: Item) -> Answer:
        return work(job, share, advance_or_stop)

    with ThreadPoolExecutor(at_once) as pool:
        try:
            yield from (pool.map if at_once > 1 else map)(run, jobs)
        finally:
            stopping.set()

"""Recognising events that a model trained on, whatever file, name or window they come in.

A fingerprint is a hash of a run of 25 events. A model keeps one for each run that its training
windows divide into, and every run of a new window is looked up. So a window is recognised once it
shares 49 events in a row with a training window.

A quote that flickers gives the same few events again and again, at any hour. Such a run recurs by
chance, so it only counts if the whole window is known.
"""

import numpy as np

from tapereader.runtime.compute import Compute
from tapereader.tables.windows import WindowBlock, Windows, map_blocks

RUN = 25
# A run with a smaller share of distinct events may be a flickering quote.
LEAST_VARIETY = 0.5
_ODD = np.uint64(0x9E3779B97F4A7C15)
_UNDOING = np.uint64(pow(int(_ODD), -1, 2**64))


def fingerprints(block: WindowBlock) -> np.ndarray:
    """What a model keeps of a block of training windows."""
    run = min(RUN, block.flux.shape[1])
    return _run_hashes(_event_hashes(block), run, step=run).ravel()


def known_windows(
    windows: Windows, known: np.ndarray, trained_length: int, compute: Compute
) -> np.ndarray:
    """Which windows hold a run among the sorted fingerprints `known`."""
    found, run = np.zeros(len(windows), bool), min(RUN, trained_length)
    # Nearly every run is new, and a mark for the leading bits of each known one shows that at once.
    shift = np.uint64(64 - min((16 * len(known)).bit_length(), 26))
    is_marked = np.zeros(1 << (64 - int(shift)), bool)
    is_marked[(known >> shift).view(np.int64)] = True

    def look_up(block: WindowBlock) -> np.ndarray:
        events = _event_hashes(block)
        hashes = _run_hashes(events, run, step=1)
        is_known = is_marked[(hashes >> shift).view(np.int64)]
        sought = hashes[is_known]
        is_known[is_known] = known.take(np.searchsorted(known, sought), mode="clip") == sought
        is_found = is_known[:, ::run].all(axis=1)
        owners, starts = np.nonzero(is_known & ~is_found[:, None])
        runs = np.sort(events[owners[:, None], starts[:, None] + np.arange(run)])
        distinct = 1 + np.count_nonzero(np.diff(runs), axis=1)
        is_found[owners[distinct > LEAST_VARIETY * run]] = True
        return block.positions[is_found]

    if run <= windows.length:
        for positions in map_blocks(windows, look_up, compute, "Checking"):
            found[positions] = True
    return found


def _event_hashes(block: WindowBlock) -> np.ndarray:
    # Prices and order ids count from a window's start, so they differ between two cuts of one day.
    events = (2 * block.action + block.side).astype(np.uint64)
    for size in (block.flux, block.bid_size, block.ask_size):
        # float32, so that a copy of the table saved in that type is still recognised.
        events = (events ^ (size + 0.0).astype(np.float32).view(np.uint32)) * _ODD
        events ^= events >> np.uint64(32)
    return events


def _run_hashes(events: np.ndarray, run: int, step: int) -> np.ndarray:
    # A run's hash is Σ event × _ODD ** place. It is a difference of running sums, scaled back.
    length = events.shape[1]
    sums = np.zeros((len(events), length + 1), np.uint64)
    np.cumsum(events * np.cumprod(np.full(length, _ODD)), axis=1, out=sums[:, 1:])
    back = np.cumprod(np.full(length - run + 1, _UNDOING)) * _ODD
    return (sums[:, run::step] - sums[:, : length - run + 1 : step]) * back[::step]

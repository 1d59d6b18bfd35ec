"""Recognising events that a model trained on, whatever file, name or window they come in.

A fingerprint is a hash of a run of 25 events. A model keeps one for each run that its training
windows divide into, and every run of a new window is looked up. So a window is recognised once it
shares 49 events in a row with a training window.
"""

import numpy as np

from tapereader.runtime.compute import Compute
from tapereader.tables.windows import WindowBlock, Windows, map_blocks

RUN = 25
_ODD = np.uint64(0x9E3779B97F4A7C15)
_UNDOING = np.uint64(pow(int(_ODD), -1, 2**64))


def fingerprints(block: WindowBlock) -> np.ndarray:
    """What a model keeps of a block of training windows."""
    run = min(RUN, block.flux.shape[1])
    return _run_hashes(block, run, step=run).ravel()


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
        hashes = _run_hashes(block, run, step=1)
        suspects = np.flatnonzero(is_marked[(hashes >> shift).view(np.int64)])
        sought = hashes.ravel()[suspects]
        matches = suspects[known.take(np.searchsorted(known, sought), mode="clip") == sought]
        return block.positions[matches // hashes.shape[1]]

    for positions in (
        map_blocks(windows, look_up, compute, "Checking") if run <= windows.length else ()
    ):
        found[positions] = True
    return found


def _run_hashes(block: WindowBlock, run: int, step: int) -> np.ndarray:
    # Prices and order ids count from a window's start, so they differ between two cuts of one day.
    events = (2 * block.action + block.side).astype(np.uint64)
    for size in (block.flux, block.bid_size, block.ask_size):
        # float32, so that a copy of the table saved in that type is still recognised.
        events = (events ^ (size + 0.0).astype(np.float32).view(np.uint32)) * _ODD
        events ^= events >> np.uint64(32)
    # A run's hash is Σ event × _ODD ** place. It is a difference of running sums, scaled back.
    length = events.shape[1]
    sums = np.zeros((len(events), length + 1), np.uint64)
    np.cumsum(events * np.cumprod(np.full(length, _ODD)), axis=1, out=sums[:, 1:])
    back = np.cumprod(np.full(length - run + 1, _UNDOING)) * _ODD
    return (sums[:, run::step] - sums[:, : length - run + 1 : step]) * back[::step]

"""Recognising events that a model trained on, whatever file, name or window they come in.

A fingerprint is a hash of a run of 25 events. A model keeps one for each run that its training
windows divide into, and every run of a new window is looked up. So a window is recognised once it
shares 49 events in a row with a training window.
"""

import numpy as np

from tapereader.tables.windows import WindowBlock, Windows

RUN = 25
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(block: WindowBlock) -> np.ndarray:
    """What a model keeps of a block of training windows."""
    run = min(RUN, block.flux.shape[1])
    return _run_hashes(block, run, step=run).ravel()


def known_windows(windows: Windows, known: np.ndarray, trained_length: int) -> np.ndarray:
    """Which windows hold a run among the sorted fingerprints `known`."""
    found, run = np.zeros(len(windows), bool), min(RUN, trained_length)
    for block in windows.blocks() if run <= windows.length else ():
        hashes = _run_hashes(block, run, step=1)
        matches = known.take(np.searchsorted(known, hashes), mode="clip") == hashes
        found[block.positions] = matches.any(axis=1)
    return found


def _run_hashes(block: WindowBlock, run: int, step: int) -> np.ndarray:
    # Prices and order ids count from a window's start, so they differ between two cuts of one day.
    events = (2 * block.action + block.side).astype(np.uint64)
    for size in (block.flux, block.bid_size, block.ask_size):
        # float32, so that a copy of the table saved in that type is still recognised.
        events = (events ^ (size + 0.0).astype(np.float32).view(np.uint32)) * _ODD
        events ^= events >> np.uint64(32)
    runs = np.lib.stride_tricks.sliding_window_view(events, run, axis=1)[:, ::step]
    return runs @ np.cumprod(np.full(run, _ODD))

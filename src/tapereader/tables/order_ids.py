"""A window's orders, numbered from 0 as they first appear. Importing this loads Numba."""

import numpy as np

from tapereader.runtime.jit import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it scatters neighbouring ids


@kernel
def number_orders(ids: np.ndarray) -> np.ndarray:
    """Each row of `ids` is one window.

    >>> number_orders(np.array([[70, 12, 70], [12, 12, 5]])).tolist()
    [[0, 1, 0], [0, 0, 1]]
    """
    numbers = np.empty(ids.shape, np.int32)
    mask = (8 << int(np.log2(ids.shape[1]))) - 1
    first_seen = np.empty(mask + 1, np.int32)  # a hash table of positions in the window
    for window in range(len(ids)):
        first_seen[:] = -1
        orders = 0
        for event in range(ids.shape[1]):
            order = ids[window, event]
            slot = np.int64(np.uint64(order) * _GOLDEN >> np.uint64(32)) & mask
            while first_seen[slot] >= 0 and ids[window, first_seen[slot]] != order:
                slot = (slot + 1) & mask
            if first_seen[slot] < 0:
                first_seen[slot], numbers[window, event] = event, orders
                orders += 1
            else:
                numbers[window, event] = numbers[window, first_seen[slot]]
    return numbers

"""The `obs_id` at which each file of a folder starts, so that no two windows share one.

Files are written side by side and on different nights, so each has a range of its own. Each day's
range is cut into blocks: the first are for the whole day's file, and the rest for LOBSTER's stocks.
Every id is below 2**53, so it survives being read as a float.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from zlib import crc32

from tapereader.errors import InputError

BLOCK = 10**7  # windows
BLOCKS_IN_A_DAY = 10_000
WHOLE_DAY_BLOCKS = 100
_STOCK_BLOCKS = BLOCKS_IN_A_DAY - WHOLE_DAY_BLOCKS


def first_ids(names: Sequence[str], known: Mapping[str, int]) -> dict[str, int]:
    """For files named by a day, or by a day and a stock. `known` are those already written.

    >>> first_ids(["2024-03-05", "2024-03-05_AAA"], {})
    {'2024-03-05': 1978700000000000, '2024-03-05_AAA': 1978762030000000}
    """
    found, taken = dict(known), set(known.values())
    for name in names:
        if name not in found:
            found[name] = _free_block(name, taken)
            taken.add(found[name])
    return {name: found[name] for name in names}


def check_room(name: str, windows: int) -> None:
    """Refuse a file whose ids would run into another's."""
    room = BLOCK if "_" in name else BLOCK * WHOLE_DAY_BLOCKS
    if windows > room:
        raise InputError(f"{name} has over {room:,} windows. Give a longer --length, or --per-day.")


def _free_block(name: str, taken: set[int]) -> int:
    day, _, stock = name.partition("_")
    first_block = (date.fromisoformat(day) - date(1970, 1, 1)).days * BLOCKS_IN_A_DAY
    if not stock:
        return first_block * BLOCK
    # The ticker chooses, so that a stock's ids seldom depend on which others are converted.
    chosen = crc32(stock.encode())
    for step in range(_STOCK_BLOCKS):
        first = (first_block + WHOLE_DAY_BLOCKS + (chosen + step) % _STOCK_BLOCKS) * BLOCK
        if first not in taken:
            return first
    raise InputError(f"{day} has LOBSTER files of over {_STOCK_BLOCKS:,} stocks. Use two folders.")

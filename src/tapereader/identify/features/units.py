"""A market's venues, tick sizes and lot size, worked out from its windows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.identify.features.tokens import MOST_TICKS, MOST_VENUES, QUEUES
from tapereader.io.stored_values import require
from tapereader.tables.windows import Windows

# Powers of ten that a lot may be, largest first.
LOTS = 10.0 ** np.arange(6, -9, -1)
# One size in ten is a multiple of ten by chance.
ROUND_SHARE = 0.25
SIZES_PER_BLOCK = 5000


@dataclass(frozen=True)
class Units:
    """`ticks` ascend: there are several where stocks have different ones.

    `usual_tick` is the one that most stocks have.

    `queue_tokens` undo the shift of the market's queues that a model found when it adapted.
    """

    venues: list[int]
    ticks: list[float]
    usual_tick: float
    lot: float
    queue_tokens: list[int] | None = None

    def __post_init__(self) -> None:
        # These become tokens, which kernels trust to lie inside the table of embeddings.
        require(0 < len(self.venues) <= MOST_VENUES, "there are no venues, or too many")
        require(0 < len(self.ticks) <= MOST_TICKS, "there are no ticks, or too many")
        require(
            min(*self.ticks, self.usual_tick, self.lot) > 1e-100,
            "a tick or the lot is not above zero",
        )
        if self.queue_tokens is not None:
            is_inside = all(0 <= token < QUEUES for token in self.queue_tokens)
            require(is_inside and len(self.queue_tokens) == QUEUES, "the shift of queues is absurd")

    def venue_codes(self, venues: np.ndarray) -> np.ndarray:
        """Each venue's place in `venues`; one past the end for a venue that is not there."""
        known = np.array(self.venues)
        places = np.searchsorted(known, venues).clip(max=len(known) - 1)
        return np.where(known[places] == venues, places, len(known)).astype(np.uint8)


def find_units(windows: Windows, stocks: np.ndarray) -> Units:
    """The units of windows whose stocks are numbered by `stocks`."""
    steps, venues, round_shares = np.empty(len(windows)), [], np.zeros(len(LOTS))
    for block in windows.blocks():
        prices = np.hstack([block.price, block.bid, block.ask])
        steps[block.positions] = smallest_steps(prices, block.ask - block.bid)
        venues.append(pl.Series("venue", block.venue.ravel()).value_counts())
        round_shares += _round_shares(block.flux) * len(block.positions) / len(windows)
    counts = pl.concat(venues).group_by("venue").sum().sort("count", "venue", descending=True)
    lots = LOTS[round_shares >= ROUND_SHARE]
    ticks = _ticks(steps, stocks)
    return Units(
        venues=sorted(counts["venue"][:MOST_VENUES]),
        ticks=sorted(ticks),
        usual_tick=ticks[0],
        lot=float(lots[0]) if len(lots) else 1.0,
    )


def smallest_steps(prices: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The least distance between two of each window's prices; infinite where all are one."""
    steps = np.diff(np.sort(prices))
    # Differences of decimal prices carry rounding errors far below any tick.
    typical = np.abs(spreads).max(axis=1, keepdims=True)
    return steps.min(axis=1, where=steps > 1e-5 * typical + 1e-12, initial=np.inf)


def _ticks(steps: np.ndarray, stocks: np.ndarray) -> list[float]:
    """The stocks' ticks, commonest first. A stock's is its windows' median smallest step."""
    usual = (
        pl.DataFrame({"step": steps, "stock": stocks})
        .filter(pl.col("step").is_finite())
        .group_by("stock")
        .agg(pl.col("step").quantile(0.5, "lower").round_sig_figs(6))["step"]
    )
    ticks: list[float] = []
    for step, _ in usual.value_counts().sort("count", "step", descending=[True, False]).rows():
        if all(abs(step / tick - 1) > 0.05 for tick in ticks):
            ticks.append(step)
    return ticks[:MOST_TICKS] or [1.0]


def _round_shares(flux: np.ndarray) -> np.ndarray:
    """The share of sizes that are a whole number of each of `LOTS`."""
    lots = np.abs(flux.ravel()[:: 1 + flux.size // SIZES_PER_BLOCK, None]) / LOTS
    return ((lots > 0.5) & (np.abs(lots - np.rint(lots)) < 1e-6)).mean(axis=0)

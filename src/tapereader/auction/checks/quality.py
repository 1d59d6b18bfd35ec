"""The one check of doubtful data, for batch, live and updates: each stock's row gets a quality.

A row's quality depends only on its instant and on the earlier ones of its day.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tapereader.auction.checks.memory import DayMemory
from tapereader.auction.checks.profile import MARKET_LEVELS, Levels, Profile, is_all_empty
from tapereader.tables import SnapshotBlock
from tapereader.tables.instants import REASON
from tapereader.tables.meaning import in_most
from tapereader.tables.quality import Quality
from tapereader.tables.snapshot_layout import MARKET
from tapereader.tables.units import LARGEST_MOVE, is_far

# Ratios to the usual size. A whole market is seldom further than the first, though it reaches half
# of the second. One stock often goes further still, so it must also pass its record by the first.
_FAR_FOR_A_MARKET, _FAR = np.log([4, 10])
# A reference price is empty only while nothing is matched, and near and far prices often are.
_IS_NEEDED = ~np.isin(MARKET, ["reference_price", "near_price", "far_price"])
# An old reference price says less of the close than fresh quotes do.
_CARRIED = [name for name in (*MARKET, "opening_wap") if name != "reference_price"]

Finding = tuple[np.ndarray, str]  # some rows, and what is odd about the first of them


@dataclass(frozen=True)
class Verdict:
    """Each row's `quality`, and the `reasons`, by row, of those that are invalid.

    `warning` says what is odd about the first unusual row.
    """

    quality: np.ndarray
    reasons: dict[int, str]
    warning: str | None

    @property
    def is_carried(self) -> np.ndarray:
        """Whether each row's forecast rests on its stock's last known values."""
        return (self.quality == Quality.MISSING) | (self.quality == Quality.STALE)


def judge(
    block: SnapshotBlock, profile: Profile | None, memory: DayMemory, checks: str = "refuse"
) -> Verdict:
    """`memory` has the day's earlier instants, and takes these rows."""
    memory.move_to(block)
    unusual, invalid = list(_odd_prices(block)), []
    if profile:
        levels = profile.levels(block, memory)
        other_unit = list(_in_another_unit(block, levels, memory))
        if checks == "warn":
            unusual = [*other_unit, *unusual]
        else:
            invalid = other_unit
        unusual += [*_far_from_training(block, levels, profile.names), *_dead(block, profile)]
    reasons = {row: why for rows, why in invalid for row in np.flatnonzero(rows).tolist()}
    if block.has(REASON):
        reasons |= {row: why for row, why in enumerate(block.cells[REASON]) if why}

    quality = np.zeros(len(block), np.int8)
    for rows, _ in unusual:
        quality[rows] = Quality.UNUSUAL
    quality[_lacks_a_value(block)] = Quality.MISSING
    quality[block.stale] = Quality.STALE
    quality[block.halted] = Quality.HALTED
    quality[list(reasons)] = Quality.INVALID
    warning = None
    for rows, why in reversed(unusual):
        if (quality[rows] == Quality.UNUSUAL).any():
            warning = f"{block.where(int(rows.argmax()))}: {why}"
    return Verdict(quality, reasons, warning)


def last_known(
    block: SnapshotBlock, features: np.ndarray, is_carried: np.ndarray, memory: DayMemory
) -> tuple[SnapshotBlock, np.ndarray]:
    """The rows and their features, with the gaps in carried rows filled from the same day.

    A carried row's `second` becomes that of its matched size, which grows through the auction.
    Other rows stay as they are, so a gap changes no sound forecast.
    """
    matched = block.numbers("matched_size")
    values = [block.numbers(name) for name in _CARRIED]
    values.append(np.where(np.isnan(matched) | block.stale, np.nan, block.second))
    *last_values, last_second = memory.follow("values", np.array(values))
    last_features = memory.follow("features", features)
    if not is_carried.any():
        return block, features
    filled = {
        name: np.where(is_carried, last, block.numbers(name))
        for name, last in zip(_CARRIED, last_values, strict=True)
        if block.has(name)
    }
    second = np.where(is_carried & (last_second >= 0), last_second, block.second)
    known = replace(block.with_numbers(filled), second=second.astype(np.int32))
    return known, np.where(is_carried, last_features, features)


def _lacks_a_value(block: SnapshotBlock) -> np.ndarray:
    is_matched = block.numbers("matched_size") > 0
    lacks_reference = is_matched & np.isnan(block.numbers("reference_price"))
    return lacks_reference | np.isnan(block.market[_IS_NEEDED]).any(axis=0)


def _odd_prices(block: SnapshotBlock) -> Iterator[Finding]:
    wap = block.numbers("wap")
    has_leapt = is_far(wap, LARGEST_MOVE)
    if has_leapt.any():
        yield has_leapt, f"wap is {wap[has_leapt][0]:.3g} times what it was at second 0."
    is_crossed = block.numbers("bid_price") > block.numbers("ask_price")
    if is_crossed.any():
        yield is_crossed, "bid_price is above ask_price."


def _in_another_unit(block: SnapshotBlock, levels: Levels, memory: DayMemory) -> Iterator[Finding]:
    """A market never moves quotes and the auction far in one direction together. A unit does."""
    counts = levels.is_known & ~np.isnan(levels.together)
    ratio = np.full(len(block), np.nan)
    for sign in (1, -1):
        if not (sign * levels.together > _FAR).any():
            continue
        sizes = sign * levels.sizes
        tests = (*(sizes > _FAR), levels.together_past_training > 0)
        is_other = np.all([in_most(block, is_so, counts) for is_so in tests], axis=0)
        if is_other.any():
            ratio[is_other] = np.median(levels.sizes[:, is_other & counts])
    # It holds for the rest of the day, and for stocks that join.
    [ratio] = memory.follow("unit", ratio[None])
    ratio = np.fmax.reduceat(ratio, block.instant_edges[:-1])[block.instant]
    rows = ~np.isnan(ratio)
    if rows.any():
        reason = (
            f"bid_size, ask_size and matched_size are all about {_times(ratio[rows][0])} what the "
            "model trained on, so they must be in another unit. Give dollars, or --sizes shares."
        )
        yield rows, reason


def _far_from_training(
    block: SnapshotBlock, levels: Levels, names: tuple[str, ...]
) -> Iterator[Finding]:
    is_far_alone = (abs(levels.inputs) > _FAR) & (levels.inputs_past_training > _FAR_FOR_A_MARKET)
    # One stock's auction may simply have few orders so far.
    matched = names.index("matched_size")
    is_far_alone[matched] &= levels.inputs[matched] > 0
    market = levels.inputs[: len(MARKET_LEVELS)].clip(-2 * _FAR, 2 * _FAR)
    is_counted = ~np.isnan(market)
    sums, counts = np.add.reduceat(
        [np.where(is_counted, market, 0), is_counted], block.instant_edges[:-1], axis=2
    )
    is_far_together = np.abs(sums) > _FAR_FOR_A_MARKET * counts
    if not (is_far_alone.any() or is_far_together.any()):
        return
    for line, name in enumerate(names):
        level, rows = levels.inputs[line], is_far_alone[line].copy()
        # A user's column, such as the market's return, may well be tiny for every stock at once.
        if line < len(MARKET_LEVELS):
            agrees = level * sums[line, block.instant] > 0
            rows |= in_most(block, agrees, is_counted[line]) & is_far_together[line, block.instant]
        if rows.any():
            first = rows.argmax()
            of_market = level[block.instant == block.instant[first]]
            ratio = _times(level[first] if is_far_alone[line, first] else np.nanmedian(of_market))
            yield rows, f"{name} is {ratio} what the model trained on."


def _dead(block: SnapshotBlock, profile: Profile) -> Iterator[Finding]:
    for name, seconds in profile.empty_at.items():
        if np.isnan(block.numbers(name)).any():
            rows = in_most(block, is_all_empty(block, name), ~block.halted)
            rows &= ~np.isin(block.second, seconds)
            if rows.any():
                yield rows, f"{name} is empty for every stock, as it never was in training."


def _times(logarithm: float) -> str:
    ratio = float(np.exp(abs(logarithm)))
    return f"{ratio:,.0f} times" if logarithm >= 0 else f"1/{ratio:,.0f} of"

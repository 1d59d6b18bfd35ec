"""Finding a user's column that is a near-exact copy of an outcome, or of a later row."""

from collections.abc import Iterator

import numpy as np

from tapereader.auction.checks.profile import sampled
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.task import Task
from tapereader.errors import CHECKS, refuse_or_warn, require_choice
from tapereader.market.prices import mid_prices, returns
from tapereader.market.target import HORIZON
from tapereader.tables import SnapshotBlock
from tapereader.tables.snapshot_layout import MARKET

_SAMPLED_ROWS, _FEWEST_ROWS = 8_000, 100
# A copy leaves less than this share of what was unknown about the original unexplained. That is
# a correlation of 0.995, which no honest forecast of a market comes near.
_COPY_WITHIN = 0.1
_LONG_LEADS = (90, 120, 180, 240, 300)


def refuse_copies(data: TrainingData, checks: str = "refuse") -> None:
    require_choice("checks", checks, CHECKS)
    task = data.task
    if not task.space.own.inputs:
        return
    block = sampled(data.table, rows=_SAMPLED_ROWS)
    own = task.space.own.values(block, data.made_for(block))
    standard = np.array([_standardised(values) for values in own.values()])
    copies: dict[str, str] = {}
    for what, future, present in _unknowns(task, block):
        # A loose correlation first, as the exact test would be slow for hundreds of columns.
        for name in np.array(list(own))[np.abs(standard @ _standardised(future)) > 0.5]:
            if name not in copies and _is_copy(own[name], future, present):
                copies[name] = what
    for name, what in copies.items():
        refuse_or_warn(
            f"the column {name} is a near-exact copy of {what}, which is unknown at its instant. "
            "A model that reads it would look far better than it is.",
            checks,
        )


def _unknowns(task: Task, block: SnapshotBlock) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each value that a row cannot know, and the best stand-in for it that the row does know."""
    zeros, step = np.zeros(len(block)), task.space.spec.step
    wap, target = block.numbers("wap"), block.numbers("target")
    yield "the target", target, np.full(len(block), _median(target))
    yield "the target", task.outcomes(block), task.target.baseline(block)
    yield "cross_price", block.numbers("cross_price"), wap
    yield "cross_size", block.numbers("cross_size"), block.numbers("matched_size")
    columns = {name: block.numbers(name) for name in MARKET} | {"the mid": mid_prices(block)}
    for lead in sorted({step, *range(10, HORIZON + 1, 10), *_LONG_LEADS}):
        yield f"the target of {lead} s later", block.later(target, lead), zeros
        if lead < HORIZON:
            yield f"the unfinished target of {lead} s before", block.later(target, -lead), zeros
        for name, values in columns.items():
            yield f"{name} {lead} s later", block.later(values, lead), values
        for name in ("wap", "the mid"):
            yield (
                f"the return of {name} over the next {lead} s",
                returns(block, columns[name], lead),
                zeros,
            )
    stock_day = np.unique((block.day.astype(np.int64) << 32) + block.stock, return_inverse=True)[1]
    last_row = np.zeros(stock_day.max() + 1, np.int64)
    np.maximum.at(last_row, stock_day, np.arange(len(block)))
    for name, values in columns.items():
        yield f"{name} on the day's last row", values[last_row[stock_day]], values


def _is_copy(column: np.ndarray, future: np.ndarray, present: np.ndarray) -> bool:
    """Whether a line through `column` gives `future` far better than `present` does."""
    is_telling = ~np.isnan(column) & (np.abs(future - present) > 0)
    if is_telling.sum() < _FEWEST_ROWS:
        return False
    x, y = column[is_telling], future[is_telling]
    half = len(x) // 2
    run, rise = x[half : 2 * half] - x[:half], y[half : 2 * half] - y[:half]
    rest = future - _median(rise[run != 0] / run[run != 0]) * column
    misses = np.abs(rest - _median(rest[is_telling]))
    # The line must hold where nothing changed too. Where a flag did flip, its own present value
    # gives the next one exactly, and is no copy.
    unexplained = max(_median(misses[is_telling]), _median(misses))
    unknown = min(_median(np.abs(y - _median(y))), _median(np.abs(y - present[is_telling])))
    return unexplained < _COPY_WITHIN * unknown


def _standardised(values: np.ndarray) -> np.ndarray:
    """Of unit length, with gaps at zero and wild values drawn in."""
    gaps = np.nan_to_num(values - _median(values))
    gaps = np.tanh(gaps / (3 * _median(np.abs(gaps[gaps != 0])) or 1))
    return gaps / (np.linalg.norm(gaps) or 1)


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0

"""Which target a table holds, and whether it is the one that a model has learnt."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import ArrayLike

from tapereader.auction.checks.profile import sampled
from tapereader.errors import InputError, suggest
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.frames import FrameKind, to_polars
from tapereader.market.index import Index, IndexLike, read_index
from tapereader.market.named_targets import NAMED
from tapereader.market.stated_target import (
    exact_offset,
    is_raw,
    likeliest_target,
    stated_offset,
    stated_target,
)
from tapereader.market.target import HORIZON, ColumnValue, Move, Target, WapMove
from tapereader.runtime.progress import log
from tapereader.tables import Data, SnapshotBlock, Snapshots, read_snapshots

_DAYS_SAMPLED = 40  # enough to see an offset of a few basis points
_SAME_UNIT_WITHIN = 0.3


def labelled(
    data: Data | Snapshots, y: ArrayLike | None, target: str, columns: Collection[str] | None = None
) -> Snapshots:
    """The table, with `y` as its column `target` if that is given. See `read_snapshots`."""
    if y is None:
        return read_snapshots(data, columns)
    if target not in ("wap", "target"):
        raise InputError(f'target "{target}" is read from the table, so give no y with it.')
    frame = (
        read_snapshots(data, columns).to_frame()
        if isinstance(data, Snapshots) or as_paths(data)
        else data
    )
    rows, y = to_polars(frame), _aligned(y, FrameKind.of(frame).index)
    values = np.asarray(y).ravel()
    if len(values) != len(rows):
        raise InputError(f"there are {len(values)} targets for {len(rows)} rows.")
    if values.dtype == object and hasattr(y, "isna"):
        # Polars does not know pandas's NA.
        values = np.where(np.ravel(y.isna()), np.array(None), values)
    cells = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    if cells.dtype == pl.Boolean:
        cells = cells.cast(pl.Int8)
    return read_snapshots(rows.with_columns(target=cells), columns)


def choose_target(table: Snapshots, index: Index, name: str, horizon: int | None) -> Target:
    """The target of that name, with the scale and baseline of these training days.

    With no index, "wap" and "mid" are raw moves, whereas "target" is always that column.
    """
    kind = WapMove if name == "target" else NAMED.get(name)
    if kind is None and name not in table.columns:
        choices = [*NAMED, *table.columns]
        raise InputError(f'no target "{name}", and no such column. {suggest(name, choices)}')
    if kind is not None and issubclass(kind, Move):
        wants_raw = index.is_none and name != "target"
        target = _move(kind, table, HORIZON if horizon is None else horizon, index, wants_raw)
    elif horizon is not None:
        raise InputError(f'target "{name}" has no horizon. Only wap and mid have one.')
    else:
        target = ColumnValue(column=name) if kind is None else kind()
    _require_columns(target, table)
    return target.fitted(table.blocks, index)


def unweighted(index: IndexLike | None) -> Index:
    """All that `choose_target` needs of an index: whether there is one."""
    is_named = isinstance(index, Index) or (isinstance(index, str) and index.lower() == "none")
    return read_index(index if is_named else None)


def check_targets(learnt: Target, table: Snapshots) -> None:
    """Refuse outcomes that are absent, or of another quantity or unit than those learnt."""
    _require_columns(learnt, table)
    if "target" not in learnt.outcome_columns or "target" not in table.columns:
        return
    sample = sampled(table, _DAYS_SAMPLED)
    found = stated_target(sample)
    if found is None:
        return
    if not math.isclose(learnt.stated or 0, found.stated or 0, rel_tol=_SAME_UNIT_WITHIN):
        raise InputError(
            f"the model learnt from {_described(learnt.stated)}, and the targets of {table.name} "
            f"are {_described(found.stated)}."
        )
    if isinstance(learnt, Move):
        _check_offset(learnt, sample)


def target_labels(target: Target, index: Index | None = None) -> dict[str, pl.Expr]:
    """The columns by which a table of forecasts says what they are of."""
    labels = {"target_name": pl.lit(target.name)}
    if target.horizon not in (None, HORIZON):
        labels["horizon"] = pl.lit(target.horizon)
    if target.horizon is not None and index is not None and index.is_none:
        labels["target_index"] = pl.lit("none")
    return labels


def _aligned(y: Any, index: Any) -> ArrayLike:
    """A pandas Series with the rows' own index in another order is joined, as pandas would."""
    own = FrameKind.of(y).index
    if index is None or own is None or own.equals(index) or not own.is_unique:
        return y
    if len(own) != len(index) or not index.isin(own).all():
        return y
    if np.array_equal(own, np.arange(len(own))):
        raise InputError(
            "y is numbered from 0 and the rows are in another order. Pass y.loc[X.index] to join "
            "them by index, or y.to_numpy() to go by position."
        )
    return y.loc[index]


def _move(
    kind: type[Move], table: Snapshots, horizon: int, index: Index, wants_raw: bool
) -> Target:
    spec = table.spec
    if horizon <= 0 or horizon % spec.step or horizon > max(spec.last_second, HORIZON):
        raise InputError(
            f"the horizon is {horizon} s. For {table.name} it must be a multiple of {spec.step}, "
            f"from {spec.step} to {max(spec.last_second, HORIZON)}."
        )
    if horizon != HORIZON:
        return kind(horizon=horizon, stated=None)
    if "target" not in table.columns:
        log.info("note: %s has no column target, so moves come from its prices.", table.name)
        return kind(stated=None if wants_raw else 1.0)
    sample = sampled(table, _DAYS_SAMPLED)
    found = stated_target(sample) or likeliest_target(sample)
    if not isinstance(found, Move):
        return found if kind is WapMove else kind(stated=None)
    if found.offset and index.whole:
        found = replace(found, offset=exact_offset(sample, found.scale, index))
    elif found.offset:
        found = replace(found, offset=stated_offset(table.blocks(), found.scale))
    if wants_raw and not is_raw(sample, found.scale, found.offset):
        found = replace(found, stated=None)
    return found if kind is WapMove else kind(stated=found.stated, offset=found.offset)


def _check_offset(learnt: Move, sample: SnapshotBlock) -> None:
    """No market moves every stock against its index by more than their moves differ."""
    moves = sample.numbers("target") - learnt.offset
    low, middle, high = np.nanquantile(moves, [0.1, 0.5, 0.9])
    if abs(middle) > high - low and stated_offset([sample], learnt.stated or 1) != learnt.offset:
        raise InputError(
            f"the model learnt from targets around {learnt.offset:g}, and those of {sample.name} "
            f"lie around {middle + learnt.offset:.6g}."
        )


def _require_columns(target: Target, table: Snapshots) -> None:
    for name in target.required_columns:
        if name not in table.columns:
            raise InputError(
                f'{table.name} has no column {name}, which target "{target.name}" needs.'
            )


def _described(stated: float | None) -> str:
    if stated:
        return f"the wap move in {WapMove(scale=stated).unit}"
    return "another quantity than the wap move"

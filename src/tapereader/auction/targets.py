"""Which target a table holds, and whether it is the one that a model has learnt."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.auction.checks.profile import sampled
from tapereader.errors import InputError, suggest
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.frames import FrameKind, to_polars
from tapereader.market.index import Index
from tapereader.market.stated_target import likeliest_target, stated_target
from tapereader.market.target import HORIZON, NAMED, ColumnValue, Move, Target, WapMove
from tapereader.runtime.progress import log
from tapereader.tables import Data, Snapshots, read_snapshots

_DAYS_SAMPLED = 12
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
    if len(values := np.asarray(y).ravel()) != len(rows):
        raise InputError(f"there are {len(values)} targets for {len(rows)} rows.")
    cells = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    return read_snapshots(rows.with_columns(target=cells), columns)


def choose_target(table: Snapshots, index: Index, name: str, horizon: int | None) -> Target:
    """The target of that name, with the scale and baseline of these training days."""
    kind = WapMove if name == "target" else NAMED.get(name)
    if kind is None and name not in table.columns:
        choices = [*NAMED, *table.columns]
        raise InputError(f'no target "{name}", and no such column. {suggest(name, choices)}')
    if kind is not None and issubclass(kind, Move):
        target = _move(kind, table, HORIZON if horizon is None else horizon)
    elif horizon is not None:
        raise InputError(f'target "{name}" has no horizon. Only wap and mid have one.')
    else:
        target = ColumnValue(column=name) if kind is None else kind()
    _require_columns(target, table)
    return target.fitted(table.blocks, index)


def check_targets(learnt: Target, table: Snapshots) -> None:
    """Refuse outcomes that are absent, or of another quantity or unit than those learnt."""
    _require_columns(learnt, table)
    if "target" not in learnt.outcome_columns or "target" not in table.columns:
        return
    if (found := stated_target(sampled(table, _DAYS_SAMPLED))) is None:
        return
    was, now = (it.stated if isinstance(it, Move) else None for it in (learnt, found))
    if (was or now) and not math.isclose(was or 0, now or 0, rel_tol=_SAME_UNIT_WITHIN):
        raise InputError(
            f"the model learnt from {_described(was)}, and the targets of {table.name} are "
            f"{_described(now)}."
        )


def target_labels(target: Target) -> dict[str, pl.Expr]:
    """The columns by which a file of ours says what it forecasts, if not the contest's target."""
    labels = {} if target.name == "wap" else {"target_name": pl.lit(target.name)}
    if isinstance(target, Move) and target.horizon != HORIZON:
        labels["horizon"] = pl.lit(target.horizon)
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


def _move(kind: type[Move], table: Snapshots, horizon: int) -> Target:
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
        return kind()
    found = stated_target(sample := sampled(table, _DAYS_SAMPLED)) or likeliest_target(sample)
    if kind is WapMove:
        return found
    return kind(stated=found.stated if isinstance(found, Move) else None)


def _require_columns(target: Target, table: Snapshots) -> None:
    # A move can also be worked out from prices.
    for name in () if isinstance(target, Move) else target.outcome_columns:
        if name not in table.columns:
            raise InputError(
                f'{table.name} has no column {name}, which target "{target.name}" needs.'
            )


def _described(stated: float | None) -> str:
    if stated:
        return f"the wap move in {WapMove(scale=stated).unit}"
    return "another quantity than the wap move"

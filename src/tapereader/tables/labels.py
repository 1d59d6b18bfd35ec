"""Each window's stock, from a labels file or a list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths, data_name, read_whole
from tapereader.io.tabular.columns import Column, plain_name, typed
from tapereader.io.tabular.frames import FrameKind, to_polars
from tapereader.io.tabular.ids import case_twins, id_text, typed_ids
from tapereader.tables.windows import Windows

_LABEL_NAMES = ("eqt_code_cat", "stock", "label")
_LABELS = {"obs_id": Column("id"), **dict.fromkeys(_LABEL_NAMES, Column("id", required=False))}


def labels_of(windows: Windows, labels: Any) -> pl.Series:
    if _is_indexed_by_window(labels, windows):
        labels = labels.rename_axis("obs_id").reset_index(name="label")
    is_table = hasattr(labels, "columns") or isinstance(labels, dict)
    one_path = len(as_paths(labels)) == 1 and not isinstance(labels, list | tuple)
    if is_table:
        frame = to_polars(labels)
        if frame.width == 1 and plain_name(frame.columns[0]) != "obs_id":
            labels, is_table = frame.to_series(), False
    if not (is_table or one_path):
        given = pl.Series("label", np.asarray(labels).tolist(), strict=False)
        if len(given) != len(windows):
            raise InputError(f"there are {len(given)} labels for {len(windows)} windows.")
        return typed(given, Column("id"), lambda row: f"the labels, row {row}")
    source, table = data_name(labels), read_whole(labels, _LABELS)
    name = next((name for name in _LABEL_NAMES if name in table.columns), None)
    if name is None:
        raise InputError(f"{source} has no column {' or '.join(_LABEL_NAMES)}.")
    wanted, offered = id_text(windows.index["obs_id"]), id_text(table["obs_id"])
    for ids, fault in (
        (offered.filter(offered.is_duplicated()), "{source} has two labels for window {id}."),
        (
            wanted.filter(wanted.is_duplicated()),
            "{data} has two windows {id} for {source} to label.",
        ),
        (
            wanted.filter(~wanted.is_in(offered.implode())),
            "{source} has no label for window {id} of {data}.",
        ),
        (
            offered.filter(~offered.is_in(wanted.implode())),
            "{source} labels window {id}, which {data} lacks.",
        ),
    ):
        if len(ids):
            raise InputError(fault.format(source=source, data=windows.name, id=ids[0]))
    return typed_ids(wanted.replace_strict(offered, id_text(table[name])))


def _is_indexed_by_window(labels: Any, windows: Windows) -> bool:
    """Whether this is a pandas Series whose index is named obs_id, or holds just those ids."""
    if FrameKind.of(labels).library != "pandas" or hasattr(labels, "columns"):
        return False
    if plain_name(str(labels.index.name)) == "obs_id":
        return True
    offered, wanted = labels.index.tolist(), windows.index["obs_id"].to_list()
    is_by_position = offered == list(range(len(offered)))
    return (
        not is_by_position
        and len(offered) == len(set(wanted)) == len(wanted)
        and set(offered) == set(wanted)
    )


def refuse_twin_labels(source: str, labels: Iterable[str]) -> None:
    twins = case_twins(labels)
    if twins:
        raise InputError(
            f'{source}: the stocks "{twins[0]}" and "{twins[1]}" differ only in letter case. Spell '
            "one stock one way, or give two stocks different names."
        )

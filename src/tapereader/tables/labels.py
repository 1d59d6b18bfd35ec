"""Each window's stock, from a labels file or a list."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths, data_name, read_whole
from tapereader.io.tabular.columns import Column, plain_name, typed
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.ids import id_text, typed_ids
from tapereader.tables.windows import Windows

_LABEL_NAMES = ("eqt_code_cat", "stock", "label")
_LABELS = {"obs_id": Column("id"), **dict.fromkeys(_LABEL_NAMES, Column("id", required=False))}


def labels_of(windows: Windows, labels: Any) -> pl.Series:
    is_table = hasattr(labels, "columns") or isinstance(labels, dict)
    one_path = len(as_paths(labels)) == 1 and not isinstance(labels, list | tuple)
    if is_table and "obs_id" not in map(plain_name, (frame := to_polars(labels)).columns):
        labels, is_table = frame[:, 0] if frame.width == 1 else frame, frame.width > 1
    if not (is_table or one_path):
        given = pl.Series("label", np.asarray(labels).tolist(), strict=False)
        if len(given) != len(windows):
            raise InputError(f"there are {len(given)} labels for {len(windows)} windows.")
        return typed(given, Column("id"), lambda row: f"the labels, row {row}")
    source, table = data_name(labels), read_whole(labels, _LABELS)
    if not (name := next((name for name in _LABEL_NAMES if name in table.columns), None)):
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

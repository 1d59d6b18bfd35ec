from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.model_folder import read_model, write_model

SAVED = Path(__file__).parents[1] / "models" / "format-2"


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_a_model_that_adapted_in_format_2_still_undoes_its_shift(tmp_path):
    stored = read_model(SAVED / "identify-default")
    units = stored.metadata["units"] | {"queue_shift": 3}  # one doubling
    write_model(tmp_path / "old", "identify", stored.metadata | {"units": units}, stored.files)
    tr.load(tmp_path / "old").save(tmp_path / "new")
    events = pl.read_parquet(SAVED / "identify.parquet").with_columns(bid_size=257, ask_size=403)
    expected = tr.load(SAVED / "identify-default").predict_proba(events)
    doubled = events.with_columns(pl.col("bid_size", "ask_size") * 2)
    for folder in ("old", "new"):
        assert np.allclose(tr.load(tmp_path / folder).predict_proba(doubled), expected)

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tests.live.driving import live_frame


def test_from_chooses_the_rows_to_answer_and_never_what_is_known(default, later, run, tmp_path):
    default.save(tmp_path / "model")
    later.write_parquet(tmp_path / "rows.parquet")
    for command in (("predict", "--model", tmp_path / "model"), ("features",)):
        frames = []
        for chosen in ((), ("--from", 15)):
            out = ("--out", tmp_path / "out.parquet")
            assert run("auction", *command, tmp_path / "rows.parquet", *out, *chosen).code == 0
            frames.append(pl.read_parquet(tmp_path / "out.parquet"))
        assert frames[1].equals(frames[0].filter(date_id=15))
    last_day = later.filter(date_id=15)
    assert not np.array_equal(default.predict(last_day), default.predict(later)[-len(last_day) :])


def test_quantiles_and_the_probability_are_the_same_live(default, later):
    asked = {"interval": 0.8, "quantiles": [0.9, 0.1, 0.5], "probability": True}
    rows = later.head(36)
    batch, live = default.predict_frame(rows, **asked), live_frame(default.live(**asked), rows)
    assert live.columns == ["forecast", "low", "high", "q10", "q50", "q90", "p_up", "quality"]
    assert live.equals(batch.select(live.columns))
    np.testing.assert_allclose(batch["low", "high"], batch["q10", "q90"], atol=1e-9)


@pytest.mark.parametrize("quantiles", ["10,90", "0.1;0.9", [0], [float("nan")]])
def test_quantiles_that_are_no_shares_are_refused(default, later, quantiles):
    with pytest.raises(tr.InputError, match=r"quantile.*as in 0\.1,0\.5,0\.9"):
        default.predict_frame(later, quantiles=quantiles)

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io import versions

DAY = pl.col("date_id")


@pytest.fixture
def auction(run, default, rows, tmp_path, monkeypatch):
    """Runs a command beside rows.parquet, and a model of its days up to 12."""
    monkeypatch.chdir(tmp_path)
    rows.write_parquet("rows.parquet")
    copy.copy(default).save("model")
    return lambda line: run("auction", *line.split(), "--model", "model")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_day_is_scored_by_the_model_that_had_not_learnt_it(auction, default, later):
    first = json.loads(auction("update rows.parquet --until 13 --json").out)
    auction("update rows.parquet")
    status = json.loads(auction("status --json").out)
    model = copy.copy(default)
    expected = tr.evaluate_auction(later.filter(DAY == 13), model=model)["by_day"]
    expected += tr.evaluate_auction(later, model=model.update(later.filter(DAY == 13)))["by_day"]
    for name in ("day", "rows", "mae", "baseline_mae", "gain", "band_coverage"):
        assert [day[name] for day in status["by_day"]] == pytest.approx(
            [day[name] for day in expected]
        )
    assert (first["new_days"], first["new_scores"]["gain"]) == (
        1,
        pytest.approx(expected[0]["gain"]),
    )
    assert status["mae"] == pytest.approx(np.mean([day["mae"] for day in expected]))
    assert status["gain_low"] < status["gain"] < status["gain_high"]


def test_with_nothing_new_an_update_succeeds_and_changes_nothing(auction):
    before = contents("model")
    outcome = auction("update rows.parquet --until 12")
    assert outcome.code == 0 and "Nothing in rows.parquet is new" in outcome.out
    assert contents("model") == before
    assert auction("update rows.parquet --until 12 --out copy").code == 0
    assert tr.load("copy").version_ == 1


def test_a_refused_update_keeps_no_version_and_no_score(auction, rows):
    rows.drop("wap").write_parquet("rows.parquet")
    before = contents("model")
    assert auction("update rows.parquet").code == 2
    assert contents("model") == before


def test_rolling_back_restores_the_forecasts_and_can_be_undone(auction, default, later):
    auction("update rows.parquet --until 13")
    auction("update rows.parquet --until 14")
    newest = tr.load("model").predict(later)
    assert "is now version 2, whose last day learnt is 13" in auction("rollback").out
    assert json.loads(auction("status --json").out)["scored_days"] == 1
    auction("rollback")
    np.testing.assert_array_equal(tr.load("model").predict(later), default.predict(later))
    assert "is version 1, and keeps 2, 3" in auction("rollback").err
    auction("rollback --to 3")
    np.testing.assert_array_equal(tr.load("model").predict(later), newest)


def test_only_the_latest_versions_of_the_present_model_are_kept(auction, monkeypatch):
    monkeypatch.setattr(versions, "VERSIONS_KEPT", 2)
    for day in (13, 14, 15):
        auction(f"update rows.parquet --until {day}")
    assert json.loads(auction("status --json").out)["kept_versions"] == [2, 3]
    auction("train rows.parquet --until 9 --target mid --set trees=1")
    assert "has since been replaced" in auction("rollback --to 3").err
    auction("update rows.parquet --until 10")
    assert json.loads(auction("status --json").out)["kept_versions"] == [1]


def test_versions_are_kept_in_object_storage_too(run, auction, default, s3):
    copy.copy(default).save(f"{s3}/model")
    for line in ("update rows.parquet", "rollback"):
        assert run("auction", *line.split(), "--model", f"{s3}/model").code == 0
    assert tr.load(f"{s3}/model").version_ == 1
    assert versions.kept_versions(f"{s3}/model") == [2]


def test_a_model_of_the_first_release_starts_to_keep_scores(auction):
    released = Path(__file__).parents[2] / "models" / "format-1"
    shutil.rmtree("model")
    shutil.copytree(released / "auction-default", "model")
    shutil.copy(released / "auction.parquet", "rows.parquet")
    assert "has no scores yet" in auction("status").out
    assert auction("update rows.parquet").code == 0
    status = json.loads(auction("status --json").out)
    assert status["scored_days"] > 0 and status["drift"] == []
    assert auction("rollback").code == 0


def test_status_shows_how_far_each_input_has_moved(default, later):
    tripled = later.with_columns(pl.col("matched_size") * 3)
    plain, status = (copy.copy(default).update(days).status() for days in (later, tripled))
    moved = status.tables["drift"]["times_usual"] / plain.tables["drift"]["times_usual"]
    drift = dict(zip(status.tables["drift"]["input"], moved, strict=True))
    assert (drift["matched_size"], drift["bid_size"]) == pytest.approx((3, 1))
    assert [note.split()[2] for note in status.notes if "usual size" in note] == ["matched_size"]


def test_a_reversed_signal_raises_the_alarm_and_exit_status_3(auction):
    usual, reversed_ = (
        tr.simulate_auction(12, 28, seed=3, signal=signal).drop("source") for signal in (3, -3)
    )
    days = [usual.filter(DAY.is_between(13, 20)), reversed_.filter(DAY >= 21)]
    pl.concat(days).write_parquet("rows.parquet")
    auction("update rows.parquet --until 20")
    sound = auction("status")
    assert sound.code == 0 and "shows no decay" in sound.out
    assert json.loads(auction("update rows.parquet --json").out)["decayed"]
    decayed = auction("status --report status.html")
    assert decayed.code == 3 and "HAS DECAYED" in decayed.out
    assert "HAS DECAYED" in Path("status.html").read_text(encoding="utf-8")


def test_a_stored_close_price_model_keeps_its_scores_against_the_mid(tmp_path):
    released = Path(__file__).parents[2] / "models" / "format-2"
    before = tr.model_status(released / "auction-close_price")
    assert (before["baseline"], before["scored_days"]) == ("the mid", 1)
    model = tr.load(released / "auction-close_price").update(released / "auction.parquet")
    model.save(tmp_path / "model")
    after = tr.model_status(tmp_path / "model")
    assert (after["scored_days"], after["by_day"][0]) == (2, before["by_day"][0])
    assert after["baseline"] == model.model_.task.target.baseline_name

import copy
import json

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.auction import updating
from tapereader.live.json_lines import replay
from tests.live.driving import KEY, assert_as_batch, instants, served, through


@pytest.fixture(scope="module")
def days(later):
    first, second, _ = later.partition_by("date_id")
    return first, second.head(60)


@pytest.fixture(scope="module")
def updated(models, days):
    return copy.copy(models["default"]).update(days[0])


def test_a_refit_learns_each_instant_of_a_frame_that_is_refilled(default, days, updated):
    session, parts = default.live(refit_every=1), instants(days[0].drop("row_id"))
    buffers = {cells.name: cells.to_numpy().astype(float) for cells in parts[0]}
    for part in parts:
        for name, buffer in buffers.items():
            buffer[:] = part[name].to_numpy()
        session.update(buffers)
    targets = {cells.name: cells.to_numpy().copy() for cells in days[0][[*KEY, "target"]]}
    session.reveal(targets)
    targets["target"][:] = 0
    session.wait()
    assert_as_batch(through(session, days[1]), updated, days[1])


@pytest.mark.parametrize("by", ["stock_id", "seconds_in_bucket"])
def test_targets_in_pieces_are_gathered_and_counted(default, days, updated, tmp_path, by):
    pieces = days[0].select(*KEY, "target").partition_by(by)
    lines = [json.dumps({"targets": piece.to_dicts()}) for piece in pieces]
    lines = [*replay(days[0], reveal=False), *lines]
    # The restart comes after a refit on most of the pieces has been saved.
    parts = lines[:-2], lines[-2:]
    answers = [it for part in parts for it in served(default.live(1, tmp_path), part)]
    assert [it["matched"] for it in answers[55:]] == [len(piece) for piece in pieces]
    with default.live(1, tmp_path) as session:
        assert_as_batch(through(session, days[1]), updated, days[1])
        assert session.version == 2


def test_a_few_targets_wait_for_the_rest_while_the_next_day_runs(default, days, updated, later):
    session, targets = default.live(refit_every=1), days[0].select(*KEY, "target")
    through(session, days[0])
    session.reveal(targets.head(12))
    session.wait()
    assert_as_batch(through(session, days[1]), default, pl.concat(days))
    session.reveal(targets[12:])
    session.wait()
    third = later.filter(date_id=15).head(24)
    assert_as_batch(through(session, third), updated, pl.concat([days[1], third]))


def test_targets_that_cannot_be_used_are_counted_or_warned_of(default, days):
    session, targets = default.live(refit_every=1), days[0].select(*KEY, "target")
    through(session, days[0])
    assert session.reveal(targets.with_columns(date_id=3)) == 0
    with pytest.warns(tr.DataWarning, match="none of the outcomes for day 13"):
        assert session.reveal(targets.with_columns(pl.col("stock_id") + 100)) == 0
    with pytest.raises(tr.InputError, match="no column target or cross_price"):
        session.reveal(targets.drop("target"))
    assert session.reveal(targets[:600]) == 600
    session.wait()
    through(session, days[1])
    with pytest.warns(tr.DataWarning, match="more outcomes of day 13 came after"):
        session.reveal(targets[600:])


def test_a_refused_refit_leaves_the_model_until_the_targets_are_mended(
    default, days, updated, tmp_path, recwarn
):
    targets = days[0].select(*KEY, "target")
    with default.live(1, tmp_path) as session:
        through(session, days[0])
        session.reveal(targets.with_columns(pl.col("target") * 100))
    assert "stays as it was, at version 1" in str(recwarn.pop(tr.DataWarning).message)
    assert not list(tmp_path.glob("model_*"))
    with default.live(1, tmp_path) as session:
        session.wait()
        assert not recwarn.list
        session.reveal(targets)
        session.wait()
        assert_as_batch(through(session, days[1]), updated, days[1])


def test_days_that_await_a_refit_outlive_their_messages(default, days, tmp_path, monkeypatch):
    learnt = []
    monkeypatch.setattr(updating, "update", lambda model, table, _: learnt.append(table) or model)
    short = pl.concat(days[0].head(36).with_columns(date_id=day) for day in range(20, 29))
    for day in short.partition_by("date_id"):
        served(default.live(9, tmp_path), replay(day))
    assert len(list(tmp_path.glob("day_*"))) == 6
    assert learnt[0].to_frame()["target"].equals(short["target"])
    np.testing.assert_array_equal(learnt[0].to_frame()["wap"], short["wap"])

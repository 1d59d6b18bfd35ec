import copy
import io
import json

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.live.json_lines import replay
from tests.live.driving import instants, served, through

QUICK = {"trees": 8, "learning_rate": 0.3}


@pytest.fixture(scope="module")
def table(rows):
    own = pl.col("cross_size").log() + pl.col("stock_id")
    return rows.filter(pl.col("stock_id") < 6).with_columns(own=own, opening_wap=50.0, hint="wap")


@pytest.fixture(scope="module")
def desk(table):
    past = table.filter(pl.col("date_id").is_between(7, 12))
    names = {"mid": {"horizon": 30}, "close_price": {}, "close_size": {}, "own": {}}
    return {
        name: tr.AuctionForecaster(settings=QUICK, target=name, **more).fit(past)
        for name, more in names.items()
    }


@pytest.fixture(scope="module")
def days(table):
    return table.filter(pl.col("date_id") > 12).partition_by("date_id")


def test_each_model_answers_as_in_batch_with_its_own_refits_and_state(desk, days, tmp_path):
    lines, answers = list(replay(pl.concat([days[0], days[1].head(60)]))), []
    for part in (lines[:30], lines[30:56], lines[56:]):
        answers += served(tr.LiveSession(desk, refit_every=1, state=tmp_path), part)
    assert answers.pop(55)["own"] == {
        "revealed": True,
        "model_version": 1,
        "matched": 330,
        "unmatched": 0,
    }
    for name, model in desk.items():
        updated = copy.copy(model).update(days[0])
        batch = pl.concat([model.predict_frame(days[0]), updated.predict_frame(days[1].head(60))])
        live = pl.DataFrame([row for it in answers[:-1] for row in it[name]["forecasts"]])
        for column in ["forecast", "price"] if name == "close_price" else ["forecast"]:
            assert live[column].to_list() == batch[column].to_list(), name
        assert answers[-1][name]["model_version"] == 2
    with pytest.raises(tr.InputError, match="holds the state of several models"):
        desk["mid"].live(state=tmp_path)


def test_forecasts_have_a_column_for_each_model(desk, days):
    session, rows = tr.LiveSession(desk), days[0].head(6).reverse()
    batch = np.column_stack([model.predict(rows) for model in desk.values()])
    np.testing.assert_array_equal(session.update(rows), batch)
    sizes = desk["close_size"].predict_interval(rows, 0.5)
    np.testing.assert_array_equal(session["close_size"].interval(0.5), sizes)
    with pytest.raises(tr.InputError, match=r'Name one: session\["mid"\]'):
        session.interval()


def test_the_cross_may_come_as_one_row_for_each_stock(desk, days):
    session, model = desk["close_size"].live(refit_every=1), desk["close_size"]
    through(session, days[0])
    crosses = days[0].select("stock_id", "date_id", "cross_price", "cross_size").unique()
    assert session.reveal(crosses) == 6
    session.wait()
    updated = copy.copy(model).update(days[0])
    np.testing.assert_array_equal(through(session, days[1][:12]), updated.predict(days[1][:12]))


def test_an_instant_that_one_model_refuses_reaches_none(desk, table, days):
    hinted = tr.AuctionForecaster(settings=QUICK, columns=["hint"])
    models = {"mid": desk["mid"], "hinted": hinted.fit(table.filter(pl.col("date_id") < 4))}
    session, parts = tr.LiveSession(models), instants(days[0])[:9]
    live = [session.update(part) for part in parts[:4]]
    with pytest.raises(tr.InputError, match="hint"):
        session.update(parts[4].drop("hint").with_columns(pl.col("bid_price", "ask_price") + 0.01))
    live += [session.update(part) for part in parts[4:]]
    np.testing.assert_array_equal(np.concatenate(live)[:, 0], desk["mid"].predict(pl.concat(parts)))


def test_the_command_names_each_answer_by_its_folder(desk, days, run, tmp_path, monkeypatch):
    options = []
    for name in ("mid", "close_size"):
        desk[name].save(tmp_path / name)
        options += ["--model", tmp_path / name]
    line = next(replay(days[0])).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(line)))
    answer = json.loads(run("auction", "live", *options).out)
    assert answer == {name: served(desk[name].live(), [line.decode()])[0] for name in answer}
    assert list(answer) == ["mid", "close_size"]

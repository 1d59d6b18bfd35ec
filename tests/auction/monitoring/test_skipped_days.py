"""No day stops a nightly job: it learns what it can, and names each other day once."""

import copy
import datetime as dt
import json
import warnings
from pathlib import Path

import polars as pl
import pytest

import tapereader as tr
from benchmarks.real import real_table
from tapereader.auction.new_days import sort_days

DAY = pl.col("date_id")
TINY = {"trees": 5, "row_networks": 0, "tree_models": 1}
SIZES = pl.col("bid_size", "ask_size", "matched_size", "imbalance_size", "cross_size")
# Monday the 15th is a holiday.
DATES = [dt.date(2024, 1, day) for day in (2, 3, 4, 5, 8, 9, 10, 11, 12, 16, 17)]
NINTH, TENTH, ELEVENTH = 5, 6, 7


def dated(**unusual):
    rows = tr.simulate_auction(6, len(DATES), **unusual).drop("source", "row_id")
    return rows.with_columns(DAY.replace_strict(dict(enumerate(DATES))))


@pytest.fixture(scope="module")
def days():
    return dated().partition_by("date_id")


@pytest.fixture(scope="module")
def trained(days):
    return {
        target: tr.AuctionForecaster(settings=TINY, target=target).fit(days[:NINTH])
        for target in ("wap", "close_price", "close_size")
    }


@pytest.fixture
def desk(run, trained, days, tmp_path, monkeypatch):
    """Runs a command beside those models, and a folder of the days up to the 10th."""
    monkeypatch.chdir(tmp_path)
    for target, model in trained.items():
        copy.copy(model).save(target)
    Path("days").mkdir()
    for day in days[:ELEVENTH]:
        deliver(day)
    return lambda line: run("auction", *line.split())


def deliver(day):
    day.write_parquet(f"days/{day['date_id'][0]}.parquet")


def listed(model):
    return {str(entry["day"] or entry["file"]): entry["cause"] for entry in model["skipped"]}


SPOILT = {
    "no crosses": ("close_size", pl.col("cross_size") * None, "no row has a known cross_size"),
    "thousands": ("wap", SIZES / 1000, "another unit"),
    "cents": ("close_size", SIZES * 100, "another unit"),
    "shares": ("close_price", SIZES / pl.col("opening_wap"), "another unit"),
    "crosses in thousands": ("close_size", pl.col("cross_size") / 1000, "another unit"),
    "targets in percent": ("wap", pl.col("target") / 100, "the model learnt from"),
    "negative": ("wap", -pl.col("bid_size"), "2024-01-09.parquet, row 1: bid_size"),
    "simulated": ("wap", pl.lit("simulated").alias("source"), "is simulated"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_day_is_named_once_then_listed_and_learnt_when_mended(desk, days, fault):
    model, spoil, cause = SPOILT[fault]
    deliver(days[NINTH].with_columns(spoil))
    first = desk(f"update days --model {model}")
    assert first.code == 4 and "2024-01-09" in first.err and cause in first.err
    deliver(days[ELEVENTH])
    second = desk(f"update days --model {model}")
    assert second.code == 0 and "2024-01-09" not in second.err
    status = tr.model_status(model)
    assert [day["day"] for day in status["by_day"]] == DATES[TENTH : ELEVENTH + 1]
    assert list(listed(status)) == ["2024-01-09"] and cause in listed(status)["2024-01-09"]
    assert "2024-01-09" in desk(f"status --model {model}").out and not status["simulated"]
    deliver(days[NINTH])
    assert desk(f"update days --model {model}").code == 0
    assert (tr.model_status(model)["scored_days"], tr.model_status(model)["skipped"]) == (3, [])


def test_a_night_with_only_a_bad_day_changes_no_version(desk):
    Path("days/2024-01-09.parquet").write_bytes(b"PAR1 cut short")
    night = "update days/2024-01-09.parquet --model wap --json"
    first, second = desk(night), desk(night)
    assert (first.code, second.code) == (4, 0)
    assert list(listed(json.loads(first.out))) == ["2024-01-09"]
    assert desk("update days/2024-01-10.parquet --model wap").code == 0
    assert "parquet" in listed(tr.model_status("wap"))["2024-01-09"]
    assert tr.load("wap").status()["kept_versions"] == [1]


def test_a_file_of_no_known_day_is_listed_until_it_is_gone(desk):
    Path("days/stray.parquet").write_bytes(b"")
    assert [desk("update days --model wap").code for _ in range(2)] == [4, 0]
    assert list(listed(tr.model_status("wap"))) == ["days/stray.parquet"]
    Path("days/stray.parquet").unlink()
    desk("update days --model wap")
    assert tr.model_status("wap")["skipped"] == []


def test_python_warns_once_of_absent_trading_days_but_of_no_weekend_or_holiday(trained, days):
    model = copy.copy(trained["wap"])
    with pytest.warns(tr.DataWarning, match="day 2024-01-10, day 2024-01-11: it is a trading day"):
        model.update([days[NINTH], *days[ELEVENTH + 1 : -1]])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*did not learn")
        model.update([days[TENTH], days[-1]])
    assert list(listed(model.status())) == ["2024-01-11"]


def test_a_copy_of_another_day_is_named(trained, days):
    copied = days[0].with_columns(date_id=DATES[NINTH])
    with pytest.warns(tr.DataWarning, match="2024-01-09: its rows repeat those of another day"):
        assert copy.copy(trained["wap"]).update([*days[:NINTH], copied]).version_ == 1


@pytest.mark.parametrize("kind", ["crash_days", "rebalance_days", "split_days", "halt_days"])
def test_an_unusual_day_is_learnt_and_spoils_no_later_forecast(trained, days, kind):
    unusual = dated(**{kind: [NINTH]}).filter(date_id=DATES[NINTH])
    for model in trained.values():
        usual, updated = (copy.copy(model).update(day) for day in (days[NINTH], unusual))
        assert (updated.version_, updated.status()["skipped"]) == (2, [])
        assert updated.score(days[TENTH:]) > usual.score(days[TENTH:]) - 0.05


def test_a_volume_50_times_the_usual_stops_no_other_day(days):
    volume = (pl.col("bid_size") + pl.col("ask_size")).alias("volume")
    table = pl.concat(days).with_columns(
        volume * pl.when(date_id=DATES[NINTH]).then(50).otherwise(1)
    )
    model = tr.AuctionForecaster(settings=TINY, target="volume").fit(table[: NINTH * len(days[0])])
    new = table.filter(DAY.is_in(DATES[NINTH:ELEVENTH]))
    with pytest.warns(tr.DataWarning, match="2024-01-09: volume lies"):
        assert copy.copy(model).update(new).status()["scored_days"] == 1
    with pytest.warns(tr.DataWarning, match="volume lies"):
        assert model.set_params(checks="warn").update(new).status()["scored_days"] == 2


def test_sizes_in_shares_are_learnt_once_declared(desk, days):
    valued_at = {"bid": "bid", "ask": "ask", "matched": "reference", "imbalance": "reference"}
    shares = (
        pl.col(f"{size}_size") / pl.col(f"{price}_price") / pl.col("opening_wap")
        for size, price in (valued_at | {"cross": "cross"}).items()
    )
    days[NINTH].with_columns(shares).write_parquet("shares.parquet")
    desk("update days/2024-01-09.parquet --model close_size --out dollars")
    assert desk("update shares.parquet --model close_size --sizes shares").code == 0
    assert tr.model_status("close_size")["mae"] == pytest.approx(tr.model_status("dollars")["mae"])


def test_from_chooses_the_days_to_learn_and_never_what_is_known(desk, trained, days):
    assert desk("update days --model close_size --from 2024-01-10").code == 0
    [scored] = tr.model_status("close_size")["by_day"]
    both = tr.evaluate_auction(days[NINTH:ELEVENTH], model=trained["close_size"])["by_day"]
    alone = tr.evaluate_auction(days[TENTH], model=trained["close_size"])
    assert scored["mae"] == pytest.approx(both[-1]["mae"])
    assert scored["mae"] != pytest.approx(alone["mae"])


def test_one_command_serves_a_desks_three_models(desk, days):
    models = "--model wap --model close_price --model close_size"
    deliver(days[NINTH].with_columns(pl.col("cross_price", "cross_size") * None))
    outcome = desk(f"update days {models} --json")
    new_days = {name: own["new_days"] for name, own in json.loads(outcome.out)["models"].items()}
    assert (outcome.code, new_days) == (4, {"wap": 2, "close_price": 1, "close_size": 1})
    status = desk(f"status {models} --report desk.html")
    assert status.code == 0 and "close_size: The model did not learn day 2024-01-09" in status.out
    assert Path("desk.html").read_text(encoding="utf-8").count("Gain on days not yet learnt") >= 3
    assert "takes one --model" in desk(f"update days {models} --out other").err


@pytest.mark.slow
@pytest.mark.parametrize("target", ["wap", "close_price", "close_size"])
def test_every_real_day_can_be_learnt(shared, target):
    table = tr.read_snapshots(real_table(dated=False))
    model = tr.AuctionForecaster(settings=TINY, target=target).fit(table.between(0, 9))
    days = sort_days(model.model_, table)
    assert (days.causes, len(days.new)) == ({}, 370)

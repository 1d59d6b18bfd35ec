import json

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.cli.auction_options import Days

OWN = """
def lean(day):
    return {"own_lean": day["bid_size"] - day["ask_size"]}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auction")
    rows = tr.simulate_auction(stocks=8, days=8, signal=2).sample(fraction=1, shuffle=True, seed=0)
    rows.write_csv(folder / "rows.csv")
    early = rows.filter(pl.col("date_id") <= 5)
    tr.AuctionForecaster(settings={"trees": 10}).fit(early).save(folder / "model")
    (folder / "own.py").write_text(OWN)
    return folder


@pytest.fixture
def auction(run, folder, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return lambda line, *more: run("auction", *line.split(), *more)


def test_train_and_predict_give_pythons_numbers_in_the_inputs_order(auction, tmp_path):
    (tmp_path / "settings.toml").write_text("trees = 10\nleaves = 4")
    trained = auction(
        "train rows.csv --until 5 --set leaves=0 --json --model",
        tmp_path / "m",
        "--config",
        tmp_path / "settings.toml",
    )
    assert json.loads(trained.out)["last_day"] == "5"
    assert (
        auction(
            "predict rows.csv --interval 0.8 --model", tmp_path / "m", "--out", tmp_path / "f.csv"
        ).code
        == 0
    )
    written = pl.read_csv(tmp_path / "f.csv")
    assert written["row_id"].equals(pl.read_csv("rows.csv", infer_schema=False)["row_id"])
    np.testing.assert_array_equal(written["forecast"], tr.load("model").predict("rows.csv"))
    assert written["forecast"].is_between(written["low"], written["high"]).all()


def test_a_submission_has_the_contests_columns(auction, tmp_path):
    auction("predict rows.csv --from 7 --submission --model model --out", tmp_path / "s.csv")
    written = pl.read_csv(tmp_path / "s.csv")
    assert written.columns == ["row_id", "target"] and written["row_id"].str.starts_with("7_").all()


def test_features_and_weights(auction, tmp_path):
    auction("features rows.csv --recipe published --fit-until 999 --out", tmp_path / "f.parquet")
    written, expected = (
        pl.read_parquet(tmp_path / "f.parquet"),
        tr.auction_features("rows.csv", "published", fit_on="rows.csv"),
    )
    np.testing.assert_array_equal(written.select(expected.columns), expected)
    auction("weights rows.csv --out", tmp_path / "w.csv")
    assert pl.read_csv(tmp_path / "w.csv").equals(tr.index_weights("rows.csv"))


def test_evaluate_prints_one_object_for_a_model_and_one_for_each_recipe(auction):
    saved = auction("evaluate rows.csv --model model --json")
    assert json.loads(saved.out)["rows"] == 2 * 8 * 55 and "6 days that the model" in saved.err
    both = auction(
        "evaluate rows.csv --recipe default --recipe published "
        "--set trees=3 --set validation=latest --folds 1 --json"
    )
    scores = json.loads(both.out)
    assert list(scores) == ["default", "published"]
    assert scores["default"]["zero_mae"] == scores["published"]["zero_mae"]


def test_saved_models_and_our_own_forecasts_are_named_by_their_paths(auction, tmp_path):
    auction("train rows.csv --until 6 --set trees=2 --model", tmp_path / "few")
    auction("predict rows.csv --from 6 --model model --out", tmp_path / "f.csv")
    given = ("--model", tmp_path / "few", "--forecasts", tmp_path / "f.csv")
    scores = json.loads(auction("evaluate rows.csv --json --model model", *given).out)
    assert {name: it["rows"] for name, it in scores.items()} == dict.fromkeys(
        ["model", "few", "f.csv"], 8 * 55
    )
    assert scores["model"]["mae"] == scores["f.csv"]["mae"] != scores["few"]["mae"]
    traded = json.loads(
        auction("backtest rows.csv --policy timing --json --model model", *given).out
    )
    assert traded["model"]["dollars"] == traded["f.csv"]["dollars"] != traded["few"]["dollars"]


def test_backtest_prints_pythons_figures(auction):
    line = "backtest rows.csv --model model --policy taker --horizon 30 --fee-bp 0.1 --threshold 0"
    options = {"policy": "taker", "horizon": 30, "fee_bp": 0.1, "threshold": 0}
    expected = tr.backtest_auction("rows.csv", tr.load("model"), **options)
    assert expected["orders"] > 0
    assert json.loads(auction(line, "--json").out) == json.loads(expected.to_json())


def test_update_and_explain(auction, tmp_path):
    said = auction("update rows.csv --model model --out", tmp_path / "newer").out
    assert "is version 2" in " ".join(said.split())
    assert (tr.load("model").version_, tr.load(tmp_path / "newer").model_.days[-1]) == (1, 7)
    assert "matter most" in auction("explain --model model").out
    assert (
        "stock 2, day 7, second 50"
        in auction("explain rows.csv --model model --stock 2 --day 7 --second 50").out
    )


def test_a_function_is_named_again_for_a_saved_model(auction, tmp_path):
    model, out = ("--model", tmp_path / "m"), ("--out", tmp_path / "f.csv")
    assert auction("train rows.csv --set trees=3 --function own.py:lean", *model).code == 0
    assert "--function FILE.py:lean" in auction("predict rows.csv", *model, *out).err
    assert auction("predict rows.csv --function own.py:lean", *model, *out).code == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv --model new", "absent.csv does not exist"),
        ("train rows.csv --model new --set tress=5", 'Did you mean "trees"?'),
        ("train rows.csv --model new --set trees", "KEY=VALUE"),
        ("train rows.csv --model new --config rows.csv", "rows.csv is not valid TOML"),
        ("train rows.csv --model new --from 99", "its days run from 0 to 7"),
        ("train rows.csv --model new --from 2024-01-01", "need a day number"),
        ("train rows.csv --model new --device tpu", 'no device "tpu"'),
        ("train rows.csv --model new --function own.py:nope", "own.py has no function nope"),
        ("train rows.csv --model .", "would replace the input"),
        ("train rows.csv --model own.py", "is a file"),
        ("predict rows.csv --model model --out rows.csv", "would replace the input"),
        ("predict rows.csv --model model --out model/f.csv", "inside the input folder"),
        ("predict rows.csv --model model --out f.xlsx", "must end in one of"),
        ("predict rows.csv --model model --out own.py/f.csv", "cannot be written"),
        ("predict rows.csv --model model --out f.csv --interval 80", "at most 0.99"),
        ("predict rows.csv --model new --out f.csv", "new does not exist"),
        ("evaluate rows.csv --model model --recipe default", "give no recipe"),
        ("evaluate rows.csv --model model --until 3", "already trained on every day"),
        ("evaluate rows.csv --model model --target mid", "give no other target or horizon"),
        ("evaluate rows.csv --model model --model model", "model is given twice"),
        ("evaluate rows.csv --model model --by sprad", 'Did you mean "spread"?'),
        ("evaluate rows.csv --model model --by calendar", "a calendar needs dates"),
        ("evaluate rows.csv --forecasts rows.csv", "rows.csv has no column forecast"),
        ("backtest rows.csv --policy taker", "Give --model or --forecasts"),
        ("backtest rows.csv --model model --policy maker", 'Did you mean "taker"?'),
        ("backtest rows.csv --model model --policy cross", "needs forecasts of close_price"),
        ("evaluate rows.csv --split random", 'no split "random"'),
        ("evaluate rows.csv --recipe published", "needs at least 30 days"),
        ("explain rows.csv --model model --stock 99 --day 7 --second 0", "no row for stock 99"),
    ],
)
def test_bad_input_gets_one_error_and_leaves_nothing_behind(auction, folder, line, message):
    before = sorted(folder.rglob("*"))
    outcome = auction(line, "--quiet")
    assert (outcome.code, outcome.out) == (2, "")
    assert (
        outcome.err.startswith("error: ")
        and outcome.err.count("\n") == 1
        and message in outcome.err
    )
    assert sorted(folder.rglob("*")) == before


def test_commands_join_a_daily_table_and_read_only_the_columns_needed(auction, tmp_path):
    rows = pl.read_csv("rows.csv").with_columns(unused=1, lot=pl.col("stock_id") % 2)
    rows.write_parquet(data := tmp_path / "rows.parquet")
    for name, beta in (("old", 1.0), ("new", 2.0)):
        pl.DataFrame({"stock_id": range(8), "beta": beta}).write_csv(tmp_path / f"{name}.csv")
    (aliases := tmp_path / "aliases.csv").write_text("old,new,date\n3,33,9\n")
    model, tiny = tmp_path / "model", "--set trees=5 --set row_networks=0"
    auction(f"train {data} --until 5 --column lot {tiny} --daily {tmp_path}/old.csv --model", model)
    scored = auction(f"evaluate {data} --by unused --json --model", model)
    assert json.loads(scored.out)["groups"]
    auction(f"update {data} --daily {tmp_path}/new.csv --aliases {aliases} --model", model)
    loaded = tr.load(model)
    assert loaded.version_ == 2 and loaded.daily.rows["beta"].to_list() == [2] * 8
    assert "33" in loaded.index_weights_
    read = Days().read([str(data)], loaded.model_).columns
    assert "lot" in read and "unused" not in read
    refused = auction(f"explain --model model --daily {tmp_path}/new.csv")
    assert refused.code == 2 and "trained with a daily table" in refused.err

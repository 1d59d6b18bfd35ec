"""Each row's quality, which batch and live must agree on, and what then becomes of its forecast."""

import json
import warnings

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.tables.snapshot_layout import MARKET, PRICES
from tests.live.driving import instants, live_frame, served
from tests.tables.conftest import changed

SECOND, DAY, STOCK = pl.col("seconds_in_bucket"), pl.col("date_id"), pl.col("stock_id")
SIZES, QUOTED = pl.col("^.*_size$"), pl.col("bid_size", "ask_size")
AUCTION = ["imbalance_size", "imbalance_buy_sell_flag", "matched_size", "reference_price"]
QUOTES = ["bid_price", "ask_price", "bid_size", "ask_size", "wap"]
TINY = {"trees": 3, "epochs": 0.1}

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.DataWarning")


@pytest.fixture(scope="module")
def day(later):
    return later.filter(date_id=13)


@pytest.fixture(scope="module")
def size_model(earlier):
    return tr.AuctionForecaster(settings={"trees": 10}, target="close_size").fit(earlier)


def answers(model, rows):
    """Batch's frame, once live has given the same."""
    batch = model.predict_frame(rows, 0.8)
    live = live_frame(model.live(interval=0.8), rows)
    assert live.equals(batch.select(live.columns))
    return batch


def emptied(rows, where, names):
    return changed(rows, where, names, lambda cells: None)


def test_a_warning_gives_its_own_rows_ratio_when_another_is_far_the_other_way(default, day):
    factor = STOCK.replace_strict({0: 1e4, 1: 1e-4}, default=1.0)
    with pytest.warns(tr.DataWarning, match=r"stock 0, .* the quoted size is [\d,]{5,6} times"):
        default.predict(day.with_columns(QUOTED * factor))


def test_training_rows_are_ok_and_give_no_warning(default, earlier):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        frame = default.predict_frame(earlier.filter(DAY < 3))
    assert set(frame["quality"]) == {"ok"} and set(frame["target_name"]) == {"wap"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (QUOTED / 8, r"the quoted size is 1/\d+ of"),
        (pl.col("matched_size", "imbalance_size") * 400, r"matched_size is \d{3} times"),
        (pl.col("matched_size") / 1e6, r"matched_size is 1/[\d,]+ of"),
    ],
)
def test_an_odd_market_is_forecast_and_marked_with_one_warning(default, day, change, message):
    frame = answers(default, day.with_columns(change))
    assert set(frame["quality"]) == {"unusual"} and not frame["forecast"].has_nulls()
    with pytest.warns(tr.DataWarning, match=message) as caught:
        default.predict(day.with_columns(change))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("names", "factor"), [(PRICES, 1.6), (["bid_price"], 1.1), (["matched_size"], 400)]
)
def test_one_odd_stock_is_unusual_alone(default, day, names, factor):
    where = (STOCK == 2) & (SECOND >= 100)
    rows = changed(day, where, names, lambda cells: cells * factor)
    frame = answers(default, rows)
    assert (frame["quality"] == "unusual").equals(rows.select(where).to_series())
    assert not frame["forecast"].has_nulls()


def test_the_closing_size_follows_a_400_fold_auction(size_model, day):
    rebalance = day.with_columns(pl.col("matched_size", "imbalance_size", "cross_size") * 400)
    ratios = size_model.predict(rebalance) / rebalance["cross_size"].to_numpy()
    assert 0.7 < np.median(ratios) < 1.4


@pytest.mark.parametrize("unit", [100, 1 / 1000, 1 / pl.col("opening_wap")])
def test_sizes_in_cents_thousands_or_shares_are_another_unit(default, day, unit):
    rows = day.with_columns(SIZES * unit)
    message = "day 13, second 0: bid_size, ask_size and matched_size .* another unit"
    with pytest.raises(tr.InputError, match=message):
        default.predict(rows)
    with pytest.raises(tr.InputError, match=message):
        tr.evaluate_auction(rows, model=default)
    session = default.live()
    with pytest.warns(tr.DataWarning, match="has no forecast.*another unit"):
        assert np.isnan(session.update(rows.head(12))).all()
    assert "another unit" in session.reasons[0]
    # It holds for the rest of the day, and that day spoils no later one.
    assert set(live_frame(session, day[12:])["quality"]) == {"invalid"}
    tomorrow = day.head(12).with_columns(date_id=14)
    np.testing.assert_array_equal(session.update(tomorrow), default.predict(tomorrow))


def test_checks_warn_turns_the_refusal_of_a_unit_into_a_warning(default, day, tmp_path, run):
    default.save(tmp_path / "model")
    rows, lenient = day.with_columns(SIZES * 100), tr.load(tmp_path / "model", checks="warn")
    with pytest.warns(tr.DataWarning, match="another unit"):
        frame = answers(lenient, rows)
    assert set(frame["quality"]) == {"unusual"} and not frame["forecast"].has_nulls()
    rows.write_parquet(tmp_path / "cents.parquet")
    command = ("auction", "predict", tmp_path / "cents.parquet", "--model", tmp_path / "model")
    command += ("--out", tmp_path / "out.csv")
    assert [run(*command, *more).code for more in ((), ("--checks", "warn"))] == [2, 0]
    with pytest.raises(tr.InputError, match='checks cannot be "off"'):
        lenient.set_params(checks="off").predict(day)


def test_two_stocks_cannot_show_a_unit_nor_can_a_size_that_training_had(default, earlier, day):
    assert len(default.predict(day.filter(STOCK < 2).with_columns(SIZES * 100))) == 110
    wild = earlier.filter(DAY < 6).with_columns(SIZES * pl.when(DAY == 2).then(50).otherwise(1))
    model = tr.AuctionForecaster(settings=TINY).fit(wild)
    assert np.isfinite(model.predict(day.with_columns(SIZES * 30))).all()


@pytest.mark.parametrize("names", [AUCTION, ["imbalance_size"], QUOTES, MARKET])
def test_a_missing_row_rests_on_the_last_known_values(size_model, day, names):
    where = (STOCK < 6) & SECOND.is_between(200, 400)
    whole, frame = answers(size_model, day), answers(size_model, emptied(day, where, names))
    is_gap = day.select(where).to_series()
    assert (frame["quality"] == "missing").equals(is_gap)
    errors = (frame["forecast"] / day["cross_size"]).log().abs().filter(is_gap)
    assert errors.max() < np.log(3) and errors.median() < 0.3
    widths = [(both["high"] / both["low"]).filter(is_gap).median() for both in (frame, whole)]
    assert widths[0] > widths[1]
    assert frame.filter(SECOND < 200).equals(whole.filter(SECOND < 200))


def test_a_row_with_nothing_known_is_empty_only_for_a_stock_never_seen(default, day):
    rows = emptied(day, STOCK < 2, MARKET).with_columns(STOCK.replace(1, 99))
    frame = answers(default, rows)
    assert set(frame.filter(STOCK.is_in([0, 99]))["quality"]) == {"missing"}
    assert set(frame.filter(pl.col("forecast").is_null())["stock_id"]) == {99}


def test_a_new_stock_with_nothing_matched_has_no_size_and_says_so(size_model, day):
    rows = changed(day.head(24), STOCK < 2, ["matched_size"], lambda cells: 0.0)
    frame = answers(size_model, rows.with_columns(STOCK.replace(1, 99)))
    empty = frame.filter(pl.col("forecast").is_null())
    assert (set(empty["stock_id"]), set(empty["quality"])) == ({99}, {"missing"})


def test_a_minute_without_quotes_is_answered_for_every_stock(default, day):
    frame = answers(default, emptied(day, SECOND.is_between(100, 150), QUOTES))
    assert (frame["quality"] == "missing").sum() == 6 * 12 and not frame["forecast"].has_nulls()


def test_a_halted_row_is_empty_and_a_submission_gets_the_baseline(default, day, tmp_path):
    rows = day.with_columns(halted=(STOCK == 3) & (SECOND > 300))
    frame = answers(default, rows)
    assert (frame["quality"] == "halted").equals(rows["halted"])
    assert frame.select(pl.all_horizontal(pl.col("forecast", "low").is_null())).equals(
        rows.select(forecast="halted")
    )
    default.write_forecasts(rows, tmp_path / "submission.csv", submission=True)
    submitted = pl.read_csv(tmp_path / "submission.csv")["target"]
    assert submitted.to_list() == frame["forecast"].fill_null(0).to_list()


def test_a_frozen_feed_is_stale_until_it_moves_again(default, day):
    is_frozen = SECOND.is_between(110, 350)
    last = {name: pl.when(~is_frozen).then(name).forward_fill().over(STOCK) for name in MARKET}
    last |= {name: pl.when(~is_frozen).then(name) for name in ("near_price", "far_price")}
    rows = day.with_columns(**last)
    assert (answers(default, rows)["quality"] == "stale").equals(rows.select(is_frozen).to_series())
    lines = [json.dumps({"rows": instant.to_dicts()}) for instant in instants(rows)[:13]]
    *_, answer = served(default.live(), lines)
    assert answer["stale"] and {row["quality"] for row in answer["forecasts"]} == {"stale"}
    # One thin stock does keep its row for a minute.
    alone = answers(default, rows.filter(STOCK == 0, SECOND <= 160))
    assert "stale" not in alone["quality"]


def test_the_worst_quality_wins(default, day):
    rows = emptied(day.head(12).with_columns(QUOTED / 100), STOCK > 8, ["bid_size"])
    rows = rows.with_columns(stale=STOCK > 9, halted=STOCK > 10)
    assert answers(default, rows)["quality"][8:].to_list() == [
        "unusual",
        "missing",
        "stale",
        "halted",
    ]


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("bid_size", -5.0, "bid_size is negative."),
        ("imbalance_buy_sell_flag", 2, "imbalance_buy_sell_flag is outside -1 to 1."),
        ("wap", "n/a?", "wap is not a number."),
    ],
)
def test_a_bad_cell_costs_only_its_stock_live(default, day, tmp_path, name, cell, reason):
    rows = day.head(60).drop("target").to_dicts()
    rows[27][name] = cell
    with pytest.raises(tr.InputError, match=f"row 27: {name} is"):
        default.predict(pl.DataFrame(rows, strict=False, infer_schema_length=None))
    lines = [json.dumps({"rows": rows[start : start + 12]}) for start in range(0, 60, 12)]
    replies = served(default.live(state=tmp_path), lines[:3])
    # The same answer after a restart, when the instant is sent again.
    again, *rest = served(default.live(state=tmp_path), lines[2:])
    assert again == replies[2]
    live = [row for reply in [*replies, *rest] for row in reply["forecasts"]]
    assert (live[27]["forecast"], live[27]["quality"]) == (None, "invalid")
    assert (live[27]["reason"], live[26]["reason"]) == (reason, None)
    rows[27][name] = None
    batch = default.predict(pl.DataFrame(rows))
    others = [row["forecast"] for row in live if row["quality"] != "invalid"]
    np.testing.assert_allclose(others, np.delete(batch, 27), atol=0.05)


def test_swapped_quotes_are_refused_and_live_goes_on(default, day):
    swapped = day.with_columns(bid_price="ask_price", ask_price="bid_price")
    for use in (default.predict, tr.AuctionForecaster().fit):
        with pytest.raises(tr.InputError, match="second 0: bid_price is above ask_price for most"):
            use(swapped)
    frame = live_frame(default.live(), pl.concat([swapped[:12], day[12:24]]))
    assert frame["quality"].to_list() == ["invalid"] * 12 + ["ok"] * 12
    assert frame["forecast"].null_count() == 12


def test_a_users_column_is_never_worse_than_unusual(earlier, day):
    def with_volume(rows, unit):
        return rows.with_columns(volume=unit * (STOCK + 5.0))

    model = tr.AuctionForecaster(settings=TINY, columns=["volume"])
    model.fit(with_volume(earlier.filter(DAY > 8), 1))
    for unit, message in ((1000, "volume is 1,000 times"), (None, "volume is empty")):
        with pytest.warns(tr.DataWarning, match=message):
            frame = answers(model, with_volume(day.head(24), unit))
        assert set(frame["quality"]) == {"unusual"} and not frame["forecast"].has_nulls()
    session = model.live()
    session.update(day.head(12).with_columns(volume=pl.Series(["many", *["7"] * 11])))
    assert session.reasons[:2] == ["volume is not a number.", None]


def test_rows_on_another_step_are_refused_and_later_seconds_are_a_warning(default):
    fine = tr.simulate_auction(12, 1, 3, step=5).drop("source")
    with pytest.raises(tr.InputError, match="every 5 s, and the model trained on rows every 10"):
        default.predict(fine)
    with pytest.raises(tr.InputError, match="second 5: the model reads rows every 10 s"):
        default.live().update(fine.filter(seconds_in_bucket=5))
    with pytest.warns(tr.DataWarning, match="rows past second 540"):
        default.predict(tr.simulate_auction(12, 1, 3, last_second=599).drop("source"))


def test_a_model_of_finer_rows_reads_its_lags_in_seconds(tmp_path):
    fine = tr.simulate_auction(4, 3, step=2)
    is_coarse = SECOND % 10 == 0
    settings = {"groups": "returns,flow,book,phase,index"}
    on_fine, on_coarse = (
        tr.auction_features(rows, settings=settings) for rows in (fine, fine.filter(is_coarse))
    )
    np.testing.assert_array_equal(on_fine.filter(is_coarse), on_coarse)
    tr.AuctionForecaster(settings=TINY).fit(fine).save(tmp_path / "model")
    with pytest.raises(tr.InputError, match="Convert with --step 2"):
        tr.load(tmp_path / "model").predict(fine.filter(is_coarse))


def test_few_of_the_stocks_or_of_the_index_are_warnings(default, earlier, later):
    with pytest.warns(tr.DataWarning, match="has 1 of the 12 stocks trained on"):
        default.predict(later.filter(stock_id=3))
    with pytest.warns(tr.DataWarning, match="weight to only 1 of the 12 stocks"):
        tr.AuctionFeatures(index={3: 1}).fit(earlier)

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.model_folder import read_model, write_model

TINY = {"trees": 5, "row_networks": 0}
wap, size, flag = map(tr.column, ("wap", "bid_size", "imbalance_buy_sell_flag"))
FORMULAS = {
    "arithmetic": 1 - 2 / size + np.float64(3) * -abs(1 + flag) + (wap > 1),
    "log": (size * tr.column("beta")).log().clip(9, 10),
    "change": 1e4 * wap.change(30),
    "sum": flag.sum_over(40),
    "std": size.std_over(60),
    "rank": flag.rank_across(),
    "sector_rank": size.rank_across(by="sector"),
    "sector_mean": size.mean_across(by="sector"),
    "mean": size.mean_across(),
    "yesterday": tr.earlier("opening_size", 1),
}


def with_own(rows):
    stock = pl.col("stock_id")
    sector = pl.when(stock > 0).then(pl.format("sector {}", stock % 3))
    return rows.with_columns(sector=sector, beta=stock / 4 - 0.5)


@pytest.fixture(scope="module")
def model(earlier):
    return tr.AuctionForecaster(settings=TINY, formulas=FORMULAS).fit(with_own(earlier))


def test_formulas_equal_plain_pandas(later):
    rows = with_own(later).to_pandas()
    rows.loc[np.random.default_rng(0).random(len(rows)) < 0.1, "bid_size"] = np.nan
    size, flag = rows["bid_size"], rows["imbalance_buy_sell_flag"]
    day, instant = rows.groupby(["stock_id", "date_id"]), rows.groupby("time_id")
    sector, product = rows.groupby(["time_id", "sector"])["bid_size"], size * rows["beta"]
    expected = {
        "arithmetic": 1 - 2 / size - 3 * (1 + flag).abs() + (rows["wap"] > 1),
        "log": np.log(product.where(product > 0)).clip(9, 10),
        "change": 1e4 * day["wap"].diff(3),
        "sum": day[flag.name].transform(lambda it: it.rolling(4, 1).sum()),
        "std": day["bid_size"].transform(lambda it: it.rolling(6, 1).std()),
        "rank": instant[flag.name].rank(pct=True),
        "sector_rank": sector.rank(pct=True),
        "sector_mean": sector.transform("mean"),
        "mean": instant["bid_size"].transform("mean"),
        "yesterday": day["matched_size"].transform("first").groupby(rows["stock_id"]).shift(55),
    }
    ours = tr.auction_features(rows.sample(frac=1, random_state=0), formulas=FORMULAS).sort_index()
    pd.testing.assert_frame_equal(
        ours[list(FORMULAS)], pd.DataFrame(expected), check_dtype=False, rtol=1e-6, atol=1e-7
    )


def test_formulas_survive_saving_and_are_the_same_live(model, later, tmp_path):
    model.save(tmp_path)
    loaded, rows = tr.load(tmp_path), with_own(later).filter(date_id=13)
    assert np.array_equal(loaded.predict(rows), model.predict(rows))
    session, live = loaded.live(), []
    session.warm_up()
    for instant in rows.partition_by("seconds_in_bucket"):
        session.update(instant)
        live.append(session.features)
    batch = tr.auction_features(rows, formulas=loaded.formulas)
    assert loaded.feature_names_[-len(FORMULAS) :] == list(FORMULAS)
    np.testing.assert_array_equal(np.vstack(live)[:, -10:-1], batch[:, -10:-1])
    with pytest.raises(tr.InputError, match="no column sector, which the model uses"):
        loaded.predict(rows.drop("sector"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wap.ago(-10), "cannot look ahead"),
        (lambda: wap.ago(15), "not a whole number of steps"),
        (lambda: wap.mean_over(25), "10 s or a multiple"),
        (lambda: tr.column("target").ago(60), "target cannot be"),
        (lambda: wap.rank_across(by="cross_size"), "cross_size cannot be"),
        (lambda: tr.column("leak") + 1, "near-exact copy of the target"),
        (lambda: tr.column("wapp"), 'no column wapp. Did you mean "wap"'),
        (lambda: tr.earlier("spread", 0), "from 1 to 20"),
        (lambda: (flag == 1) * wap, "Use > and <"),
        (lambda: wap * "2", "not a number or a formula"),
        (lambda: 0 < wap < 1, "not true or false"),
        (lambda: "wap * 2", "must name each formula"),
    ],
)
def test_a_formula_that_cannot_be_right_is_refused(later, make, cause):
    with pytest.raises(tr.InputError, match=cause):
        tr.AuctionForecaster(formulas={"idea": make()}).fit(later.with_columns(leak="target"))


@pytest.mark.parametrize(
    "step",
    [
        ["ago", "-10", [0]],
        ["input", "target", []],
        ["add", "0", [0, 5]],
        ["output", "0", [0]],
        ["rank_within", "0", [0, 0]],
    ],
)
def test_a_stored_formula_is_checked(model, tmp_path, step):
    model.save(tmp_path / "sound")
    stored = read_model(tmp_path / "sound")
    stored.metadata["features"]["formulas"]["change"] = [["input", "wap", []], step]
    write_model(tmp_path / "changed", "auction", stored.metadata, stored.files, None)
    with pytest.raises(tr.InputError, match="does not hold a valid auction model"):
        tr.load(tmp_path / "changed")


def test_a_flat_column_has_no_spread_and_never_exceeds_its_mean(later):
    # Each stock has its own level, and each instant another, none of which sums exactly.
    rows = later.filter(date_id=13).with_columns(
        level=1.0001 + pl.col("stock_id") / 7, shared=0.1 + pl.col("seconds_in_bucket") / 7
    )
    level, shared = tr.column("level"), tr.column("shared")
    formulas = {
        "std": level.std_over(60),
        "score": (level - level.mean_over(60)) / level.std_over(60),
        "differs": (level > level.mean_over(60)) + (level < level.mean_over(180)),
        "from_all": shared - shared.mean_across(tr.column("bid_size")),
        "from_itself": level - level.mean_across(tr.column("wap"), by="level"),
    }
    found = tr.auction_features(rows, formulas=formulas).filter(rows["seconds_in_bucket"] > 0)
    assert found["score"].is_nan().all()
    for name in ("std", "differs", "from_all", "from_itself"):
        assert found[name].unique().to_list() == [0], name


def test_the_longest_windows_can_be_nested(later):
    formula = wap.std_over(600).mean_over(600)
    found = tr.auction_features(later.filter(date_id=13), formulas={"nested": formula})
    assert found["nested"][-1] > 0

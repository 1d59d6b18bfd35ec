import numpy as np
import polars as pl
import pytest

import tapereader as tr

STOCK_DAY = ["stock_id", "date_id"]
WAP, TARGET = pl.col("wap"), pl.col("target")
NOISE = pl.col("noise")


def fit(rows, mine, **params):
    noisy = rows.with_columns(noise=np.random.default_rng(0).normal(size=len(rows)))
    model = tr.AuctionForecaster(settings={"trees": 1, "epochs": 0.1}, columns=["mine"], **params)
    return model.fit(noisy.with_columns(mine=mine))


@pytest.mark.parametrize(
    ("copy", "original"),
    [
        (TARGET, "the target"),
        (3 - TARGET / 100 + NOISE / 10_000, "the target"),
        (TARGET.shift(1).over(STOCK_DAY), "the unfinished target of 10 s before"),
        (WAP.shift(-1).over(STOCK_DAY), "wap 10 s later"),
        (WAP.shift(-6).over(STOCK_DAY).cast(pl.Float32), "wap 60 s later"),
        ((WAP.shift(-3) / WAP - 1).over(STOCK_DAY), "the return of wap over the next 30 s"),
        (pl.col("matched_size").last().over(STOCK_DAY), "(cross|matched)_size"),
        (pl.col("cross_price"), "cross_price"),
        (pl.col("imbalance_buy_sell_flag").shift(-1).over(STOCK_DAY), "imbalance_buy_sell_flag 10"),
    ],
)
def test_a_copy_of_an_outcome_or_of_a_later_row_is_refused(earlier, copy, original):
    with pytest.raises(tr.InputError, match=f"mine is a near-exact copy of {original}"):
        fit(earlier, copy)


@pytest.mark.parametrize(
    "honest",
    [
        TARGET + 3 * NOISE,
        TARGET.shift(6).over(STOCK_DAY),
        WAP,
        WAP.shift(1).over(STOCK_DAY),
        2 * pl.col("matched_size"),
        pl.lit(1.0),
        pl.col("imbalance_buy_sell_flag") > 0,
        pl.col("imbalance_buy_sell_flag") < 0,
        -pl.col("imbalance_buy_sell_flag"),
    ],
)
def test_a_column_that_merely_correlates_is_kept(earlier, honest):
    assert fit(earlier.head(2640), honest).feature_names_[-1] == "mine"


def test_checks_warn_lets_a_copy_through_with_one_warning(earlier):
    with pytest.warns(tr.DataWarning, match="mine is a near-exact copy of the target") as caught:
        assert fit(earlier.head(2640), TARGET, checks="warn").feature_names_[-1] == "mine"
    assert len(caught) == 1


def test_no_real_column_is_taken_for_a_copy(shared):
    rows = pl.read_parquet(shared / "optiver/history.parquet").filter(pl.col("date_id") < 12)
    own = rows.select(pl.col("^.*_(size|price|flag)$", "wap").name.prefix("my_"))
    own = own.with_columns(is_buying=rows["imbalance_buy_sell_flag"] > 0)
    model = tr.AuctionForecaster(settings={"trees": 1, "epochs": 0.1}, columns=own.columns)
    assert model.fit(rows.hstack(own)).feature_names_[-12:] == own.columns


@pytest.mark.parametrize("outcome", ["target", "cross_price", "cross_size"])
def test_an_outcome_is_never_a_feature(earlier, outcome):
    with pytest.raises(tr.InputError, match=f"{outcome} cannot be one of your feature columns"):
        tr.AuctionForecaster(columns=[outcome]).fit(earlier)
    with pytest.raises(tr.InputError, match=f"never given the {outcome}"):
        tr.AuctionForecaster(function=lambda day: {"mine": day[outcome]}).fit(earlier)

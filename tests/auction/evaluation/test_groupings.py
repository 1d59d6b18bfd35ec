from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr


@pytest.fixture(scope="module")
def scored(rows):
    noise = np.random.default_rng(0).normal(0, 3, len(rows))
    return rows.with_columns(forecast=0.2 * pl.col("target") + noise)


def groups(rows, by):
    return tr.evaluate_auction(rows, forecasts=rows, by=by).tables["groups"]


def gain(frame):
    return 1 - (frame.target - frame.forecast).abs().sum() / frame.target.abs().sum()


def test_a_column_of_names_gives_each_its_gain_and_an_interval_over_days(scored):
    sector = pl.col("stock_id").replace_strict({0: "tech", 1: "tech", 2: "energy"}, default=None)
    rows = scored.with_columns(sector=sector)
    found, tech = groups(rows, "sector"), rows.filter(sector="tech").to_pandas()
    assert found.select("group", "rows").rows() == [
        ("energy", 880),
        ("tech", 1760),
        ("(empty)", 7920),
    ]
    it = found.row(1, named=True)
    assert it["gain"] == pytest.approx(gain(tech))
    daily = tech.groupby("date_id").apply(gain)
    assert it["gain_high"] - it["gain"] == pytest.approx(2.131 * daily.sem(), rel=0.25)


@pytest.mark.parametrize(
    ("by", "value"),
    [
        ("spread", lambda it: 2e4 * (it.ask_price - it.bid_price) / (it.ask_price + it.bid_price)),
        ("imbalance", lambda it: 100 * it.imbalance_size / it.matched_size),
        ("bid_size", lambda it: it.bid_size),
    ],
)
def test_measures_are_cut_into_quintiles_whose_labels_are_exact(scored, by, value):
    scored = scored.filter(pl.col("imbalance_size") > 0)  # as ties cannot be split
    found, frame = groups(scored, by), scored.to_pandas()
    edges = found["group"].str.extract(r"to ([\d.,]+)").drop_nulls().str.replace(",", "")
    parts = frame.groupby(pd.cut(value(frame), [-np.inf, *edges.cast(float), np.inf]))
    assert found["gain"].to_list() == pytest.approx(parts.apply(gain).tolist())
    assert (found["rows"] / len(scored)).to_list() == pytest.approx([0.2] * 5, abs=0.02)


def test_the_calendar_counts_a_day_under_each_of_its_kinds(scored):
    # Options expire on 21 June 2024, the quarter ends on the 28th, and 3 July is a half day.
    holidays = [date(2024, 6, 19), date(2024, 7, 4)]
    days = pl.col("date_id").cast(pl.Int32)
    rows = scored.with_columns(
        date_id=pl.lit(date(2024, 6, 13)).dt.add_business_days(days, holidays=holidays)
    )
    found = groups(rows, "calendar")
    assert dict(found.select("group", "days").rows()) == {
        "ordinary": 13,
        **dict.fromkeys(["month_end", "quarter_end", "option_expiry", "half_day"], 1),
        "quarterly_expiry": 1,
    }
    expiry = rows.filter(date_id=date(2024, 6, 21)).to_pandas()
    assert found.filter(group="option_expiry")["gain"].item() == pytest.approx(gain(expiry))


def test_several_groupings_and_a_column_named_like_one_of_our_own(scored):
    found = groups(scored.with_columns(day=pl.col("date_id") % 2), ["day", "stock_id"])
    assert found["group"].to_list() == ["0", "1", *map(str, range(12))]


def test_too_many_names_are_refused(scored):
    with pytest.raises(tr.InputError, match="row_id has more than 1,000 values"):
        groups(scored, "row_id")

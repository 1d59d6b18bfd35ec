import numpy as np
import polars as pl
import pytest
from scipy.stats import gmean

import tapereader as tr
from tapereader.tables import windows


def test_profiles_match_pandas_across_blocks(later, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_EVENTS", 10_000)
    tables, events = tr.profile_stocks(later).tables, later.to_pandas()
    spreads = (events["ask"] - events["bid"]).clip(lower=0.01)  # a crossed quote counts as a tick
    events = events.assign(spread=spreads, size=events["flux"].abs())
    stocks = events.groupby("stock")
    assert np.allclose(tables["profiles"]["mean_spread"], stocks["spread"].agg(gmean))
    assert np.allclose(tables["profiles"]["trade_share"], stocks["trade"].mean())
    assert np.allclose(tables["profiles"]["mean_order"], stocks["size"].agg(gmean))
    p90 = stocks["size"].quantile(0.9, "higher")
    assert np.allclose(tables["order_sizes"]["p90"], p90, rtol=0.05)
    shares = stocks["venue"].value_counts(normalize=True).sort_index()
    assert np.allclose(tables["venues"]["event_share"], shares)


def test_unlabelled_windows_without_adds_are_profiled_together(window):
    result = tr.profile_stocks(
        window([(0, "D", "B", 0.0, 0.0, 0.02, -100)] * 4, trade=[True, False])
    )
    (stock,) = result["stocks"]
    assert (stock["stock"], stock["trade_share"], stock["median_order"]) == ("all", 0.5, 100)
    assert stock["mean_spread"] == pytest.approx(0.02)


def test_a_few_wild_values_move_no_mean(later):
    is_wild = pl.int_range(pl.len()) % 2500 == 7
    wild = later.with_columns(
        pl.when(is_wild).then(199_976_000).otherwise(name).alias(name)
        for name in ("bid", "flux", "ask_size")
    )
    clean, found = (tr.profile_stocks(events).tables["profiles"] for events in (later, wild))
    assert np.allclose(found, clean, rtol=0.03)


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_profile_and_explain_agree_on_real_trades(shared):
    trades = tr.read_windows(shared / "trades/windows.parquet").between("2024-09-06")
    classifier = tr.StockClassifier(settings={"batches": 2}).fit(trades)
    profile, values = (
        tr.profile_stocks(trades),
        tr.explain_identify(trades, classifier).tables["values"],
    )
    names = {"mean_spread": "spread", "mean_order": "order size", "mean_quote_size": "queue size"}
    for column, name in names.items():
        assert np.allclose(profile.tables["profiles"][column], values.filter(input=name)["value"])
    assert "trades are" not in profile.headline  # all of them are

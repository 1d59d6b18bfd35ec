import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.tables import windows


def test_profiles_match_pandas_across_blocks(later, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_EVENTS", 10_000)
    tables, events = tr.profile_stocks(later).tables, later.to_pandas()
    stocks = events.assign(spread=events["ask"] - events["bid"]).groupby("stock")
    orders = events[events["action"] == "A"].groupby("stock")["flux"]
    assert np.allclose(tables["profiles"]["mean_spread"], stocks["spread"].mean())
    assert np.allclose(tables["profiles"]["trade_share"], stocks["trade"].mean())
    assert np.allclose(tables["profiles"]["mean_order"], orders.mean())
    assert np.allclose(tables["order_sizes"]["p90"], orders.quantile(0.9, "higher"), rtol=0.05)
    shares = stocks["venue"].value_counts(normalize=True).sort_index()
    assert np.allclose(tables["venues"]["event_share"], shares)


def test_unlabelled_windows_without_adds_are_profiled_together(window):
    result = tr.profile_stocks(
        window([(0, "D", "B", 0.0, 0.0, 0.02, -100)] * 4, trade=[True, False])
    )
    (stock,) = result["stocks"]
    assert (stock["stock"], stock["trade_share"], stock["mean_order"]) == ("all", 0.5, None)
    assert stock["mean_spread"] == pytest.approx(0.02)


def test_a_few_wild_values_move_no_mean(later):
    is_wild = pl.int_range(pl.len()) % 2500 == 7
    wild = later.with_columns(
        pl.when(is_wild).then(199_976_000).otherwise(name).alias(name)
        for name in ("bid", "flux", "ask_size")
    )
    clean, found = (tr.profile_stocks(it).tables["profiles"] for it in (later, wild))
    assert np.allclose(found, clean, rtol=0.03)

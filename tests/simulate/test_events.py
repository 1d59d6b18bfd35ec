from collections import Counter

import numpy as np
import polars as pl
import pytest

from tapereader.errors import InputError
from tapereader.simulate.behaviour import Stock
from tapereader.simulate.events import event_days, simulate_events
from tapereader.simulate.market import order_flow
from tapereader.simulate.matching import ADD, ASK, BID, DELETE


def best(orders, side):
    """The best price among plain (venue, side, price, shares) orders, and the shares at it."""
    levels = Counter()
    for _, own, price, shares in orders:
        if own == side:
            levels[price] += shares
    price = (max if side == BID else min)(levels, default=0)
    return price, levels[price]


@pytest.mark.parametrize(("stock", "venues"), [(0, 1), (4, 6), (9, 6)])
def test_flow_replays_on_a_plain_book(stock, venues):
    flow = order_flow(Stock(stock), day=3, events=4000, venues=venues).view(np.recarray)
    book, trades = {}, 0
    for row, event in enumerate(flow[:-1]):
        name, described = int(event.order_id), [event.venue, event.side, event.price]
        if event.trade:
            trades += 1
            assert event.price == best(book.values(), event.side)[0]
            assert name == next(key for key, order in book.items() if order[:3] == described)
        if event.action == ADD:
            assert name not in book
            book[name] = [*described, event.shares]
        else:
            assert book[name][:3] == described
            book[name][3] -= event.shares
            assert (book[name][3] == 0) == (event.action == DELETE)
            if event.action == DELETE:
                del book[name]
        own = [order for order in book.values() if order[0] == event.venue]
        assert best(own, BID)[0] < (best(own, ASK)[0] or np.inf)
        if not flow[row + 1].replaces:
            assert (event.bid, event.bid_size) == best(book.values(), BID)
            assert (event.ask, event.ask_size) == best(book.values(), ASK)
    assert trades > 0
    assert set(flow.venue) == set(range(venues))
    assert (np.diff(flow.time) >= 0).all()
    assert 34_200e9 <= flow.time[0] < flow.time[-1] < 57_600e9


def test_events_have_cfms_mix_and_oddities():
    events = simulate_events(days=10)
    shares = dict(events["action"].value_counts(normalize=True).rows())
    assert shares == pytest.approx({"A": 0.496, "D": 0.495, "U": 0.009}, abs=0.005)
    assert events["trade"].mean() == pytest.approx(0.005, abs=0.002)
    assert 0.001 < (events["bid"] > events["ask"]).mean() < 0.008
    assert events["price"].max() > 199_000
    assert (events.filter(pl.col("action") == "U")["flux"] < 0).all()


def test_each_window_starts_from_its_own_bid_and_order_numbers():
    events = simulate_events(stocks=3, days=2, per_day=4, length=30)
    for window in events.partition_by("obs_id"):
        assert (len(window), window["bid"][0], window["stock"].n_unique()) == (30, 0, 1)
        firsts = window["order_id"].unique(maintain_order=True).to_list()
        assert firsts == list(range(len(firsts)))
    assert events["obs_id"].n_unique() == 24


def test_a_later_start_continues_the_same_market():
    whole = simulate_events(stocks=2, days=3, per_day=2, seed=5)
    assert whole.filter(date=2).equals(simulate_events(2, 1, 2, seed=5, first_day=2))
    assert not whole.equals(simulate_events(stocks=2, days=3, per_day=2, seed=6))


def test_no_days_is_refused_before_any_work():
    with pytest.raises(InputError, match="days is 0"):
        event_days(24, days=0)


def test_a_long_day_fills_every_window_and_an_absurd_one_is_refused():
    assert len(simulate_events(3, 1, per_day=20, length=10_000)) == 600_000
    with pytest.raises(InputError, match="length is 1000000; it must be from 2 to 10,000"):
        simulate_events(length=1_000_000)


def test_a_shift_changes_every_stock_and_none_changes_nothing():
    def spreads(**shift):
        events = simulate_events(stocks=3, days=2, shift=shift)
        return (
            events.group_by("stock")
            .agg((pl.col("ask") - pl.col("bid")).mean())
            .sort("stock")["ask"]
        )

    assert simulate_events(3, 2, shift={"spread": 1}).equals(simulate_events(3, 2))
    assert (spreads(spread=4) > 1.5 * spreads()).all()
    for shift, cause in (
        ({"sprad": 2}, 'Did you mean "spread"'),
        ({"lives": 0}, "from 0.05 to 20"),
    ):
        with pytest.raises(InputError, match=cause):
            spreads(**shift)

"""Results of every kind, from small real runs on simulated data. Each is made once."""

import tempfile
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import polars as pl

import tapereader as tr
from tests.auction.plan import desk

HOSTILE = ['<b>&"x', "$x$", "=1+1", "トヨタ自動車", r"$\frac{$", "</script>"]
HOSTILE_FILE = '<b>&"$x$ 株.parquet'
HOSTILE_RECIPE = "_<i>$y$"
LONG_NAME = "A very long name for one stock, which no axis has room for, class B"
NETWORK = {"batches": 10, "batch_size": 16, "width": 8, "layers": 1}


def _renamed(frame, column):
    return frame.with_columns(
        pl.col(column).cast(pl.Int64).replace_strict(dict(enumerate([*HOSTILE, LONG_NAME])))
    )


def _forecaster(trees):
    return tr.AuctionForecaster(settings={"trees": trees, "groups": "flow"})


@cache
def _wide_auction():
    rows = tr.simulate_auction(stocks=200, days=3).filter(pl.col("seconds_in_bucket") < 150)
    return _forecaster(5).fit(rows.filter(pl.col("date_id") < 2)), rows


@cache
def _hostile_windows():
    return _renamed(tr.simulate_events(stocks=7, days=4, per_day=6, length=20), "stock")


@cache
def _classifier():
    return tr.StockClassifier(settings=NETWORK).fit(_hostile_windows())


def auction_hostile():
    """Two recipes, dates, a stock that comes late, and missing rows."""
    rows = tr.simulate_auction(stocks=7, days=12).filter(
        (pl.col("stock_id") != 1) | (pl.col("date_id") > 2),
        (pl.col("stock_id") != 2) | (pl.col("date_id") != 5) | (pl.col("seconds_in_bucket") < 400),
    )
    dates = pl.lit(date(2024, 12, 24)).dt.add_business_days(pl.col("date_id").cast(pl.Int32))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, HOSTILE_FILE)
        tr.write_table(_renamed(rows, "stock_id").with_columns(date_id=dates), path)
        recipes = {"default": _forecaster(6), HOSTILE_RECIPE: _forecaster(2)}
        return tr.evaluate_auction(path, recipes, folds=2, by="calendar")


def auction_3_stocks():
    rows = tr.simulate_auction(stocks=3, days=9)
    return tr.evaluate_auction(rows, {"default": _forecaster(4)}, split="kfold", folds=3)


def auction_200_stocks_1_day():
    model, rows = _wide_auction()
    return tr.evaluate_auction(rows, model=model)


def auction_close_size():
    rows = tr.simulate_auction(stocks=3, days=6)
    options = {"target": "close_size", "folds": 1, "by": ["imbalance", "spread"]}
    return tr.evaluate_auction(rows, settings={"trees": 4, "groups": "flow"}, **options)


def auction_close_price():
    """Quantiles and a probability from elsewhere, with prices in dollars."""
    rows = tr.simulate_auction(stocks=3, days=3).with_columns(opening_wap=80.0)
    forecasts = rows.with_columns(forecast=0.5, q10=-9.0, q90=9.0, p_up=pl.col("bid_size") % 1)
    return tr.evaluate_auction(rows, forecasts=forecasts, target="close_price")


def auction_outside_forecasts():
    rows = tr.simulate_auction(stocks=3, days=3)
    return tr.evaluate_auction(rows, forecasts=rows.with_columns(forecast=0.0))


def backtest_hostile():
    rows = _renamed(tr.simulate_auction(stocks=7, days=4), "stock_id")
    forecasts = {HOSTILE_RECIPE: rows.with_columns(forecast="target")}
    return tr.backtest_auction(rows, forecasts=forecasts, policy="taker", threshold=0.5)


def backtest_without_orders():
    rows = tr.simulate_auction(stocks=3, days=1)
    return tr.backtest_auction(rows, forecasts=rows.with_columns(forecast=0.0), policy="cross")


def plan_with_fills():
    price = desk.rows().filter(stock_id=0)["opening_wap"][-1]
    fill = {"fill_id": 1, "order_id": 100, "seconds_in_bucket": 0, "kind": "market", "shares": 5}
    return desk.planned(fills=[fill | {"price": price}])


def auction_status():
    table = tr.read_snapshots(tr.simulate_auction(stocks=3, days=12))
    return _forecaster(4).fit(table.between(0, 3)).update(table).status()


def auction_status_before_any_update():
    return _wide_auction()[0].status()


def auction_importance():
    return _wide_auction()[0].explain()


def auction_one_forecast():
    model, rows = _wide_auction()
    return model.explain(rows, stock=rows["stock_id"][0], day=2, second=100)


def identify_hostile():
    recipes = ["default", "published"]
    return tr.evaluate_identify(_hostile_windows(), recipes=recipes, settings=NETWORK)


def identify_3_stocks_no_times():
    windows = tr.simulate_events(stocks=3, days=2, per_day=8, length=20).drop("date", "time")
    return tr.evaluate_identify(windows, settings=NETWORK)


def identify_200_stocks():
    windows = tr.simulate_events(stocks=200, days=2, per_day=3, length=20)
    return tr.evaluate_identify(windows, settings=NETWORK)


def profile_hostile():
    return tr.profile_stocks(_hostile_windows())


def profile_unlabelled_40_venues():
    windows = _hostile_windows().drop("stock", "source")
    return tr.profile_stocks(windows.with_columns(venue=pl.int_range(pl.len()) % 40))


def similar_hostile():
    return tr.similar_stocks(_hostile_windows(), _classifier())


def similar_1_new_stock():
    return tr.similar_stocks(_hostile_windows().with_columns(stock=pl.lit("NEW")), _classifier())


def conversion():
    with tempfile.TemporaryDirectory() as folder:
        feed = tr.simulate_feed(Path(folder, "raw"), stocks=2, days=1, events=300)
        return tr.convert_events(feed, Path(folder, "windows"))


def auction_2000_stocks_500_days():
    """Evaluating that much takes minutes, so a small result's rows are repeated."""
    result = sample("auction_hostile")
    tables = dict(result.tables)
    for name in ("by_stock", "weights"):
        tables[name] = _repeated(tables[name], "stock_id", [f"STOCK{n}" for n in range(2000)])
    days = [date(2024, 12, 24) + timedelta(n) for n in range(500)]
    for name in ("by_day", "gaps"):
        tables[name] = _repeated(tables[name], "day", days)
    return replace(result, tables=tables)


def identify_2000_stocks():
    windows = tr.simulate_events(stocks=20, days=4, per_day=100, length=10)
    return tr.evaluate_identify(
        windows.with_columns(stock=pl.col("obs_id") % 2000), settings=NETWORK
    )


def auction_empty_figures():
    return _emptied(sample("auction_hostile"))


def identify_empty_figures():
    return _emptied(sample("identify_hostile"))


def _repeated(table, key, values):
    parts = table.partition_by("recipe") if "recipe" in table.columns else [table]
    return pl.concat(
        part.sample(len(values), with_replacement=True, seed=0).with_columns(pl.Series(key, values))
        for part in parts
    )


def _emptied(result):
    """Every figure is null or NaN, in turn."""
    nothing = pl.when(pl.int_range(pl.len()) % 2 == 1).then(float("nan"))
    tables = {
        name: table.with_columns(nothing.alias(it.name) for it in table if it.dtype.is_float())
        for name, table in result.tables.items()
    }
    return replace(result, tables=tables)


SAMPLES = {
    make.__name__: make
    for make in (
        *(auction_hostile, auction_3_stocks, auction_200_stocks_1_day),
        *(auction_2000_stocks_500_days, auction_empty_figures),
        *(auction_close_size, auction_outside_forecasts, auction_importance, auction_one_forecast),
        *(auction_close_price, backtest_hostile, backtest_without_orders),
        *(auction_status, auction_status_before_any_update),
        *(identify_hostile, identify_3_stocks_no_times, identify_200_stocks),
        *(identify_2000_stocks, identify_empty_figures),
        *(profile_hostile, profile_unlabelled_40_venues, similar_hostile, similar_1_new_stock),
        *(plan_with_fills, conversion),
    )
}


@cache
def sample(name):
    return SAMPLES[name]()


@cache
def html_of(name):
    return sample(name).to_html()

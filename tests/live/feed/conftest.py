import heapq
from dataclasses import dataclass

import databento
import databento_dbn as dbn
import polars as pl
import pytest

import tapereader as tr
from tests.feeds.builders import mapping


@dataclass
class Exchange:
    """Simulated days of six stocks: files, and a model of the first days with its own options."""

    paths: list[str]
    model: tr.AuctionForecaster
    options: dict
    earlier: pl.DataFrame
    converted: pl.DataFrame

    def simulated_model(self, **params):
        """One that may learn from the files, which say that they are simulated."""
        rows = self.earlier.with_columns(simulated=True)
        return tr.AuctionForecaster(settings={"trees": 5}, **params).fit(rows)

    def on(self, *days):
        return [path for path in self.paths if any(f"01-{day}." in path for day in days)]

    def records(self, day):
        """As a gateway sends them: the symbols, then every schema's records in time order."""
        stores = [databento.DBNStore.from_file(path) for path in self.on(day)]
        names = [mapping(int(it[0]["symbol"]), name) for name, it in stores[0].mappings.items()]
        merged = list(heapq.merge(*stores, key=lambda record: record.ts_recv))
        return names, [*merged, dbn.SystemMsg(merged[-1].ts_recv + 120 * 10**9, "Heartbeat")]


@pytest.fixture(scope="session")
def exchange(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchange")
    paths = tr.simulate_feed(folder / "raw", "dbn", stocks=7, days=8, events=200, signal=3)
    symbols = [f"SIM{number}" for number in range(6)]
    options = {"symbols": symbols, "index": {"SIM0": 3, "SIM1": 1}, "delay": 2.0}
    tr.convert_auction(paths, folder / "days", **options)
    # As the live client's records do not say that they are simulated.
    rows = pl.read_parquet(folder / "days").with_columns(simulated=False)
    later = pl.col("date_id").dt.day() >= 10
    model = tr.AuctionForecaster(settings={"trees": 10, "leaf_rows": 20}).fit(rows.filter(~later))
    return Exchange(paths, model, options, rows.filter(~later), rows.filter(later))


@pytest.fixture(scope="session")
def day(exchange):
    """The names and records of 10 January."""
    return exchange.records(10)


@pytest.fixture(scope="session")
def unbroken(exchange, day):
    return pl.concat(tr.forecast_feed(exchange.model.live(), [*day[0], *day[1]], interval=0.8))

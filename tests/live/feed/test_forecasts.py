import copy
import json
import shutil
import warnings

import databento_dbn as dbn
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapereader as tr
from tests.feeds.builders import imbalance, mapping, rounds, top, utc
from tests.live.feed.helpers import DAY, between, followed, seconds, snapshot

ONE_STOCK = {"symbols": "SIM0", "index": "none", "delay": 1}
hand_made = pytest.mark.filterwarnings("ignore:the model was trained")


def opening():
    return [mapping(1, "SIM0"), top("15:49:00", 9, 11), imbalance("15:50:00.3", 10, 5, "B", 10)]


@pytest.mark.parametrize("kind", ["files", "records"])
def test_forecasts_and_saved_days_are_those_of_convert_with_the_models_options(
    exchange, tmp_path, kind
):
    records = [it for day in (10, 11) for part in exchange.records(day) for it in part]
    source = exchange.on(10, 11) if kind == "files" else iter(records)
    live, told = followed(exchange.model.live(), source, interval=0.9, save_days=tmp_path)
    rows = exchange.converted
    batch = exchange.model.predict_frame(rows, 0.9)
    flags = rows.select("opening_wap", incomplete=False, stale=False)
    assert_frame_equal(live, batch.hstack(flags), check_exact=True)
    saved = pl.read_parquet(tmp_path)
    assert_frame_equal(saved, rows.with_columns(simulated=kind == "files"), check_exact=True)
    assert (live["forecast"].n_unique() > 10, told) == (True, "")


def test_a_feed_passes_on_quantiles_probabilities_and_the_targets_name(exchange):
    model, extras = exchange.simulated_model(target="close_price"), {"quantiles": [0.1, 0.9]}
    rows = exchange.converted.head(6 * 55).with_columns(simulated=True)
    batch = model.predict_frame(rows, probability=True, **extras)
    live, _ = followed(model.live(), exchange.on(10), probability=True, **extras)
    assert {"q10", "q90", "p_up", "quality", "target_name"} < set(live.columns)
    assert_frame_equal(live[batch.columns], batch, check_exact=True)


@hand_made
def test_a_feeds_orders_join_the_cross_at_the_last_instant_cut_before_the_cutoff(tmp_path):
    paths = tr.simulate_feed(tmp_path / "raw", "itch", stocks=3, days=5, events=200, step=5)
    tr.convert_auction(paths[:4], tmp_path / "days", index="none", step=5)
    model = tr.AuctionForecaster(target="close_size", settings={"trees": 5}).fit(tmp_path / "days")
    orders = {"symbol": ["SIM1"], "side": ["buy"], "shares": [10]}
    session, children = tr.LiveSession(model, orders=orders), []
    for _ in tr.forecast_feed(session, paths[4:], delay=6):
        children += session.orders.children
    sent = pl.DataFrame(children).select("seconds_in_bucket", "kind", "shares")
    assert sent.rows() == [(290, "moc", 10)]


def halt(instrument):
    return dbn.StatusMsg(2, instrument, 0, utc("15:53:05", DAY), dbn.StatusAction.HALT)


def halted(records):
    return [*between(records, last="15:53:05"), halt(1), *between(records, "15:53:05")]


def all_halted(records):
    return [*between(records, last="15:53:05"), *map(halt, range(1, 8)), records[-1]]


def thin(records):
    for order in between(records, "15:49:58.5", kind=dbn.MBOMsg):
        order.size = max(order.size // 100, 1)
    return records


def without_quotes(records):
    """Every book is cleared at 15:53:05, and stated anew a minute later."""
    cleared = [it for it in snapshot(records, "15:53:05") if it.action == dbn.Action.CLEAR]
    minute = between(records, "15:53:05", "15:54:05", dbn.ImbalanceMsg)
    after = snapshot(records, "15:54:05") + between(records, "15:54:05")
    return between(records, last="15:53:05") + cleared + minute + after


@pytest.mark.parametrize(
    ("market", "quality", "stocks", "marked"),
    [
        (halted, "halted", 1, range(190, 550, 10)),
        (all_halted, "halted", 6, range(190, 550, 10)),
        (thin, "unusual", 6, range(0, 550, 10)),
        (without_quotes, "missing|stale", 6, range(190, 250, 10)),
    ],
)
def test_no_days_market_stops_a_feed_or_keeps_its_day_from_being_saved(
    exchange, tmp_path, market, quality, stocks, marked
):
    names, records = exchange.records(10)
    session = exchange.model.live(refit_every=1)
    live, told = followed(session, names + market(records), save_days=tmp_path)
    is_marked = pl.col("quality").str.contains(quality)
    assert seconds(live, is_marked) == list(marked)
    assert live.filter(is_marked)["stock_id"].n_unique() == stocks
    assert (live["forecast"].is_null() == (live["quality"] == "halted")).all()
    assert (len(live), "no forecasts" in told, "not learnt" in told) == (6 * 55, False, False)
    saved = pl.read_parquet(tmp_path)
    assert saved["halted"].equals(live["quality"] == "halted", check_names=False)
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(live["forecast"], exchange.model.predict(saved))
    session.close()


def test_an_itch_file_gives_the_forecasts_of_convert_then_predict(exchange, tmp_path):
    paths = tr.simulate_feed(tmp_path / "raw", "itch", stocks=7, days=1, events=200)
    tr.convert_auction(paths, tmp_path / "day", **exchange.options)
    live, _ = followed(exchange.model.live(), paths)
    with pytest.warns(tr.DataWarning, match="is given simulated itch"):
        np.testing.assert_array_equal(live["forecast"], exchange.model.predict(tmp_path / "day"))


def test_a_feed_follows_a_renamed_stock_and_joins_its_daily_values(exchange):
    def forecasts(ticker, **params):
        rows = exchange.earlier.with_columns(
            pl.col("stock_id", "conversion").str.replace_all("SIM1", ticker)
        )
        stocks = rows["stock_id"].unique(maintain_order=True)
        daily = {"symbol": stocks, "beta": range(len(stocks))}
        model = tr.AuctionForecaster(settings={"trees": 5, "row_networks": 0}, daily=daily)
        session = model.fit(rows).extend(**params).live()
        return followed(session, exchange.on(10))[0], session.features[1, -1]

    change = {"old": ["SIM1.OLD"], "new": ["SIM1"], "date": ["2024-01-10"]}
    (renamed, beta), (unchanged, _) = forecasts("SIM1.OLD", aliases=change), forecasts("SIM1")
    assert_frame_equal(renamed, unchanged, check_exact=True)
    assert beta == 1


def test_other_options_than_the_models_are_used_with_a_warning(exchange):
    live, told = followed(exchange.model.live(), exchange.on(10), **ONE_STOCK)
    assert live["stock_id"].unique().to_list() == ["SIM0"]
    assert "a delay of 2.0 s, not 1.0 s" in told
    assert "another kind of index" in told


def test_a_model_of_days_that_do_not_note_their_options_still_knows_their_index(exchange):
    model = tr.AuctionForecaster(settings={"trees": 5}).fit(exchange.earlier.drop("conversion"))
    session = model.live()
    followed(session, exchange.on(11), symbols=exchange.options["symbols"])
    assert session.last.numbers("weight").tolist() == [0.75, 0.25, 0, 0, 0, 0]


def test_a_feed_is_cut_at_the_models_step(exchange, tmp_path):
    paths = tr.simulate_feed(tmp_path / "raw", "itch", stocks=3, days=5, events=200, step=5)
    tr.convert_auction(paths, tmp_path / "days", index="none", step=5, last_second=590)
    days = tr.read_snapshots(tmp_path / "days")
    model = tr.AuctionForecaster(settings={"trees": 5}).fit(days.on_days(days.days[:4]))
    live, _ = followed(model.live(), paths[4:])
    assert seconds(live, True) == list(range(0, 595, 5))
    np.testing.assert_array_equal(live["forecast"], model.predict(days.on_days(days.days[4:])))
    with pytest.raises(tr.InputError, match="steps of 5 s and 10 s"):
        tr.forecast_feed(tr.LiveSession({"a": model, "b": exchange.model}), paths)


def test_several_models_have_a_column_each_and_learn_from_the_feeds_crosses(exchange):
    first, second = exchange.converted.with_columns(simulated=True).partition_by("date_id")
    models = {
        "wap": exchange.simulated_model(),
        "size": exchange.simulated_model(target="close_size"),
    }
    session = tr.LiveSession(models, refit_every=1)
    live, _ = followed(session, exchange.on(10, 11))
    for name, model in models.items():
        batch = [*model.predict(first), *copy.copy(model).update(first).predict(second)]
        np.testing.assert_array_equal(live[f"forecast_{name}"], batch)
        assert session[name].version == 2


@hand_made
def test_an_instant_closes_at_the_first_record_or_heartbeat_past_its_cut(exchange):
    later = [top("15:50:01", 9, 13), top("15:50:01.1", 9, 15), top("15:50:05", 9, 17)]
    feed = iter([*opening(), *later, dbn.SystemMsg(utc("15:50:12"), "Heartbeat"), "never read"])
    session = exchange.model.live()
    forecasts = tr.forecast_feed(session, feed, **ONE_STOCK)
    assert next(forecasts)["opening_wap"].to_list() == [11]
    assert feed.__length_hint__() == 3
    next(forecasts)
    assert session.last.numbers("wap").tolist() == [13 / 11]
    assert list(feed) == ["never read"]


def test_a_gateway_error_is_a_warning_and_the_feed_goes_on(exchange):
    feed = [*opening(), dbn.ErrorMsg(1, "Failed to resolve symbol"), top("15:50:12", 9, 11)]
    live, told = followed(exchange.model.live(), feed, **ONE_STOCK)
    assert (len(live), "Failed to resolve symbol" in told) == (2, True)


def test_a_day_without_an_index_keeps_its_forecasts_and_is_saved(exchange, tmp_path):
    feed = [*opening(), *rounds(1, 1, "B", 9)[1:], top("16:00:01", 9, 11)]
    live, told = followed(
        exchange.model.live(), feed, symbols="SIM0", index="QQQ", save_days=tmp_path
    )
    saved = pl.read_parquet(tmp_path)
    assert (len(live), saved["wap"].count(), saved["target"].count()) == (55, 55, 0)
    assert "no targets are revealed or saved" in told


def test_bad_arguments_are_refused_before_the_feed_is_read(exchange):
    for session, source, options, cause in (
        (exchange.model, [], {}, r"Make one with model.live\(\)"),
        (tr.LiveSession(exchange.model, sizes="shares"), [], {}, "gives sizes in dollars"),
        (exchange.model.live(), 7, {}, "not files or Databento records"),
        (exchange.model.live(), iter([]), {"interval": 80}, "interval"),
    ):
        with pytest.raises(tr.InputError, match=cause):
            tr.forecast_feed(session, source, **options)


def test_a_saved_day_is_not_replaced_for_other_options_nor_by_less_of_it(exchange, day, tmp_path):
    names, records = day
    followed(exchange.model.live(), names + records, save_days=tmp_path)
    whole = pl.read_parquet(tmp_path)
    _, told = followed(
        exchange.model.live(), names + between(records, last="15:55:00"), save_days=tmp_path
    )
    assert "2024-01-10 is not saved" in told
    for source in (names + records, exchange.on(10)):
        session = exchange.model.live()
        with pytest.raises(tr.InputError, match="other options or symbols"):
            followed(session, source, symbols="SIM0", save_days=tmp_path)
        assert not session.is_past(0, 0)
    assert_frame_equal(pl.read_parquet(tmp_path), whole)
    followed(
        exchange.model.live(), names + records, symbols="SIM0", save_days=tmp_path, replace=True
    )
    assert len(pl.read_parquet(tmp_path)) == 55


def test_a_saved_day_gives_way_only_to_more_of_it(exchange, day, tmp_path):
    names, records = day
    without_crosses = [record for record in records if not isinstance(record, dbn.StatMsg)]
    followed(exchange.model.live(), names + without_crosses, save_days=tmp_path)
    followed(exchange.model.live(), names + records, save_days=tmp_path)
    whole = pl.read_parquet(tmp_path)
    assert whole["cross_size"].count() == 6 * 55
    _, told = followed(exchange.model.live(), names + without_crosses, save_days=tmp_path)
    assert "that day has 6 crosses, and would keep 0" in told
    symbols = {"SIM2": "SIM3", "SIM3": "SIM2"}
    swapped = [
        mapping(name.instrument_id, symbols.get(name.stype_out_symbol, name.stype_out_symbol))
        for name in names
    ]
    followed(exchange.model.live(), swapped + records, save_days=tmp_path)
    assert_frame_equal(pl.read_parquet(tmp_path), whole, check_exact=True)


@hand_made
def test_a_late_start_is_flagged_incomplete_and_warned_of_at_once(exchange):
    feed = [mapping(1, "SIM0"), top("15:52:00", 9, 11), *rounds(1, 1, "B", 10)[13:]]
    with pytest.warns(tr.DataWarning, match="SIM0, had no known bid and ask at second 0"):
        first = next(tr.forecast_feed(exchange.model.live(), feed, **ONE_STOCK))
    assert first.select("seconds_in_bucket", "incomplete").rows() == [(130, True)]


def test_a_stock_that_has_not_moved_is_incomplete_and_the_others_are_not(exchange):
    imbalances = rounds(1, 1, "B", 10)[:9] + rounds(1, 1, "B", 10, instrument=2)[:9]
    quotes = [top("15:49:00", 9, 11), top("15:50:45", 9, 11, instrument=2)]
    records = sorted(quotes + imbalances, key=lambda record: record.ts_recv)
    feed = [mapping(1, "SIM0"), mapping(2, "SIM1"), *records]
    live, told = followed(exchange.model.live(), feed, **ONE_STOCK | {"symbols": "SIM0,SIM1"})
    assert live.group_by("stock_id", "incomplete").len().sort("stock_id").rows() == [
        ("SIM0", False, 9),
        ("SIM1", True, 4),
    ]
    assert told.count("SIM1, had no known bid and ask") == 1


def test_silent_imbalances_are_flagged_stale_and_nothing_in_the_gap_is_learnt(
    exchange, day, tmp_path
):
    names, records = day
    lost = set(map(id, between(records, "15:53:00", "15:55:00", dbn.ImbalanceMsg)))
    feed = names + [it for it in records if id(it) not in lost]
    live, told = followed(exchange.model.live(), feed, save_days=tmp_path)
    assert seconds(live, "stale") == list(range(200, 300, 10))
    assert "at second 200 of 2024-01-10 forecasts are flagged stale" in told
    assert seconds(pl.read_parquet(tmp_path), pl.col("target").is_null()) == [*range(110, 300, 10)]


def test_orders_without_a_snapshot_get_the_files_warning_by_the_first_instant(exchange, day):
    forecasts = tr.forecast_feed(exchange.model.live(), day[0] + between(day[1], "15:00:00"))
    with pytest.warns(tr.DataWarning) as caught:
        assert next(forecasts)["stale"].all()
    assert "name orders that it never added" in str(caught[0].message)


@pytest.mark.parametrize("order", [1, -1])
def test_schemas_that_come_one_after_another_are_refused(exchange, day, tmp_path, order):
    quotes, imbalances = (between(day[1], kind=it) for it in (dbn.MBOMsg, dbn.ImbalanceMsg))
    first, second = [quotes, imbalances][::order]
    with pytest.raises(tr.InputError, match="as when one schema comes after another"):
        followed(exchange.model.live(), day[0] + first + second, save_days=tmp_path / "days")
    assert not list(tmp_path.glob("days/*.parquet"))


@pytest.mark.parametrize("seed", range(2))
def test_a_feed_stopped_anywhere_continues_with_the_numbers_of_an_unbroken_run(
    exchange, day, unbroken, tmp_path, seed
):
    names, records = day
    random, auction = np.random.default_rng(seed), len(between(records, last="15:49:00"))
    stops = [*np.sort(random.integers(auction, len(records), 3)), len(records)]
    options = {"state": tmp_path / "state", "save_days": tmp_path / "days", "interval": 0.8}
    parts, start = [], 0
    for stop in stops:
        part, told = followed(exchange.model.live(), names + records[start:stop], **options)
        assert "gap" not in told
        parts += [part] if len(part) else []
        # The next subscription goes on from there, or replays some of the day or all of it.
        start = random.choice([stop, stop - 300, 0])
        for log in options["state"].glob("feed_2*"):
            with log.open("ab") as file:
                file.write(bytes(records[0])[:20])
    assert_frame_equal(pl.concat(parts), unbroken, check_exact=True)
    targets = exchange.converted["target"].head(len(unbroken))
    assert pl.read_parquet(options["save_days"])["target"].equals(targets)
    assert not list(options["state"].glob("feed_2*"))


def test_a_restart_without_a_replay_is_a_gap_however_short(exchange, day, unbroken, tmp_path):
    names, records = day
    followed(exchange.model.live(), names + between(records, last="15:56:03"), state=tmp_path)
    live, told = followed(
        exchange.model.live(), names + between(records, "15:56:29"), state=tmp_path
    )
    assert seconds(live, "stale") == seconds(live, True) == list(range(370, 550, 10))
    assert not live["incomplete"].any()
    assert "it was down from 15:56:0" in told


def test_an_answer_that_a_kill_may_have_lost_is_sent_again_and_no_other(exchange, tmp_path):
    feed, model = exchange.on(10, 11), exchange.simulated_model()
    whole = list(tr.forecast_feed(model.live(refit_every=1), feed))
    forecasts = tr.forecast_feed(model.live(refit_every=1), feed, state=tmp_path / "state")
    for _ in range(70):
        next(forecasts)
    shutil.copytree(tmp_path / "state", tmp_path / "killed")
    forecasts.close()
    for state, first in (("state", 70), ("killed", 69)):
        with model.live(refit_every=1, state=tmp_path / state) as session:
            assert_frame_equal(
                followed(session, feed)[0], pl.concat(whole[first:]), check_exact=True
            )
            assert session.version == 2


def test_the_command_resumes_a_feed_and_prints_intervals_and_flags(exchange, run, tmp_path):
    exchange.model.save(tmp_path / "model")
    command = ["auction", "live", "--model", tmp_path / "model", "--state", tmp_path / "state"]
    answers = []
    for days in ((10,), (10, 11), (10, 11)):
        feed = [word for path in exchange.on(*days) for word in ("--feed", path)]
        outcome = run(*command, *feed, "--interval", 0.8)
        assert outcome.code == 0
        answers += map(json.loads, outcome.out.splitlines())
    assert "had already answered every instant" in outcome.err
    assert {(it["incomplete"], it["stale"]) for it in answers} == {(False, False)}
    rows = pl.DataFrame([row for answer in answers for row in answer["forecasts"]])
    batch = exchange.model.predict_frame(exchange.converted, 0.8)
    names = ["stock_id", "forecast", "low", "high"]
    assert_frame_equal(rows[names], batch[names], check_exact=True)

import copy
import io
import json
import sys

import polars as pl
import pytest

import tapereader as tr
from tapereader.live.journal import Journal
from tapereader.live.json_lines import replay
from tests.auction.plan import desk
from tests.auction.plan.desk import FIRST_DAY, SECOND, planned, sent
from tests.live.driving import instants, served

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::tapereader.DataWarning")
ORDER = {"order_id": "x", "symbol": 2, "side": "buy", "shares": 5000}


def day(number=FIRST_DAY):
    return instants(desk.rows().filter(date_id=number))


def children_of(session, rows):
    children = []
    for instant in rows:
        session.update(instant)
        children += session.orders.children
    return children


def shares_in(children):
    return sum(child["shares"] for child in children)


def fill(fill_id, second, shares, kind="market"):
    row = {"fill_id": fill_id, "order_id": "x", "seconds_in_bucket": second, "kind": kind}
    return [row | {"shares": shares, "price": 10.0}]


def size_session(**options):
    return desk.models()["size"].live(**options)


def test_live_gives_the_replays_children_over_json_lines():
    orders = desk.crowded_orders().filter(pl.col("date") < FIRST_DAY + 2)
    message = json.dumps({"orders": orders.to_dicts()})
    lines = list(replay(tr.read_snapshots(desk.rows()).between(FIRST_DAY, FIRST_DAY + 1)))
    lines = [message, *lines[:40], message, *lines[40:]]
    answers = served(tr.LiveSession(desk.models()), lines)
    assert (answers[0]["added"], answers[41]["repeated"]) == (len(orders), len(orders))
    live = [child for answer in answers for child in answer["orders"]]
    assert live == planned(given=orders).tables["children"].to_dicts()


def test_troubled_stocks_and_a_restart_give_the_replays_children(tmp_path):
    table = desk.troubled_rows().filter(date_id=FIRST_DAY)
    table = table.filter((pl.col("stock_id") != 5) | (SECOND >= 60))
    orders, live = desk.troubled_orders().drop("date", "order_id"), []
    for rows in (instants(table)[:3], instants(table)[3:36], instants(table)[36:]):
        with tr.LiveSession(desk.models(), state=tmp_path, orders=orders) as session:
            live += children_of(session, rows)
    assert live == planned(table, orders).tables["children"].to_dicts()
    assert {"order_id": 2, "note": "halted: it waits"} in session.orders.notes
    assert (session.orders.progress()["left"] > 0).arg_true().to_list() == [1]


def test_dates_and_other_spellings_of_tickers_match_as_in_a_replay():
    table = desk.rows().filter(pl.col("date_id") < 4, pl.col("stock_id") < 3)
    tickers = pl.col("stock_id").replace_strict({0: "AAPL", 1: "BRK.B", 2: "C"})
    table = table.with_columns(tickers, (pl.col("date_id") + 19_730).cast(pl.Date))
    earlier, today = table.head(-3 * 55), table.tail(3 * 55)
    size = tr.AuctionForecaster(settings=desk.QUICK, target="close_size").fit(earlier)
    orders = {"symbol": ["brk-b", "BRK.B", "XYZ"], "shares": [90_000, -90_000, 5]}
    orders["date"] = ["11 Jan 2024"] * 3
    answers = served(size.live(orders=orders), replay(today, reveal=False))
    children = tr.plan_orders(table, orders, size).tables["children"]
    live = [child for answer in answers for child in answer["orders"]]
    assert live == children.cast({"date_id": pl.String}).to_dicts()
    assert answers[-1]["order_notes"][-1]["note"].startswith("no rows for its stock")


def test_fills_correct_what_is_done_and_survive_a_restart(tmp_path):
    with size_session(state=tmp_path, orders=[ORDER], max_share=0) as session:
        early = children_of(session, day()[:30])
        first = early[0]["seconds_in_bucket"]
        session.orders.fill(fill("a", first, early[0]["shares"]))
        assert session.orders.fill(fill("a", first, 1))["changed"] == 1
    with size_session(state=tmp_path) as session:
        assert session.orders.fill(fill("a", first, 1))["repeated"] == 1
        later = children_of(session, day()[30:])
    assert 1 + shares_in(early[1:]) + shares_in(later) == ORDER["shares"]


def test_shares_that_the_cross_refused_are_traded_and_an_overfill_stops_all():
    session = size_session(orders=[ORDER | {"shares": 10}])
    assert [child["kind"] for child in children_of(session, day()[:30])] == ["moc"]
    session.orders.fill(fill("a", 295, 4, "moc"))
    assert shares_in(children_of(session, day()[30:])) == 6
    session.orders.add([ORDER | {"date": FIRST_DAY + 1}])
    session.orders.fill([fill("b", 0, 6000)[0] | {"date": FIRST_DAY + 1}])
    assert children_of(session, day(FIRST_DAY + 1)) == []


def test_an_instant_sent_twice_gets_the_same_children_and_sends_no_more(tmp_path):
    with size_session(state=tmp_path, orders=[ORDER]) as session:
        children_of(session, day()[:29])
        first, progress = children_of(session, day()[29:30]), session.orders.progress()
        assert first and children_of(session, day()[29:30]) == first
    with size_session(state=tmp_path) as session:
        assert children_of(session, day()[29:30]) == first
        assert session.orders.progress().equals(progress)


def test_undated_orders_are_for_one_day_though_their_file_is_read_again(tmp_path):
    with size_session(state=tmp_path, orders=[ORDER]) as session:
        assert shares_in(children_of(session, day())) == ORDER["shares"]
    with pytest.warns(tr.DataWarning, match="were for an earlier day"):
        size_session(state=tmp_path, orders=[ORDER]).close()
    with size_session(orders=[ORDER | {"side": "sell", "shares": 70}]) as session:
        session.keep_state(tmp_path)
        session.update(day()[-1])
        assert shares_in(children_of(session, day(FIRST_DAY + 1))) == 70


def test_an_order_may_come_late_be_changed_and_be_cancelled():
    session = size_session()
    children_of(session, day()[:40])
    session.orders.add([ORDER, ORDER | {"order_id": "y"}])
    children = children_of(session, day()[40:45])
    changes = [ORDER | {"shares": 6000}, ORDER | {"order_id": "y", "shares": 0}]
    assert session.orders.add(changes)["changed"] == 2
    assert session.orders.add([ORDER])["repeated"] == 1
    later = children_of(session, day()[45:])
    assert sent(pl.DataFrame(children + later))["x"] == 6000
    assert {(child["order_id"], child["kind"]) for child in later} == {("x", "market")}


def test_a_step_that_cannot_be_recorded_is_made_again(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    with size_session(state=tmp_path, orders=[ORDER]) as session:
        children = children_of(session, day()[:29])
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(Journal, "append_entries", fail)
            session.update(day()[29])
        children += children_of(session, day()[29:])
    assert children == children_of(size_session(orders=[ORDER]), day())


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"orders": [ORDER | {"order_id": "y"}, ORDER | {"side": "s"}]}, "row 1: order x came"),
        ({"orders": [ORDER | {"date": "2024-01-02"}]}, "has dates, and the snapshots have day"),
        ({"fills": [*fill("a", 0, 5), fill("b", 0, 5)[0] | {"order_id": 9}]}, "has the id 9"),
        ({"rows": day()[1].drop("opening_wap").to_dicts()}, "has no column opening_wap"),
    ],
)
def test_a_bad_message_changes_nothing(message, error):
    session = size_session(orders=[ORDER])
    session.update(day()[0])
    before = session.orders.progress()
    assert error in served(session, [json.dumps(message)])[0]["error"]
    assert session.orders.progress().equals(before) and session.last.second[0] == 0


def test_an_empty_list_is_no_error():
    answers = served(size_session(), ['{"orders": []}', '{"fills": []}'])
    assert [(answer["orders"], answer["added"]) for answer in answers] == [([], 0)] * 2


def test_orders_need_a_size_model_and_a_day_that_is_not_over():
    with pytest.raises(tr.InputError, match="needs a model of close_size"):
        desk.models()["mid"].live(orders=[ORDER])
    session = size_session()
    session.update(day()[0])
    with pytest.warns(tr.DataWarning, match="its day is over"):
        assert session.orders.add([ORDER | {"date": 3}])["late"] == ["x (2)"]


def test_the_live_command_takes_a_file_of_orders(run, tmp_path, monkeypatch):
    copy.copy(desk.models()["size"]).save(tmp_path / "size")
    (tmp_path / "orders.csv").write_text('Ticker,Side,Qty\n2,SHORT,"900,000"\n')
    lines = "\n".join(replay(desk.rows().filter(date_id=FIRST_DAY)))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    options = ["--model", tmp_path / "size", "--orders", tmp_path / "orders.csv", "--max-share", 0]
    answers = map(json.loads, run("auction", "live", *options).out.splitlines())
    children = [child for answer in answers for child in answer["orders"]]
    assert shares_in(children) == 900_000 and {child["kind"] for child in children} == {"market"}

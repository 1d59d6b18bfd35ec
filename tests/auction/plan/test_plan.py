import copy
import json

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from benchmarks.plain import plans as plain
from tests.auction.plan import desk
from tests.auction.plan.desk import FIRST_DAY, SECOND, planned, sent

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::tapereader.DataWarning")
CHILD_COLUMNS = ["order_id", "stock_id", "date_id", "seconds_in_bucket", "kind", "shares"]


@pytest.fixture(scope="module")
def result():
    return planned()


def plain_costs(orders, children):
    orders = orders.rename({"symbol": "stock_id", "date": "date_id"}).to_pandas()
    rows, orders = desk.rows().to_pandas(), orders.assign(max_share=0.1)
    if children is None:
        return plain.costs(rows, orders, plain.usual_children(rows, orders))
    return plain.costs(rows, orders, children.to_pandas())


def assert_figures(figures, scored):
    assert figures["cost_dollars"] == pytest.approx(scored.cost.sum())
    assert figures["cost_bp"] == pytest.approx(1e4 * scored.cost.sum() / scored.value.sum())
    at_arrival = 1e4 * scored.arrival_cost.sum() / (scored.shares * scored.mid).sum()
    assert figures["arrival_cost_bp"] == pytest.approx(at_arrival)
    assert figures["cross_share"] == pytest.approx(scored.moc.sum() / scored.shares.sum())
    assert figures["breaches"] == scored.breach.sum()


def test_children_are_whole_and_positive_and_add_up(result):
    children = result.tables["children"]
    assert children.columns == CHILD_COLUMNS
    assert children["shares"].dtype == pl.Int64 and children["shares"].min() > 0
    assert sent(children) == sent(desk.orders())
    assert children.filter(kind="moc")["seconds_in_bucket"].unique().to_list() == [290]
    assert children.filter(order_id=100)["kind"].to_list() == ["moc"]


@pytest.mark.parametrize("orders", [desk.orders, desk.crowded_orders])
def test_costs_equal_plain_pandas_on_the_children(orders):
    result = planned(given=orders(), risk=0.8)
    scored = plain_costs(orders(), result.tables["children"])
    assert scored.breach.any() and not scored.breach.all()
    assert_figures(result["rules"]["plan"], scored)
    np.testing.assert_allclose(
        result.tables["orders"]["cost_bp"], 1e4 * scored.cost / scored.value, atol=1e-8
    )


def test_the_usual_rule_and_the_saving_equal_plain_pandas(result):
    usual, saving = plain_costs(desk.orders(), None), result["saving"]
    assert_figures(result["rules"]["usual_rule"], usual)
    saved = usual.cost.sum() - plain_costs(desk.orders(), result.tables["children"]).cost.sum()
    assert saving["plan"]["dollars"] == pytest.approx(saved)
    assert saving["size"]["dollars"] + saving["timing"]["dollars"] == pytest.approx(saved)
    assert saving["plan"]["bp_low"] < saving["plan"]["bp"] < saving["plan"]["bp_high"]
    assert result["rules"]["all_in_cross"]["cost_dollars"] == 0
    assert result["rules"]["even_slices"]["cross_share"] == 0


def test_a_stocks_orders_share_the_cap_times_the_quantile_at_half_the_risk():
    children = planned(given=desk.crowded_orders(), max_share=0.02, risk=0.2).tables["children"]
    later = desk.rows().filter(pl.col("date_id") >= FIRST_DAY)
    low = desk.models()["size"].predict_frame(later, quantiles=[0.1])["q10"]
    mid = (pl.col("bid_price") + pl.col("ask_price")) / 2 * pl.col("opening_wap")
    expected = later.with_columns(room=(0.02 * low / mid).floor()).filter(SECOND == 290)
    in_cross = children.filter(kind="moc").group_by("date_id", "stock_id").agg(pl.sum("shares"))
    assert in_cross.sort("date_id", "stock_id")["shares"].to_list() == expected["room"].to_list()


@pytest.mark.parametrize("second", [100, 290, 450])
@pytest.mark.parametrize("change", ["other rows", "no rows"])
def test_later_rows_and_outcomes_change_no_child(result, second, change):
    day = pl.col("date_id")
    is_later = (day > FIRST_DAY) | ((day == FIRST_DAY) & (second < SECOND))
    table = desk.changed(
        desk.rows(),
        day >= FIRST_DAY,
        cross_size=pl.col("cross_size") / 3,
        cross_price=pl.col("cross_price") * 1.01,
        target=-pl.col("target"),
    )
    if change == "no rows":
        table = table.filter(~is_later)
    else:
        more = {name: pl.col(name) * 2 for name in ("matched_size", "bid_size", "ask_size")}
        table = desk.changed(table, is_later, **more, ask_price=pl.col("ask_price") + 0.001)
    orders = desk.orders().filter(date=FIRST_DAY)
    children = planned(table, orders).tables["children"]
    assert children.filter(~is_later).equals(result.tables["children"].filter(~is_later))
    assert not children.equals(result.tables["children"].filter(date_id=FIRST_DAY))
    assert sent(children) == sent(orders)


def test_the_mid_model_times_buys_and_sells_against_each_other():
    later = desk.rows().filter(pl.col("date_id") >= FIRST_DAY)
    moves = desk.models()["mid"].predict_frame(later)
    mean_move = {}
    for side in ("buy", "sell"):
        orders = desk.orders().with_columns(side=pl.lit(side), shares=100)
        children = planned(given=orders, max_share=0).tables["children"]
        mean_move[side] = children.join(moves, CHILD_COLUMNS[1:4])["forecast"].mean()
    assert mean_move["buy"] > 0 > mean_move["sell"]


def test_troubled_stocks_fall_back_and_say_so():
    table, orders = desk.troubled_rows(), desk.troubled_orders()
    result = planned(table, orders)
    children, notes = result.tables["children"], result.tables["orders"]["note"].to_list()
    halted = result.tables["orders"].row(1, named=True)
    assert halted["unfilled"] == result["unfilled"] > 0 and halted["cost_bp"] is None
    assert children.filter(stock_id=1)["seconds_in_bucket"].max() < 350
    assert sent(children) == sent(orders) | {101: halted["shares"] - halted["unfilled"]}
    assert notes[0] is None and "halted" in notes[1] and "stale" in notes[2]
    assert "even slices" in notes[3] and "unknown to the model" in notes[4]
    slices = children.filter(SECOND >= 300, stock_id=3)["shares"]
    assert len(slices) == 25 and slices.max() - slices.min() <= 1
    for stock, second in ((3, 190), (44, 290)):
        row = table.filter(second == SECOND, stock_id=stock, date_id=FIRST_DAY).row(0, named=True)
        matched = row["matched_size"] / row["reference_price"] / row["opening_wap"]
        assert children.filter(stock_id=stock, kind="moc")["shares"].item() == int(matched / 10)
    assert "Left unfilled by a halt, and not scored: order 101 (1)." in result.notes


def test_without_the_last_instant_before_the_cutoff_nothing_goes_to_the_cross():
    result = planned(desk.rows().filter(SECOND != 290))
    assert result.tables["children"]["kind"].unique().to_list() == ["market"]
    assert sent(result.tables["children"]) == sent(desk.orders())
    assert result.tables["orders"]["note"].str.contains("none of it could go to the cross").all()


def test_prices_in_dollars_and_sizes_in_shares_give_the_same_plan(result):
    prices = pl.col("^.*_price$", "wap") * pl.col("opening_wap")
    valued_at = {"matched": "reference", "imbalance": "reference"}
    table = desk.rows().with_columns(prices).drop("opening_wap")
    table = table.with_columns(
        pl.col(f"{name}_size") / pl.col(f"{valued_at.get(name, name)}_price")
        for name in ("bid", "ask", "cross", *valued_at)
    )
    same = planned(tr.read_snapshots(table, sizes="shares"))
    assert same.tables["children"].equals(result.tables["children"])
    assert same["rules"]["plan"] == pytest.approx(result["rules"]["plan"])


def test_a_long_delay_brings_the_cross_order_forward():
    table = desk.rows().with_columns(conversion=pl.lit(json.dumps({"delay": 10})))
    to_cross = planned(table).tables["children"].filter(kind="moc")
    assert to_cross["seconds_in_bucket"].unique().to_list() == [280]


def test_orders_that_cannot_be_planned_are_named():
    orders = {
        "symbol": ["1", "XYZ", "1", "1", "2", "1"],
        "shares": [500, 10, 10, -10, 0, 10],
        "date": [FIRST_DAY, FIRST_DAY, 99, 3, FIRST_DAY, FIRST_DAY + 1],
    }
    table = desk.rows().filter((pl.col("date_id") != FIRST_DAY + 1) | (pl.col("stock_id") != 1))
    with pytest.warns(tr.DataWarning, match=r"symbol is not in the data: order 2 \(XYZ\)"):
        result = planned(table, orders)
    assert [order["note"].removeprefix("not planned: ") for order in result["unplanned"]] == [
        "its symbol is not in the data",
        "its day is not in the data",
        "a model has trained on its day",
        "it is for no shares",
        "its stock has no rows on that day",
    ]
    assert len(result.tables["orders"]) == 6 and sent(result.tables["children"]) == {1: 500}
    assert "5 orders could not be planned" in result.headline


def test_with_no_earlier_cross_the_usual_rule_goes_by_the_shares_matched_at_the_cutoff():
    day = desk.rows().filter(date_id=FIRST_DAY)
    result = planned(day, {"symbol": [2], "shares": [-(10**6)]})
    row = day.filter(SECOND == 290, stock_id=2).row(0, named=True)
    matched = row["matched_size"] / row["reference_price"] / row["opening_wap"]
    assert result["rules"]["usual_rule"]["cross_share"] == int(matched / 10) / 10**6
    assert "the data has no earlier cross" in " ".join(result.notes)


def test_a_day_without_crosses_is_planned_and_not_scored(result):
    day = desk.rows().filter(date_id=FIRST_DAY).drop("cross_price", "cross_size", "target")
    unscored = planned(day, desk.orders().filter(date=FIRST_DAY).drop("date"))
    assert unscored.tables["children"].equals(result.tables["children"].filter(date_id=FIRST_DAY))
    assert (unscored["scored"], unscored["saving"]["plan"]["bp"]) == (0, None)
    assert "none can be scored" in unscored.to_html()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": ["mid"]}, "needs a model of close_size, and was given one of mid"),
        ({"models": ["size", "size"]}, "both forecast close_size"),
        ({"data": lambda rows: rows.drop("opening_wap")}, "has no column opening_wap"),
        ({"orders": lambda orders: orders.drop("date")}, "has no dates, and the frame has 25 days"),
        ({"orders": lambda orders: orders.with_columns(date=3)}, "already trained on every day"),
        ({"orders": lambda orders: orders.with_columns(symbol=77)}, "no order can be planned"),
        ({"max_share": 10}, "max_share is 10; it must be from 0 to 1"),
        ({"risk": float("nan")}, "risk is nan"),
    ],
)
def test_what_cannot_be_planned_at_all_is_refused(change, message):
    data = change.get("data", pl.DataFrame.clone)(desk.rows())
    orders = change.get("orders", pl.DataFrame.clone)(desk.orders())
    models = [desk.models()[name] for name in change.get("models", ["size"])]
    with pytest.raises(tr.InputError, match=message):
        tr.plan_orders(data, orders, models, change.get("max_share", 0.1), change.get("risk", 0.1))


def fills_of(*rows):
    names = ["fill_id", "order_id", "seconds_in_bucket", "kind", "shares", "price"]
    return pl.DataFrame(rows, names, orient="row")


def test_fills_are_scored_beside_the_plan_and_a_repeated_id_replaces(result):
    buy, sell = (result.tables["orders"].row(place, named=True) for place in (0, 1))
    fills = fills_of(
        ("a", 100, 40, "market", 999, 0.01),
        ("b", 100, 600, "moc", buy["shares"] - 100, buy["close"]),
        ("a", 100, 40, "market", 100, buy["close"] + 0.03),
        ("c", 101, 500, "market", 200, sell["close"] - 0.01),
    )
    morning = planned(fills=fills)
    assert morning["rules"]["desk"]["cost_dollars"] == pytest.approx(100 * 0.03 + 200 * 0.01)
    assert morning["rules"]["plan"] == result["rules"]["plan"]
    usual = buy["usual_cost_bp"] * buy["shares"] * buy["close"]
    usual += sell["usual_cost_bp"] * 200 * sell["close"]
    assert morning["saving"]["desk"]["dollars"] == pytest.approx(usual / 1e4 - 5)
    assert morning.headline.startswith("Against the usual rule, the desk ")
    assert "Filled in part, and scored on that part: order 101 (1)." in morning.notes


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        (("a", 7, 0, "market", 5, 9.0), "row 0: no order of that day has the order_id 7"),
        (("a", 100, 0, "market", 5, 1e6), "row 0: price is 1e.06, and the stock closed at"),
    ],
)
def test_fills_that_fit_no_order_are_refused(fill, message):
    with pytest.raises(tr.InputError, match=message):
        planned(fills=fills_of(fill))


def test_the_command_plans_one_chosen_day_and_knows_the_earlier_ones(run, tmp_path, result):
    day = FIRST_DAY + 2
    desk.rows().write_parquet(tmp_path / "rows.parquet")
    desk.orders().filter(date=day).drop("date").write_csv(tmp_path / "orders.csv")
    for name, model in desk.models().items():
        copy.copy(model).save(tmp_path / name)
    outcome = run(
        *("auction", "plan", tmp_path / "rows.parquet", "--orders", tmp_path / "orders.csv"),
        *("--model", tmp_path / "mid", "--model", tmp_path / "size", "--from", day, "--json"),
        *("--out", tmp_path / "children.csv", "--report", tmp_path / "plan.html"),
    )
    assert outcome.code == 0, outcome.err
    children = result.tables["children"].filter(date_id=day)
    assert pl.read_csv(tmp_path / "children.csv").equals(children)
    saved = result.tables["by_day"].filter(day=day)["dollars"].item()
    assert json.loads(outcome.out)["saving"]["plan"]["dollars"] == pytest.approx(saved)
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert "<h1>Against the usual rule, the plan " in page and "95% interval" in page
    assert "Our own impact on the cross is not modelled" in page


def test_a_day_that_an_update_has_learnt_is_planned_by_the_version_before(tmp_path):
    copy.copy(desk.models()["size"]).save(tmp_path)
    orders = desk.orders().filter(date=FIRST_DAY)
    before = tr.plan_orders(desk.rows(), orders, tr.load(tmp_path))
    tr.load(tmp_path).update(desk.rows().filter(date_id=FIRST_DAY)).save(tmp_path)
    assert tr.load(tmp_path).version_ == 2
    after = tr.plan_orders(desk.rows(), orders, tr.load(tmp_path))
    assert after.tables["orders"].equals(before.tables["orders"])


def test_stand_in_sizes_are_called_that(result):
    stand_in = pl.col("matched_size").last().over("stock_id", "date_id")
    assert "are stand-ins" in " ".join(planned(desk.rows().with_columns(cross_size=stand_in)).notes)
    assert "stand-ins" not in " ".join(result.notes)

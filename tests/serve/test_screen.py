"""The screen, as Chromium shows it."""

import json
import re

import polars as pl
import pytest
from playwright.sync_api import expect

from tapereader.serve import clock
from tapereader.serve.access import Tokens
from tests.report.test_browser import FLAWS, tab  # noqa: F401
from tests.serve.clients import HOST, messages, serving
from tests.serve.conftest import HOSTILE, STOCKS

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


@pytest.fixture
def page(tab):  # noqa: F811
    with tab.context.browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        yield context.new_page()


def column(page, title, table="#stocks"):
    """The main text of each cell under a heading."""
    page.locator(f"{table} th").first.wait_for()
    place = page.locator(f"{table} th span").all_text_contents().index(title)
    return page.locator(f"{table} td:nth-child({place + 1}) > span")


def expect_points_drawn(page, count):
    line = page.locator("#chosen path.forecast").first
    expect(line).to_have_attribute("d", re.compile(f"^[^,]*(,[^,]*){{{count}}}$"))


def test_a_page_opened_at_1557_shows_the_day_so_far_and_then_follows_it(page, trio, close):
    sent = messages(close)
    at_1557 = close["seconds_in_bucket"] == 420
    batch = trio["close"].predict_frame(close, interval=0.8).filter(at_1557).sort("stock_id")
    with serving(trio) as caller:
        caller.answers(sent[:43])
        page.goto(caller.screen_address)
        expect(page.locator("#clock strong")).to_contain_text("15:57:0")
        expect(page.locator("#cutoff strong")).to_have_text("Passed")
        expect(column(page, "Stock")).to_have_text(batch["stock_id"].to_list())
        expect(column(page, "Forecast close")).to_have_text([f"{x:,.2f}" for x in batch["price"]])
        expect(column(page, "Quality")).to_have_text(batch["quality"].to_list())
        first = batch.row(0, named=True)
        assert f"{first['price_low']:,.2f} to {first['price_high']:,.2f}" in page.inner_text(
            "tbody"
        )

        page.click("#stocks td :text-is('CCC')")
        expect(page.locator("#chosen h2")).to_have_text("CCC")
        expect_points_drawn(page, 43)
        caller.answers(sent[43:45])
        expect(page.locator("#age small")).to_contain_text("15:57:20")
        expect_points_drawn(page, 45)

        for width in (400, 1400):
            page.set_viewport_size({"width": width, "height": 900})
            page.evaluate("new Promise(requestAnimationFrame)")
            assert page.evaluate(FLAWS) == []
        own = f"http://{HOST}:{caller.port}/"
        assert (page.url, page.evaluate("document.cookie")) == (own, "")
        assert all(request.url.startswith((own, "data:")) for request in page.requests())
        assert (page.console_messages(), page.page_errors()) == ([], [])
        page.reload()
        expect(column(page, "Stock")).to_have_count(len(STOCKS))


def test_stocks_are_sorted_and_searched_and_a_ticker_with_html_stays_text(page, trio, close):
    first = close.filter(seconds_in_bucket=0)
    by_size = trio["size"].predict_frame(first).sort("forecast")["stock_id"].to_list()
    with serving(trio) as caller:
        page.goto(caller.screen_address)
        expect(page.locator("#empty")).to_be_visible()
        caller.answers(messages(first))
        expect(page.locator("#cutoff strong")).to_contain_text("4:5")
        for order in (by_size[::-1], by_size):
            page.click("th :text-is('Forecast size')")
            expect(column(page, "Stock")).to_have_text(order)
        page.fill("#search", "<IMG")
        expect(column(page, "Stock")).to_have_text([HOSTILE])
        column(page, "Stock").click()
        expect(page.locator("#chosen h2")).to_have_text(HOSTILE)
        expect_points_drawn(page, 1)
        assert page.locator("img").count() == 0


def test_each_orders_plan_and_progress_are_shown(page, trio, close):
    orders = [
        {"order_id": "<b>1</b>", "symbol": HOSTILE, "side": "sell", "shares": 40},
        {"order_id": "two", "symbol": "AAA", "side": "buy", "shares": 9_000_000},
    ]
    with serving(trio) as caller:
        page.goto(caller.screen_address)
        caller.answers([json.dumps({"orders": orders})])
        expect(column(page, "Left", "#orders")).to_have_text(["40", "9,000,000"])
        answers = caller.answers(messages(close)[:30])
        children = pl.DataFrame([child for answer in answers for child in answer["orders"]])
        large = children.filter(order_id="two")
        crossed, traded = (large.filter(kind=kind)["shares"].sum() for kind in ("moc", "market"))
        expected = {
            "Order": ["<b>1</b>", "two"],
            "Stock": [HOSTILE, "AAA"],
            "Now": ["40 MOC", f"{crossed:,} MOC"],
            "For the cross": ["40", f"{crossed:,}"],
            "Traded": ["0", f"{traded:,}"],
            "Left": ["0", f"{9_000_000 - crossed - traded:,}"],
        }
        for title, texts in expected.items():
            expect(column(page, title, "#orders")).to_have_text(texts)
        expect(page.locator("#orders tbody tr").first).to_contain_text("100% done")
        assert page.locator("b, img").count() == 0


def test_a_frozen_feed_raises_the_alarm_until_it_moves_again(page, trio, close, monkeypatch):
    sent, alarm = messages(close), page.locator("#alarm")
    with serving(trio["move"]) as caller:
        caller.answers(sent[:1])
        page.goto(caller.screen_address)
        expect(column(page, "Stock")).to_have_count(len(STOCKS))
        expect(alarm).to_be_hidden()
        with monkeypatch.context() as patched:
            patched.setattr(clock, "GRACE_SECONDS", -10)
            expect(alarm).to_contain_text("The feed is frozen Nothing has come")
            assert (caller.health().json["feed"], caller.metric("feed_frozen")) == ("frozen", 1)
        caller.answers(sent[1:2])
        expect(alarm).to_be_hidden()
        caller.answers(
            messages(close.filter(seconds_in_bucket=20).with_columns(stale=pl.lit(True)))
        )
        expect(alarm).to_contain_text("Most stocks' rows are stale")
        expect(alarm).to_be_in_viewport()


def test_a_lost_connection_raises_the_alarm_and_the_page_reconnects(page, trio, close, tmp_path):
    sent, alarm, state = messages(close), page.locator("#alarm"), {"state": tmp_path}
    with serving(trio["move"], state) as caller:
        caller.answers(sent[:5])
        page.goto(caller.screen_address)
        expect(page.locator("#age small")).to_contain_text("15:50:40")
    expect(alarm).to_contain_text("Connection lost Trying again. These figures are from 15:50:40.")
    with serving(trio["move"], state, port=caller.port):
        caller.answers(sent[5:8])
        expect(alarm).to_be_hidden()
        expect_points_drawn(page, 8)
    with serving(trio["move"], state, port=caller.port, tokens=Tokens("another")):
        expect(alarm).to_contain_text("The service has a new token")


def test_a_link_that_dies_in_silence_raises_the_alarm(page, trio):
    page.clock.install()
    page.route_web_socket("**/screen", lambda socket: None)
    with serving(trio["move"]) as caller:
        page.goto(caller.screen_address)
        expect(page.locator("#alarm")).to_be_hidden()
        page.clock.fast_forward(4000)
        expect(page.locator("#alarm")).to_contain_text("Connection lost")

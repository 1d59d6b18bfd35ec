import pytest

from tapereader.execution.ledger import Fill, Ledger, Order, Sent

ORDER = Order(1, "A", True, 1000, 0.1)
SENT = [Sent(280, [0], [100], [0], [0]), Sent(290, [600], [50], [600], [0])]


def fill(fill_id, second, shares, is_moc=False):
    return Fill(fill_id, "1", second, is_moc, shares)


@pytest.mark.parametrize(
    ("fills", "traded", "in_cross"),
    [
        ([], 150, 600),
        ([fill("a", 280, 40)], 90, 600),
        ([fill("a", 280, 40), fill("b", 280, 30)], 120, 600),
        ([fill("a", 280, 40), fill("a", 280, 40)], 90, 600),
        ([fill("a", 280, 40), fill("a", 280, 0)], 50, 600),
        ([fill("a", 280, 40), fill("a", 290, 40)], 140, 600),
        ([fill("a", 100, 7)], 157, 600),
        ([fill("a", 600, 500, is_moc=True)], 150, 500),
        ([fill("a", 100, 20, is_moc=True)], 150, 620),
    ],
)
def test_a_child_counts_as_done_until_its_fills_say_otherwise(fills, traded, in_cross):
    ledger = Ledger([ORDER, *SENT, *fills])
    assert (ledger.traded.tolist(), ledger.in_cross.tolist()) == ([traded], [in_cross])


def test_a_fill_that_came_first_does_not_cancel_a_later_child():
    ledger = Ledger([ORDER, fill("a", 280, 5), SENT[0], fill("a", 280, 6)])
    assert ledger.traded.tolist() == [106]


def test_an_old_version_of_an_order_undoes_no_change():
    cancelled = Order(1, "A", True, 0, 0.1)
    assert Ledger([ORDER, cancelled, ORDER]).orders == [cancelled]

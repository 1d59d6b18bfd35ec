import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tapereader.execution.sharing import OrderSet

ORDER = st.tuples(
    st.integers(0, 2), st.booleans(), st.integers(0, 10**9), st.sampled_from([0, 0.05, 0.1, 1])
)


def order_set(orders):
    return OrderSet(*map(np.array, zip(*orders, strict=True)))


def test_a_lower_cap_is_met_first_and_counts_against_a_higher_one():
    orders = order_set([(0, True, 900, 0.2), (0, False, 300, 0.05), (0, True, 100, 0.05)])
    allowed = orders.within_caps(np.full(3, 4000), orders.shares, np.zeros(3, int))
    assert allowed.tolist() == [600, 150, 50]
    assert orders.counted_against_cap(allowed).tolist() == [800, 200, 200]


@given(st.lists(ORDER, min_size=1, max_size=12), st.integers(0, 10**10))
def test_orders_fill_their_cap_and_never_pass_it(orders, cross):
    arrays = order_set(orders)
    nothing = np.zeros(len(orders), int)
    allowed = arrays.within_caps(np.full(len(orders), cross), arrays.shares, nothing)
    for (stock, _, shares, cap), own in zip(orders, allowed, strict=True):
        covered = allowed[(arrays.stock == stock) & (arrays.max_share <= cap)].sum()
        assert 0 <= own <= shares and covered <= cap * cross
        assert own == shares or covered == int(cap * cross)

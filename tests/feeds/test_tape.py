import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tapereader.feeds.tape import Tape, merged
from tapereader.feeds.updates import UPDATE, FeedChunk

# Each source is blocks of the gaps between its records' times. Zero gaps make ties.
SOURCES = st.lists(
    st.lists(st.lists(st.integers(0, 3), max_size=5), max_size=5), min_size=1, max_size=4
)


@given(SOURCES, st.lists(st.integers(1, 20), min_size=4, max_size=4), st.integers(1, 9))
def test_merged_sources_come_in_time_order_and_stop_at_each_cut(sources, starts, step):
    streams, expected = [], []
    for number, (gaps, start) in enumerate(zip(sources, sorted(starts), strict=False)):
        blocks, now = [], start
        for block_gaps in gaps:
            updates = np.zeros(len(block_gaps), UPDATE)
            updates["time"], updates["venue"] = now + np.cumsum(block_gaps), number
            updates["order_id"] = len(expected) + np.arange(len(updates))
            now += sum(block_gaps)
            blocks.append(FeedChunk(now, updates))
            expected += updates[["time", "order_id"]].tolist()
        streams.append((start, iter(blocks)))
    tape, found = Tape(merged(streams)), []
    for cut in range(0, 110, step):
        found += [
            row for block in tape.until(cut) for row in block.updates[["time", "order_id"]].tolist()
        ]
        assert found == sorted(row for row in expected if row[0] <= cut)

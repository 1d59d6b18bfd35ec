"""The fields of DBN version 3 that exports and the simulator fill in, with their offsets."""

import numpy as np

from tapereader.feeds.vendors.databento import records

_HEADER = {
    "length": ("u1", 0),
    "rtype": ("u1", 1),
    "publisher_id": ("<u2", 2),
    "instrument_id": ("<u4", 4),
    "ts_event": ("<u8", 8),
}


def _record(size: int, /, **fields: tuple[str, int]) -> np.dtype:
    every = _HEADER | fields
    formats, offsets = zip(*every.values(), strict=True)
    return np.dtype(
        {"names": list(every), "formats": formats, "offsets": offsets, "itemsize": size}
    )


FIELDS = {
    records.MBO: _record(
        56,
        order_id=("<u8", 16),
        price=("<i8", 24),
        size=("<u4", 32),
        flags=("u1", 36),
        action=("S1", 38),
        side=("S1", 39),
        ts_recv=("<u8", 40),
        ts_in_delta=("<i4", 48),
        sequence=("<u4", 52),
    ),
    records.MBP_1: _record(
        80,
        price=("<i8", 16),
        size=("<u4", 24),
        action=("S1", 28),
        side=("S1", 29),
        flags=("u1", 30),
        ts_recv=("<u8", 32),
        sequence=("<u4", 44),
        bid_px_00=("<i8", 48),
        ask_px_00=("<i8", 56),
        bid_sz_00=("<u4", 64),
        ask_sz_00=("<u4", 68),
    ),
    records.IMBALANCE: _record(
        112,
        ts_recv=("<u8", 16),
        ref_price=("<i8", 24),
        cont_book_clr_price=("<i8", 40),
        auct_interest_clr_price=("<i8", 48),
        paired_qty=("<u4", 88),
        total_imbalance_qty=("<u4", 92),
        auction_type=("S1", 104),
        side=("S1", 105),
        unpaired_side=("S1", 109),
        significant_imbalance=("S1", 110),
    ),
    records.STATUS: _record(
        40,
        ts_recv=("<u8", 16),
        action=("<u2", 24),
        is_trading=("S1", 30),
        is_quoting=("S1", 31),
        is_short_sell_restricted=("S1", 32),
    ),
    records.STATISTICS: _record(
        80,
        ts_recv=("<u8", 16),
        ts_ref=("<u8", 24),
        price=("<i8", 32),
        quantity=("<i8", 40),
        stat_type=("<u2", 56),
        update_action=("u1", 60),
    ),
    records.DEFINITION: _record(
        520,
        ts_recv=("<u8", 16),
        raw_symbol=("S71", 238),
        exchange=("S5", 330),
        instrument_class=("S1", 487),
        match_algorithm=("S1", 488),
        security_update_action=("S1", 493),
        user_defined_instrument=("S1", 497),
    ),
}

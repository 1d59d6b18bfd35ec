"""One number for each exchange, whichever vendor or dataset it comes through."""

import numpy as np

# Nasdaq, Nasdaq BX and Nasdaq PSX, by their market identifier codes.
XNAS, XBOS, XPSX = 0, 3, 4

# Databento's publisher ids for each US stock exchange. The first is its venue number.
_PUBLISHERS = {
    "XNAS": (XNAS, 2, 46, 47, 52, 66, 81, 124),
    "XBOS": (XBOS, 75, 86, 88, 112),
    "XPSX": (XPSX, 76, 87, 89, 127),
    "BATS": (5, 71, 129),
    "BATY": (6, 72, 128),
    "EDGA": (7, 73, 118),
    "EDGX": (8, 74, 119),
    "XNYS": (9, 44, 45, 53, 67, 92, 122),
    "XCIS": (10, 13, 14, 40, 49, 63, 91, 113),
    "XASE": (11, 78, 111),
    "XCHI": (12, 39, 48, 62, 121),
    "MEMX": (15, 77, 125),
    "EPRL": (16, 42, 51, 65, 116),
    "IEXG": (38, 41, 50, 64, 126),
    "ARCX": (43, 79, 123),
    "LTSE": (80, 120),
}

# By publisher id. Any other publisher's venue number is its own id.
VENUE_OF = np.arange(1 << 16, dtype=np.uint16)
# By venue number. A stock exchange's book starts each day empty; a futures book does not.
IS_STOCK_EXCHANGE = np.zeros(1 << 16, dtype=np.bool_)
for _ids in _PUBLISHERS.values():
    VENUE_OF[list(_ids)] = _ids[0]
    IS_STOCK_EXCHANGE[_ids[0]] = True
# Consolidated feeds such as EQUS.MINI (95), trade reporting facilities, and the newest exchanges.
IS_STOCK_EXCHANGE[[17, 18, 19, 54, 55, 56, 59, 60, 68, 69, 70, 82, 83, 90, 93, 94, 95, 96]] = True
IS_STOCK_EXCHANGE[[114, 115, 117, *range(130, 136)]] = True

# Publishers that send only their best quotes, whether or not a record's flags say so: IEX, NYSE
# National in Databento's bundles, and EQUS.MINI.
TOP_OF_BOOK_PUBLISHERS = (38, 41, 50, 64, 13, 40, 49, 63, 91, 95)
_NAMES = {"XNYS": "NYSE", "ARCX": "NYSE Arca", "XASE": "NYSE American"}


def name_of(venue: int) -> str:
    """An exchange's name, or else its market identifier code."""
    code = next((code for code, ids in _PUBLISHERS.items() if ids[0] == venue), f"venue {venue}")
    return _NAMES.get(code, code)

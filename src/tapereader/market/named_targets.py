"""Every kind of target, and those that users ask for by name."""

from typing import get_args

from tapereader.market.closing import ClosePrice, CloseSize
from tapereader.market.target import ColumnChance, ColumnValue, MidMove, OwnColumn, Target, WapMove

AnyTarget = WapMove | MidMove | ClosePrice | CloseSize | ColumnValue | ColumnChance
NAMED: dict[str, type[Target]] = {
    kind.__struct_config__.tag: kind
    for kind in get_args(AnyTarget)
    if not issubclass(kind, OwnColumn)
}

"""A user's formula as plain data, which a model folder can hold and which is checked when read."""

from collections.abc import Callable
from typing import NamedTuple

from tapereader.auction.features.formulas import EARLIER, GROUP, Formula, column, earlier
from tapereader.auction.features.step import Op
from tapereader.errors import InputError
from tapereader.io.stored_values import require

MOST_STEPS, _DEEPEST = 5_000, 300
_OF_ONE = (Op.ROOT, Op.LOG, Op.FLOOR, Op.SUM_ACROSS)
_OF_TWO = (
    Op.ADD,
    Op.SUBTRACT,
    Op.MULTIPLY,
    Op.DIVIDE,
    Op.LARGER,
    Op.SMALLER,
    Op.OR_ELSE,
    Op.EXCEEDS,
)
_PLAIN = {(op, 1) for op in _OF_ONE} | {(op, 2) for op in _OF_TWO}


class Step(NamedTuple):
    """An operation on the results of the earlier steps that `parts` numbers."""

    op: str
    detail: str
    parts: tuple[int, ...]


Steps = tuple[Step, ...]


def steps_of(formula: Formula) -> Steps:
    """Each distinct step once. The last is the formula's own."""
    places: dict[Step, int] = {}
    done: dict[Formula, int] = {}

    def place_of(part: Formula, depth: int) -> int:
        if depth > _DEEPEST or len(places) > MOST_STEPS:
            raise InputError(f"a formula may have {MOST_STEPS:,} steps, nested {_DEEPEST} deep.")
        if part not in done:
            parts = tuple([place_of(inner, depth + 1) for inner in part.parts])
            step = Step(part.op.name.lower(), str(part.detail), parts)
            done[part] = places.setdefault(step, len(places))
        return done[part]

    place_of(formula, 0)
    return tuple(places)


def formula_of(steps: Steps, input_named: Callable[[str], Formula] = column) -> Formula:
    """Refuses steps that no formula has, so that none can look ahead or read outside an array."""
    require(0 < len(steps) <= MOST_STEPS, "a formula has no steps, or too many")
    made: list[Formula] = []
    for step in steps:
        is_in_order = all(0 <= place < len(made) for place in step.parts)
        require(is_in_order, "a formula's steps are out of order")
        parts = [made[place] for place in step.parts]
        made.append(_made(Op[step.op.upper()], step.detail, parts, input_named))
    return made[-1]


def columns_read(steps: Steps) -> list[str]:
    """Those read as numbers."""
    names = (step.detail for step in steps if step.op == "input")
    return [name for name in names if not name.startswith((EARLIER, GROUP))]


def groups_read(steps: Steps) -> list[str]:
    names = (step.detail for step in steps if step.op == "input")
    return [name.removeprefix(GROUP) for name in names if name.startswith(GROUP)]


def _made(
    op: Op, detail: str, parts: list[Formula], input_named: Callable[[str], Formula]
) -> Formula:
    match op, parts:
        case Op.INPUT, [] if detail.startswith(EARLIER):
            _, summary, days = detail.split(":")
            return earlier(summary, int(days))
        case Op.INPUT, []:
            return column(detail) if detail.startswith(GROUP) else input_named(detail)
        case Op.CONSTANT, []:
            return Formula(op, detail=float(detail))
        case Op.AGO, [value]:
            return value.ago(int(detail))
        case Op.AT, [value]:
            return value.at(int(detail))
        case Op.SUM_WITHIN | Op.RANK_WITHIN, [_, group] if _is_group(group):
            return Formula(op, *parts)
    require((op, len(parts)) in _PLAIN, f"a formula has a step {op.name.lower()} that cannot be")
    return Formula(op, *parts)


def _is_group(formula: Formula) -> bool:
    """A column of groups, or the one group of all stocks."""
    return str(formula.detail).startswith(GROUP) or (formula.op, formula.detail) == (Op.CONSTANT, 0)

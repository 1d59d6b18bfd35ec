"""Write a feature as its formula; `Program` turns a set of them into the step's instructions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from tapereader.auction.features.history import LONGEST_WINDOW
from tapereader.auction.features.step import Op, run_instants
from tapereader.market.spec import CLOSE, AuctionSpec

# Rolling statistics read a value every 10 s on any clock, so finer rows cost no more for each row.
SAMPLED_EVERY = 10
EARLIER = "earlier:"


class Formula:
    """A value for each stock at the present instant. Arithmetic with an empty value is empty."""

    def __init__(self, op: Op, *parts: Formula | float, detail: float | str = 0) -> None:
        self.op, self.detail = op, detail
        self.parts: tuple[Formula, ...] = tuple(
            part if isinstance(part, Formula) else Formula(Op.CONSTANT, detail=float(part))
            for part in parts
        )
        self.reads_history: bool = str(detail).startswith(EARLIER) or any(
            part.reads_history for part in self.parts
        )

    def __add__(self, other: Formula | float) -> Formula:
        return Formula(Op.ADD, self, other)

    def __sub__(self, other: Formula | float) -> Formula:
        return Formula(Op.SUBTRACT, self, other)

    def __mul__(self, other: Formula | float) -> Formula:
        return Formula(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Formula | float) -> Formula:
        """Empty where `other` is zero."""
        return Formula(Op.DIVIDE, self, other)

    def __floordiv__(self, other: float) -> Formula:
        return Formula(Op.FLOOR, self / other)

    def __mod__(self, other: float) -> Formula:
        return self - self // other * other

    def __abs__(self) -> Formula:
        return larger(self, self * -1)

    def or_else(self, other: Formula | float) -> Formula:
        """`other` where this is empty."""
        return Formula(Op.OR_ELSE, self, other)

    def exceeds(self, other: Formula | float) -> Formula:
        return Formula(Op.EXCEEDS, self, other)

    def sign(self) -> Formula:
        return self.exceeds(0) - Formula(Op.EXCEEDS, 0, self)

    def root(self) -> Formula:
        return Formula(Op.ROOT, self)

    def log(self) -> Formula:
        """The natural logarithm; empty unless the value is above zero."""
        return Formula(Op.LOG, self)

    def known(self) -> Formula:
        """1 where there is a value, and 0 where it is empty."""
        return self.exceeds(-np.inf).or_else(0)

    def ago(self, seconds: int) -> Formula:
        """The stock's value that many seconds ago; empty if it had no row then."""
        return Formula(Op.AGO, self, detail=seconds) if seconds else self

    def at(self, second: int) -> Formula:
        """The stock's value at that second of the day; empty until then."""
        return Formula(Op.AT, self, detail=second)

    def change(self, seconds: int) -> Formula:
        return self - self.ago(seconds)

    def growth(self, seconds: int) -> Formula:
        return self / self.ago(seconds) - 1

    def mean_over(self, seconds: int) -> Formula:
        """The mean of the last seconds, summed afresh so that an outlier leaves no trace."""
        return mean(self._samples(seconds))

    def highest(self, seconds: int) -> Formula:
        return reduce(larger, (value.or_else(self) for value in self._samples(seconds)))

    def lowest(self, seconds: int) -> Formula:
        return reduce(smaller, (value.or_else(self) for value in self._samples(seconds)))

    def _samples(self, seconds: int) -> list[Formula]:
        return [self.ago(back) for back in range(0, seconds, SAMPLED_EVERY)]

    def sum_across(self) -> Formula:
        """The sum over this instant's stocks, skipping empty values."""
        return Formula(Op.SUM_ACROSS, self)

    def mean_across(self, weight: Formula) -> Formula:
        return (self * weight).sum_across() / (self.known() * weight).sum_across()


def column(name: str) -> Formula:
    return Formula(Op.INPUT, detail=name)


def earlier(summary: str, days: int = LONGEST_WINDOW) -> Formula:
    """The median of one of the stock's daily summaries, over that many days before today."""
    return column(f"{EARLIER}{summary}:{days}")


def larger(a: Formula, b: Formula | float) -> Formula:
    return Formula(Op.LARGER, a, b)


def smaller(a: Formula, b: Formula | float) -> Formula:
    return Formula(Op.SMALLER, a, b)


def total(values: Iterable[Formula]) -> Formula:
    """The sum, skipping empty values."""
    return reduce(Formula.__add__, (value.or_else(0) for value in values))


def count(values: Iterable[Formula]) -> Formula:
    return reduce(Formula.__add__, (value.known() for value in values))


def mean(values: list[Formula]) -> Formula:
    return total(values) / count(values)


def imbalance(a: Formula, b: Formula) -> Formula:
    """How far a outweighs b, from -1 to 1; empty where both are zero."""
    return (a - b) / (a + b)


class Program:
    """Named formulas as instructions. A part that several formulas share is worked out once."""

    def __init__(self, features: Mapping[str, Formula], spec: AuctionSpec) -> None:
        self.names, self._spec = list(features), spec
        self.inputs: list[str] = []
        self._constants: list[float] = []
        self._series: dict[int, int] = {}
        self._lines: list[tuple[Op, int, int, int]] = []
        self._values: dict[tuple[Op, int, int], int] = {}
        self._emitted: dict[Formula, int] = {}
        for place, feature in enumerate(features.values()):
            self._lines.append((Op.OUTPUT, place, self._emit(feature), 0))
        self._numbers = np.array(self._constants, np.float64)
        self._code, self._registers = _with_registers(self._lines)
        del self._emitted, self._values, self._lines

    def blank_day(self, stocks: int) -> np.ndarray:
        """The memory of a day not yet begun, for up to that many stocks."""
        return np.full((len(self._series), self._spec.instants(CLOSE) + 1, stocks), np.nan)

    def run(
        self,
        inputs: np.ndarray,
        seconds: np.ndarray,
        edges: np.ndarray,
        slots: np.ndarray,
        memory: np.ndarray,
        out: np.ndarray,
        at: int = 0,
    ) -> None:
        """Step through the instants of one day that lie between `edges`, updating `memory`."""
        instants = seconds[edges[:-1]] // self._spec.step
        work = np.empty((self._registers, memory.shape[2]))
        run_instants(
            self._code, self._numbers, inputs, edges, instants, slots, memory, work, out, at
        )

    def _emit(self, formula: Formula) -> int:
        if formula in self._emitted:
            return self._emitted[formula]
        a, b, *_ = (*(self._emit(part) for part in formula.parts), 0, 0)
        if formula.op == Op.INPUT:
            a = _place(self.inputs, formula.detail)
        elif formula.op == Op.CONSTANT:
            a = _place(self._constants, formula.detail)
        elif formula.op in (Op.AGO, Op.AT):
            if a not in self._series:
                self._series[a] = len(self._series)
                self._lines.append((Op.REMEMBER, self._series[a], a, 0))
            a, b = self._series[a], self._spec.instants(int(formula.detail))
        if (formula.op, a, b) not in self._values:
            self._values[formula.op, a, b] = len(self._values)
            self._lines.append((formula.op, self._values[formula.op, a, b], a, b))
        self._emitted[formula] = self._values[formula.op, a, b]
        return self._emitted[formula]


def _place(known: list, item: float | str) -> int:
    if item not in known:
        known.append(item)
    return known.index(item)


_READS_NONE = (Op.INPUT, Op.CONSTANT, Op.AGO, Op.AT)
_READS_ONE = (Op.OUTPUT, Op.REMEMBER, Op.ROOT, Op.LOG, Op.FLOOR, Op.SUM_ACROSS)


def _with_registers(lines: list[tuple[Op, int, int, int]]) -> tuple[np.ndarray, int]:
    """Give each value a register, reused after its last reading so that the work stays in cache."""
    reads = [
        [] if op in _READS_NONE else [a] if op in _READS_ONE else [a, b] for op, _, a, b in lines
    ]
    last_read = {value: line for line, values in enumerate(reads) for value in values}
    register: dict[int, int] = {}
    free: list[int] = []
    used, code = 0, []
    for line, ((op, to, *operands), values) in enumerate(zip(lines, reads, strict=True)):
        operands[: len(values)] = [register[value] for value in values]
        if op not in (Op.OUTPUT, Op.REMEMBER):
            register[to] = free.pop() if free else used
            to, used = register[to], max(used, register[to] + 1)
        free += [register[value] for value in set(values) if last_read[value] == line]
        code.append((op, to, *operands))
    return np.array(code, np.uint32), used
